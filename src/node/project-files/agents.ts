// Loads the files of .claude/agents as subagents.
import type { Plugin } from "../../options/options.js";
import { subagent } from "../../tools/subagent.js";
import type { Tool } from "../../tools/tool.js";
import { parseAgent, type AgentFile, type ProjectFilesOptions } from "./agent-file.js";
import { nameOf } from "./choose-tools.js";
import { stem, type ProjectReader } from "./reader.js";
import { ToolNames } from "./tool-names.js";

/** Each subagent has `instructions` as its own plugin, since it may be used without that of the project. */
export async function loadAgents<Context>(
  reader: ProjectReader,
  options: ProjectFilesOptions<Context>,
  instructions: Plugin,
): Promise<{ subagents: Tool<{ prompt: string }, Context>[]; names: ToolNames }> {
  const agents = new Map<string, { path: string; agent: AgentFile<Context> }>();
  for (const path of await reader.markdownIn("agents")) {
    await reader.load(path, async (text) => {
      const agent = await parseAgent(text, stem(path), options);
      const earlier = agents.get(agent.name);
      if (earlier) throw new Error(`${reader.nameOf(earlier.path)} defines "${agent.name}" already`);
      agents.set(agent.name, { path, agent });
    });
  }

  const names = new ToolNames((options.tools ?? []).map(nameOf), [...agents.keys()]);
  const subagents = [...agents.values()].map(({ path, agent: { lacks, ...agent } }) => {
    if (lacks.length > 0)
      reader.skip(path, `its agent is loaded without ${lacks.join(", ")}, which you did not supply`);
    // To hand over a task does nothing by itself, and each call that the subagent makes is guarded.
    const metadata = { needsPermission: false, subagent: true };
    return subagent({ ...agent, name: names.claim(agent.name, stem(path)), plugins: [instructions], metadata });
  });
  return { subagents, names };
}

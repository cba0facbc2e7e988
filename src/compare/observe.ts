// Counts a runner's calls and finds the tools that it adds, in the same way for every runner.
import { MAIN_AGENT } from "../log/entries.js";
import type { AgentEvent } from "../log/events.js";
import { allTools } from "../options/config.js";
import type { AgentOptions, Plugin } from "../options/options.js";
import { finalTool } from "../tools/output.js";
import { subagentOptionsOf } from "../tools/subagent.js";
import { copyTool, type AnyTool } from "../tools/tool.js";

/** The same options, with tools that count their calls. Those of plugins count too. */
export function countCalls(options: AgentOptions): { options: AgentOptions; calls: number } {
  const counted = (given: AnyTool): AnyTool => {
    const run = given?.run as ((...input: unknown[]) => unknown) | undefined;
    // The loop runs a subagent itself, and refuses one whose `run` is wrapped.
    if (!run || subagentOptionsOf(given)) return given;
    return {
      ...copyTool(given),
      run(...input: unknown[]) {
        counter.calls++;
        return run.apply(given, input);
      },
    } as AnyTool;
  };
  const countedPlugin = (plugin: Plugin): Plugin => {
    if (!Array.isArray(plugin?.tools)) return plugin;
    const { name, instructions, tools, hooks } = plugin;
    return { name, instructions, hooks, checkTools: plugin.checkTools?.bind(plugin), tools: tools.map(counted) };
  };
  const { tools, plugins } = options;
  const changed = {
    ...(tools && { tools: tools.map(counted) }),
    ...(plugins && { plugins: plugins.map(countedPlugin) }),
  };
  const counter = { options: { ...options, ...changed }, calls: 0 };
  return counter;
}

/** The tools that a run of ours offers beyond the task's. Other runners say so in their `caveats`. */
export async function toolsAddedBy(run: object, options: AgentOptions): Promise<string[]> {
  if (!(Symbol.asyncIterator in Object(run))) return [];
  const offered = new Set<string>();
  for await (const event of run as AsyncIterable<AgentEvent>) {
    if (event.type !== "setup_changed" || event.agent !== MAIN_AGENT) continue;
    for (const tool of event.tools) if ("name" in tool) offered.add(tool.name);
  }
  const { output } = options;
  const tools = allTools(options).map(({ tool }) => tool);
  for (const tool of [...tools, ...(output ? [await finalTool(output)] : [])]) {
    if ("name" in tool) offered.delete(tool.name);
  }
  return [...offered];
}

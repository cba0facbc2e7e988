// One process of the agent. main.ts starts it twice on the same folder.
import { parseArgs } from "node:util";
import { runAgent, type AgentEvent, type Hooks } from "fuseloop";
import { chooseClient } from "../shared/client.js";
import { fail } from "../shared/flags.js";
import { printable } from "../shared/progress.js";
import { refactorAgent } from "./agent.js";
import { scriptedModel } from "./scripted-model.js";
import { openWorkspace } from "./workspace.js";

/** Far below the default of 150,000, so that a project this small is compacted at all. */
const MAX_TOKENS = { scripted: 2300, live: 12_000 };

/** The worst moment: the file has changed, and the log does not say so yet. */
const crashAfterEdit: Hooks = {
  afterTool({ name, outcome }) {
    if (name === "edit" && outcome === "ok") process.kill(process.pid, "SIGKILL");
  },
};

async function work(): Promise<void> {
  const options = { folder: { type: "string" }, live: { type: "boolean" }, crash: { type: "boolean" } } as const;
  const { folder, live, crash } = parseArgs({ options }).values;
  if (!folder) throw new Error("Start this with: npm run refactor");

  const { client, label } = await chooseClient({ live }, scriptedModel);
  console.log(`Process ${process.pid}. Model: ${label}`);
  const agent = refactorAgent(openWorkspace(folder), live ? MAX_TOKENS.live : MAX_TOKENS.scripted);
  const run = runAgent({ ...agent, client, hooks: crash ? [crashAfterEdit, ...agent.hooks] : agent.hooks });
  for await (const event of run) {
    const line = lineFor(event);
    if (line) console.log(printable(`  ${event.agent}: ${line}`));
  }
}

function lineFor(event: AgentEvent): string | undefined {
  switch (event.type) {
    case "reply_received":
      return textOf(event.content);
    case "tool_finished":
      return `  ${event.name} ${event.outcome}${event.outcome === "ok" ? "" : ` ${JSON.stringify(event.content)}`}`;
    case "context_compacted":
      return `  compacted from ${event.tokensBefore} to ${event.tokensAfter} tokens`;
    case "message_added":
      return event.source === "loop" ? `  told ${JSON.stringify(textOf(event.content).slice(0, 120))}` : undefined;
    case "run_ended":
      return "reason" in event ? event.reason : undefined;
    default:
      return undefined;
  }
}

const textOf = (blocks: { type: string; text?: string }[]): string =>
  blocks.flatMap(({ text }) => text ?? []).join(" ");

await work().catch((error: unknown) => fail(error, "Start this with: npm run refactor"));

// One process of the agent. main.ts starts it twice on the same folder.
import { parseArgs } from "node:util";
import { runAgent, type Hooks } from "fuseloop";
import { printProgress } from "fuseloop/node";
import { chooseClient } from "../shared/client.js";
import { fail } from "../shared/flags.js";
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
  const hooks = crash ? [crashAfterEdit, ...agent.hooks] : agent.hooks;
  await printProgress(runAgent({ ...agent, client, hooks }));
}

await work().catch((error: unknown) => fail(error, "Start this with: npm run refactor"));

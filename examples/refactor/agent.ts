import { betaEditTool, betaGlobTool, betaReadTool, betaWriteTool } from "@anthropic-ai/sdk/tools/agent-toolset/node";
import { compactor, subagent, tool, type AgentOptions, type Hooks } from "fuseloop";
import { notes } from "fuseloop/node";
import { onlySource } from "./guard.js";
import { testsMustPass } from "./run-tests.js";
import type { Workspace } from "./workspace.js";

export const PIN = "Do not edit the tests.";

const SYSTEM = `You refactor a small JavaScript project. Ask the researcher before you read widely.
Keep your progress in your notes. You cannot run commands: the tests run when you say that you have finished.`;

const TASK = `Extract a Storage interface, with load(key) and save(key, value), into src/storage.js.
Tasks and Settings should accept any Storage, and no longer use node:fs themselves.`;

/** Everything that runAgent needs except the client. Every process passes the same. */
export function refactorAgent(
  { project, notesDir, session, history }: Workspace,
  maxTokens: number,
): AgentOptions<unknown, undefined> & { hooks: Hooks[] } {
  // No bash tool: a shell can write anywhere, and no guard can tell from a command what it will change.
  const files = { workdir: project };
  const readers = [betaReadTool(files), betaGlobTool(files)].map((reader) => tool(reader, { readOnly: true }));
  const writers = [tool(betaWriteTool(files), { idempotent: true }), betaEditTool(files)];
  const researcher = subagent({
    name: "researcher",
    description: "Call with a question about the code. It reads the files, so that they stay out of your context.",
    system: "You are a researcher. Read the project, and answer in a few lines that name the files.",
    tools: readers,
    limits: { turns: 8 },
    readOnly: true,
  });
  const notebook = notes(notesDir);

  return {
    model: "claude-sonnet-5-6",
    system: SYSTEM,
    prompt: TASK,
    // The prompt counts once, so a later process resumes the run.
    promptId: "extract-storage",
    session,
    pins: [PIN],
    tools: [...readers, ...writers, researcher, ...notebook.tools],
    hooks: [onlySource(project), testsMustPass(project), notebook.hooks, history.hooks],
    compactor: compactor({ maxTokens }),
    limits: { turns: 40, usd: 2 },
  };
}

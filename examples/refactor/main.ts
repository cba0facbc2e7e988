import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { viewCommand } from "../shared/commands.js";
import { fail, UsageError } from "../shared/flags.js";
import { printable } from "../shared/printable.js";
import { describeFiles, describeRun } from "./report.js";
import { createFolder, openWorkspace } from "./workspace.js";

const DEFAULT_DIR = ".fuseloop/refactor";

const USAGE = `Usage: npm run refactor -- [options]

Refactors a copy of a small project, through a kill and a rewind. By default it runs offline, with a scripted model.

  --dir DIR   where each run makes its own folder (default ${DEFAULT_DIR})
  --live      use Claude; needs ANTHROPIC_API_KEY, costs money, and runs the code that it writes with no sandbox
  --help      show this text`;

const say = (text: string): void => console.log(printable(text));

async function main(): Promise<void> {
  const options = { dir: { type: "string" }, live: { type: "boolean" }, help: { type: "boolean" } } as const;
  const { dir = DEFAULT_DIR, live = false, help } = parseArgs({ options }).values;
  if (help) return say(USAGE);
  if (!dir) throw new UsageError("--dir needs a folder.");
  if (live) say("The tests will run code that Claude writes, as you and with no sandbox.");

  const folder = createFolder(dir);
  const { project, storeDir, session, history } = openWorkspace(folder);
  say(`Folder: ${folder}\nAt the start: ${await describeFiles(project)}\n`);

  if ((await runWorker(folder, live, "--crash")) === "SIGKILL") {
    say("\nKilled by SIGKILL. Resuming in a new process.\n");
    await runWorker(folder, live);
  }
  const entries = await session.read();
  say(`\n${describeRun(entries)}\nAt the end: ${await describeFiles(project)}`);
  say(`For a trace page: ${viewCommand(storeDir, session.id)}`);
  if ((await session.info())?.status !== "done") throw new Error("The refactoring was not finished.");

  const { saved } = await history.rewind({ at: 0 });
  say(`Rewound to entry 0: ${await describeFiles(project)}`);
  await history.rewind({ saved });
  say(`Rewind undone: ${await describeFiles(project)}`);
}

/** Returns the signal that ended the process, if one did. */
async function runWorker(folder: string, live: boolean, ...flags: string[]): Promise<string | null> {
  const env = { PATH: process.env.PATH, ...(live && { ANTHROPIC_API_KEY: process.env.ANTHROPIC_API_KEY }) };
  const args = ["--folder", folder, ...flags, ...(live ? ["--live"] : [])];
  const child = fork(join(import.meta.dirname, "worker.ts"), args, { env });
  const [, signal] = await once(child, "exit");
  return signal;
}

await main().catch((error: unknown) => fail(error, USAGE));

// Runs one command line, and turns its errors into an exit code.
import { createRequire } from "node:module";
import { messageOf } from "../util/errors.js";
import { parseCommandLine, UsageError } from "./arguments.js";
import { COMMANDS } from "./commands.js";
import { help } from "./help.js";
import { Output, PipeClosed, type Streams } from "./output.js";
import { openStore } from "./sessions.js";

/** Runs one command line, and resolves to its exit code. */
export async function runCli(args: string[], streams: Streams): Promise<number> {
  const output = new Output(streams);
  try {
    await runCommand(args, output);
    return 0;
  } catch (error) {
    if (error instanceof PipeClosed) return 0;
    await output.printError(messageOf(error));
    return error instanceof UsageError ? 2 : 1;
  }
}

async function runCommand(args: string[], output: Output): Promise<void> {
  const { name, operands, flags } = parseCommandLine(args);
  output.isJson = flags.json ?? false;
  if (flags.version) {
    const { version } = createRequire(import.meta.url)("fuseloop/package.json") as { version: string };
    return output.printResult({ version }, version);
  }
  if (flags.help || !name) return output.printResult({ help: help(name) }, help(name));
  const { run, onlyReads } = COMMANDS[name];
  await run({ store: openStore(flags.store, onlyReads), operands, flags, output });
}

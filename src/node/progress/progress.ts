// `printProgress()`: prints a run to a stream as it happens.
import { sanitizeError } from "../../guards/sanitize.js";
import { endsRun, MAIN_AGENT } from "../../log/entries.js";
import type { AgentRun } from "../../loop/run.js";
import { AgentError, checkOptions, misuse } from "../../util/errors.js";
import type { RunResult } from "../../util/work.js";
import { painterFor, write } from "../terminal.js";
import { ProgressPrinter } from "./printer.js";
import { closingLine, FROM_LOG_LINE } from "./wording.js";

/**
 * Prints a run as it goes, by default to stdout, and settles as the run does. A failed stream does not fail the run.
 *
 * @example
 * ```ts
 * const result = await printProgress(runAgent({ ...agent, prompt: "Can we ship 10 bolts?" }));
 * ```
 */
export async function printProgress<Output>(
  run: AgentRun<Output>,
  options: { stream?: NodeJS.WritableStream } = {},
): Promise<RunResult<Output>> {
  if (typeof run?.[Symbol.asyncIterator] !== "function")
    throw misuse("printProgress takes what runAgent returns, not yet awaited: printProgress(runAgent({ ... })).");
  checkOptions("printProgress", options, ["stream"]);
  const { stream = process.stdout } = options;
  if (typeof stream?.write !== "function") throw misuse("printProgress: `stream` must be a writable stream.");

  let hasFailed = false;
  const printer = new ProgressPrinter(painterFor(stream), (text) => {
    if (!hasFailed) void write(stream, text).then((error) => (hasFailed ||= error !== undefined));
  });
  // The closing line is made from the outcome, since a run that never starts, or whose store fails, logs no ending.
  try {
    for await (const event of run) if (!endsRun(event)) printer.show(event);
    const result = await run;
    printer.releaseFailure();
    if (result.fromLog) printer.print(MAIN_AGENT, [FROM_LOG_LINE]);
    printer.showMissedWarnings(result.warnings);
    printer.print(MAIN_AGENT, [closingLine(result)]);
    return result;
  } catch (error) {
    printer.releaseFailure({ unless: error });
    if (error instanceof AgentError)
      printer.print(MAIN_AGENT, [closingLine({ ...error.result, reason: sanitizeError(error) })]);
    throw error;
  }
}

// Borrows a terminal's keyboard for one question, also from a program that has a `readline` of its own open.
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import type { ReadStream } from "node:tty";
import { abortable, sleep } from "../util/signals.js";

/** Keys are thrown away until none has come for this long. */
const QUIET_MS = 200;
const CTRL_C = "\x03";

/** Undefined at the end of the input. */
export type ReadLine = (prompt: string) => Promise<string | undefined>;

/** `ask` gets only what is typed after it has started. Gives undefined after Ctrl-C, and rejects if the signal fires. */
export async function withKeyboard<T>(
  input: ReadStream,
  output: NodeJS.WritableStream,
  signal: AbortSignal,
  ask: (readLine: ReadLine) => Promise<T>,
): Promise<T | undefined> {
  signal.throwIfAborted();
  if (!input.readable) return undefined;
  const { isRaw, readableFlowing } = input;
  const owners = input.rawListeners("data") as ((keys: unknown) => void)[];
  const typed = new PassThrough();
  const readline = createInterface({ input: typed, output, terminal: true, historySize: 0 });
  const lines = readline[Symbol.asyncIterator]();
  let [isAsking, hasTypedAhead, wasInterrupted] = [false, true, false];
  const onKeys = (keys: Buffer | string): void => {
    wasInterrupted ||= keys.includes(CTRL_C);
    if (wasInterrupted) readline.close();
    else if (isAsking) typed.write(keys);
    else hasTypedAhead = true;
  };
  // Closing, unlike the end of a stream, does not take a half-typed line for an answer.
  const close = (): void => readline.close();
  input.removeAllListeners("data").on("data", onKeys).on("end", close).on("error", close);
  try {
    // Raw mode also releases a half-typed line that the terminal was holding back.
    input.setRawMode?.(true);
    input.resume();
    while (hasTypedAhead) {
      hasTypedAhead = false;
      await sleep(QUIET_MS, signal);
      // After a busy moment timers run before input is read.
      await new Promise(setImmediate);
    }
    isAsking = true;
    if (!wasInterrupted && input.readable) {
      const answer = await ask(async (prompt) => {
        readline.setPrompt(prompt);
        readline.prompt();
        const { value, done } = await abortable(signal, () => lines.next());
        if (done) output.write("\n");
        return value;
      });
      if (!wasInterrupted) return answer;
    }
  } finally {
    readline.close();
    if (signal.aborted) output.write("\n");
    input.off("data", onKeys).off("end", close).off("error", close);
    for (const owner of owners) input.on("data", owner);
    if (input.readable) input.setRawMode?.(isRaw);
    if (!readableFlowing) input.pause();
  }
  if (!wasInterrupted) return undefined;
  // The program gets Ctrl-C as it would have without the question, and a moment to stop the run.
  if (isRaw && readableFlowing) input.emit("data", Buffer.from(CTRL_C));
  else process.kill(process.pid, "SIGINT");
  await sleep(QUIET_MS, signal);
  return undefined;
}

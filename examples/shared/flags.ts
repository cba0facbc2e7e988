import { printable } from "./printable.js";

export class UsageError extends Error {}

export function parseSeed(text: string): number {
  if (/^\d+$/.test(text) && Number(text) < 2 ** 32) return Number(text);
  throw new UsageError(`--seed must be a whole number from 0 to ${2 ** 32 - 1}, not "${text}".`);
}

/** Ends an example with a message instead of a stack trace: exit code 2 for bad flags, 1 for anything else. */
export function fail(error: unknown, usage: string): void {
  if (!(error instanceof Error)) throw error;
  const misused = error instanceof UsageError || ("code" in error && String(error.code).startsWith("ERR_PARSE_ARGS"));
  console.error(printable(misused ? `${error.message}\n\n${usage}` : error.message));
  process.exitCode = misused ? 2 : 1;
}

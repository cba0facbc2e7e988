// `fuseloop list`: prints one line for each session.
import { printableJson, quoteIfOdd } from "../node/terminal.js";
import type { SessionInfo } from "../sessions/session.js";
import type { Invocation } from "./flags.js";

const STATUS_WIDTH = "unfinished".length;

export async function list({ store, flags, output }: Invocation): Promise<void> {
  // One page for all: a file store reads every session for each page.
  const { prefix, tag, limit = Number.MAX_SAFE_INTEGER } = flags;
  const { sessions, unreadable = [] } = await store.list({ prefix, tag, limit: Number(limit) });
  for (const { id, reason } of unreadable)
    await output.printError(`Left out ${id === undefined ? "a session" : printableJson(id)}: ${reason}`);
  await output.printResult({ sessions, unreadable }, sessions.map(sessionLine).join("\n"));
}

export function sessionLine({ id, updatedAt, status, title, tags }: SessionInfo): string {
  const time = new Date(updatedAt).toISOString().replace(/\.\d+/, "");
  const labels = [title && printableJson(title), tags.length > 0 && `[${tags.map(quoteIfOdd).join(", ")}]`];
  return [time, quoteIfOdd(status).padEnd(STATUS_WIDTH), quoteIfOdd(id), ...labels].filter(Boolean).join("  ");
}

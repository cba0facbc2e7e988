// Says where the money went: what each step cost with its subagents, and why a request missed the cache.
import { missOf, noteCache, type Cached } from "../../log/cache.js";
import type { Setup } from "../../log/entries.js";
import { billOf, sumBills, type Bill } from "../ledger.js";
import type { AgentTrace, Step } from "./trace.js";

/** A subagent is charged to the turn that called it, whenever it did its work. So are the keep-alives of the wait. */
export function billOfStep({ entry, calls, keepAlives }: Step): Bill {
  const subagents =
    entry.type === "reply_received" ? calls.flatMap(({ subagent }) => subagent?.account.total ?? []) : [];
  return sumBills([billOf(entry), ...keepAlives.map(billOf), ...subagents]);
}

export function markCacheMisses({ steps }: AgentTrace): void {
  let cached: Cached | undefined;
  let setup: Setup | undefined;
  for (const step of steps) {
    const { entry } = step;
    const miss = entry.type === "reply_received" && missOf(cached, entry);
    if (miss) step.cacheMiss = miss.causes.join(", and ") || "the log does not tell why";
    for (const next of [entry, ...step.keepAlives]) cached = noteCache(cached, next, setup);
    if (entry.type === "setup_changed") setup = entry;
  }
}

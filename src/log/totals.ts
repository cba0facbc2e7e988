// Adds up turns, tokens and cost from log entries.
import { isFromCode } from "../messages/server-work.js";
import type { Spend, Totals, Usage } from "../util/work.js";
import type { EntryBody } from "./entries.js";

export function addToTotals(totals: Totals, entry: EntryBody): void {
  if (entry.type === "context_compacted") totals.compactions++;
  if ("stopReason" in entry && !isCodeRound(entry)) totals.turns++;
  addToSpend(totals, entry);
}

/** A round of calls by the model's code is no turn of the model. */
export const isCodeRound = (entry: EntryBody): boolean => entry.type === "reply_received" && isFromCode(entry.content);

/** An ending only repeats what its run's requests spent. */
export const isBilled = <T extends EntryBody>(entry: T): entry is T & Spend =>
  "usage" in entry && entry.type !== "run_ended";

/** A parent pays for its subagents, but their turns and compactions are their own. */
export function addToSpend(totals: Totals, entry: EntryBody): void {
  // A request that failed before it used anything is free, even if its model has no known prices.
  if (isBilled(entry) && (entry.cost || !isUnused(entry.usage))) Object.assign(totals, addSpend(totals, entry));
}

export const allInputTokens = (usage: Usage): number =>
  usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;

export const isUnused = (usage: Usage): boolean => allInputTokens(usage) + usage.outputTokens === 0;

export function addSpend(a: Spend, b: Spend): Spend {
  return {
    usage: {
      inputTokens: a.usage.inputTokens + b.usage.inputTokens,
      outputTokens: a.usage.outputTokens + b.usage.outputTokens,
      cacheReadTokens: a.usage.cacheReadTokens + b.usage.cacheReadTokens,
      cacheWriteTokens: a.usage.cacheWriteTokens + b.usage.cacheWriteTokens,
    },
    cost: a.cost && b.cost && { billed: a.cost.billed + b.cost.billed, raw: a.cost.raw + b.cost.raw },
  };
}

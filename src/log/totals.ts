import type { EntryBody } from "./entries.js";
import { addSpend, type Spend, type Totals } from "./result.js";

export function addToTotals(totals: Totals, entry: EntryBody): void {
  if (entry.type === "context_compacted") totals.compactions++;
  if ("stopReason" in entry) totals.turns++;
  addToSpend(totals, entry);
}

/** An ending only repeats what its run's requests spent. */
export const isBilled = <T extends EntryBody>(entry: T): entry is T & Spend =>
  "usage" in entry && entry.type !== "run_ended";

/** A parent pays for its subagents, but their turns and compactions are their own. */
export function addToSpend(totals: Totals, entry: EntryBody): void {
  if (isBilled(entry)) Object.assign(totals, addSpend(totals, entry));
}

import type { EntryBody } from "./entries.js";
import { addSpend, type Totals } from "./result.js";

export function addToTotals(totals: Totals, entry: EntryBody): void {
  if (entry.type === "context_compacted") totals.compactions++;
  if ("stopReason" in entry) totals.turns++;
  addToSpend(totals, entry);
}

/** A parent pays for its subagents, but their turns and compactions are their own. */
export function addToSpend(totals: Totals, entry: EntryBody): void {
  if ("usage" in entry && entry.type !== "run_ended") Object.assign(totals, addSpend(totals, entry));
}

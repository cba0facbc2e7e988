import type { EntryBody } from "./entries.js";
import { addSpend, type Totals } from "./result.js";

export function addToTotals(totals: Totals, entry: EntryBody): void {
  if (entry.type === "context_compacted") totals.compactions++;
  if ("stopReason" in entry) totals.turns++;
  if ("usage" in entry && entry.type !== "run_ended") Object.assign(totals, addSpend(totals, entry));
}

import { z } from "zod";

/** A ledger entry or a statement line. Money going out is negative on both sides. */
export const entrySchema = z.object({ id: z.string(), date: z.string(), cents: z.number(), memo: z.string() });
export type Entry = z.infer<typeof entrySchema>;

export interface Books {
  ledger: Entry[];
  statement: Entry[];
}

export const BREAK_KINDS = [
  "timing",
  "amount",
  "missing_in_statement",
  "missing_in_ledger",
  "duplicate",
  "fee",
] as const;

export const breakSchema = z.object({
  kind: z.enum(BREAK_KINDS),
  ledgerId: z.string().optional().describe("Leave out for missing_in_ledger and fee."),
  statementId: z.string().optional().describe("Leave out for missing_in_statement and duplicate."),
});
export type Break = z.infer<typeof breakSchema>;

export function inPeriod(entries: Entry[], period: string): Entry[] {
  return entries.filter((entry) => periodOf(entry) === period);
}

export function periodOf(entry: Entry): string {
  return entry.date.slice(0, 7);
}

/** The date of a day in a period. Days past the end of the month run into the next. */
export function dateIn(period: string, day: number): string {
  const date = new Date(`${period}-01`);
  date.setUTCDate(day);
  return date.toISOString().slice(0, 10);
}

export function nextPeriod(period: string): string {
  return dateIn(period, 32).slice(0, 7);
}

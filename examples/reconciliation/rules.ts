import { inPeriod, periodOf, type Books, type Break, type Entry } from "./books.js";

export interface Matching {
  matched: number;
  unmatchedLedger: string[];
  unmatchedStatement: string[];
}

export interface Verdict {
  kind: Break["kind"] | "none";
  why: string;
}

const DAY_MS = 86_400_000;

/** Pairs each ledger entry with the first free statement line of the same amount that is near enough. */
export function match(books: Books, period: string, toleranceDays: number): Matching {
  const entries = inPeriod(books.ledger, period);
  const free = new Set(inPeriod(books.statement, period));
  const unmatchedLedger: string[] = [];
  for (const entry of entries) {
    const line = [...free].find((line) => line.cents === entry.cents && daysApart(entry, line) <= toleranceDays);
    if (line) free.delete(line);
    else unmatchedLedger.push(entry.id);
  }
  const unmatchedStatement = [...free].map((line) => line.id);
  return { matched: entries.length - unmatchedLedger.length, unmatchedLedger, unmatchedStatement };
}

// The rules below take the caller's word for what belongs together: working that out is the agent's job.

export function classifyPair(entry: Entry, line: Entry): Verdict {
  if (entry.cents !== line.cents) return { kind: "amount", why: `Booked ${entry.cents}, settled ${line.cents}.` };
  if (periodOf(entry) !== periodOf(line)) return { kind: "timing", why: `Booked ${entry.date}, settled ${line.date}.` };
  return { kind: "none", why: "Same amount in the same period." };
}

export function classifyLoneEntry(entry: Entry, ledger: Entry[]): Verdict {
  const first = ledger.find((other) => other.memo === entry.memo && other.cents === entry.cents);
  return first && first !== entry
    ? { kind: "duplicate", why: `Repeats ${first.id}.` }
    : { kind: "missing_in_statement", why: "Booked, with no statement line." };
}

export function classifyLoneLine(line: Entry): Verdict {
  return line.memo.startsWith("BANK CHARGE")
    ? { kind: "fee", why: "The bank's own charge, with no ledger entry." }
    : { kind: "missing_in_ledger", why: "Settled, with no ledger entry." };
}

function daysApart(a: Entry, b: Entry): number {
  return Math.abs(Date.parse(a.date) - Date.parse(b.date)) / DAY_MS;
}

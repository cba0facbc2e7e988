import type { FakeCall, FakeMessage, FakeRequest } from "fuseloop/testing";
import { z } from "zod";
import { answeredCalls, offeredName, userText, type AnsweredCall } from "../shared/transcript.js";
import { breakSchema, entrySchema, nextPeriod, type Break, type Entry } from "./books.js";

type Suspect = Omit<Break, "kind">;

interface Leftovers {
  entries: Entry[];
  lines: Entry[];
}

const fetchedSchema = z.object({ entries: z.array(entrySchema) });
const matchingSchema = z.object({ unmatchedLedger: z.array(z.string()), unmatchedStatement: z.array(z.string()) });

/**
 * Stands in for Claude offline. It never sees the case: every step follows from the tool results in the request,
 * so a broken tool, or a loop that loses a result, lowers the score.
 */
export function scriptedModel(request: FakeRequest): FakeMessage {
  const period = /period (\d{4}-\d{2})/.exec(userText(request))?.[1];
  if (!period) return { text: "Which period should I reconcile?" };
  const { text, calls } = nextStep(period, answeredCalls(request));
  return { text, calls: calls.map((call) => ({ ...call, name: offeredName(request, call.name) })) };
}

function nextStep(period: string, history: AnsweredCall[]): { text: string; calls: FakeCall[] } {
  const answers = (name: string): AnsweredCall[] => history.filter((call) => call.name === name);

  if (answers("fetchLedger").length === 0) {
    const calls = [
      { name: "fetchLedger", input: { period } },
      { name: "fetchStatement", input: { period } },
      { name: "matchByAmountAndDate", input: { period, toleranceDays: 3 } },
    ];
    return { text: "Fetching both sides and matching them.", calls };
  }

  const [statement, nextStatement] = answers("fetchStatement");
  const left = leftovers(answers("fetchLedger")[0], statement, answers("matchByAmountAndDate")[0]);
  if (left.entries.length > 0 && !nextStatement) {
    const calls = [{ name: "fetchStatement", input: { period: nextPeriod(period) } }];
    return { text: `${left.entries.length} entries are unmatched. Some may have been settled next month.`, calls };
  }

  const suspects = suspectsIn(left, entriesIn(nextStatement));
  if (suspects.length > 0 && answers("classifyBreak").length === 0) {
    const calls = suspects.map((input) => ({ name: "classifyBreak", input }));
    return { text: `Pairing by invoice reference leaves ${suspects.length} suspects.`, calls };
  }

  const breaks = answers("classifyBreak").flatMap(confirmedBreak);
  const summary = `Found ${breaks.length} breaks in ${period}.`;
  return { text: "Writing the report.", calls: [{ name: "finalReport", input: { summary, breaks } }] };
}

function entriesIn(fetch?: AnsweredCall): Entry[] {
  return fetchedSchema.safeParse(fetch?.result).data?.entries ?? [];
}

function leftovers(ledger?: AnsweredCall, statement?: AnsweredCall, match?: AnsweredCall): Leftovers {
  const matching = matchingSchema.safeParse(match?.result).data;
  return {
    entries: entriesIn(ledger).filter(({ id }) => matching?.unmatchedLedger.includes(id)),
    lines: entriesIn(statement).filter(({ id }) => matching?.unmatchedStatement.includes(id)),
  };
}

function suspectsIn({ entries, lines }: Leftovers, laterLines: Entry[]): Suspect[] {
  const batches = lines.filter((line) => isBatchOf(entries, line));
  const booked = entries
    .filter((entry) => !batches.some((batch) => settles(batch, entry)))
    .map((entry) => ({
      ledgerId: entry.id,
      statementId: [...lines, ...laterLines].find((line) => settles(line, entry))?.id,
    }));
  const unbooked = lines.filter((line) => !entries.some((entry) => settles(line, entry)));
  return [...booked, ...unbooked.map((line) => ({ statementId: line.id }))];
}

function settles(line: Entry, entry: Entry): boolean {
  const reference = /INV-\d+/.exec(entry.memo)?.[0];
  return reference !== undefined && line.memo.includes(reference);
}

function isBatchOf(entries: Entry[], line: Entry): boolean {
  const parts = entries.filter((entry) => settles(line, entry));
  return parts.length > 1 && parts.reduce((sum, { cents }) => sum + cents, 0) === line.cents;
}

function confirmedBreak({ input, result }: AnsweredCall): Break[] {
  const suspect = breakSchema.omit({ kind: true }).safeParse(input).data;
  const verdict = breakSchema.pick({ kind: true }).safeParse(result).data;
  return verdict ? [{ ...verdict, ...suspect }] : [];
}

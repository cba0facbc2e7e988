import { tool, ToolError, type Limits, type Tool } from "fuseloop";
import { z } from "zod";
import { breakSchema, inPeriod, type Books, type Entry } from "./books.js";
import { classifyLoneEntry, classifyLoneLine, classifyPair, match, type Verdict } from "./rules.js";

const SYSTEM = `You reconcile a company's ledger with its bank statement, and report every break.

Kinds of break:
- timing: booked in the period, settled by the bank in the next. Give both ids.
- amount: one payment with a different amount on each side. Give both ids.
- missing_in_statement: booked, but never settled. Give the ledger id.
- missing_in_ledger: settled, but never booked. Give the statement id.
- duplicate: booked twice, settled once. Give the id of the later ledger entry.
- fee: a charge of the bank's own that was never booked. Give the statement id.

Amounts are in cents, and money going out is negative. The bank takes up to 3 days to settle, and may settle several
entries in one line: neither is a break. Invoice references tell what belongs together; equal amounts alone do not.

You have 8 turns, so make independent calls together. Finish by calling finalReport.`;

const reportSchema = z.object({
  summary: z.string().describe("One or two sentences for the controller."),
  breaks: z.array(breakSchema),
});
export type Report = z.infer<typeof reportSchema>;

const periodSchema = z
  .string()
  .regex(/^\d{4}-\d{2}$/)
  .describe("A month, as YYYY-MM.");

/** Everything that runAgent needs except the prompt and the client. */
export interface ReconciliationAgent {
  model: string;
  system: string;
  tools: Tool[];
  output: { name: string; description: string; schema: typeof reportSchema };
  limits: Pick<Limits, "turns">;
}

export function reconciliationAgent(books: Books): ReconciliationAgent {
  return {
    model: "claude-sonnet-5-6",
    system: SYSTEM,
    tools: reconciliationTools(books),
    output: { name: "finalReport", description: "Call once, last, with every break found.", schema: reportSchema },
    limits: { turns: 8 },
  };
}

export function reconciliationPrompt({ period }: { period: string }): string {
  return `Reconcile the operating account for period ${period}.`;
}

function reconciliationTools(books: Books): Tool[] {
  return [
    tool({
      name: "fetchLedger",
      description: "Call when you need the company's own entries for a period.",
      input: z.object({ period: periodSchema }),
      readOnly: true,
      run: ({ period }) => ({ entries: inPeriod(books.ledger, period) }),
    }),
    tool({
      name: "fetchStatement",
      description: "Call when you need the bank's lines for a period. The next period shows what was settled late.",
      input: z.object({ period: periodSchema }),
      readOnly: true,
      run: ({ period }) => ({ entries: inPeriod(books.statement, period) }),
    }),
    tool({
      name: "matchByAmountAndDate",
      description: "Call to pair entries and lines one to one within a period. Returns the ids that are left over.",
      input: z.object({ period: periodSchema, toleranceDays: z.number().int().min(0).max(31) }),
      readOnly: true,
      run: ({ period, toleranceDays }) => match(books, period, toleranceDays),
    }),
    tool({
      name: "classifyBreak",
      description:
        "Call for each suspected break: with both ids if you found the counterpart, with one if there is none. " +
        "It does not check that the two belong together, and does not search for a counterpart.",
      input: z.object({ ledgerId: z.string().optional(), statementId: z.string().optional() }),
      readOnly: true,
      run: ({ ledgerId, statementId }) => classify(books, ledgerId, statementId),
    }),
  ];
}

function classify(books: Books, ledgerId?: string, statementId?: string): Verdict {
  const entry = ledgerId ? byId(books.ledger, ledgerId, "fetchLedger") : undefined;
  const line = statementId ? byId(books.statement, statementId, "fetchStatement") : undefined;
  if (entry && line) return classifyPair(entry, line);
  if (entry) return classifyLoneEntry(entry, books.ledger);
  if (line) return classifyLoneLine(line);
  throw new ToolError("Give a ledgerId, a statementId or both.");
}

function byId(entries: Entry[], id: string, source: string): Entry {
  const entry = entries.find((candidate) => candidate.id === id);
  if (!entry) throw new ToolError(`${id} is not an id that ${source} returns.`);
  return entry;
}

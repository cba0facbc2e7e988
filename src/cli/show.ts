// `fuseloop show`: prints a session's log as text or JSON.
import { endsCall, MAIN_AGENT, warningsOf, type Entry } from "../log/entries.js";
import { conversationOf, isRewound, type RewoundRange } from "../log/fold.js";
import { turnLine, warningLine, EntryFormatter, type Line } from "../node/progress/wording.js";
import { printableJson, quoteIfOdd } from "../node/terminal.js";
import { logReader, rewoundBy, type Reading } from "../sessions/rewind.js";
import type { Session } from "../sessions/session.js";
import { messageOf } from "../util/errors.js";
import { dollars, plural } from "../util/text.js";
import type { Invocation } from "./flags.js";
import { describeBill, Ledger } from "./ledger.js";
import type { Output } from "./output.js";
import { findSession, rethrowUnlessCorrupt } from "./sessions.js";

const SEQ_WIDTH = 5;

export async function show({ store, operands: [id = ""], flags, output }: Invocation): Promise<void> {
  const { session, damage } = await findSession(store, id);
  await (output.isJson ? showJson(session, output) : showText(session, output, flags.full));
  if (damage) throw damage;
}

/** Entry by entry, since a log can be larger than the longest string. The object is closed even after damage. */
async function showJson(session: Session, output: Output): Promise<void> {
  await output.write(`{"id":${printableJson(session.id)},"entries":[`);
  try {
    for await (const { savedFold, savedFoldAt, ...entry } of session.entries(0))
      await output.write(`${entry.seq > 0 ? "," : ""}\n${printableJson(entry)}`);
  } catch (error) {
    await output.write("\n]}\n").catch(() => {});
    throw error;
  }
  await output.write("\n]}\n");
}

async function showText(session: Session, output: Output, uncut = false): Promise<void> {
  const formatter = new EntryFormatter({ uncut });
  const turns = new Map<string, number>();
  /** The seq of each agent's first entry. */
  const starts = new Map<string, number>();
  const ledger = new Ledger();
  /** The agents whose latest run has no ending so far. An ending would have told its cost. */
  const unfinished = new Set<string>();
  const unfinishedLine = (agent: string, why: string): string =>
    `Unfinished: ${describeBill(ledger.of(agent).latestRun, dollars)}. The run ${why} or was forked here.`;
  const kept: Line[] = [];
  for await (const { entry, calls, isTakenBack, fold } of readings(session)) {
    const { type, agent, seq } = entry;
    const isCutOff = (type === "run_started" || type === "session_rewound") && unfinished.has(agent);
    const before: Line[] = isCutOff ? [{ text: unfinishedLine(agent, "crashed,"), style: "yellow" }] : [];
    before.unshift(...formatter.keepAlives(entry));
    if (conversationOf(fold, agent).runSeq === undefined) unfinished.delete(agent);
    else unfinished.add(agent);
    ledger.add(entry);
    if (!starts.has(agent)) starts.set(agent, seq);

    const lines = [
      ...before,
      ...turnHeading(entry, turns),
      ...unlessDamaged(entry, () => [
        ...warningsOf(entry).map(warningLine),
        ...formatter.lines(entry, calls, fold),
        ...formatter.state(entry),
      ]),
    ];
    const { total, runs } = ledger.of(agent);
    if (type === "run_ended" && agent !== MAIN_AGENT && runs > 1)
      lines.push({ text: `In all: ${describeBill(total, dollars)} over ${runs} runs.`, style: "bold" });
    if (endsCall(entry) && agent === MAIN_AGENT && !isTakenBack && isRewound(fold, seq))
      kept.push({ text: `  ! Still stands: the end of ${quoteIfOdd(entry.name)} (entry ${seq}), an earlier call` });
    if (type === "session_rewound") lines.push(...kept.splice(0));

    const rows = lines.map(({ text, style }, index) => {
      const number = (index === before.length ? String(seq) : "").padStart(SEQ_WIDTH);
      const gutter = `${number}  ${isTakenBack ? "(rewound) " : ""}`;
      return `${output.paint(gutter, "dim")}${formatter.margin(agent)}${output.paint(text, style)}\n`;
    });
    if (rows.length > 0) await output.write(rows.join(""));
  }
  const { total, runs } = ledger.of(MAIN_AGENT);
  const subagents = [...starts].filter(([agent]) => agent !== MAIN_AGENT);
  const [costliest] = subagents.sort(([a], [b]) => ledger.of(b).total.usd - ledger.of(a).total.usd);
  const closing = [
    ...[...starts.keys()].flatMap((agent) =>
      formatter.endWait(agent).map(({ text }) => formatter.margin(agent) + text),
    ),
    unfinished.has(MAIN_AGENT) && unfinishedLine(MAIN_AGENT, "is live, crashed,"),
    `Session: ${describeBill(total, dollars)} over ${plural(runs, "run")}.`,
    costliest &&
      `Costliest subagent: ${describeBill(ledger.of(costliest[0]).total, dollars)}, from entry ${costliest[1]}.`,
  ];
  for (const text of closing) if (text) await output.write(`${" ".repeat(SEQ_WIDTH)}  ${text}\n`);
}

/** It reads the log twice, since a rewind comes after what it takes back. The second reading reports any damage. */
async function* readings(session: Session): AsyncGenerator<Reading> {
  const rewound: RewoundRange[] = [];
  try {
    for await (const entry of session.entries(0)) rewound.push(...rewoundBy(entry));
  } catch (error) {
    rethrowUnlessCorrupt(error);
  }
  const read = logReader(rewound);
  for await (const entry of session.entries(0)) yield* unlessDamaged(entry, () => read(entry));
}

/** The start of a turn is not logged, so turns are counted as a run counts them: by complete replies. */
function turnHeading(entry: Entry, turns: Map<string, number>): Line[] {
  if (entry.type === "run_started") turns.delete(entry.agent);
  if (!("stopReason" in entry)) return [];
  const turn = (turns.get(entry.agent) ?? 0) + 1;
  turns.set(entry.agent, turn);
  return [turnLine(turn)];
}

/** A store checks only the fields that a run needs, so an edited log can lack others. */
function unlessDamaged<T>(entry: Entry, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new Error(`Entry ${entry.seq} is damaged (${messageOf(error)}). --json prints it as it is.`);
  }
}

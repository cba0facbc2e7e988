// Chooses the snapshot that shows the directory as it was at an entry of the log, and the changes that outlast a rewind.
import { mayHaveActed, type Call } from "../../log/calls.js";
import { childPath, endsCall, MAIN_AGENT, opensRound, type Entry } from "../../log/entries.js";
import { readEntries, rewoundBy, type Reading } from "../../sessions/rewind.js";
import { startsRun, type Mark } from "./journal.js";
import type { Change } from "./snapshot.js";

/** A snapshot with the `seq` of the entry that it was taken for. After a crash, denial or fork there may be none. */
type MarkAtEntry = Mark & { seq: number | undefined };

/** A prompt, a notification or steering. */
export const isFromOutside = (entry: Entry): boolean =>
  entry.type === "message_added" && entry.agent === MAIN_AGENT && (entry.source !== "loop" || opensRound(entry));

export const startsEffect = (entry: Entry): boolean => entry.type === "tool_started" && !entry.readOnly;

/** The entry has no snapshot and needs none, because no call has changed anything since. */
export const AS_IT_IS: unique symbol = Symbol("as it is");

export async function readMarks(
  entries: readonly Entry[],
  marksOf: (run: Entry) => Promise<Mark[]>,
): Promise<MarkAtEntry[]> {
  const marks: MarkAtEntry[] = [];
  const starts = entries.filter(startsRun);
  for (const [index, start] of starts.entries()) {
    const run = entries.slice(start.seq, starts[index + 1]?.seq);
    for (const mark of (await marksOf(start)).map(asFirstCallFoundIt)) marks.push(findEntry(mark, run));
  }
  return marks;
}

/** A rewind to a prompt also keeps what people wrote while the model was still only reading. */
function asFirstCallFoundIt(mark: Mark, index: number, ofRun: readonly Mark[]): Mark {
  const next = ofRun[index + 1];
  return mark.phase === "prompt" && next?.phase === "before" ? { ...mark, snapshot: next.snapshot } : mark;
}

function findEntry(mark: Mark, run: readonly Entry[]): MarkAtEntry {
  const entry = run.find((entry) => {
    if (mark.phase === "prompt") return entry.seq === mark.seen;
    if (!("callId" in entry) || entry.callId !== mark.callId) return false;
    if (mark.phase === "after") return endsCall(entry);
    // Guards run again after an approval, so a call can have a snapshot for each of these.
    return entry.seq > mark.seen && ["approval_requested", "answer_requested", "tool_started"].includes(entry.type);
  });
  // A fork may hold only the start of the run.
  return { ...mark, seq: entry?.seq, seen: Math.min(mark.seen, run.at(-1)!.seq) };
}

/** Undefined if no snapshot can stand for that entry. */
export function snapshotAt(
  entries: readonly Entry[],
  at: number,
  marks: readonly MarkAtEntry[],
): string | typeof AS_IT_IS | undefined {
  // Parallel calls may be logged in another order than they ended in, so it is the last taken that counts.
  const isPast = ({ seq }: MarkAtEntry): boolean => seq !== undefined && seq <= at;
  const index = marks.findLastIndex(isPast);
  const previous = marks[index];
  const covered = marks.filter(isPast).reduce((last, { seq }) => Math.max(last, seq!), -1);
  const since = entries.slice(covered + 1, at + 1);

  const next = marks.slice(index + 1).find(({ seq, seen }) => (seq ?? seen) >= at);
  const until = entries.slice(at, (next?.seen ?? at) + 1);
  // The next snapshot is no use if a call ran before it without the hooks, since it holds that call's changes.
  const later = until.some(startsEffect) ? undefined : next;

  // People edit files before they prompt. An earlier snapshot lacks those edits, so it never stands for a prompt.
  if (since.some((entry) => isFromOutside(entry) || opensWithPrompt(entry, entries)))
    return later?.snapshot ?? (effectsIn(entries, at).length === 0 ? AS_IT_IS : undefined);
  if (!previous || effectsIn(entries, covered + 1).some(({ seq }) => seq <= at)) return later?.snapshot;

  // They also edit during a pause and while the model thinks. A rewind to after that keeps their edits.
  const isNextCall = entries[at]!.type === "reply_received" && later?.phase === "before";
  const mayBeEdited = since.some(startsRun) || isNextCall;
  return (later && mayBeEdited && !until.slice(1).some(startsRun) ? later : previous).snapshot;
}

function opensWithPrompt(entry: Entry, entries: readonly Entry[]): boolean {
  const isOpening = (next: Entry): boolean => isFromOutside(next) || startsRun(next) || next.type === "reply_received";
  const first = startsRun(entry) && entries.slice(entry.seq + 1).find(isOpening);
  return first ? isFromOutside(first) : false;
}

/** The starts and ends, from the entry `from` on, of calls that may have changed something. */
function effectsIn(entries: readonly Entry[], from: number): Entry[] {
  const effects = [...readEntries(entries)].filter(
    ({ entry, calls }) => entry.seq >= from && (startsEffect(entry) || (endsCall(entry) && calls.some(mayHaveActed))),
  );
  return effects.map(({ entry }) => entry);
}

/**
 * The changes made by the calls that a rewind to before this prompt leaves in the history. Where calls overlap, what changed
 * between two snapshots is put down to the call that ended at the second, or else to the one that started last.
 */
export function keptChanges(entries: readonly Entry[], prompt: number, marks: readonly MarkAtEntry[]): Change[] {
  const readings = readEntries(entries, [...entries.slice(0, prompt).flatMap(rewoundBy), [prompt, entries.length]]);
  const bySeq = new Map(Array.from(readings, (reading) => [reading.entry.seq, reading]));
  const agents = new Set(entries.map(({ agent }) => agent));
  // A subagent changes files only through its own calls.
  const actsItself = ({ agent, name, id }: Call): boolean => !agents.has(childPath(agent, name, id));
  const changes: Change[] = [];
  let running: Reading[] = [];
  for (const [index, { seq = -1, seen, phase, snapshot }] of marks.entries()) {
    const previous = marks[index - 1];
    if (!previous || entries.slice(previous.seen + 1, seen + 1).some(startsRun)) running = [];
    const reading = bySeq.get(seq);
    const own = phase !== "prompt" && reading?.calls.some(actsItself) ? reading : undefined;
    const author = (phase === "after" && own) || running.at(-1);
    if (previous && author && author.entry.seq > prompt && !author.isTakenBack)
      changes.push([previous.snapshot, snapshot]);
    if (own?.entry.type === "tool_started") running.push(own);
    else if (own) running = running.filter(({ calls }) => calls[0] !== own.calls[0]);
  }
  return changes;
}

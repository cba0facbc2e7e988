// The fuse against a model that repeats itself: calls, or whole replies of any width, whose inputs and results come back
// unchanged. The counts are plain data in the fold, so they go on across pauses and crashes.
import stringify from "fast-json-stable-stringify";
import type { Call } from "../log/calls.js";
import { textOf, type Block } from "../messages/messages.js";
import { hashText, shorten } from "../util/text.js";

const MAX_CYCLE = 5;
const MAX_QUOTED_CHARS = 200;

/** What is kept of a call to compare it with later ones. */
interface Seen extends Pick<Call, "name" | "polling"> {
  /** A hash of its tool and input. */
  key: number;
  hasActed: boolean;
  /** Its id, for as long as it is a task whose result the model has not been told. Until then it is like any result. */
  taskId?: string;
  /** A hash of it, so that the fold holds no second copy. */
  result?: number;
  /** The outcome and the start of a result that was not "ok". */
  failure?: string;
}

/** The rounds of a cycle of up to five steps, with nothing new between. A step is one call, or a whole reply. */
interface Cycle {
  /** Newest first. */
  recent: Seen[][];
  /** At index n: how many steps in a row were the same as the step n + 1 before them. */
  streaks: number[];
  rounds: number;
  /** The calls of one round, in order. */
  round: Seen[];
  /** Set once the model has been warned: the last round that it has had the chance to break off. */
  warnedOnRound?: number;
}

export interface Repeats {
  ofCalls: Cycle;
  ofReplies: Cycle;
  /** The latest tasks whose results were told, newest first. */
  told: Seen[];
  /** The model has yet to reply to the warning. */
  isWarningUnread?: boolean;
  /** The replies that started tasks, until all their results are told. */
  held: { calls: Seen[]; isCounted?: true }[];
}

const NO_CYCLE: Cycle = { recent: [], streaks: [], rounds: 1, round: [] };

export const noRepeats = (): Repeats => ({ ofCalls: NO_CYCLE, ofReplies: NO_CYCLE, held: [], told: [] });

/** Equal for calls of one tool with equal input, whatever the order of its keys. */
export const callKey = (name: string, input: unknown): string => `${name} ${stringify(input)}`;

/** Validation may add a default that differs each time, so it is the input before validation that counts. */
const keyOfCall = ({ name, decision, sent }: Call): number => hashText(callKey(name, decision?.input ?? sent));

function seenResult({ outcome, content, fingerprint }: NonNullable<Call["result"]>): Pick<Seen, "result" | "failure"> {
  const result = fingerprint ?? hashText(typeof content === "string" ? content : stringify(content));
  if (outcome === "ok") return { result };
  const text = shorten(typeof content === "string" ? content : textOf(content as Block[]), MAX_QUOTED_CHARS);
  return { result, failure: `(${outcome}): ${text.replaceAll(/\s+/g, " ")}` };
}

function seen(call: Call, isTold: boolean): Seen {
  const { id, name, polling, hasStarted, readOnly, result } = call;
  const told = isTold ? seenResult(result!) : { taskId: id };
  return { name, polling, key: keyOfCall(call), hasActed: Boolean(hasStarted && !readOnly), ...told };
}

/** A reply has got its results. It counts once the real ones are in, or if it starts a task again without waiting for them. */
export function noteReply(repeats: Repeats, all: readonly Call[], untold: ReadonlyMap<string, Call>): void {
  const { held } = repeats;
  const calls: Seen[] = [];
  // The calls that the model's code makes are not of its choosing.
  for (const call of all.filter(({ byCode, supersededAt }) => !byCode && supersededAt === undefined)) {
    const latest = seen(call, !untold.has(call.id));
    // A call that was not run because it repeated another counts as that one again.
    const isExcess = call.result?.outcome === "not_run";
    calls.push((isExcess && calls.slice(-MAX_CYCLE).findLast(({ key }) => key === latest.key)) || latest);
  }
  if (!calls.some(({ taskId }) => taskId)) return count(repeats, calls);
  const tasks = new Set(calls.flatMap(({ taskId, key }) => (taskId ? key : [])));
  held.push({ calls });
  const starts = held.filter((reply) => reply.calls.some(({ taskId, key }) => taskId && tasks.has(key)));
  for (const reply of starts.length > 1 ? starts : []) {
    if (!reply.isCounted) count(repeats, reply.calls);
    reply.isCounted = true;
  }
}

export function noteTaskResult(repeats: Repeats, { id, result }: Call): void {
  const { held } = repeats;
  const reply = held.find(({ calls }) => calls.some(({ taskId }) => taskId === id));
  if (!reply) return;
  const at = reply.calls.findIndex(({ taskId }) => taskId === id);
  const task = { ...reply.calls[at]!, taskId: undefined, ...seenResult(result!) };
  const earlier = repeats.told.find(({ key }) => key === task.key);
  // It was counted as like any result. If it brings something new, it was no repeat after all.
  if (reply.isCounted && earlier && !isSame(earlier, task)) repeats.ofCalls = repeats.ofReplies = NO_CYCLE;
  repeats.told = [task, ...repeats.told.slice(0, MAX_CYCLE - 1)];
  reply.calls = reply.calls.with(at, task);
  if (reply.calls.some(({ taskId }) => taskId)) return;
  held.splice(held.indexOf(reply), 1);
  if (!reply.isCounted) count(repeats, reply.calls);
}

/** A poll starts the count again, unless its reply also has a side effect: that is then compared as a whole. */
function count(repeats: Repeats, calls: readonly Seen[]): void {
  if (calls.length === 0) return;
  const lastPoll = calls.findLastIndex(({ polling }) => polling);
  const onlyWatches = lastPoll >= 0 && calls.every(({ polling, hasActed }) => polling || !hasActed);
  if (lastPoll >= 0) repeats.ofCalls = NO_CYCLE;
  for (const call of calls.slice(lastPoll + 1)) repeats.ofCalls = withStep(repeats.ofCalls, [call]);
  // The same calls in another order are the same reply.
  const sorted = calls.toSorted((a, b) => Number(a.name > b.name) - Number(a.name < b.name) || a.key - b.key);
  repeats.ofReplies = onlyWatches ? NO_CYCLE : withStep(repeats.ofReplies, sorted);
}

/** The rounds so far are answered for: by the reply to a warning, by an ending, or by a warning of round `warnedOf`. */
export function noteRoundsJudged(repeats: Repeats, warnedOf = Infinity): void {
  const judged = (cycle: Cycle): Cycle =>
    cycle.warnedOnRound || cycle.rounds >= warnedOf ? { ...cycle, warnedOnRound: cycle.rounds } : cycle;
  Object.assign(repeats, { ofCalls: judged(repeats.ofCalls), ofReplies: judged(repeats.ofReplies) });
  repeats.isWarningUnread = warnedOf < Infinity;
}

function withStep(cycle: Cycle, step: Seen[]): Cycle {
  const isSameStep = (earlier: Seen[]): boolean =>
    earlier.length === step.length && step.every((call, at) => isSame(call, earlier[at]!));
  const recent = [step, ...cycle.recent.slice(0, MAX_CYCLE - 1)];
  if (!cycle.recent.some(isSameStep)) return { ...NO_CYCLE, recent };
  const streaks = cycle.recent.map((earlier, n) => (isSameStep(earlier) ? (cycle.streaks[n] ?? 0) + 1 : 0));
  const roundsByLength = streaks.map((streak, n) => 1 + Math.floor(streak / (n + 1)));
  const rounds = Math.max(1, ...roundsByLength);
  const round =
    rounds === 1
      ? []
      : recent
          .slice(0, roundsByLength.indexOf(rounds) + 1)
          .reverse()
          .flat();
  return { recent, streaks, rounds, round, warnedOnRound: rounds < cycle.rounds ? undefined : cycle.warnedOnRound };
}

const isSame = (a: Seen, b: Seen): boolean =>
  a.key === b.key && (a.result === b.result || Boolean(a.taskId ?? b.taskId));

/** A cycle with `warnedOnRound` has gone round again after the model had the chance to read a warning. */
export type Repeat = Pick<Cycle, "rounds" | "round" | "warnedOnRound">;

/** The cycle that has reached round `warnOnRound`, or a further one after a warning. */
export function findRepeat({ ofCalls, ofReplies, isWarningUnread }: Repeats, warnOnRound: number): Repeat | undefined {
  const found = [ofCalls, ofReplies].filter(
    ({ rounds, warnedOnRound = 0 }) => rounds >= warnOnRound && rounds > warnedOnRound,
  );
  return isWarningUnread ? undefined : (found.find(({ warnedOnRound }) => warnedOnRound) ?? found[0]);
}

const describe = ({ round, rounds }: Repeat): string =>
  `${shorten(round.map(({ name }) => name).join(", "), 4 * MAX_QUOTED_CHARS)} ${rounds} times in a row with the same input and the same result`;

export const repeatWarning = (repeat: Repeat): string =>
  `You have called ${describe(repeat)}. Repeating it again will stop the run. Try something else, or give your answer.`;

export function repeatReason(repeat: Repeat): string {
  const { name, failure } = repeat.round.find((call) => call.failure) ?? {};
  const remedy = failure
    ? `That is past limits.repeats. Find out why ${name} keeps failing ${failure}`
    : "If that is polling, mark the tool `repeatable`, or raise limits.repeats.";
  return `The model called ${describe(repeat)}. ${remedy}`;
}

/** The calls of a reply that follow too many equal ones, with no new call between. The model saw no result between them. */
export function excessCalls({ ofCalls, ofReplies }: Repeats, calls: readonly Call[], warnOnRound: number): Set<Call> {
  const excess = new Set<Call>();
  // After a warning, one more call is all that a round takes.
  const warned = [ofCalls, ofReplies].flatMap(({ round, warnedOnRound }) => (warnedOnRound ? round : []));
  if (calls.length <= (warned.length > 0 ? 1 : warnOnRound)) return excess;
  const warnedKeys = new Set(warned.map(({ key }) => key));
  const known = new Set<string>();
  const counts = new Map<string, number>();
  for (const call of calls) {
    const key = callKey(call.name, call.sent);
    if (!known.has(key)) counts.clear();
    known.add(key);
    counts.set(key, (counts.get(key) ?? 0) + 1);
    if (counts.get(key)! > (warnedKeys.has(hashText(key)) ? 1 : warnOnRound)) excess.add(call);
  }
  return excess;
}

// Streams a round's reply: first what the log holds, then what a run adds, in this process or in another.
import { controllerBelow } from "../guards/stop.js";
import { endsRun, MAIN_AGENT } from "../log/entries.js";
import type { AgentEvent } from "../log/events.js";
import type { Session } from "../sessions/session.js";
import type { Chat } from "./options.js";
import { lengthOf, readLog } from "./read-log.js";
import { ReplyWriter, startChunk } from "./reply-writer.js";
import { FAILED, streamResponse } from "./responses.js";
import { isPrompt, isShown, replyId, roundsOf, speaks, startsRun, type Round } from "./rounds.js";

/** How often a follower asks whether the run's process is still there. */
const LIVENESS_MS = 2000;

/** A reader that is this many events behind gets no more progress, which nothing else would bound. */
const MAX_BEHIND = 1000;

const INTERRUPTED = "The run was interrupted.";

interface Source {
  round: Round;
  /** How much of the log the browser's message already holds. */
  seen?: number;
  /** What follows the round's entries. Default: the session, if the round is its last and has no ending. */
  events?: AsyncIterable<AgentEvent>;
  /** The length of the log from which the round was read. Left out if the round is not the last. */
  logLength?: number;
}

export function streamReply(chat: Chat, { round, seen = 0, events, logLength }: Source): Response {
  return streamResponse(async function* (signal) {
    const writer = new ReplyWriter(chat, round);
    // The first chunk makes a message, so all are held until it is known that the round has one.
    const held = [startChunk(replyId(round)), ...(await writer.catchUp(round, seen))];
    let hasMessage = isShown(round);
    if (hasMessage) yield* held.splice(0);
    const isOpen = !writer.ending && logLength !== undefined;
    for await (const event of events ??
      (isOpen ? readAhead(follow(chat.agent.session, round, logLength, signal)) : [])) {
      held.push(...writer.write(event));
      if ((hasMessage ||= speaks(event))) yield* held.splice(0);
    }
    if (signal.aborted || !hasMessage) return;
    const { status } = yield* writer.close(seen, events ? "failed" : "interrupted");
    if (status === "failed" || status === "interrupted")
      yield { type: "error", errorText: status === "failed" ? FAILED : INTERRUPTED };
  }, chat.settings.onError);
}

/** Undefined if no run is at work, unless the last reply has grown past the `seen` entries that the page's history holds. */
export async function attach(chat: Chat, seen: number | undefined): Promise<Response | undefined> {
  const { session } = chat.agent;
  const isUnfinished = (await session.info())?.status === "unfinished";
  if (!isUnfinished && seen === undefined) return undefined;
  const log = await readLog(session);
  const rounds = roundsOf(log);
  const round = rounds.findLast((one) => isShown(one) || (one === rounds.at(-1) && !isOver(one)));
  if (!round) return undefined;
  const hasGrown = round.entries.at(-1)!.seq >= (seen ?? Infinity);
  if (round !== rounds.at(-1)) return hasGrown ? streamReply(chat, { round }) : undefined;
  const isSent = hasGrown || (isUnfinished && (isOver(round) || !(await hasDied(session, lengthOf(log)))));
  return isSent ? streamReply(chat, { round, logLength: lengthOf(log) }) : undefined;
}

/** Whether the last run that worked on the round has logged its ending. */
export const isOver = (round: Round | undefined): boolean =>
  round?.entries.findLast((entry) => startsRun(entry) || endsRun(entry))?.type === "run_ended";

/** For a log of this length that has no ending. The second look tells a death from an ending that came just now. */
export const hasDied = async (session: Session, logLength: number): Promise<boolean> =>
  (await session.isLive()) === false && (await session.read({ from: logLength, limit: 1 })).length === 0;

/** The events after the first `logLength` entries, until the run ends, dies, or is overtaken. */
async function* follow(
  session: Session,
  round: Round,
  logLength: number,
  gone: AbortSignal,
): AsyncGenerator<AgentEvent, void> {
  if (gone.aborted || (await hasDied(session, logLength))) return;
  const over = controllerBelow(gone);
  let next = logLength;
  // A store that stays down fails the follower's own read, or the run.
  const check = (): unknown => hasDied(session, next).then((isDead) => isDead && over.abort(), noop);
  const timer = setInterval(check, LIVENESS_MS);
  // The follow starts at the last reply, since the deltas that come before that entry are of a reply that is complete.
  const lastReply = round.entries.findLast(
    (entry) =>
      entry.agent === MAIN_AGENT &&
      (entry.type === "reply_received" || (entry.type === "reply_discarded" && !entry.trial)),
  );
  let isPastLastReply = false;
  try {
    for await (const event of session.follow({ from: (lastReply ?? round.prompt).seq, signal: over.signal })) {
      isPastLastReply ||= "seq" in event;
      if (!isPastLastReply || ("seq" in event && event.seq < next)) continue;
      if (isPrompt(event) || event.type === "session_rewound") return;
      if ("seq" in event) next = event.seq + 1;
      yield event;
      if (endsRun(event)) return;
    }
  } finally {
    clearInterval(timer);
  }
}

/** Reads the source to its end at its own pace, so that its timers end with the run even if the reader never comes back. */
async function* readAhead(source: AsyncIterable<AgentEvent>): AsyncGenerator<AgentEvent, void> {
  const waiting: AgentEvent[] = [];
  let wake = noop;
  let hasEnded = false;
  async function read(): Promise<void> {
    for await (const event of source) {
      if (event.type !== "tool_progress" || waiting.length < MAX_BEHIND) waiting.push(event);
      wake();
    }
  }
  const reading = read();
  void reading.catch(noop).then(() => ((hasEnded = true), wake()));
  for (;;) {
    if (waiting.length > 0) yield* waiting.splice(0);
    else if (hasEnded) return reading;
    else await new Promise<void>((resolve) => (wake = resolve));
  }
}

function noop(): void {}

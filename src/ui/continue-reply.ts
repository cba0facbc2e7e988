// An assistant message that comes back from the browser. Only its decisions and answers to open questions are taken.
import { endsRun, MAIN_AGENT } from "../log/entries.js";
import type { AgentEvent } from "../log/events.js";
import type { Decision } from "../tools/approvals.js";
import { AgentError } from "../util/errors.js";
import { isObject } from "../util/text.js";
import { approvalId, type Question } from "./call-parts.js";
import { launch } from "./launch.js";
import type { Chat } from "./options.js";
import type { Part } from "./protocol.js";
import { lengthOf, readLog } from "./read-log.js";
import { stateOf } from "./reply-writer.js";
import { invalid, outOfDate, Refusal } from "./responses.js";
import { replyId, roundsOf, startsRun, type Round } from "./rounds.js";
import type { Posted } from "./send-message.js";
import { hasDied, streamReply } from "./stream-reply.js";

/** Logged with each decision. The session's id says which user that is. */
const BY = "chat user";
const MAX_REASON_CHARS = 1000;
const RESUMABLE = ["failed", "aborted", "limit"];

type Settlements = { approvals: Record<string, Decision>; answers: Record<string, unknown> };

export async function continueReply(chat: Chat, { message, body, log }: Posted): Promise<Response> {
  const round = roundsOf(log).find((one) => replyId(one) === message.id);
  // Every other reply has a user's message before it.
  if (body.trigger === "regenerate-message")
    throw invalid("That reply answers no message, so it cannot be asked for again.");
  if (!round || (body.messageId ?? message.id) !== message.id) throw outOfDate();
  const seen = Math.min(message.seq ?? Infinity, lengthOf(log));
  const { questions, ending } = stateOf(chat, round);
  const work = await settlementsIn(chat, message.parts, questions);
  // Nobody knows where that message's stream broke off, so going on from here would leave a gap or a fragment in it.
  // After a stop, the log has that fragment too.
  if (!work && message.seq === null && ending?.status !== "aborted") throw outOfDate();
  // A request with nothing new resumes the run, but only if the browser has seen it stop. So a repeat does not.
  return goOn(chat, log, round, { seen, work, mayResume: seen > round.entries.at(-1)!.seq });
}

/** Streams a round from `seen`. It starts a run if there is `work`, or if the round is the last and was cut short. */
export async function goOn(
  chat: Chat,
  log: Posted["log"],
  round: Round,
  { seen = 0, work, mayResume }: { seen?: number; work?: Settlements; mayResume: boolean },
): Promise<Response> {
  const { session } = chat.agent;
  const isLast = roundsOf(log).at(-1)!.prompt.seq === round.prompt.seq;
  const { ending } = stateOf(chat, round);
  const resumes = async (): Promise<boolean> =>
    mayResume && isLast && (ending ? RESUMABLE.includes(ending.status) : await hasDied(session, lengthOf(log)));
  if (!work && !(await resumes()))
    return streamReply(chat, { round, seen, ...(isLast && { logLength: lengthOf(log) }) });

  // A resume that waited its turn would resume whatever had stopped in the meantime, so it is weighed again instead.
  const launched = await launch(chat, work ?? { whenBusy: "reject" }, startsRun).catch((error: unknown) => {
    const isBadAnswer =
      error instanceof AgentError && error.code === "misuse" && error.message.startsWith("The answer to");
    throw isBadAnswer ? invalid("A tool's output does not fit its `answer` schema. The call is still open.") : error;
  });
  // Another run may have written since the log was read.
  const since = await session.read({ from: lengthOf(log) });
  const logNow = [...log, ...since].filter(({ seq }) => !("start" in launched) || seq <= launched.start.seq);
  const roundsNow = roundsOf(logNow);
  const roundNow = roundsNow.find((one) => replyId(one) === replyId(round));
  if (!roundNow) throw outOfDate();
  if (roundNow !== roundsNow.at(-1))
    return streamReply(chat, {
      round: roundNow,
      seen,
      events: "start" in launched ? lateEntries(chat, roundNow, launched.events) : undefined,
    });
  const rest = "start" in launched ? { events: launched.events } : { logLength: lengthOf(logNow) };
  return streamReply(chat, { round: roundNow, seen, ...rest });
}

/** What a run adds to an earlier round. Its calls run before the model speaks, and those words belong to the last round. */
async function* lateEntries(
  chat: Chat,
  round: Round,
  events: AsyncIterable<AgentEvent>,
): AsyncGenerator<AgentEvent, void> {
  for await (const event of events)
    if (endsRun(event) || (event.agent === MAIN_AGENT && /^(text_streamed|reply_received)$/.test(event.type))) break;
  const id = replyId(round);
  const now = roundsOf(await readLog(chat.agent.session, [id])).find((one) => replyId(one) === id);
  yield* now?.entries.filter(({ seq }) => seq > round.entries.at(-1)!.seq) ?? [];
}

/** A decision is a yes or a no. The browser can neither change the input nor have the decision remembered. */
async function settlementsIn(
  chat: Chat,
  parts: readonly Part[],
  questions: readonly Question[],
): Promise<Settlements | undefined> {
  const approvals = new Map<string, Decision>();
  const answers = new Map<string, unknown>();
  for (const question of questions) {
    const { callId, needs } = question.call;
    const { state, approval, output, errorText } = parts.findLast((part) => part.toolCallId === callId) ?? ({} as Part);
    if (needs && state === "output-available") answers.set(callId, output);
    else if (needs && state === "output-error") answers.set(callId, new Error(words(errorText) || "It failed."));
    else if (!needs && state === "approval-responded" && isObject(approval)) {
      if (approval.id !== approvalId(question) || typeof approval.approved !== "boolean")
        throw invalid("A decision needs the `id` of its approval, and `approved` as true or false.");
      approvals.set(
        callId,
        approval.approved ? { allow: true, by: BY } : { deny: words(approval.reason) || true, by: BY },
      );
    } else continue;
    if (!(await chat.maySettle(question.call)))
      throw new Refusal(403, "forbidden", "That call waits for someone else.");
  }
  if (approvals.size + answers.size === 0) return undefined;
  return { approvals: Object.fromEntries(approvals), answers: Object.fromEntries(answers) };
}

const words = (value: unknown): string => (typeof value === "string" ? value.slice(0, MAX_REASON_CHARS).trim() : "");

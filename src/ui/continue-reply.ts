// An assistant message that comes back from the browser. Only its decisions and answers to open questions are taken.
import type { Decision } from "../tools/approvals.js";
import { AgentError } from "../util/errors.js";
import { isObject } from "../util/text.js";
import { approvalId, type Question } from "./call-parts.js";
import { launch } from "./launch.js";
import type { Chat } from "./options.js";
import type { Part } from "./protocol.js";
import { lengthOf } from "./read-log.js";
import { ReplyWriter } from "./reply-writer.js";
import { invalid, outOfDate, Refusal } from "./responses.js";
import { replyId, roundsOf, startsRun } from "./rounds.js";
import type { Posted } from "./send-message.js";
import { hasDied, streamReply } from "./stream-reply.js";

/** Logged with each decision. The session's id says which user that is. */
const BY = "chat user";
const MAX_REASON_CHARS = 1000;
const RESUMABLE = ["failed", "aborted", "limit"];

export async function continueReply(chat: Chat, { message, body, log }: Posted): Promise<Response> {
  const { session } = chat.agent;
  const rounds = roundsOf(log);
  const round = rounds.find((one) => replyId(one) === message.id);
  if (!round || (body.messageId ?? message.id) !== message.id) throw outOfDate();
  const seen = Math.min(message.seq ?? Infinity, lengthOf(log));
  if (round !== rounds.at(-1)) return streamReply(chat, { round, seen });

  const writer = new ReplyWriter(chat);
  for (const entry of round.entries) writer.write(entry);
  const work = await settlementsIn(chat, message.parts, writer.questions);
  // A request with nothing new resumes the run, but only if the browser has seen it stop. So a repeat does not.
  const resumes = async (): Promise<boolean> =>
    seen > round.entries.at(-1)!.seq &&
    (writer.ending ? RESUMABLE.includes(writer.ending.status) : await hasDied(session, lengthOf(log)));
  if (!work && !(await resumes())) {
    // Nobody knows where that message's stream broke off, so going on from here would leave a gap in it.
    if (message.seq === null) throw outOfDate();
    return streamReply(chat, { round, seen, logLength: lengthOf(log) });
  }

  // A resume that waited its turn would resume whatever had stopped in the meantime, so it is weighed again instead.
  const launched = await launch(chat, work ?? { whenBusy: "reject" }, startsRun).catch((error: unknown) => {
    const isBadAnswer =
      error instanceof AgentError && error.code === "misuse" && error.message.startsWith("The answer to");
    throw isBadAnswer ? invalid("A tool's output does not fit its `answer` schema. The call is still open.") : error;
  });
  // Another run may have written since the log was read.
  const since = await session.read({ from: lengthOf(log) });
  const logNow = [...log, ...since].filter(({ seq }) => !("start" in launched) || seq <= launched.start.seq);
  const roundNow = roundsOf(logNow).at(-1);
  if (roundNow?.prompt.seq !== round.prompt.seq) throw outOfDate();
  const rest = "start" in launched ? { events: launched.events } : { logLength: lengthOf(logNow) };
  return streamReply(chat, { round: roundNow, seen, ...rest });
}

/** A decision is a yes or a no. The browser can neither change the input nor have the decision remembered. */
async function settlementsIn(
  chat: Chat,
  parts: readonly Part[],
  questions: readonly Question[],
): Promise<{ approvals: Record<string, Decision>; answers: Record<string, unknown> } | undefined> {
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

// A user's message: a new one, one that came before, an edit, or a request to regenerate its reply.
import stringify from "fast-json-stable-stringify";
import type { Entry } from "../log/entries.js";
import type { Block } from "../messages/messages.js";
import { normalizePrompt } from "../messages/normalize.js";
import { planRewind } from "../sessions/rewind.js";
import type { Session } from "../sessions/session.js";
import { finalTool } from "../tools/output.js";
import type { PendingCall } from "../util/work.js";
import { goOn } from "./continue-reply.js";
import { launch } from "./launch.js";
import type { Chat } from "./options.js";
import { lengthOf, readLog } from "./read-log.js";
import type { PostedMessage } from "./read-request.js";
import { describeEnding, finishChunk, startChunk, stateOf } from "./reply-writer.js";
import { invalid, outOfDate, Refusal, streamResponse } from "./responses.js";
import { rewinding } from "./rewinding.js";
import { isFromUser, isPrompt, isShown, replyId, roundsOf, userMessageId, type Round } from "./rounds.js";
import { hasDied, isOver, streamReply } from "./stream-reply.js";
import { promptFrom } from "./user-parts.js";

const REPLY_ID = /^reply-\d+$/;

export interface Posted {
  message: PostedMessage;
  body: Record<string, unknown>;
  /** The end of the log, as far back as the request concerns it. */
  log: Entry[];
  /** The length of the log when the request arrived. It may have waited since. */
  lengthAtArrival: number;
}

export async function sendMessage(chat: Chat, posted: Posted): Promise<Response> {
  const { message, body, log } = posted;
  const prompt = promptFrom(message.parts);
  const rounds = roundsOf(log);
  const known = rounds.find((round) => userMessageId(round) === message.id);
  if (known && !isFromUser(known)) throw invalid("That message `id` is taken.");
  if (known && body.resume === true && says(known.prompt, prompt)) return goOn(chat, log, known, { mayResume: true });
  const last = rounds.findLast(isShown);
  if (known && !(await asksAgain(chat, posted, known, prompt))) {
    // A late repeat of an edit, or one that changes nothing. The page has dropped later messages that the log still has.
    if (body.messageId === message.id && known !== last) throw outOfDate();
    return replay(chat, log, rounds, known);
  }
  // Version 7 lets an edit have an id of its own.
  const replaced = known ?? rounds.filter(isFromUser).find((round) => userMessageId(round) === body.messageId);
  if (replaced && replaced !== last)
    checkHasSeen(chat, body, rounds.slice(rounds.indexOf(replaced) + 1).filter(isShown));
  else if (replaced && showsEarlierForm(posted, replaced, prompt)) throw outOfDate();
  const rewound = replaced && { session: await rewoundFor(chat, posted, replaced), whenBusy: "reject" as const };

  const whenPaused = chat.agent.whenPaused ?? (await keepingOthers(chat));
  const launched = await launch(chat, { prompt, promptId: message.id, whenPaused, ...rewound }, isPrompt);
  if ("start" in launched)
    return streamReply(chat, { round: { prompt: launched.start, entries: [launched.start] }, events: launched.events });

  const logNow = await readLog(chat.agent.session, [message.id]);
  const roundsNow = roundsOf(logNow);
  const twin = roundsNow.find((round) => userMessageId(round) === message.id);
  if (twin && twin.prompt.seq !== replaced?.prompt.seq) return replay(chat, logNow, roundsNow, twin);
  // The prompt was denied, or the run was stopped first. No entry holds this reply, so it is gone after a reload.
  return streamResponse(async function* () {
    yield startChunk(`unsent-${message.id}`);
    yield finishChunk(describeEnding(launched.result));
  }, chat.settings.onError);
}

/** A message withdraws only the calls that its user could have declined. One that begins to wait after this look is kept. */
async function keepingOthers(chat: Chat): Promise<(call: PendingCall) => boolean> {
  const own = new Set<string>();
  for (const call of (await chat.agent.session.info())?.pending ?? [])
    if (await chat.maySettle(call)) own.add(call.callId);
  return ({ callId }) => !own.has(callId);
}

const replay = (chat: Chat, log: Entry[], rounds: Round[], round: Round): Response =>
  streamReply(chat, { round, ...(round === rounds.at(-1) && { logLength: lengthOf(log) }) });

const says = ({ content }: Round["prompt"], prompt: Block[]): boolean =>
  stringify(normalizePrompt(prompt).content) === stringify(content);

/** Whether the page has missed that its last round was edited or regenerated elsewhere. */
function showsEarlierForm({ body, log }: Posted, round: Round, prompt: Block[]): boolean {
  if (REPLY_ID.test(String(body.lastSeen))) return body.lastSeen !== replyId(round);
  if (body.trigger !== "regenerate-message" || says(round.prompt, prompt)) return false;
  return log.some((entry) => isPrompt(entry) && entry.promptId === round.prompt.promptId && says(entry, prompt));
}

/** Tells an edit or a regeneration from a request that was merely sent twice. */
async function asksAgain(chat: Chat, posted: Posted, round: Round, prompt: Block[]): Promise<boolean> {
  const { body, message, log, lengthAtArrival } = posted;
  if (round.prompt.seq >= lengthAtArrival) return false;
  if (body.trigger !== "regenerate-message") return body.messageId === message.id && !says(round.prompt, prompt);
  // The reply that it names has been replaced, or the new one is under way.
  if (REPLY_ID.test(String(body.messageId)) && body.messageId !== replyId(round)) return false;
  return (
    isOver(round) || log.findLast(isPrompt)?.seq !== round.prompt.seq || hasDied(chat.agent.session, lengthOf(log))
  );
}

/**
 * The client drops the later messages before it posts, so only `lastSeen` can show that the user knows of them. Without
 * it, only an edit may take them back, since it names its place on purpose, and not while a call waits there.
 */
function checkHasSeen(chat: Chat, { lastSeen, trigger }: Posted["body"], later: Round[]): void {
  if (lastSeen === replyId(later.at(-1)!)) return;
  if (lastSeen !== undefined || trigger === "regenerate-message") throw outOfDate();
  if (later.some((round) => stateOf(chat, round).questions.length > 0)) throw outOfDate();
}

async function rewoundFor({ agent }: Chat, { body, log }: Posted, { prompt }: Round): Promise<Session> {
  const before = prompt.promptId;
  if (before === undefined) throw invalid("That message was not sent from a chat, and cannot be sent again.");
  const finalName = agent.output && (await finalTool(agent.output)).name;
  const calls = (await planRewind(() => log, before))?.sideEffects ?? [];
  const tools = [...new Set(calls.map(({ name }) => name))].filter((name) => name !== finalName);
  if (tools.length > 0 && body.repeatSideEffects !== true) {
    const hint = "Send `repeatSideEffects: true` in the body to go ahead.";
    throw new Refusal(409, "side_effects", `This cannot undo, and may repeat: ${tools.join(", ")}.`, { tools, hint });
  }
  return rewinding(agent.session, { before, to: prompt.seq, seq: lengthOf(log) });
}

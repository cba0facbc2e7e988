// A user's message: a new one, one that came before, an edit, or a request to regenerate its reply.
import { stringify } from "safe-stable-stringify";
import type { Entry } from "../log/entries.js";
import type { Block } from "../messages/messages.js";
import { normalizePrompt } from "../messages/normalize.js";
import { planRewind, type SideEffectCall } from "../sessions/rewind.js";
import { finalTool } from "../tools/output.js";
import { AgentError, busy } from "../util/errors.js";
import { launch } from "./launch.js";
import type { Chat } from "./options.js";
import { lengthOf, readLog } from "./read-log.js";
import type { PostedMessage } from "./read-request.js";
import { describeEnding, finishChunk, startChunk } from "./reply-writer.js";
import { invalid, outOfDate, Refusal, streamResponse } from "./responses.js";
import { isPrompt, replyId, roundsOf, userMessageId, type Round } from "./rounds.js";
import { hasDied, isOver, streamReply } from "./stream-reply.js";
import { promptFrom } from "./user-parts.js";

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
  if (known && !(await asksAgain(chat, posted, known, prompt))) {
    // A late repeat of an edit, or one that changes nothing. The page has dropped later messages that the log still has.
    if (body.messageId === message.id && known !== rounds.at(-1)) throw outOfDate();
    return replay(chat, log, rounds, known);
  }
  // Version 7 lets an edit have an id of its own.
  const replaced = known ?? rounds.find((round) => userMessageId(round) === body.messageId);
  if (replaced) await rewind(chat, posted, replaced);

  const launched = await launch(chat, { prompt, promptId: message.id }, isPrompt);
  if ("start" in launched)
    return streamReply(chat, { round: { prompt: launched.start, entries: [launched.start] }, events: launched.events });

  const logNow = await readLog(chat.agent.session, [message.id]);
  const roundsNow = roundsOf(logNow);
  const twin = roundsNow.find((round) => userMessageId(round) === message.id);
  if (twin) return replay(chat, logNow, roundsNow, twin);
  // The prompt was denied, or the run was stopped first. No entry holds this reply, so it is gone after a reload.
  return streamResponse(async function* () {
    yield startChunk(`unsent-${message.id}`);
    yield finishChunk(describeEnding(launched.result));
  }, chat.settings.onError);
}

const replay = (chat: Chat, log: Entry[], rounds: Round[], round: Round): Response =>
  streamReply(chat, { round, ...(round === rounds.at(-1) && { logLength: lengthOf(log) }) });

/** Tells an edit or a regeneration from a request that was merely sent twice. */
async function asksAgain(chat: Chat, posted: Posted, round: Round, prompt: Block[]): Promise<boolean> {
  const { body, message, log, lengthAtArrival } = posted;
  if (round.prompt.seq >= lengthAtArrival) return false;
  if (body.trigger !== "regenerate-message")
    return (
      body.messageId === message.id && stringify(normalizePrompt(prompt).content) !== stringify(round.prompt.content)
    );
  // The reply that it names has been replaced, or the new one is under way.
  if (/^reply-\d+$/.test(String(body.messageId)) && body.messageId !== replyId(round)) return false;
  return isOver(round) || log.findLast(isPrompt) !== round.prompt || hasDied(chat.agent.session, lengthOf(log));
}

async function rewind({ agent }: Chat, { body, log }: Posted, { prompt }: Round): Promise<void> {
  const before = prompt.promptId;
  if (before === undefined) throw invalid("That message was not sent from a chat, and cannot be sent again.");
  const finalName = agent.output && (await finalTool(agent.output)).name;
  function checkRepeatable(calls: SideEffectCall[]): void {
    const tools = [...new Set(calls.map(({ name }) => name))].filter((name) => name !== finalName);
    if (tools.length === 0 || body.repeatSideEffects === true) return;
    const advice = "Send `repeatSideEffects: true` in the body to go ahead.";
    throw new Refusal(409, "side_effects", `This cannot undo, and may repeat: ${tools.join(", ")}. ${advice}`, {
      tools,
    });
  }

  checkRepeatable((await planRewind(() => log, before))?.sideEffects ?? []);
  // If the log has moved on, the request is weighed again.
  if ((await agent.session.read({ from: lengthOf(log), limit: 1 })).length > 0) throw busy(agent.session.id);
  const { sideEffects } = await agent.session.rewind({ before }).catch((error: unknown) => {
    throw error instanceof AgentError && error.code === "misuse" ? busy(agent.session.id) : error;
  });
  checkRepeatable(sideEffects);
}

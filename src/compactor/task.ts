// The words that the work in hand rests on, which no shorter history may lose: the task, and the newest ones.
import { isDone, noticeTest } from "../log/conversation.js";
import type { Agent } from "../loop/agent.js";
import { MEDIA_WAS, NOTICE_TAG, userWords } from "../messages/authors.js";
import {
  afterLastReply,
  blocksOf,
  callIn,
  isCall,
  isResult,
  keyOf,
  textOf,
  type Block,
  type Message,
} from "../messages/messages.js";

export const isFromHost = (block: Block): boolean => textOf([block]).startsWith(`${NOTICE_TAG}From the host`);

/** The first message of a conversation, without what a compaction has put after it. */
export function openingOf(messages: readonly Message[], isNotice: (block: Block) => boolean): Block[] {
  const opening = messages[0]?.role === "user" ? blocksOf(messages[0]) : userWords(messages, isNotice).slice(0, 1);
  // The notice for a lost attachment stands in the middle of the task, and does not end it.
  const end = opening.findIndex((block) => isNotice(block) && !textOf([block]).startsWith(NOTICE_TAG + MEDIA_WAS));
  return (end < 0 ? opening : opening.slice(0, end)).filter((block) => !isNotice(block));
}

/**
 * The first message, until the model has given an answer and a later prompt or notification has come. It goes by the
 * messages, since a history from outside has no endings. A compaction then opens with a notice, so it never comes back.
 */
export function taskOf({ conversation, config }: Agent, messages: readonly Message[], wasNotified = false): Block[] {
  const isNotice = noticeTest(conversation);
  const opening = openingOf(messages, isNotice);
  const openingKeys = new Set(opening.map(keyOf));
  if (!wasNotified && conversation.prompt.every((block) => openingKeys.has(keyOf(block)))) return opening;
  const hasAnswer = messages.some((reply, index) => {
    if (reply.role !== "assistant" || !messages[index + 1]) return false;
    const next = blocksOf(messages[index + 1]!);
    const calls = blocksOf(reply).filter(isCall);
    // A summary, and a reply that the loop sent back, are followed by a notice of the loop's own.
    if (calls.length === 0) return next.slice(0, 1).some((block) => !isNotice(block) || isFromHost(block));
    const finals = calls.filter((call) => config.tools.get(callIn(call).name)?.final).map(({ id }) => id);
    return next.some((block) => isResult(block) && !block.is_error && finals.includes(block.tool_use_id));
  });
  return hasAnswer ? [] : opening;
}

/** If a notification opened the latest round: its keys, for as long as that round is not done. */
export async function roundNotification({ conversation, run }: Agent): Promise<string[] | undefined> {
  if (conversation.promptSeq === undefined) return undefined;
  for await (const entry of run.log.entries(conversation.promptSeq)) {
    if (entry.type !== "message_added" || !entry.notification) break;
    return isDone(conversation) ? [] : entry.content.map(keyOf);
  }
  return undefined;
}

/** The blocks of the latest `prompt`, and the user's words since then that the model has not seen yet. */
export function newestWords(
  messages: readonly Message[],
  prompt: readonly Block[],
  isNotice: (block: Block) => boolean,
): Set<Block> {
  const words = userWords(messages, isNotice);
  const lastPlaces = new Map(words.map((word, index) => [keyOf(word), index]));
  const places = new Set(prompt.map((block) => lastPlaces.get(keyOf(block)) ?? -1));
  const unseen = userWords(messages.slice(afterLastReply(messages)), isNotice);
  const firstKept = [...places].reduce((a, b) => Math.max(a, b), words.length - unseen.length);
  return new Set(words.filter((_word, index) => index >= firstKept || places.has(index)));
}

// Who wrote a block in the user's role. The loop's notices and the user's own words both travel in that role.
import { afterLastReply, blocksOf, isText, keyOf, textBlock, textOf, type Block, type Message } from "./messages.js";

const NOTICE_TAG = "<loop_notice>";
/** How the notice begins that takes the place of an attachment. */
export const MEDIA_WAS = "An image or document was";

/** The loop's own words to the model. The tag tells the model that the user did not write them. */
export function notice(text: string): Block {
  const escaped = text.toWellFormed().replaceAll(/<(?=\/?loop_notice)/gi, "&lt;");
  return textBlock(`${NOTICE_TAG}${escaped}</loop_notice>`);
}

/** Only for a history from outside, which has no record of who wrote what. For the rest, the log knows. */
export const looksLikeNotice = (block: Block): boolean =>
  isText(block) && block.text.startsWith(NOTICE_TAG) && block.text.endsWith("</loop_notice>");

/** The user's own words in these messages. An operator's system message in mid-conversation counts as such. */
export function userWords(messages: readonly Message[], isNotice: (block: Block) => boolean): Block[] {
  return messages.flatMap((entry) => {
    if (entry.role === "assistant") return [];
    const isWord = (block: Block): boolean =>
      entry.role === "user" ? block.type !== "tool_result" : block.type === "text";
    return blocksOf(entry).filter((block) => isWord(block) && !isNotice(block));
  });
}

/** In a history from outside: the last message that holds nothing but the user's words. */
export function latestPrompt(messages: readonly Message[]): Block[] {
  const isPrompt = (entry: Message): boolean =>
    entry.role === "user" && userWords([entry], looksLikeNotice).length === blocksOf(entry).length;
  const prompt = messages.findLast(isPrompt);
  return prompt ? blocksOf(prompt) : [];
}

/** The first message of a conversation, without what a compaction has put after it. */
export function taskOf(messages: readonly Message[], isNotice: (block: Block) => boolean): Block[] {
  const opening = messages[0]?.role === "user" ? blocksOf(messages[0]) : userWords(messages, isNotice).slice(0, 1);
  // The notice for a lost attachment stands in the middle of the task, and does not end it.
  const end = opening.findIndex((block) => isNotice(block) && !textOf([block]).startsWith(NOTICE_TAG + MEDIA_WAS));
  return (end < 0 ? opening : opening.slice(0, end)).filter((block) => !isNotice(block));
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

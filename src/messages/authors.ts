// Who wrote a block in the user's role. The loop's notices and the user's own words both travel in that role.
import { blocksOf, isText, textBlock, type Block, type Message } from "./messages.js";

export const NOTICE_TAG = "<loop_notice>";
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

// Shortens a result that is too long for the model's context.
import { textBlock, textOf, type Block, type ResultContent } from "../messages/messages.js";
import { attempt, safeSlice } from "../util/text.js";

/** The most characters of one result that the log stores. */
export const MAX_STORED_CHARS = 10_000_000;

/** The readable text of a result, without its images and binary documents. */
export function resultText(content: ResultContent): string {
  if (typeof content === "string") return content;
  return (content as Block[]).flatMap((block) => readable(block) ?? []).join("\n");
}

/** A stored log may hold blocks with fields missing. Those count as unreadable. */
const readable = (block: Block): string | undefined => attempt(() => textIn(block));

function textIn(block: Block): string | undefined {
  if (block.type === "text") return block.text;
  if (block.type === "search_result") return `${block.title} (${block.source})\n${textOf(block.content)}`;
  if (block.type !== "document") return undefined;
  if (block.source.type === "content") return resultText(block.source.content as ResultContent);
  return block.source.type === "text" ? block.source.data : undefined;
}

export function mediaOf(content: ResultContent): Block[] {
  return typeof content === "string" ? [] : (content as Block[]).filter((block) => readable(block) === undefined);
}

/** `full` is set if anything was left out. */
export function clip(
  content: ResultContent,
  maxChars: number,
  recallId?: string,
): { content: ResultContent; full?: string } {
  const text = resultText(content);
  const room = Math.min(maxChars, MAX_STORED_CHARS);
  if (text.length <= room) return { content };
  const lost = `\n[The remaining ${text.length - MAX_STORED_CHARS} characters were not stored.]`;
  return {
    content: excerpt(content, room, `Clipped: the result has ${text.length} characters.`, recallId),
    full: text.length > MAX_STORED_CHARS ? safeSlice(text, 0, MAX_STORED_CHARS) + lost : text,
  };
}

/** Keeps the start and the end, where errors and totals are. */
export function excerpt(content: ResultContent, room: number, note: string, recallId?: string): ResultContent {
  const text = resultText(content);
  const marker = (offset: number): string => {
    const how = recallId
      ? ` Read on with recall({"id":"${recallId}","offset":${offset}}), or search with "query".`
      : "";
    return `\n[${note}${how}]\n`;
  };
  // The marker counts toward the limit, unless that would leave next to nothing.
  const shown = Math.max(room - marker(room).length, Math.ceil(room / 2));
  // Half a line can mislead, so a cut moves to a line's end if one is near.
  const head = safeSlice(text, 0, Math.ceil(shown * 0.75)).replace(/(?<=.\n).{1,200}$/, "");
  const tail = safeSlice(text, text.length - Math.floor(shown / 4) + 1).replace(/^.{0,200}\n(?=.)/, "");
  const clipped = head + marker(head.length) + tail;
  return typeof content === "string" ? clipped : ([textBlock(clipped), ...mediaOf(content)] as ResultContent);
}

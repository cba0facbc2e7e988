// The `recall` tool, with which the model reads from the log what has left its context.
import { endsCall, type Entry } from "../log/entries.js";
import type { Log } from "../log/log.js";
import { asTheyRan, tracesIn } from "../log/traces.js";
import { looksLikeNotice, userWords } from "../messages/authors.js";
import {
  afterLastReply,
  blocksOf,
  contentOf,
  isCall,
  textBlock,
  type Block,
  type ResultContent,
} from "../messages/messages.js";
import { isReference } from "../messages/tool-references.js";
import { mediaOf, resultText } from "../tools/clip.js";
import { ToolError } from "../tools/tool.js";
import { characterBoundary, safeSlice, shorten } from "../util/text.js";

export const USER_WORDS_ID = "user:all";

const PARTIAL = " What this leaves out is gone for good: call the tool again if you need it.";
const MAX_PAGE_CHARS = 16_000;
const HEADER_CHARS = 250;
const CONTEXT_CHARS = 100;

export interface Query {
  id?: string;
  query?: string;
  offset?: number;
}

interface Stored {
  id: string;
  label: string;
  text: string;
  media: Block[];
  /** It came in through `messages` as a stub or an excerpt. */
  isPartial?: boolean;
}

export async function recall(
  log: Log,
  agent: string,
  { id, query, offset = 0 }: Query,
  resultChars: number,
): Promise<ResultContent> {
  const pageChars = Math.max(Math.min(resultChars, MAX_PAGE_CHARS) - HEADER_CHARS, HEADER_CHARS);
  const one = id ? await find(log, agent, id) : undefined;
  if (one && !query) return page(one, offset, pageChars);
  const sources = one ? [one] : everything(log, agent);
  return pageOfLines(query ? matches(sources, query) : listing(sources), offset, pageChars);
}

async function find(log: Log, agent: string, id: string): Promise<Stored> {
  if (id === USER_WORDS_ID) {
    for await (const stored of everything(log, agent)) if (stored.id === id) return stored;
  }
  // An id that the fold has no place for may be in an imported history, or lie before a saved fold.
  const seq = log.fold.resultSeqs.get(id);
  for await (const entry of log.fold.withheld.has(id) ? [] : log.entries(seq)) {
    const found = entry.agent === agent && resultsIn(entry).find((stored) => stored.id === id);
    if (found) return found;
    if (seq !== undefined) break;
  }
  throw new ToolError(
    `No result with the id "${shorten(id, 140)}" is stored. Call recall without arguments for a list.`,
  );
}

async function* everything(log: Log, agent: string): AsyncGenerator<Stored> {
  const words: Block[] = [];
  let answeredWords = 0;
  const inputs = new Map<string, string>();
  for await (const entry of log.entries()) {
    if (entry.agent !== agent) continue;
    if (entry.type === "message_added" && entry.source !== "loop") words.push(...entry.content);
    if (entry.type === "history_imported") {
      for (const word of userWords(entry.messages, looksLikeNotice)) words.push(word);
      answeredWords = userWords(entry.messages.slice(0, afterLastReply(entry.messages)), looksLikeNotice).length;
    }
    if (entry.type === "reply_received" && entry.content.length > 0) answeredWords = words.length;
    // What the API refused must not come back through recall.
    if (entry.type === "context_rewritten" && entry.cause === "refusal") words.length = answeredWords;
    if (entry.type === "tool_started")
      inputs.set(entry.callId, shorten(JSON.stringify(entry.input ?? {}), CONTEXT_CHARS));
    for (const stored of resultsIn(entry)) {
      if (stored.label !== "recall" && !log.fold.withheld.has(stored.id))
        yield { ...stored, label: `${stored.label} ${inputs.get(stored.id) ?? ""}`.trim() };
      inputs.delete(stored.id);
    }
  }
  const content = words as ResultContent;
  yield { id: USER_WORDS_ID, label: "the user's messages", text: resultText(content), media: mediaOf(content) };
}

function resultsIn(entry: Entry): Stored[] {
  if (endsCall(entry)) {
    return [
      {
        id: entry.callId,
        label: entry.name,
        text: entry.full ?? resultText(entry.content),
        media: mediaOf(entry.content),
      },
    ];
  }
  const blocks =
    entry.type === "history_imported" ? asTheyRan({ ...entry, ...tracesIn(entry.messages) }).flatMap(blocksOf) : [];
  const names = new Map(blocks.filter(isCall).map(({ id, name }) => [id, name]));
  return blocks.flatMap((block) => {
    if (block.type !== "tool_result") return [];
    const id = block.tool_use_id;
    const content = contentOf(block);
    const text = resultText(content);
    return {
      id,
      label: names.get(id) ?? "",
      text,
      media: mediaOf(content),
      isPartial: text.includes(`recall({"id":"${id}"`),
    };
  });
}

/** One line of header, and then the text exactly as it was. */
function page({ id, text, media, isPartial }: Stored, offset: number, pageChars: number): ResultContent {
  // The result of a tool search loads its tools again, and the API takes no text beside it.
  if (media.some(isReference)) return media as ResultContent;
  const start = characterBoundary(text, Math.min(offset, text.length));
  const body = safeSlice(text, start, start + pageChars);
  const end = start + body.length;
  const next = end < text.length ? `Next: recall({"id":"${id}","offset":${end}}).` : "This is the end.";
  const shown = `[Characters ${start} to ${end} of ${text.length}. ${next}${isPartial ? PARTIAL : ""}]\n${body}`;
  return start === 0 && media.length > 0 ? ([textBlock(shown), ...media] as ResultContent) : shown;
}

async function* matches(sources: AsyncIterable<Stored> | Stored[], query: string): AsyncGenerator<string> {
  const pattern = new RegExp(query.replaceAll(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "gi");
  for await (const { id, text } of sources) {
    let shownTo = 0;
    for (const { index } of text.matchAll(pattern)) {
      if (index + query.length <= shownTo) continue;
      const start = characterBoundary(text, Math.max(0, index - CONTEXT_CHARS));
      shownTo = index + query.length + CONTEXT_CHARS;
      yield `${id} at offset ${start}: ${JSON.stringify(safeSlice(text, start, shownTo))}`;
    }
  }
}

async function* listing(sources: AsyncIterable<Stored> | Stored[]): AsyncGenerator<string> {
  for await (const { id, label, text } of sources) yield `${id}: ${label} (${text.length} characters)`;
}

async function pageOfLines(lines: AsyncIterable<string>, offset: number, pageChars: number): Promise<string> {
  let shown = "";
  let index = 0;
  for await (const line of lines) {
    if (shown && shown.length + line.length > pageChars)
      return `${shown}[There is more: call again with "offset":${index}.]`;
    if (index++ >= offset) shown += `${shorten(line, pageChars)}\n`;
  }
  return shown || "Nothing found.";
}

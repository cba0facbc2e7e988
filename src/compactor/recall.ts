// The `recall` tool, with which the model reads from the log what has left its context.
import { applyToCall, NEVER_RAN, newCall, type Call } from "../log/calls.js";
import { endsCall } from "../log/entries.js";
import type { Log } from "../log/log.js";
import { asTheyRan, inputAsShown, tracesIn } from "../log/traces.js";
import { looksLikeNotice, userWords } from "../messages/authors.js";
import {
  afterLastReply,
  blocksOf,
  callIn,
  contentOf,
  isCall,
  isResult,
  textBlock,
  textOf,
  type Block,
  type ResultContent,
} from "../messages/messages.js";
import { isReference } from "../messages/tool-references.js";
import { mediaOf, resultText } from "../tools/clip.js";
import { ToolError } from "../tools/tool.js";
import { characterBoundary, safeSlice, shorten } from "../util/text.js";
import { pairsIn } from "./trim.js";

export const USER_WORDS_ID = "user:all";

const PARTIAL = " What this leaves out is gone for good: call the tool again if you need it.";
const NOTHING = "Nothing found.";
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
  /** The tool's name, and the start of its input. */
  name: string;
  input?: string;
  content: ResultContent;
  text: string;
  /** It came in through `messages` as a stub or an excerpt. */
  isPartial?: boolean;
}

export async function recall(log: Log, agent: string, asked: Query, resultChars: number): Promise<ResultContent> {
  const { id, query, offset = 0 } = asked;
  const pageChars = Math.max(Math.min(resultChars, MAX_PAGE_CHARS) - HEADER_CHARS, HEADER_CHARS);
  let shown = "";
  let index = 0;
  // An id that the fold has no place for may be in an imported history, or lie before a saved fold.
  for await (const stored of storedIn(log, agent, id ? log.fold.resultSeqs.get(id) : undefined)) {
    if (log.fold.withheld.has(stored.id) || (id ? stored.id !== id : stored.name === "recall")) continue;
    if (id && !query) return page(stored, offset, pageChars);
    for (const line of query ? matches(stored, query) : [describe(stored)]) {
      if (shown && shown.length + line.length > pageChars)
        return `${shown}[There is more: call again with "offset":${index}.]`;
      if (index++ >= offset) shown += `${shorten(line, pageChars)}\n`;
    }
    if (id) return shown || NOTHING;
  }
  if (!id) return shown || NOTHING;
  throw new ToolError(
    `No result with the id "${shorten(id, 140)}" is stored. Call recall without arguments for a list.`,
  );
}

/** The agent's results from the entry `seq` on, and last of all the user's words, its own and the host's. */
async function* storedIn(log: Log, agent: string, seq?: number): AsyncGenerator<Stored> {
  const words: Block[] = [];
  const replies: string[] = [];
  let answeredWords = 0;
  const fromHost: string[] = [];
  let answeredFromHost = 0;
  const calls = new Map<string, Call>();
  for await (const entry of log.entries(seq)) {
    if (entry.agent !== agent) continue;
    if (entry.type === "message_added" && entry.source !== "loop") for (const word of entry.content) words.push(word);
    if (entry.type === "message_added" && entry.from === "host") fromHost.push(textOf(entry.content));
    if (entry.type === "reply_received") {
      if (entry.content.length > 0) answeredWords = words.length;
      answeredFromHost = fromHost.length;
      replies.push(textOf(entry.content));
      for (const call of entry.content.filter(isCall))
        calls.set(call.id, { ...newCall(agent, callIn(call)), replacement: calls.get(call.id)?.replacement });
    }
    if (entry.type === "run_ended" && entry.answer !== undefined) replies.push(JSON.stringify(entry.answer));
    // What the API refused must not come back through recall.
    if (entry.type === "context_rewritten" && entry.cause === "refusal")
      [words.length, fromHost.length] = [answeredWords, answeredFromHost];
    if ("callId" in entry) {
      // A read-only call can start before its reply is logged.
      const call = calls.get(entry.callId) ?? newCall(agent, { id: entry.callId, name: entry.name, input: undefined });
      applyToCall(call, entry);
      calls.set(call.id, call);
    }
    if (endsCall(entry)) {
      const { callId: id, name, content, full } = entry;
      const input = NEVER_RAN.includes(entry.outcome) ? "" : JSON.stringify(inputAsShown(calls.get(id)!) ?? {});
      yield { id, name, input: shorten(input, CONTEXT_CHARS), content, text: full ?? resultText(content) };
      calls.delete(id);
    }
    if (entry.type !== "history_imported") continue;
    const { messages } = entry;
    for (const word of userWords(messages, looksLikeNotice)) words.push(word);
    for (const one of messages) if (one.role === "assistant") replies.push(textOf(blocksOf(one)));
    answeredWords = userWords(messages.slice(0, afterLastReply(messages)), looksLikeNotice).length;
    for (const { call, result } of pairsIn(asTheyRan({ messages, ...tracesIn(messages) }))) {
      if (!isCall(call) || !isResult(result)) continue;
      const content = contentOf(result);
      const text = resultText(content);
      yield { id: call.id, name: call.name, content, text, isPartial: text.includes(`recall({"id":"${call.id}"`) };
    }
  }
  const content = words as ResultContent;
  yield { id: USER_WORDS_ID, name: "the user's messages", content, text: resultText(content) };
  yield* joined("assistant:all", "your own replies", replies);
  yield* joined("host:all", "the host's notifications", fromHost);
}

function joined(id: string, name: string, texts: readonly string[]): Stored[] {
  const text = texts.filter(Boolean).join("\n\n");
  return text ? [{ id, name, content: text, text }] : [];
}

/** One line of header, and then the text exactly as it was. */
function page({ id, text, content, isPartial }: Stored, offset: number, pageChars: number): ResultContent {
  const media = mediaOf(content);
  // The result of a tool search loads its tools again, and the API takes no text beside it.
  if (media.some(isReference)) return media as ResultContent;
  const start = characterBoundary(text, Math.min(offset, text.length));
  const body = safeSlice(text, start, start + pageChars);
  const end = start + body.length;
  const next = end < text.length ? `Next: recall({"id":"${id}","offset":${end}}).` : "This is the end.";
  const shown = `[Characters ${start} to ${end} of ${text.length}. ${next}${isPartial ? PARTIAL : ""}]\n${body}`;
  return start === 0 && media.length > 0 ? ([textBlock(shown), ...media] as ResultContent) : shown;
}

function* matches({ id, text }: Stored, query: string): Generator<string> {
  let shownTo = 0;
  for (const { index } of text.matchAll(new RegExp(query.replaceAll(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "gi"))) {
    if (index + query.length <= shownTo) continue;
    const start = characterBoundary(text, Math.max(0, index - CONTEXT_CHARS));
    shownTo = index + query.length + CONTEXT_CHARS;
    yield `${id} at offset ${start}: ${JSON.stringify(safeSlice(text, start, shownTo))}`;
  }
}

const describe = ({ id, name, input, text }: Stored): string =>
  `${id}: ${input ? `${name} ${input}` : name} (${text.length} characters)`;

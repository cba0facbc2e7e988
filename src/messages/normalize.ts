// Makes content valid once, on its way into the log: a prompt, a result, or a whole history from outside, such as the
// `messages` option or a compactor's output. After that it is sent as it stands.
import type { BetaImageBlockParam } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { imageDimensionsFromData } from "image-dimensions";
import { messageOf, misuse } from "../util/errors.js";
import { attempt, isObject, shorten, wellFormed } from "../util/text.js";
import { notice } from "./authors.js";
import {
  blocksOf,
  isBlank,
  isCall,
  isContent,
  isResult,
  message,
  textBlock,
  textOf,
  withContent,
  withoutEmpty,
  type Block,
  type Message,
  type NamedCall,
  type ResultBlock,
  type ResultContent,
} from "./messages.js";
import { withoutDeclinedWork } from "./server-work.js";
import { isReference } from "./tool-references.js";

const NO_OUTPUT = "(no output)";

/** Hears, in a sentence, of each thing that had to be left out. */
export type OnProblem = (problem: string) => void;

/** Takes blank text, invalid blocks and cache markers out of content in the user's role. The loop places its own markers. */
function normalizeBlocks(blocks: readonly Block[], onProblem?: OnProblem): Block[] {
  return blocks.map(withTrueType).flatMap((given): Block | [] => {
    if (given.type === "text" && typeof (given.text ?? "") === "string" && isBlank(given)) return [];
    if (given.type === "tool_result") return normalizeResultBlock(given, onProblem);
    const problem = blockProblem(given);
    const block = problem ? undefined : attempt(() => withoutCacheMarker(wellFormed(given)));
    if (block?.type === "text" && "citations" in block) {
      if (block.citations?.length) onProblem?.("Citations were left out, because only a reply may have them.");
      delete block.citations;
    }
    if (block) return block;
    const what = given.type === "image" ? "An image" : `A ${shorten(given.type, 40).toWellFormed()} block`;
    return leftOut(what, problem ?? "it is not JSON data", onProblem);
  });
}

/** Tells the caller, and gives the text that tells the model in the block's place. */
function leftOut(what: string, why: string, onProblem?: OnProblem): Block {
  onProblem?.(`${what} was left out because ${why}.`);
  return textBlock(`[${what} was left out because ${why}.]`);
}

function normalizeResultBlock({ content, ...fields }: ResultBlock, onProblem?: OnProblem): Block {
  const block = withoutCacheMarker(wellFormed(fields));
  if (content === undefined) return block;
  if (!isContent(content ?? ""))
    throw misuse(`In \`messages\`, the result of "${block.tool_use_id}" must hold text or content blocks.`);
  return { ...block, content: normalizeResult(content ?? "", block.is_error === true, onProblem) };
}

export function normalizeResult(content: ResultContent, isError: boolean, onProblem?: OnProblem): ResultContent {
  if (typeof content === "string") return content.trim() === "" ? NO_OUTPUT : content.toWellFormed();
  const blocks = normalizeBlocks(content as Block[], onProblem).map((block) => {
    if (!isError || block.type === "text") return block;
    onProblem?.(`A block of type ${block.type} was left out, because an error holds only text.`);
    return textBlock(`[${block.type} left out: an error holds only text]`);
  });
  const references = (blocks as unknown[]).filter(isReference);
  if (references.length > 0 && references.length < blocks.length) {
    onProblem?.("All but its tool references was left out, because the API takes those only on their own.");
    return references;
  }
  return blocks.length > 0 ? (blocks as ResultContent) : NO_OUTPUT;
}

export function withoutCacheMarker<T extends object>(block: T): T {
  const { cache_control, ...unmarked } = block as Record<string, unknown>;
  // Search results and documents hold blocks of their own.
  if (Array.isArray(unmarked.content))
    unmarked.content = unmarked.content.map((part) => (isObject(part) ? withoutCacheMarker(part) : part));
  if (isObject(unmarked.source)) unmarked.source = withoutCacheMarker(unmarked.source);
  return unmarked as T;
}

export function resultBlock(
  call: Pick<NamedCall, "id" | "toolset">,
  content: ResultContent,
  isError: boolean,
): ResultBlock {
  const toolset = call.toolset && { toolset_name: call.toolset };
  return { type: "tool_result", tool_use_id: call.id, ...toolset, content, ...(isError && { is_error: true }) };
}

/** A prompt or steering, ready for the log, with what had to be left out of it. */
export interface UserMessage {
  content: Block[];
  problems: string[];
}

export function normalizePrompt(prompt: string | readonly Block[]): UserMessage {
  const problems: string[] = [];
  const blocks = typeof prompt === "string" ? [textBlock(prompt)] : prompt;
  return { content: normalizeBlocks(blocks, (problem) => problems.push(problem)), problems };
}

const NO_RESULT = "Outcome unknown: the history holds no result for this call. Check before you repeat it.";

/** Afterwards every call has exactly one result, in call order, and an id that is not in `takenIds`. */
export function normalizeHistory(history: readonly Message[], takenIds?: TakenIds, onProblem?: OnProblem): Message[] {
  const callIds = new CallIds(takenIds);
  const normalized: Message[] = [];
  let open: { id: string; originalId: string; toolset?: string }[] = [];

  const answerOpenCalls = (offered: Block[]): Block[] => {
    const results = open.map(({ id, originalId, toolset }) => {
      const at = offered.findIndex((block) => isResult(block) && block.tool_use_id === originalId);
      if (at >= 0) return { ...offered.splice(at, 1)[0], tool_use_id: id, ...(toolset && { toolset_name: toolset }) };
      onProblem?.(`The call "${id}" has no result, so the model is told that its outcome is unknown.`);
      return resultBlock({ id, toolset }, NO_RESULT, true);
    });
    open = [];
    return [...(results as Block[]), ...offered.map((block) => explainOrphan(block, onProblem))];
  };

  for (const original of mergeAfterCalls(withoutLeadingSystem(history, onProblem))) {
    let content: Block[];
    if (original.role === "user") content = answerOpenCalls(normalizeBlocks(blocksOf(original), onProblem));
    else {
      if (open.length > 0) normalized.push(message("user", answerOpenCalls([])));
      content = withoutEmpty(withoutDeclinedWork(asJson(blocksOf(original))).map(withoutCacheMarker)).map((block) => {
        if (block.type === "document") return leftOut("A document", "only the user's message may hold one", onProblem);
        if (!isCall(block)) return block;
        const id = callIds.reserve(block.id);
        open.push({ id, originalId: block.id, toolset: block.toolset_name ?? undefined });
        return { ...block, id };
      });
    }
    normalized.push(...withContent(original.role === "system" ? original : message(original.role, []), content));
  }
  if (open.length > 0) normalized.push(message("user", answerOpenCalls([])));
  return normalized;
}

/** Other APIs keep the system prompt there. As part of the first message, it stays through compaction and in `messages`. */
function withoutLeadingSystem(history: readonly Message[], onProblem?: OnProblem): readonly Message[] {
  let count = 0;
  while (history[count]?.role === "system") count++;
  if (count === 0) return history;
  onProblem?.("A system message cannot come first, so it opens the user's first message. `system` has more weight.");
  const words = textOf(history.slice(0, count).flatMap((one) => [...blocksOf(one), textBlock("\n\n")]));
  const first = history[count]?.role === "user" ? blocksOf(history[count++]!) : [];
  return [message("user", [textBlock(words), ...first]), ...history.slice(count)];
}

/** The API reads neighbours of one role as one message, so calls and results may be spread over several. */
function mergeAfterCalls(history: readonly Message[]): Message[] {
  const merged: Message[] = [];
  for (const next of history) {
    const last = merged.at(-1);
    const joins = last?.role === next.role && (blocksOf(last).some(isCall) || blocksOf(next).some(isResult));
    merged.push(joins ? message(next.role, [merged.pop()!, next].flatMap(blocksOf)) : next);
  }
  return merged;
}

function explainOrphan(block: Block, onProblem?: OnProblem): Block {
  if (block.type !== "tool_result") return block;
  onProblem?.(`The result of "${block.tool_use_id}" follows no such call, so it is passed on as text.`);
  return notice(`Output of a tool call that is no longer in the history: ${JSON.stringify(block.content ?? "")}`);
}

function asJson(reply: Block[]): Block[] {
  try {
    return wellFormed(reply);
  } catch (error) {
    throw misuse(`In \`messages\`, a reply is not JSON data: ${messageOf(error)}.`, error);
  }
}

export interface TakenIds {
  has(id: string): boolean;
  count(): number;
}

/** The ids in use: those in the log, and those of calls that are still on their way there. */
export class CallIds {
  readonly #logged: TakenIds;
  readonly #reserved = new Set<string>();

  constructor(logged: TakenIds = { has: () => false, count: () => 0 }) {
    this.#logged = logged;
  }

  /** Reserves a free and legal id, as close to the model's own as can be. */
  reserve(wanted: unknown): string {
    const base = (typeof wanted === "string" && wanted.slice(0, 128).replaceAll(/[^\w-]/g, "_")) || "call";
    let id = base;
    let suffix = this.#logged.count() + this.#reserved.size;
    while (this.#logged.has(id) || this.#reserved.has(id)) id = `${base.slice(0, 110)}_${suffix++}`;
    this.#reserved.add(id);
    return id;
  }

  /** Ends the reservations of calls that are about to be logged or discarded. */
  release(ids: readonly string[]): void {
    for (const id of ids) this.#reserved.delete(id);
  }
}

/** For each kind of source, the field that must hold a string. */
const SOURCE_FIELDS = new Map<unknown, string>([
  ["base64", "data"],
  ["text", "data"],
  ["url", "url"],
  ["file", "file_id"],
]);

const isFilled = (value: unknown): boolean => typeof value === "string" && value !== "";

/**
 * What the API is sure to reject in a block, as the end of a sentence that begins "It was left out because". A type that
 * is not known here is left for the API to judge.
 */
export function blockProblem(block: Block): string | undefined {
  switch (block.type) {
    case "text":
      return typeof block.text === "string" ? undefined : "its text is not a string";
    case "image":
      return sourceProblem(block.source) ?? imageProblem(block);
    case "document":
      return sourceProblem(block.source) ?? documentProblem(block.source);
    case "search_result":
      if (typeof block.source !== "string" || typeof block.title !== "string") return "it has no source or no title";
      return innerProblem(block.content, ["text"]);
    case "container_upload":
      return isFilled(block.file_id) ? undefined : "it has no file_id";
    default:
      return undefined;
  }
}

function sourceProblem(source: unknown): string | undefined {
  if (!isObject(source) || !source.type) return "it has no source";
  const field = SOURCE_FIELDS.get(source.type);
  return field && !isFilled(source[field]) ? `its source has no string in \`${field}\`` : undefined;
}

function documentProblem(source: Extract<Block, { type: "document" }>["source"]): string | undefined {
  if (source.type === "base64" && source.media_type !== "application/pdf") return "only a PDF can be sent as base64";
  if (source.type !== "content" || typeof source.content === "string") return undefined;
  return innerProblem(source.content, ["text", "image"]);
}

function innerProblem(content: unknown, types: readonly string[]): string | undefined {
  if (!Array.isArray(content) || !content.every((part) => types.includes(part?.type)))
    return `its content is not a list of ${types.join(" or ")} blocks`;
  return content.map(blockProblem).find(Boolean);
}

// The lowest limit of any platform (Bedrock's).
const MAX_BASE64_CHARS = 5 * 1024 * 1024;
const MAX_SIDE = 8000;
const HEADER_BASE64_CHARS = 256 * 1024;
const SIGNATURES = new Map([
  ["image/jpeg", "/9j/"],
  ["image/png", "iVBORw0KGg"],
  ["image/gif", "R0lGOD"],
  ["image/webp", "UklGR"],
]);

/** A file's first bytes say what it is, whatever type was declared. */
function withTrueType(block: Block): Block {
  const { source } = block as { source?: { type?: string; data?: string } };
  const known = block.type === "image" ? [...SIGNATURES] : [["application/pdf", "JVBERi"] as const];
  const found = source?.type === "base64" && known.find(([, start]) => source.data?.startsWith?.(start));
  return found ? ({ ...block, source: { ...source, media_type: found[0] } } as Block) : block;
}

/** Why the API would refuse this image. One bad image fails every later request of its conversation. */
function imageProblem(image: BetaImageBlockParam): string | undefined {
  const { source } = image;
  if (source.type !== "base64") return undefined;
  const signature = SIGNATURES.get(source.media_type);
  if (!signature) return "it is not a JPEG, PNG, GIF or WebP";
  if (!source.data.startsWith(signature)) return `its data is not ${source.media_type}`;
  if (source.data.length > MAX_BASE64_CHARS) return "it is over 5 MB as base64";
  const size = imageSize(image);
  if (size && Math.max(size.width, size.height) > MAX_SIDE) return `it is over ${MAX_SIDE} pixels on a side`;
  return undefined;
}

/** Undefined if the size lies further into the file, or cannot be read. The API then has the last word. */
export function imageSize({ source }: BetaImageBlockParam): { width: number; height: number } | undefined {
  if (source?.type !== "base64") return undefined;
  return attempt(() => {
    const header = atob(source.data.slice(0, HEADER_BASE64_CHARS));
    return imageDimensionsFromData(new Uint8Array(header.length).map((_, index) => header.charCodeAt(index)));
  });
}

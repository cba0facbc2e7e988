// The gauge: how many tokens the next request holds, and how many trigger a compaction.
import type { Tiktoken } from "tiktoken/lite";
import type { Conversation } from "../log/conversation.js";
import type { Setup } from "../log/entries.js";
import { blocksOf, isCall, type Block } from "../messages/messages.js";
import { imageSize } from "../messages/normalize.js";
import { isCallByCode, sinceServerSummary } from "../messages/server-work.js";
import { isDeferred, referencesIn } from "../messages/tool-references.js";
import { defaultMaxTokens, SHORT_REPLY_TOKENS, type ModelFacts } from "../model/facts.js";
import { yieldToEventLoop } from "../util/signals.js";
import { attempt, countRoughly } from "../util/text.js";

const DEFAULT_TRIGGER_TOKENS = 150_000;
/** The rest is for the turn that passes the trigger, so that the request for a summary stays below the step too. */
const SHARE_OF_PRICE_STEP = 0.85;
/** The factor by which a rough count can be off, with room to spare. */
const ROUGH_ERROR = 3;
/** Claude's tokens for each cl100k token, on long text. */
const CLAUDE_PER_CL100K = { old: 1.1, new: 1.4 };

export const MAX_SCALE = 2;
/** A compaction must leave less than this share of the trigger, or the next one would follow at once. */
export const MAX_SHARE_AFTER = 0.8;
/** The share of the trigger that the setup, the task and the newest words may fill before the trigger is raised. */
export const MAX_SHARE_REQUIRED = 0.7;

/** The size at which to compact: it leaves room for one reply, and for the error of the estimate. */
export function triggerTokensFor(facts: ModelFacts, maxTokens: number, wanted?: number): number {
  const { window, surcharge } = facts;
  // Few replies use what the default allows beyond a short one, so that part is not worth an earlier summary.
  const seldomUsed = Math.max(0, Math.min(maxTokens, defaultMaxTokens(facts)) - SHORT_REPLY_TOKENS);
  const replyTokens = maxTokens - seldomUsed;
  wanted ??= Math.min(DEFAULT_TRIGGER_TOKENS, (surcharge?.aboveTokens ?? Infinity) * SHARE_OF_PRICE_STEP);
  return Math.floor(Math.min(wanted, window * 0.95 - Math.min(replyTokens, window / 4)));
}

/** The size of the next request: what the API last reported, and an estimate of only what was added since. */
export async function gauge(
  { measured, messages }: Pick<Conversation, "measured" | "messages">,
  setup: Setup,
  facts: ModelFacts,
  triggerTokens: number,
): Promise<number> {
  const known = measured?.tokens ?? 0;
  // The last measured reply's calls by code come along, since they tell which of the results the model does not read.
  const lastReply = (measured ? messages.slice(measured.length - 1, measured.length) : []).flatMap(blocksOf);
  const added = measured ? messages.slice(measured.length) : sinceServerSummary(messages);
  const blocks = [...lastReply.filter(isCallByCode), ...added.flatMap(blocksOf)];
  const estimate = (count: TextCounter): number =>
    estimateRead(blocks, setup, count) + (measured ? 0 : estimateSetup(setup, count));

  const rough = estimate(countRoughly);
  // The tokenizer is slow to load, so it is asked only when its answer could change the decision.
  const isClose = known + rough / ROUGH_ERROR < triggerTokens && known + rough * ROUGH_ERROR >= triggerTokens;
  const cl100k = isClose ? await loadTokenizer() : undefined;
  if (!cl100k) return Math.round(known + rough);

  const texts: string[] = [];
  const besidesText = estimate((text) => {
    texts.push(text);
    return 0;
  });
  const scale = facts.oldTokenizer ? CLAUDE_PER_CL100K.old : CLAUDE_PER_CL100K.new;
  return Math.round(known + besidesText + (await cl100k(texts)) * scale);
}

/** What to multiply rough counts by, so that they agree with the gauge, which read `tokens`. */
export function calibrate({ messages, thinkingTokens }: Conversation, setup: Setup, tokens: number): number {
  const estimate = estimateSetup(setup) + estimateRead(sinceServerSummary(messages).flatMap(blocksOf), setup);
  // The gauge counts hidden thinking and the estimate cannot, so it is subtracted. Some models do not keep old thinking,
  // so the subtraction may lower the ratio to 1 and no further.
  const ratio = Math.max((tokens - thinkingTokens) / estimate, Math.min(tokens / estimate, 1));
  return Math.min(Math.max(ratio, 0.3), MAX_SCALE);
}

type TextCounter = (text: string) => number;

const TOKENS_PER_CALL = 35;
const TOKENS_FOR_HAVING_TOOLS = 500;
const MAX_IMAGE_TOKENS = 4784;
const IMAGE_PATCH_PIXELS = 28;
const PDF_BASE64_CHARS_PER_TOKEN = 30;
/** Bytes say little about a PDF's pages, and a high guess would remove it unseen. The API's count corrects a low one. */
const MAX_PDF_TOKENS = 10_000;

/** Deferred tools count where a reference loads them: see `estimateRead`. */
export function estimateSetup({ system, tools: all }: Setup, count = countRoughly): number {
  const tools = all.filter((tool) => !isDeferred(tool));
  const forTools = tools.length > 0 ? TOKENS_FOR_HAVING_TOOLS + count(JSON.stringify(tools)) : 0;
  return estimateBlocks(system, count) + forTools;
}

/** The blocks, and the definitions that the API puts in place of their references to deferred tools. */
export function estimateRead(blocks: readonly Block[], { tools }: Setup, count = countRoughly): number {
  const names = tools.some(isDeferred) ? blocks.flatMap(referencesIn) : [];
  const loaded = names.flatMap(
    (name) => tools.find((tool) => isDeferred(tool) && "name" in tool && tool.name === name) ?? [],
  );
  return loaded.reduce((sum, tool) => sum + count(JSON.stringify(tool)), estimateBlocks(blocks, count));
}

export function estimateBlocks(blocks: readonly Block[], count = countRoughly): number {
  // The calls that the model's code makes, and their results, never enter the context.
  const byCode = new Set(blocks.flatMap((block) => (isCall(block) && isCallByCode(block) ? block.id : [])));
  // A stored log may hold a block with fields missing. It then counts as its JSON.
  return blocks.reduce((sum, block) => {
    if (isCallByCode(block) || (block.type === "tool_result" && byCode.has(block.tool_use_id))) return sum;
    const tokens = attempt(() => estimateBlock(block, count)) ?? NaN;
    return sum + (Number.isNaN(tokens) ? count(JSON.stringify(block)) : tokens);
  }, 0);
}

function estimateBlock(block: Block, count: TextCounter): number {
  switch (block.type) {
    case "text":
      return count(String(block.text));
    case "thinking":
      return count(String(block.thinking ?? ""));
    case "tool_use":
      return TOKENS_PER_CALL + count(JSON.stringify(block.input ?? {}));
    case "tool_result":
      if (typeof block.content === "string") return TOKENS_PER_CALL + count(block.content);
      return TOKENS_PER_CALL + estimateBlocks((block.content ?? []) as Block[], count);
    case "image": {
      const size = imageSize(block);
      if (!size) return MAX_IMAGE_TOKENS / 3;
      const patches = Math.ceil(size.width / IMAGE_PATCH_PIXELS) * Math.ceil(size.height / IMAGE_PATCH_PIXELS);
      return Math.min(patches, MAX_IMAGE_TOKENS);
    }
    default:
      if (block.type === "document" && block.source.type === "base64")
        return Math.min(block.source.data.length / PDF_BASE64_CHARS_PER_TOKEN, MAX_PDF_TOKENS);
      return count(JSON.stringify(block));
  }
}

// Encoding is quadratic in the length of a word, and unpunctuated Chinese is one long word.
const SLICE_CHARS = 400;
const MAX_SLICES = 250;
/** Counting a whole context takes up to a second, so it lets other work run this often. */
const BUSY_MS = 10;

type Tokenizer = (texts: readonly string[]) => Promise<number>;

let loading: Promise<Tokenizer | undefined> | undefined;

/** Counts cl100k tokens with tiktoken. Undefined in a bundle that has no tiktoken beside it. */
export function loadTokenizer(): Promise<Tokenizer | undefined> {
  return (loading ??= load().catch(() => undefined));
}

async function load(): Promise<Tokenizer> {
  // Names that a bundler cannot follow, because tiktoken's WebAssembly does not survive bundling.
  const [lite, { default: ranks }] = await Promise.all(
    ["lite", "encoders/cl100k_base"]
      .map((part) => ["tiktoken", part].join("/"))
      .map((name) => import(/* webpackIgnore: true */ /* @vite-ignore */ name)),
  );
  const encoder: Tiktoken = new lite.Tiktoken(ranks.bpe_ranks, ranks.special_tokens, ranks.pat_str);
  return async (texts) => {
    let tokens = 0;
    let busySince = performance.now();
    for (const { slice, weight } of texts.flatMap(samples)) {
      // Plain `encode` throws on text such as "<|endoftext|>".
      tokens += encoder.encode_ordinary(slice).length * weight;
      if (performance.now() - busySince < BUSY_MS) continue;
      await yieldToEventLoop();
      busySince = performance.now();
    }
    return tokens;
  };
}

/** Of a very long text, slices are taken at even steps, and each stands for the whole of its step. */
function samples(text: string): { slice: string; weight: number }[] {
  const step = Math.max(SLICE_CHARS, Math.ceil(text.length / MAX_SLICES));
  return Array.from({ length: Math.ceil(text.length / step) }, (_, n) => {
    const slice = text.slice(n * step, n * step + SLICE_CHARS);
    return { slice, weight: Math.min(step, text.length - n * step) / slice.length };
  });
}

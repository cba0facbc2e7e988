// Counts tokens with tiktoken, which is loaded only when the context is close to the trigger.
import type { Tiktoken } from "tiktoken/lite";
import { yieldToEventLoop } from "../util/signals.js";

// Encoding is quadratic in the length of a word, and unpunctuated Chinese is one long word.
const SLICE_CHARS = 400;
const MAX_SLICES = 250;
/** Counting a whole context takes up to a second, so it lets other work run this often. */
const BUSY_MS = 10;

export type Tokenizer = (texts: readonly string[]) => Promise<number>;

let loading: Promise<Tokenizer | undefined> | undefined;

/** Counts cl100k tokens. Undefined in a bundle that has no tiktoken beside it. */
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

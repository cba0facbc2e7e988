import type { Tiktoken } from "tiktoken/lite";
import type { TextCounter } from "./estimate.js";

// Encoding is quadratic in the length of a word, and unpunctuated Chinese is one long word.
const SLICE_CHARS = 400;
const MOST_SLICES = 250;

let loading: Promise<TextCounter | undefined> | undefined;

/** Counts cl100k tokens. Undefined in a bundle that has no tiktoken beside it. */
export function loadTokenizer(): Promise<TextCounter | undefined> {
  return (loading ??= load().catch(() => undefined));
}

async function load(): Promise<TextCounter> {
  // Names that a bundler cannot follow, because tiktoken's WebAssembly does not survive bundling.
  const [lite, { default: ranks }] = await Promise.all(
    ["lite", "encoders/cl100k_base"]
      .map((part) => ["tiktoken", part].join("/"))
      .map((name) => import(/* webpackIgnore: true */ /* @vite-ignore */ name)),
  );
  const encoder: Tiktoken = new lite.Tiktoken(ranks.bpe_ranks, ranks.special_tokens, ranks.pat_str);
  return (text) => {
    // Of a very long text, slices are sampled at even steps.
    const step = Math.max(SLICE_CHARS, Math.ceil(text.length / MOST_SLICES));
    let tokens = 0;
    for (let start = 0; start < text.length; start += step) {
      const slice = text.slice(start, start + SLICE_CHARS);
      // Plain `encode` throws on text such as "<|endoftext|>".
      tokens += (encoder.encode_ordinary(slice).length * Math.min(step, text.length - start)) / slice.length;
    }
    return tokens;
  };
}

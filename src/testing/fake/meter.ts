// Gives each block of a request an id and a token count.
import { type Block, blocksOf, withoutCacheMarkers } from "../wire/blocks.js";
import { digest, type Fields, fingerprint, isObject } from "../wire/json.js";
import { imageTokens } from "./images.js";

export interface Measure {
  /** The same for blocks that differ only in cache markers or spelling. */
  id: string;
  tokens: number;
}

/** Measures a block or a tool definition. */
export type Meter = (part: Fields) => Measure;

/** Thinking that is not shown is still billed and takes room, so its signature ends with its size. */
export const HIDDEN_TOKENS = /~(\d+)$/;

const PDF_BASE64_CHARS_PER_TOKEN = 40;

/** Each request repeats the whole history, so each block is measured once and remembered. */
export function createMeter(countTokens: (text: string) => number = estimateTokens): Meter {
  const byText = new Map<string, Measure>();
  // Several checks ask about the same block of one request, and even serializing it again adds up.
  const byObject = new WeakMap<Fields, Measure>();
  return (part) => {
    if (byObject.has(part)) return byObject.get(part)!;
    const key = digest(JSON.stringify(part));
    const plain = withoutCacheMarkers(part);
    const measure = byText.get(key) ?? { id: fingerprint(plain), tokens: Math.ceil(tokensOf(plain, countTokens)) };
    byText.set(key, measure);
    byObject.set(part, measure);
    return measure;
  };
}

function tokensOf(part: Fields, count: (text: string) => number): number {
  if (part.type === "text") return count(String(part.text));
  if (part.type === "thinking")
    return Number(HIDDEN_TOKENS.exec(String(part.signature))?.[1] ?? count(String(part.thinking)));
  if (part.type === "image") return imageTokens(part as Block);
  if (part.type === "tool_use") return count(`${part.name}${JSON.stringify(part.input)}`);
  if (part.type === "tool_result") return blocksOf(part.content).reduce((sum, one) => sum + tokensOf(one, count), 0);
  if (isObject(part.source) && part.source.type === "base64") {
    return String(part.source.data).length / PDF_BASE64_CHARS_PER_TOKEN;
  }
  return count(JSON.stringify(part));
}

/** A quarter of a token for an ASCII character, and a whole one for a CJK character, which has two more bytes. */
function estimateTokens(text: string): number {
  const extraBytes = Buffer.byteLength(text) - text.length;
  return text.length / 4 + (extraBytes * 3) / 8;
}

import { type Block, blocksOf, digest, type Fields, fingerprint, isObject, unmarked } from "../wire/blocks.js";
import { imageTokens } from "./images.js";

export interface Measure {
  /** The same for blocks that differ only in cache markers or spelling. */
  id: string;
  tokens: number;
}

/** Measures a block or a tool definition. */
export type Meter = (part: Fields) => Measure;

const PDF_BASE64_CHARS_PER_TOKEN = 40;

/** Each request repeats the whole history, so each block is measured once and remembered. */
export function createMeter(countTokens: (text: string) => number = estimateTokens): Meter {
  const known = new Map<string, Measure>();
  return (part) => {
    const key = digest(JSON.stringify(part));
    let measure = known.get(key);
    if (!measure) {
      const plain = unmarked(part);
      measure = { id: fingerprint(plain), tokens: Math.ceil(tokensOf(plain, countTokens)) };
      known.set(key, measure);
    }
    return measure;
  };
}

function tokensOf(part: Fields, count: (text: string) => number): number {
  if (part.type === "text") return count(String(part.text));
  if (part.type === "thinking") return count(String(part.thinking));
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

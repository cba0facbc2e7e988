// Helpers for text and JSON data that keep every string well formed.
export const MAX_DEPTH = 200;

/** A deep copy of JSON data with lone surrogates replaced, since the API rejects them. Throws on what JSON cannot hold. */
export function wellFormed<T>(value: T, depth = 0): T {
  if (typeof value === "string") return value.toWellFormed() as T;
  if (typeof value === "bigint") throw new TypeError("JSON cannot hold a BigInt");
  if (!isObject(value) && !Array.isArray(value)) return value;
  if (depth > MAX_DEPTH) throw new RangeError(`nested more than ${MAX_DEPTH} levels deep`);
  if (Array.isArray(value)) return value.map((item) => wellFormed(item, depth + 1)) as T;
  const fields: [string, unknown][] = [];
  for (const key of Object.keys(value))
    if (value[key] !== undefined) fields.push([key.toWellFormed(), wellFormed(value[key], depth + 1)]);
  return Object.fromEntries(fields) as T;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Moves an offset back where it would split a surrogate pair. */
export function characterBoundary(text: string, offset: number): number {
  return offset > 0 && (text.codePointAt(offset - 1) ?? 0) > 0xffff ? offset - 1 : offset;
}

/** A slice that splits no character. It is copied, because a plain slice keeps its whole parent in memory. */
export function safeSlice(text: string, start: number, end = text.length): string {
  return structuredClone(text.slice(characterBoundary(text, start), characterBoundary(text, end)));
}

export function shorten(text: string, maxChars: number): string {
  return text.length <= maxChars ? text : `${safeSlice(text, 0, maxChars - 1)}…`;
}

/** Text from a model or a tool could otherwise move the cursor, retitle the terminal or reverse a line. */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, "");
}

export const plural = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** Four decimals, or as many as it takes for a cost not to read as nothing. */
export const dollars = (usd: number): string =>
  `$${usd > 0 && usd < 0.0001 ? usd.toLocaleString("en", { maximumSignificantDigits: 2 }) : usd.toFixed(4)}`;

/** The value of `work`, or undefined if it throws. */
export function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** Tokens without a tokenizer. It is off by up to a factor of two. */
export function countRoughly(text: string): number {
  // With the `u` flag, this pattern would overflow the stack on a text of several megabytes.
  const otherChars = text.replace(/[^\x80-\uffff]+/g, "").length;
  return (text.length - otherChars) / 3 + otherChars * 1.2;
}

const CHARS_PER_VALUE = 16;

/** Roughly the memory that JSON data holds, in characters. A thrown value is the caller's own object, and is left out. */
export function sizeOf(value: unknown): number {
  if (typeof value === "string") return CHARS_PER_VALUE + value.length;
  if (typeof value !== "object" || value === null) return CHARS_PER_VALUE;
  let size = CHARS_PER_VALUE;
  for (const key in value)
    if (key !== "error" || !("outcome" in value)) size += sizeOf((value as Record<string, unknown>)[key]);
  return size;
}

/** FNV-1a, of 32 bits. Use it only where a rare collision does no harm. */
export function hashText(text: string): number {
  let sum = 0x811c9dc5 | 0;
  for (let n = 0; n < text.length; n++) sum = Math.imul(sum ^ text.charCodeAt(n), 0x01000193);
  return sum;
}

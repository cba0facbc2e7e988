// Parses JSON, such as the arguments of a streamed call, without rounding large integers.
import { attempt, isObject, wellFormed } from "./text.js";

const MAY_HOLD_LARGE_NUMBER = /\d(?:[\d.]{15}|e\+?\d{3})/i;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi;
const NUMBER = /^(-?(?:0|[1-9]\d*))(?:\.(\d+))?(e[+-]?\d+)?$/i;
/** The most significant digits that a double is ever printed with. */
const DOUBLE_DIGITS = 17;

/** Whether `text` is a JSON number beyond 2^53 that would be held, or printed again, as a different one. */
export function wouldBeRounded(text: string): boolean {
  const match = NUMBER.exec(text);
  if (!match) return false;
  const [, whole = "", fraction = "", exponent] = match;
  const number = Number(text);
  if (Math.abs(number) <= Number.MAX_SAFE_INTEGER) return false;
  if (!Number.isFinite(number)) return true;
  // 6.022e23 is a measurement, and claims no more digits than it shows.
  if (exponent) return `${whole}${fraction}`.replace(/^-/, "").length > DOUBLE_DIGITS;
  return /[1-9]/.test(fraction) || String(number) !== whole || BigInt(number) !== BigInt(whole);
}

/** As `JSON.parse`, but a number that would be rounded becomes a string of its digits. */
export function parseExactJson(json: string): unknown {
  // Parsed first in any case, since quoting a number could make broken JSON valid.
  const value: unknown = JSON.parse(json);
  if (!MAY_HOLD_LARGE_NUMBER.test(json)) return value;
  // A reviver cannot see a number's source text in Node 20.
  const quoted = json.replace(STRING_OR_NUMBER, (token) => (wouldBeRounded(token) ? `"${token}"` : token));
  return quoted === json ? value : JSON.parse(quoted);
}

/** A large number with no more significant digits than this was written that way, and not rounded to it. */
const ROUND_NUMBER_DIGITS = 10;

/** The input from the streamed `json`, or else the one `given` whole. Undefined if it cannot be relied on. */
export function parseInput(json: string, given: unknown): Record<string, unknown> | undefined {
  return attempt(() => {
    const isStreamed = json.trim() !== "";
    let input = isStreamed ? parseExactJson(json) : (given ?? {});
    if (typeof input === "string") input = parseExactJson(input);
    else if (!isStreamed && mayHaveBeenRounded(input)) return undefined;
    return isObject(input) ? wellFormed(input) : undefined;
  });
}

/** An input that arrives whole was parsed with its event, so the digits that the model wrote are gone. */
function mayHaveBeenRounded(value: unknown): boolean {
  if (typeof value !== "number") return Object(value) === value && Object.values(value!).some(mayHaveBeenRounded);
  return Math.abs(value) > Number.MAX_SAFE_INTEGER && Number(value.toPrecision(ROUND_NUMBER_DIGITS)) !== value;
}

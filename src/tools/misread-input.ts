// Finds what a schema lets through although the tool would act on something other than what the model meant.
import { stringify } from "safe-stable-stringify";
import { parseExactJson, wouldBeRounded } from "../util/exact-json.js";
import { attempt, isObject } from "../util/text.js";
import { member, type Part, type Place } from "./schema-place.js";

export interface Issue {
  path: string[];
  message: string;
  /** The type that zod wanted here. */
  expected?: string;
}

export const tooLarge = (digits: string): string =>
  `${digits} is too large for a number here, which would round it. Do not send a rounded value in its place.`;

const LEAKED_MARKUP = "The markup of your call ended up inside this value. Send each argument on its own.";

/** `input` is what passed validation, and `parsed` is what the schema made of it. */
export function findMisreadings(input: unknown, parsed: unknown, root: Place): Issue[] {
  const found: Issue[] = [];
  const path: string[] = [];
  const report = (message: string): unknown => found.push({ path: [...path], message });

  const visit = (value: unknown, kept: unknown, locate: () => Place): void => {
    if (typeof value === "string") {
      // A schema that coerces or transforms can turn the exact digits back into a number.
      if (wouldBeRounded(value) && holds(parsed, Number(value))) report(tooLarge(value));
      return;
    }
    if (!isObject(value) && !Array.isArray(value)) return;
    const place = isObject(value) ? locate().narrowedTo(value) : locate();
    for (const key of Object.keys(value)) {
      const item = (value as Part)[key];
      path.push(key);
      if (isObject(value) && !place.declares(key) && !place.isRecord) {
        const meant = meantKey(key, value, place, member(kept, key) !== undefined && invitesOtherKeys(place));
        if (meant) report(`There is no such argument. Did you mean "${meant}"?`);
      }
      if (isObject(value) && typeof item === "string" && holdsCallMarkup(item, value, place)) report(LEAKED_MARKUP);
      if (typeof item === "object" || typeof item === "string")
        visit(item, member(kept, key), () => (isObject(value) ? place.field(key) : place.item(Number(key))));
      path.pop();
    }
  };
  visit(input, parsed, () => root);
  return found;
}

/** Whether `text` runs on into an argument that `object` lacks, or into the end of the call. A whole call is only content. */
function holdsCallMarkup(text: string, object: Part, place: Place): boolean {
  if (!text.includes("parameter") || /<(?:\w+:)?invoke\b/.test(text)) return false;
  const opened = [...text.matchAll(/<(?:\w+:)?parameter(?: name="|=)([\w-]+)/g)].map(([, name]) => name!);
  if (opened.length === 0) return /<\/(?:\w+:)?parameter>\s*<\/(?:\w+:)?invoke>\s*$/.test(text);
  return opened.some((name) => place.declares(name) && !Object.hasOwn(object, name));
}

const invitesOtherKeys = (place: Place): boolean => place.parts.some((part) => part.additionalProperties);

/** The declared argument that an unknown `key` of `object` seems to stand for. */
function meantKey(key: string, object: Part, place: Place, isInvited: boolean): string | undefined {
  const { keys } = place;
  const value = object[key];
  const respelt = keys.find((name) => isSameName(name, key));
  if (respelt) return stringify(member(object, respelt)) === stringify(value) ? undefined : respelt;
  if (isInvited) return undefined;

  const absent = keys.filter((name) => !Object.hasOwn(object, name));
  const similar = absent.find((name) => isSimilarName(name, key));
  if (similar) return similar;

  // The right name, one level too deep or too high.
  const held = typeof value === "string" && value.startsWith("{") ? attempt(() => parseExactJson(value)) : value;
  const buried = isObject(held) && absent.find((name) => Object.keys(held).some((inner) => isSameName(name, inner)));
  if (buried) return buried;
  for (const parent of keys) {
    const name = place.field(parent).keys.find((inner) => isSameName(inner, key));
    if (name && stringify(member(object[parent], name)) !== stringify(value)) return `${parent}.${name}`;
  }
  return undefined;
}

function holds(value: unknown, number: number, seen = new Set<unknown>()): boolean {
  if (typeof value !== "object" || value === null || seen.has(value)) return value === number;
  seen.add(value);
  const items = value instanceof Map || value instanceof Set ? [...value] : Object.values(value);
  return items.some((item) => holds(item, number, seen));
}

const letters = (name: string): string => name.toLowerCase().replace(/[\s_.-]/g, "");

const singular = (word: string): string => word.replace(/ies$/, "y").replace(/(?<=..)s$/, "");

const words = (name: string): string[] =>
  name.split(/[\s_.-]+|(?<=\p{Ll})(?=\p{Lu})/u).flatMap((word) => singular(word.toLowerCase()) || []);

/** The same but for case and separators: `dry_run` and `DryRun`. */
const isSameName = (a: string, b: string): boolean => letters(a) === letters(b);

/** A typo, a plural, or a word more or less: `recursve`, `ids` for `id`, `timeout` for `timeoutMs`. */
function isSimilarName(a: string, b: string): boolean {
  const [wordsOfA, wordsOfB] = [words(a), words(b)];
  if (isWithin(wordsOfA, wordsOfB) || isWithin(wordsOfB, wordsOfA)) return true;
  // One edit turns a short name into an unrelated one, so the allowance grows with the length.
  const length = Math.max(letters(a).length, letters(b).length);
  return isWithinEdits(letters(a), letters(b), length >= 8 ? 2 : length >= 4 ? 1 : 0);
}

const isWithin = (some: string[], all: string[]): boolean =>
  some.length > 0 && some.every((word) => all.includes(word));

/** An edit adds, drops or changes a letter, or swaps two neighbours. */
function isWithinEdits(a: string, b: string, edits: number): boolean {
  if (a === b) return true;
  if (edits === 0 || Math.abs(a.length - b.length) > edits) return false;
  let at = 0;
  while (a[at] === b[at]) at++;
  const rest = (inA: number, inB: number): boolean => isWithinEdits(a.slice(at + inA), b.slice(at + inB), edits - 1);
  return rest(1, 1) || rest(1, 0) || rest(0, 1) || (a[at] === b[at + 1] && a[at + 1] === b[at] && rest(2, 2));
}

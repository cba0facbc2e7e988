// Deals with a call's arguments when they are invalid or doubtful: a slip with one reading is repaired, and anything
// else is explained to the model. Most runs never load this file.
import stringify from "fast-json-stable-stringify";
import { parseExactJson, wouldBeRounded } from "../util/exact-json.js";
import { attempt, isObject, MAX_DEPTH, wellFormed } from "../util/text.js";
import { member, optionsOf, requiredOf, resolve, type Part, type Place } from "./schema-place.js";
import type { Doubt, Issue } from "./schema.js";

const MAX_ISSUES = 10;
/** Names that add no meaning. Any other, such as `exclude`, might, so it is never unwrapped. */
const WRAPPER =
  /^(?:(?:tool_?)?input|arguments|args|kwargs|parameters?|params|properties|payload|data|json|value|request|response|result|output|(?:final_)?answer|\$PARAMETER_NAME)$/i;
const PLAIN_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?$/;
/** "1.500" is fifteen hundred in much of the world. */
const MAY_GROUP_THOUSANDS = /^-?[1-9]\d{0,2}\.\d\d0$/;
/** Text that could be several items, broken JSON, or a way to say that there are none. */
const NOT_ONE_ITEM = /[\s,;|]|^["'[{]|^(?:null|none|undefined)?$/i;

export function explain(issues: readonly Issue[], input: unknown, root: Place): string {
  const lines = issues.slice(0, MAX_ISSUES).map(({ path, message }) => {
    let value: unknown = input;
    let place = root;
    for (const step of path) {
      place = Array.isArray(value) ? place.item(Number(step)) : place.field(step);
      value = member(value, step);
    }
    // The model wrote a number, so "expected a number" would tell it nothing.
    const isTooLarge = typeof value === "string" && wouldBeRounded(value) && admits(place, 0) && !admits(place, "0");
    return [path.join("."), isTooLarge ? tooLarge(String(value)) : message].filter(Boolean).join(": ");
  });
  return lines.join("\n");
}

const tooLarge = (digits: string): string =>
  `${digits} is too large for a number here, which would round it. Do not send a rounded value in its place.`;

/**
 * A copy of `input` with its slips repaired. Values change only at or below the `faults`, the paths that the validator
 * objected to, because a zod schema can accept more than its description says.
 */
export function repairInput(input: unknown, root: Place, faults: string[][]): unknown {
  const faulty = new Set(faults.map((path) => JSON.stringify(path)));
  /** Undefined means that the field is left out. */
  const visit = (sent: unknown, place: Place, path: string[], isBelowFault: boolean, isOptional = false): unknown => {
    if (path.length > MAX_DEPTH || place.parts.length === 0) return sent;
    const mayChange = isBelowFault || faulty.has(JSON.stringify(path));
    const isSlip = mayChange && !admits(place, sent);
    if (isSlip && isOptional && sent === null) return undefined;
    const [value] = (isSlip && (reread(sent, place) ?? asList(sent, place))) || [sent];
    if (Array.isArray(value))
      return value.map((item, at) => visit(item, place.item(at), [...path, `${at}`], mayChange));
    if (!isObject(value)) return value;

    const inner = unwrap(value, place, path.at(-1));
    if (inner) return visit(inner, place, path, true);
    const here = place.narrowedTo(value);
    const fields = Object.entries(value).map(([key, item]) => {
      const mayBeAbsent = here.keys.includes(key) && !here.parts.some((part) => requiredOf(part).includes(key));
      return [key, visit(item, here.field(key), [...path, key], mayChange, mayBeAbsent)];
    });
    return Object.fromEntries(fields.filter(([, item]) => item !== undefined));
  };
  return visit(input, root, [], false);
}

/** The one value that a string stands for here. It is boxed, since it may be null. */
function reread(text: unknown, place: Place): [unknown] | undefined {
  if (typeof text !== "string") return undefined;
  const isRespelt = (option: unknown) => typeof option === "string" && option.toLowerCase() === text.toLowerCase();
  const decoded = decode(text);
  const candidates = new Set([...place.parts.flatMap(optionsOf).filter(isRespelt), decoded]);
  const readings = [...candidates].filter((value) => value !== undefined && admits(place, value));
  if (readings.length === 1) return [readings[0]];
  return readings.length === 0 && decoded !== text ? reread(decoded, place) : undefined;
}

/** What the text holds as JSON, or undefined. */
function decode(text: string): unknown {
  if (/^(?:true|false|null)$/i.test(text)) return JSON.parse(text.toLowerCase());
  const isJson = /^\s*["[{]/.test(text) || (PLAIN_NUMBER.test(text) && !MAY_GROUP_THOUSANDS.test(text));
  return isJson ? attempt(() => wellFormed(parseExactJson(text))) : undefined;
}

/** One item where a list belongs, as that list, boxed like the result of `reread`. */
function asList(sent: unknown, place: Place): [unknown[]] | undefined {
  if (place.isTuple || !admits(place, [])) return undefined;
  const first = place.item(0);
  const [item] = admits(first, sent) ? [sent] : (reread(sent, first) ?? [null]);
  if (item === null || Array.isArray(item) || (typeof item === "string" && NOT_ONE_ITEM.test(item))) return undefined;
  if (isObject(item) && !Object.keys(item).some((key) => first.declares(key))) return undefined;
  return [[item]];
}

/** The arguments inside `{ input: { ... } }`, or inside a second copy of the field that holds them. */
function unwrap(object: Part, place: Place, ownKey: string | undefined): Part | undefined {
  const [key, ...others] = Object.keys(object);
  if (key === undefined || others.length > 0 || place.declares(key) || place.isRecord) return undefined;
  if (key !== ownKey && !WRAPPER.test(key)) return undefined;
  const held = object[key];
  const inner = typeof held === "string" ? decode(held) : held;
  if (!isObject(inner)) return undefined;
  const keys = Object.keys(inner);
  return keys.length > 0 && keys.every((name) => place.declares(name)) ? inner : unwrap(inner, place, ownKey);
}

/** Whether the value has a type, and is one of the options, that may stand at the place. Its contents are not looked at. */
function admits({ root, schemas }: Place, value: unknown): boolean {
  const ownType = value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
  const isOwnType = (type: unknown): boolean => type === ownType || (type === "integer" && Number.isInteger(value));
  const fits = (schema: unknown, above: unknown[]): boolean => {
    if (!isObject(schema)) return schema !== false;
    if (above.includes(schema)) return false;
    if (value === null && schema.nullable === true) return true;
    const inner = (part: unknown): boolean => fits(part, [...above, schema]);
    const options = optionsOf(schema);
    return (
      (!schema.type || [schema.type].flat().some(isOwnType)) &&
      (!options || Object(value) === value || options.includes(value)) &&
      // `not: {}` is how zod 3 describes `undefined`.
      !(isObject(schema.not) && Object.keys(schema.not).length === 0) &&
      [resolve(root, schema.$ref), schema.allOf].flat().every(inner) &&
      [schema.anyOf, schema.oneOf].every((branches) => !Array.isArray(branches) || branches.some(inner))
    );
  };
  return schemas.length === 0 || schemas.some((schema) => fits(schema, []));
}

/** The doubts that prove true: the tool would act on something other than what the model meant. */
export function findMisreadings(doubts: Doubt[], parsed: unknown): Issue[] {
  return doubts.flatMap((doubt) => {
    const message = misreading(doubt, parsed);
    return message ? { path: doubt.path, message } : [];
  });
}

/** The paths of the undeclared arguments, if there are any, apart from those that only say a declared one again. */
export function findIgnored(doubts: Doubt[], parsed: unknown): string[] | undefined {
  const ignored = doubts.filter(({ path, kept, within }) => {
    const key = path.at(-1)!;
    if (!within) return false;
    const isDropped = isDroppedByBranch(key, within, path.slice(0, -1).reduce(member, parsed));
    if (!within.place.isStray(key)) return isDropped;
    if (within.place.keys.some((name) => isSameName(name, key))) return false;
    // zod 3 describes an object that drops other keys as `true`. An inner object that lists no key is a free one.
    const rests = within.place.parts.map((part) => part.additionalProperties ?? part.unevaluatedProperties);
    if (rests.some(isObject)) return isDropped && branchesOf(within.place).some(mayDropKeys);
    const isFree =
      rests.includes(true) ||
      (path.length > 1 && within.place.keys.length === 0) ||
      branchesOf(within.place).some(isAnyObject);
    return kept === undefined || !isFree;
  });
  return ignored.length > 0 ? ignored.map(({ path }) => path.join(".")) : undefined;
}

const branchesOf = ({ parts }: Place): Part[] =>
  parts.flatMap(({ anyOf, oneOf }) => [anyOf, oneOf].flat()).filter(isObject);

const mayDropKeys = ({ properties, $ref, additionalProperties: rest }: Part): boolean =>
  Boolean(properties ?? $ref) && !isObject(rest);

const isAnyObject = ({ type, title, description, ...rules }: Part): boolean =>
  type === "object" && Object.keys(rules).length === 0;

/** `kept` is what the schema made of the object. One with keys of its own is a transform's, which saw the key. */
function isDroppedByBranch(key: string, { object, place }: NonNullable<Doubt["within"]>, kept: unknown): boolean {
  if (!place.isDisputed(key) || !isObject(kept) || Object.hasOwn(kept, key)) return false;
  return Object.keys(kept).every((name) => Object.hasOwn(object, name) || place.declares(name));
}

/** Whether JavaScript's conversions changed the meaning, as they do for `z.coerce`: "false" is true, and null is 0. */
function isMiscoerced(value: unknown, kept: unknown): boolean {
  if (typeof value === "object" && typeof kept === "string") return kept === attempt(() => String(value));
  if (kept === true) return typeof value === "string" && /^(?:false|no|off|0|null|none)$/i.test(value.trim());
  const isZero = kept === 0 || kept === 0n || (kept instanceof Date && kept.getTime() === 0);
  return isZero && (value === null || attempt(() => String(value).trim()) === "");
}

/** `parsed` is what the schema made of the whole input. */
function misreading({ path, value, kept, locate, within }: Doubt, parsed: unknown): string | undefined {
  // A schema that coerces or transforms can turn the exact digits back into a number.
  if (typeof value === "string" && wouldBeRounded(value) && holds(parsed, Number(value))) return tooLarge(value);
  if (isMiscoerced(value, kept) && !admits(locate(), value)) return "This is not of the type that the schema asks for.";
  if (!within) return undefined;
  const { object, place } = within;
  if (typeof value === "string" && holdsCallMarkup(value, object, place))
    return "The markup of your call ended up inside this value. Send each argument on its own.";
  const key = path.at(-1)!;
  if (!place.isStray(key)) return undefined;
  const isInvited = kept !== undefined && place.parts.some((part) => part.additionalProperties);
  const meant = meantKey(key, object, place, isInvited);
  return meant && `There is no such argument. Did you mean "${meant}"?`;
}

/** Whether `text` runs on into an argument that `object` lacks, or into the end of the call. A whole call is only content. */
function holdsCallMarkup(text: string, object: Part, place: Place): boolean {
  if (!text.includes("parameter") || /<(?:\w+:)?invoke\b/.test(text)) return false;
  const opened = [...text.matchAll(/<(?:\w+:)?parameter(?: name="|=)([\w-]+)/g)].map(([, name]) => name!);
  if (opened.length === 0) return /<\/(?:\w+:)?parameter>\s*<\/(?:\w+:)?invoke>\s*$/.test(text);
  return opened.some((name) => place.declares(name) && !Object.hasOwn(object, name));
}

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
  const held = typeof value === "string" ? decode(value) : value;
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
  const [fewer, more] = [words(a), words(b)].sort((x, y) => new Set(x).size - new Set(y).size);
  if (fewer!.length > 0 && fewer!.every((word) => more!.includes(word))) return true;
  // One edit turns a short name into an unrelated one, so the allowance grows with the length.
  const length = Math.max(letters(a).length, letters(b).length);
  return isWithinEdits(letters(a), letters(b), length >= 8 ? 2 : length >= 4 ? 1 : 0);
}

/** An edit adds, drops or changes a letter, or swaps two neighbours. */
function isWithinEdits(a: string, b: string, edits: number): boolean {
  if (a === b) return true;
  if (edits === 0 || Math.abs(a.length - b.length) > edits) return false;
  let at = 0;
  while (a[at] === b[at]) at++;
  const rest = (inA: number, inB: number): boolean => isWithinEdits(a.slice(at + inA), b.slice(at + inB), edits - 1);
  return rest(1, 1) || rest(1, 0) || rest(0, 1) || (a[at] === b[at + 1] && a[at + 1] === b[at] && rest(2, 2));
}

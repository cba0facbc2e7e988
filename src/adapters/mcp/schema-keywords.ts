// Rewrites one JSON Schema, of any draft or of none, as valid draft 2020-12. What is valid already stays as it is.
import type { Part } from "../../tools/schema-place.js";
import { attempt, isObject } from "../../util/text.js";

/** Gives a keyword's value in a valid form, or undefined if it has none. */
type Rule = (value: unknown, rewrite: (schema: unknown) => Part | boolean) => unknown;

const TYPE_SPELLINGS: Record<string, RegExp> = {
  array: /^(array|list|tuple)\b|\[\]$/i,
  object: /^(object|dict|map|record)\b/i,
  string: /^(string|str|text)$/i,
  number: /^(number|float|double|decimal)$/i,
  integer: /^(integer|int|long)\d*$/i,
  boolean: /^bool(ean)?$/i,
  null: /^(null|none)$/i,
};

const isSchema = (value: unknown): boolean => isObject(value) || typeof value === "boolean";
const mapValues = (object: Part, change: (value: unknown) => unknown): Part =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
const toNumber = (value: unknown): number =>
  typeof value === "number" || (typeof value === "string" && value.trim()) ? Number(value) : NaN;

/** The validator compiles patterns in Unicode mode. */
const isPattern = (value: unknown): boolean =>
  typeof value === "string" && Boolean(attempt(() => new RegExp(value, "u")));

const keepIf =
  (fits: (value: unknown) => boolean): Rule =>
  (value) =>
    fits(value) ? value : undefined;
const numberIf =
  (fits: (value: number) => boolean): Rule =>
  (value) =>
    fits(toNumber(value)) ? toNumber(value) : undefined;
const textLike = (form: RegExp): Rule => keepIf((value) => typeof value === "string" && form.test(value));
const nameList = (value: unknown): string[] | undefined =>
  Array.isArray(value) ? [...new Set(value.filter((name) => typeof name === "string"))] : undefined;

const RULES = new Map<string, Rule>(
  (
    [
      [
        "additionalProperties items contains propertyNames unevaluatedItems unevaluatedProperties contentSchema not if then else",
        (value, rewrite) => (isSchema(value) ? rewrite(value) : undefined),
      ],
      [
        "allOf anyOf oneOf prefixItems",
        (value, rewrite) => (Array.isArray(value) && value.length > 0 ? value.map((item) => rewrite(item)) : undefined),
      ],
      [
        "properties patternProperties dependentSchemas $defs definitions",
        (value, rewrite) => (isObject(value) ? mapValues(value, rewrite) : undefined),
      ],
      [
        "dependencies",
        (value, rewrite) => (isObject(value) ? mapValues(value, (item) => nameList(item) ?? rewrite(item)) : undefined),
      ],
      [
        "dependentRequired",
        (value) => (isObject(value) ? mapValues(value, (item) => nameList(item) ?? []) : undefined),
      ],
      ["required", nameList],
      ["type", toType],
      ["minimum maximum exclusiveMinimum exclusiveMaximum", numberIf(Number.isFinite)],
      ["multipleOf", numberIf((value) => Number.isFinite(value) && value > 0)],
      [
        "minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties",
        numberIf((value) => Number.isInteger(value) && value >= 0),
      ],
      [
        "title description format contentEncoding contentMediaType $comment $schema $ref $dynamicRef $recursiveRef",
        textLike(/^/),
      ],
      ["pattern", keepIf(isPattern)],
      ["$id", textLike(/^[^#]*#?$/)],
      ["$anchor $dynamicAnchor $recursiveAnchor", textLike(/^[A-Za-z_][\w.-]*$/)],
      ["uniqueItems deprecated readOnly writeOnly", keepIf((value) => typeof value === "boolean")],
      ["enum examples", keepIf(Array.isArray)],
      ["$vocabulary", () => undefined],
    ] satisfies [string, Rule][]
  ).flatMap(([keywords, rule]) => keywords.split(" ").map((keyword): [string, Rule] => [keyword, rule])),
);

/** `parts` gets each object of the schema and what became of it. A rule that is dropped is left to the server. */
export function rewriteSchema(given: unknown, parts: Map<unknown, Part>): Part | boolean {
  if (typeof given === "boolean") return given;
  // Some servers write a type's name where its schema belongs.
  if (!isObject(given)) return rewriteSchema(typeof given === "string" ? { type: given } : {}, parts);
  const known = parts.get(given);
  if (known) return known;
  const rewrite = (schema: unknown) => rewriteSchema(schema, parts);
  const entries = Object.entries(fromOlderDrafts(given)).map(([keyword, value]) => {
    const rule = RULES.get(keyword);
    return [keyword, rule ? rule(value, rewrite) : value] as const;
  });
  const part: Part = Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  if (typeof given.pattern === "string" && part.pattern === undefined)
    addNote(part, `Must match the pattern ${given.pattern}`);
  if (!Object.keys(part.patternProperties ?? {}).every(isPattern)) {
    delete part.patternProperties;
    delete part.additionalProperties;
  }
  parts.set(given, part);
  return part;
}

/** The validator also looks for ids inside keywords that it does not know, and inside these two. */
export function dropIds(part: Part): void {
  for (const [keyword, value] of Object.entries(part)) {
    const isUnknown = !RULES.has(keyword) && keyword !== "const" && keyword !== "default";
    if (/^(\$?id|\$anchor|dependencies|dependentRequired)$/.test(keyword) || (isUnknown && typeof value === "object"))
      delete part[keyword];
  }
}

export function addNote(part: Part, note: string): void {
  part.description = part.description ? `${String(part.description)}\n${note}` : note;
}

function fromOlderDrafts(given: Part): Part {
  const part = { ...given };
  if (Array.isArray(given.items)) {
    Object.assign(part, { prefixItems: given.items, items: given.additionalItems, additionalItems: undefined });
  }
  for (const [flag, bound] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"],
  ] as const) {
    if (given[flag] === true) Object.assign(part, { [flag]: given[bound], [bound]: undefined });
  }
  const fields = isObject(given.properties) ? Object.entries(given.properties) : [];
  const marked = fields.filter(([, field]) => isObject(field) && field.required === true).map(([name]) => name);
  if (marked.length > 0) part.required = [...(nameList(given.required) ?? []), ...marked];
  return part;
}

/** One name that is not known makes the whole keyword say nothing. */
function toType(value: unknown): unknown {
  const names = [value]
    .flat()
    .map((name) => Object.keys(TYPE_SPELLINGS).find((type) => TYPE_SPELLINGS[type]!.test(String(name))));
  if (value === null || names.length === 0 || names.includes(undefined)) return undefined;
  return Array.isArray(value) ? [...new Set(names)] : names[0];
}

// Compiles a zod schema or a JSON Schema into its description for the model and a validator.
import stringify from "fast-json-stable-stringify";
import { wouldBeRounded } from "../util/exact-json.js";
import { isObject, wellFormed } from "../util/text.js";
import { toJson } from "./render.js";
import { circularReferences, member, Place, type Part } from "./schema-place.js";

export type JsonSchema = { readonly [keyword: string]: unknown };

export interface Issue {
  readonly message: string;
  readonly path: string[];
  /** The type that zod wanted here. */
  readonly expected?: unknown;
}

type StandardIssue = { message: string; path?: readonly unknown[] | undefined; expected?: unknown };
type Validation<I = Issue> = { value: unknown; issues?: undefined } | { issues: readonly I[] };

/** A part of valid input that may not be what the model meant. `within` is set if it is a field. */
export interface Doubt {
  path: string[];
  value: unknown;
  /** What the schema made of the value. */
  kept: unknown;
  locate(): Place;
  within?: { object: Part; place: Place };
}

/** The part of zod 3 and zod 4 that we use, so that neither version's types are needed. */
interface StandardSchema {
  readonly "~standard": {
    readonly vendor: string;
    readonly validate: (value: unknown) => Validation<StandardIssue> | Promise<Validation<StandardIssue>>;
  };
}

export type Schema = StandardSchema | JsonSchema;

export type Infer<S> = S extends { "~standard": { types?: { output: infer Output } | undefined } } ? Output : unknown;

/** `ignored` has the paths of the arguments that the schema does not take. */
export type Parsed = { value: unknown; ignored?: string[]; problem?: undefined } | { problem: string };

export interface CompiledSchema {
  /** What the model must send: the input side of the schema. */
  json: JsonSchema;
  /** For what the model sent: slips with one reading are repaired, and input that could be misread is refused. */
  parse(input: unknown): Promise<Parsed>;
  /** The schema's own verdict, and nothing more. */
  parseExactly(input: unknown): Promise<Parsed>;
}

/** One repair can bring the next fault to light, as when it mends the tag of a union. */
const REPAIR_ROUNDS = 3;
const compiled = new WeakMap<Schema, Promise<CompiledSchema>>();
const nonBlank = new WeakMap<Schema, JsonSchema>();

export const isStandard = (schema: object): schema is StandardSchema => "~standard" in schema;

export function compileSchema(schema: Schema): Promise<CompiledSchema> {
  if (!compiled.has(schema)) compiled.set(schema, compile(schema));
  return compiled.get(schema)!;
}

/** `{ name: z.string() }` would pass for a JSON Schema with unknown keywords. */
const holdsStandard = (schema: JsonSchema): boolean =>
  [schema, schema.properties ?? {}].flatMap((part) => Object.values(part)).some((part) => isStandard(Object(part)));

async function compile(schema: Schema): Promise<CompiledSchema> {
  if (!isStandard(schema) && holdsStandard(schema))
    throw new Error("it is a plain object that holds zod schemas. Wrap the fields in z.object({ ... }).");
  const json: JsonSchema = wellFormed(
    isStandard(schema) ? { ...(await describe(schema)), $schema: undefined } : schema,
  );
  const validator = isStandard(schema) ? standardValidator(schema) : await jsonValidator(json, nonBlank.get(schema));
  // A copy, so that a tool that changes its input cannot change the history.
  const validate = (input: unknown) => validator(copyInput(input));
  const root = new Place(json);
  const parse = async (input: unknown, isExact: boolean, round = 0): Promise<Parsed> => {
    const outcome = await validate(input);
    const doubts = outcome.issues || isExact ? [] : doubtsAbout(input, outcome.value, root);
    if (!outcome.issues && doubts.length === 0) return { value: outcome.value };
    const { explain, findIgnored, findMisreadings, repairInput } = await import("./slips.js");
    const issues = outcome.issues ?? findMisreadings(doubts, outcome.value);
    if (!outcome.issues && issues.length === 0)
      return { value: outcome.value, ignored: findIgnored(doubts, outcome.value) };
    // A JSON Schema accepts just what it says, so it needs no list of places to keep to.
    const faults = isStandard(schema) ? issues.map(({ path }) => path) : [[]];
    const repaired = isExact || round === REPAIR_ROUNDS ? input : repairInput(input, root, faults);
    if (stringify(repaired) === stringify(input)) return { problem: explain(issues, input, root) };
    return parse(repaired, isExact, round + 1);
  };
  return { json, parse: (input) => parse(input, false), parseExactly: (input) => parse(input, true) };
}

/** Finds stray keys, changed types, and text that may be a rounded number or a call's markup. It runs on every valid input. */
function doubtsAbout(input: unknown, parsed: unknown, root: Place): Doubt[] {
  const doubts: Doubt[] = [];
  const path: string[] = [];
  const visit = (value: unknown, kept: unknown, locate: () => Place, within?: Doubt["within"]): void => {
    if (
      (value === null && kept !== null) ||
      typeof value !== typeof kept ||
      within?.place.isStray(path.at(-1)!) ||
      within?.place.isDisputed(path.at(-1)!) ||
      (typeof value === "string" && (value.includes("parameter") || wouldBeRounded(value)))
    )
      doubts.push({ path: [...path], value, kept, locate, within });
    if (typeof value !== "object" || value === null) return;
    const place = isObject(value) ? locate().narrowedTo(value) : locate();
    const holder = isObject(value) ? { object: value, place } : undefined;
    for (const key of Object.keys(value)) {
      path.push(key);
      visit(
        (value as Part)[key],
        member(kept, key),
        () => (holder ? place.field(key) : place.item(Number(key))),
        holder,
      );
      path.pop();
    }
  };
  visit(input, parsed, () => root);
  return doubts;
}

async function describe(schema: StandardSchema): Promise<JsonSchema> {
  const { vendor, jsonSchema } = schema["~standard"] as { vendor: string; jsonSchema?: { input(to: object): Part } };
  const options = { unrepresentable: "any", override: describeZodPart } as const;
  if (jsonSchema) return jsonSchema.input({ target: "draft-2020-12", libraryOptions: options });
  if ("_zod" in schema) return (await import("zod/v4/core")).toJSONSchema(schema as never, { ...options, io: "input" });
  if (vendor !== "zod") throw new Error(`a ${vendor} schema that cannot describe itself as JSON Schema`);
  const { zodToJsonSchema } = await import("zod-to-json-schema");
  // Draft 7 output, with recursion as references, is what this converter does best.
  const draft7 = zodToJsonSchema(schema as never, { pipeStrategy: "input", removeAdditionalStrategy: "strict" });
  return JSON.parse(JSON.stringify(draft7, withPresentTuples));
}

/** A named schema is described as a reference to its definition, but the API needs the object itself at the root. */
export function withRootInPlace(schema: JsonSchema): JsonSchema {
  const { $ref, ...root } = schema;
  const [, section, name] = /^#\/(\$defs|definitions)\/([^/]+)$/.exec(String($ref)) ?? [];
  if (!section || !name || root.type !== undefined) return schema;
  const { [name]: target, ...others } = Object(root[section]) as Record<string, JsonSchema>;
  const isRecursive = JSON.stringify(root).includes(JSON.stringify($ref));
  const kept = isRecursive ? root[section] : Object.keys(others).length > 0 ? others : undefined;
  return wellFormed({ ...target, ...root, [section]: kept });
}

/** The API refuses the tuples of draft 7. References into one move with it. */
function withPresentTuples(key: string, value: unknown): unknown {
  if (key === "$ref" && typeof value === "string")
    return value
      .replaceAll(/\/items(?=\/\d+(\/|$))/g, "/prefixItems")
      .replaceAll(/(?<!\/properties)\/additionalItems(?=\/|$)/g, "/items");
  if (!isObject(value) || value.type !== "array" || !Array.isArray(value.items)) return value;
  const { items, additionalItems, ...rest } = value;
  return { ...rest, ...(items.length > 0 && { prefixItems: items }), items: additionalItems };
}

/** Schemas made from OpenAPI allow null with `nullable`, which the validator does not know. */
function withNullTypes(_key: string, value: unknown): unknown {
  if (!isObject(value) || value.nullable !== true || typeof value.type !== "string") return value;
  return { ...value, type: [value.type, "null"], ...(Array.isArray(value.enum) && { enum: [...value.enum, null] }) };
}

function describeZodPart(part: { zodSchema: object; jsonSchema: Record<string, unknown> }): void {
  const { _zod, description } = part.zodSchema as { _zod: { def: { type: string } }; description?: string };
  if (_zod.def.type === "date") Object.assign(part.jsonSchema, { type: "string", format: "date-time" });
  if (_zod.def.type === "bigint") part.jsonSchema.type = "integer";
  // Early zod 4 keeps descriptions in a registry for each copy of the module.
  if (description) part.jsonSchema.description ??= description;
}

/** JSON has no dates or big integers, so they are made from what the model could send. */
function standardValidator(schema: StandardSchema): (input: unknown) => Promise<Validation> {
  // zod's standard entry point tries a synchronous pass first, which runs async refinements twice and drops their errors.
  const zod = schema as { safeParseAsync?(input: unknown): Promise<{ data?: unknown; error?: Validation }> };
  const validate = async (input: unknown): Promise<Validation> => {
    const parsed = await zod.safeParseAsync?.(input);
    const outcome = parsed ? (parsed.error ?? { value: parsed.data }) : await schema["~standard"].validate(input);
    return outcome.issues ? { issues: outcome.issues.map(withPlainPath) } : outcome;
  };
  return async (input) => {
    const outcome = await validate(input);
    const root = { input };
    const revived = outcome.issues?.filter((issue) => revive(root, issue));
    return revived?.length ? validate(root.input) : outcome;
  };
}

function withPlainPath({ path = [], message, expected }: StandardIssue): Issue {
  return { path: path.map((step) => String(isObject(step) ? step.key : step)), message, expected };
}

function revive(root: { input: unknown }, { path, expected }: Issue): boolean {
  const steps = ["input", ...path];
  const key = steps.pop()!;
  const parent = steps.reduce<unknown>(member, root) as Part;
  const value = member(parent, key) as string | number;
  const isWhole = typeof value === "string" ? /^-?[1-9]\d*$/.test(value) : Number.isSafeInteger(value);
  if (expected === "date" && typeof value === "string") parent[key] = new Date(value);
  else if (expected === "bigint" && isWhole) parent[key] = BigInt(value);
  else return false;
  return true;
}

/** `unshown` is the schema to validate by, where that says more than the model is shown. */
async function jsonValidator(json: JsonSchema, unshown?: JsonSchema): Promise<(input: unknown) => Validation> {
  const { dereference, validate } = await import("@cfworker/json-schema");
  const schema = JSON.parse(JSON.stringify(unshown ?? json, withNullTypes));
  const known = dereference(schema);
  const [circular] = circularReferences(known);
  if (circular) throw new Error(`the reference ${circular} is recursive, with no field or item in between.`);
  return (value) => {
    const { valid, errors } = validate(value, schema, "2020-12", known, false);
    if (valid) return { value };
    // The validator also reports each enclosing object as failed, which tells the model nothing.
    const causes = errors.filter(({ keyword }) => !["properties", "items", "$ref", "false"].includes(keyword));
    const issues = (causes.length > 0 ? causes : errors).map(({ instanceLocation, keyword, error }) => ({
      path: instanceLocation.split("/").slice(1),
      message: unshown && keyword === "pattern" ? "String is blank." : error,
    }));
    return { issues };
  };
}

const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  isObject(value) && Object.getPrototypeOf(value) === Object.prototype;

/** Copies all but class instances, so that a guard which edits its argument in place cannot get round validation. */
export function copyInput(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(copyInput);
  if (value instanceof Date) return new Date(value);
  if (!isPlainObject(value)) return value;
  // The spread makes a key named __proto__ an own field, so assigning to it is safe.
  const copy = { ...value };
  for (const key of Object.keys(copy)) copy[key] = copyInput(copy[key]);
  return copy;
}

/**
 * Gives the logged values the types that a fresh parse has, such as `Date`. The fresh parse itself will not do, because
 * a default such as a new id or the time differs from one parse to the next.
 */
export function asLogged(fresh: unknown, logged: unknown): unknown {
  if (stringify(toJson(fresh)) === stringify(logged)) return fresh;
  if (fresh instanceof Date && typeof logged === "string") return new Date(logged);
  if (Array.isArray(fresh) && Array.isArray(logged)) return logged.map((item, at) => asLogged(fresh[at], item));
  if (isPlainObject(fresh) && isObject(logged)) {
    return Object.fromEntries(Object.entries(logged).map(([key, item]) => [key, asLogged(fresh[key], item)]));
  }
  if (Object(fresh) === fresh || typeof fresh === "bigint")
    throw new Error("Its input is no longer the one that was logged.");
  return structuredClone(logged);
}

/** A string with more than white space in it. Use it inside `withNonBlank`. */
export const NON_BLANK = { type: "string", pattern: "\\S" };

/**
 * Validates by `schema`, and shows it to the model without the pattern of `NON_BLANK`. llama.cpp turns each pattern into
 * a grammar: it rejects a request with an unanchored one, and has no `\S` to anchor.
 */
export function withNonBlank(schema: JsonSchema): Schema {
  const shown = JSON.parse(JSON.stringify(schema, (_key, value) => (value === NON_BLANK.pattern ? undefined : value)));
  nonBlank.set(shown, schema);
  return shown;
}

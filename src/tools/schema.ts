// Compiles a zod schema or a JSON Schema into its description for the model and a validator.
import { stringify } from "safe-stable-stringify";
import { wouldBeRounded } from "../util/exact-json.js";
import { isObject, wellFormed } from "../util/text.js";
import { findMisreadings, tooLarge } from "./misread-input.js";
import { toJson } from "./render.js";
import { repairInput } from "./repair-input.js";
import { member, Place } from "./schema-place.js";

export type JsonSchema = { readonly [keyword: string]: unknown };

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

type Validation = { readonly value: unknown; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** The part of zod 3 and zod 4 that we use, so that neither version's types are needed. */
interface StandardSchema {
  readonly "~standard": {
    readonly vendor: string;
    readonly validate: (value: unknown) => Validation | Promise<Validation>;
  };
}

export type Schema = StandardSchema | JsonSchema;

export type Infer<S> = S extends { "~standard": { types?: { output: infer Output } | undefined } } ? Output : unknown;

export type Parsed = { value: unknown; problem?: undefined } | { problem: string };

export interface CompiledSchema {
  /** What the model must send: the input side of the schema. */
  json: JsonSchema;
  /** For what the model sent: slips with one reading are repaired, and input that could be misread is refused. */
  parse(input: unknown): Promise<Parsed>;
  /** The schema's own verdict, and nothing more. */
  parseExactly(input: unknown): Promise<Parsed>;
}

const MAX_ISSUES = 10;
/** One repair can bring the next fault to light, as when it mends the tag of a union. */
const REPAIR_ROUNDS = 3;
const compiled = new WeakMap<Schema, Promise<CompiledSchema>>();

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
  const json = wellFormed(isStandard(schema) ? await describe(schema) : schema);
  const validate = isStandard(schema) ? standardValidator(schema) : await jsonValidator(json);
  const root = new Place(json);
  const check = async (input: unknown): Promise<Validation> => {
    // A copy, so that a tool that changes its input cannot change the history.
    const outcome = await validate(copyInput(input));
    if (outcome.issues) return outcome;
    const issues = findMisreadings(input, outcome.value, root);
    return issues.length > 0 ? { issues } : outcome;
  };
  const toParsed = (outcome: Validation, input: unknown): Parsed =>
    outcome.issues
      ? {
          problem: outcome.issues
            .slice(0, MAX_ISSUES)
            .map((issue) => explain(issue, input, root))
            .join("\n"),
        }
      : { value: outcome.value };
  return {
    json,
    async parse(sent) {
      let input = sent;
      let outcome = await check(input);
      for (let round = 0; outcome.issues && round < REPAIR_ROUNDS; round++) {
        // A JSON Schema accepts just what it says, so it needs no list of places to keep to.
        const repaired = repairInput(input, root, isStandard(schema) ? outcome.issues.map(pathOf) : [[]]);
        if (stringify(repaired) === stringify(input)) break;
        input = repaired;
        outcome = await check(input);
      }
      return toParsed(outcome, input);
    },
    parseExactly: async (input) => toParsed(await validate(copyInput(input)), input),
  };
}

function explain(issue: Issue, input: unknown, root: Place): string {
  const path = pathOf(issue);
  const value = path.reduce(member, input);
  // The model wrote a number, so "expected a number" would tell it nothing.
  const isTooLarge = typeof value === "string" && wouldBeRounded(value) && root.at(path).wantsNumber;
  return [path.join("."), isTooLarge ? tooLarge(value) : issue.message].filter(Boolean).join(": ");
}

async function describe(schema: StandardSchema): Promise<JsonSchema> {
  const { vendor, jsonSchema } = schema["~standard"] as {
    vendor: string;
    jsonSchema?: { input(options: object): JsonSchema };
  };
  const options = { unrepresentable: "any", override: describeZodPart } as const;
  let described: JsonSchema;
  if (jsonSchema) described = jsonSchema.input({ target: "draft-2020-12", libraryOptions: options });
  else if ("_zod" in schema)
    described = (await import("zod/v4/core")).toJSONSchema(schema as never, { ...options, io: "input" }) as JsonSchema;
  else if (vendor === "zod") {
    const { zodToJsonSchema } = await import("zod-to-json-schema");
    // Draft 7 output, with recursion as references, is what this converter does best.
    const draft7 = zodToJsonSchema(schema as never, { pipeStrategy: "input", removeAdditionalStrategy: "strict" });
    described = JSON.parse(JSON.stringify(draft7, withPresentTuples));
  } else throw new Error(`a ${vendor} schema that cannot describe itself as JSON Schema`);
  const { $schema, ...rest } = described;
  return rest;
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
  const zod = schema as { safeParseAsync?(input: unknown): Promise<{ data?: unknown; error?: { issues: Issue[] } }> };
  const validate = async (input: unknown): Promise<Validation> => {
    if (!zod.safeParseAsync) return schema["~standard"].validate(input);
    const { data, error } = await zod.safeParseAsync(input);
    return error ? { issues: error.issues } : { value: data };
  };
  return async (input) => {
    const outcome = await validate(input);
    const root = { input };
    const revived = outcome.issues?.filter((issue) => revive(root, issue));
    return revived?.length ? validate(root.input) : outcome;
  };
}

function revive(root: { input: unknown }, issue: Issue & { expected?: string }): boolean {
  const path = ["input", ...pathOf(issue)];
  const key = path.pop()!;
  const parent = path.reduce<Record<string, unknown> | undefined>((at, step) => at?.[step] as never, root);
  const value = parent?.[key];
  if (issue.expected === "date" && typeof value === "string") parent![key] = new Date(value);
  else if (issue.expected === "bigint" && Number.isSafeInteger(value)) parent![key] = BigInt(value as number);
  else if (issue.expected === "bigint" && typeof value === "string" && /^-?[1-9]\d*$/.test(value))
    parent![key] = BigInt(value);
  else return false;
  return true;
}

async function jsonValidator(json: JsonSchema): Promise<(input: unknown) => Validation> {
  const { Validator } = await import("@cfworker/json-schema");
  const validator = new Validator(JSON.parse(JSON.stringify(json, withNullTypes)), "2020-12", false);
  return (value) => {
    const { valid, errors } = validator.validate(value);
    if (valid) return { value };
    // The validator also reports each enclosing object as failed, which tells the model nothing.
    const causes = errors.filter(({ keyword }) => !["properties", "items", "$ref", "false"].includes(keyword));
    const issues = (causes.length > 0 ? causes : errors).map(({ instanceLocation, error }) => ({
      path: instanceLocation.split("/").slice(1),
      message: error,
    }));
    return { issues };
  };
}

function pathOf({ path = [] }: Issue): string[] {
  return path.map((step) => String(isObject(step) ? step.key : step));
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

const PATTERN = "\\S";

/** A string with more than white space in it. Use it inside `withNonBlank`. */
export const NON_BLANK = { type: "string", pattern: PATTERN };

/**
 * Validates by `schema`, and shows it to the model without the pattern of `NON_BLANK`. llama.cpp turns each pattern into
 * a grammar: it rejects a request with an unanchored one, and has no `\S` to anchor.
 */
export function withNonBlank(schema: JsonSchema): Schema {
  const json = JSON.stringify(schema, (key, value) => (key === "pattern" && value === PATTERN ? undefined : value));
  const validate = async (input: unknown) => {
    const parsed = await (await compileSchema(schema)).parse(input);
    if (parsed.problem === undefined) return parsed;
    return { issues: [{ message: parsed.problem.replaceAll("String does not match pattern.", "String is blank.") }] };
  };
  // Not enumerable, so that code which reads a tool's `input` still finds plain JSON Schema.
  return Object.defineProperty(JSON.parse(json), "~standard", {
    value: { vendor: "fuseloop", validate, jsonSchema: { input: () => JSON.parse(json) } },
  });
}

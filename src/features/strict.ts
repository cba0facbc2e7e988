// Fits the schemas of `strict` tools to the subset that strict mode takes. Input is still validated against the whole.
import type { BetaTool, BetaToolUnion } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { fieldsOf, reach, requiredOf, resolve, type Part } from "../tools/schema-place.js";
import { messageOf, misuse } from "../util/errors.js";
import { isObject } from "../util/text.js";

const KEYWORDS = /^(type|properties|required|items|enum|const|anyOf|allOf|title|description|default|\$defs|\$schema)$/;
const NESTING = ["items", "prefixItems", "additionalItems", "anyOf", "oneOf", "allOf"];
const FORMATS = /^(date-time|time|date|duration|email|hostname|uri|ipv4|ipv6|uuid)$/;
const LOOKAROUND_OR_BACKREFERENCE = /\(\?<?[=!]|\\[bBk1-9]/;

const NAMED_REFERENCE = /^#\/\$defs\/[^/]+$/;
const ANNOTATION = /^(title|description|default)$/;

const isStrict = (tool: BetaToolUnion): tool is BetaTool => "input_schema" in tool && tool.strict === true;

/** Throws misuse, naming the tool, for a schema that strict mode cannot express. */
export async function withStrictSchemas(definitions: readonly BetaToolUnion[]): Promise<BetaToolUnion[]> {
  const fitted = await Promise.all(definitions.map((tool) => (isStrict(tool) ? fit(tool) : tool)));
  checkCounts(fitted.filter(isStrict).filter((tool) => !tool.defer_loading));
  return fitted;
}

async function fit(tool: BetaTool): Promise<BetaTool> {
  try {
    const simple = toClosableShape(tool.input_schema);
    if (partsOf(tool.input_schema).every(isInSubset)) return withRequiredFirst(tool, tool.input_schema);
    const { transformJSONSchema } = await import("@anthropic-ai/sdk/lib/transform-json-schema");
    return withRequiredFirst(tool, transformJSONSchema(simple));
  } catch (error) {
    const why = messageOf(error);
    throw misuse(`Tool "${tool.name}" cannot be strict: ${why}. Change that, or turn \`strict\` off.`, error);
  }
}

/**
 * Up to version 5.5, a model cannot go back to an optional field that it skipped. Every model gets this order, since
 * any turn may go to an older one.
 */
function withRequiredFirst(tool: BetaTool, schema: Part): BetaTool {
  const copy = structuredClone(schema);
  for (const part of partsOf(copy).filter(({ properties }) => properties)) {
    const isOptional = ([name]: [string, unknown]): number => Number(!requiredOf(part).includes(name));
    part.properties = Object.fromEntries(Object.entries(fieldsOf(part)).sort((a, b) => isOptional(a) - isOptional(b)));
  }
  return { ...tool, input_schema: copy as BetaTool.InputSchema };
}

const holdsObjects = (values: unknown): boolean => [values].flat().some((value) => value && typeof value === "object");

function isInSubset(part: Part): boolean {
  if (!hasType(part)) return false;
  if ([part.type].flat().includes("object") && part.additionalProperties !== false) return false;
  return Object.entries(part).every(([keyword, value]) => {
    if (keyword === "additionalProperties") return value === false;
    if (keyword === "minItems") return value === 0 || value === 1;
    if (keyword === "enum") return !holdsObjects(value);
    if (keyword === "anyOf") return !part.type && !part.properties;
    if (keyword === "allOf") return isPlainIntersection([value].flat());
    if (keyword === "items") return isObject(value);
    if (keyword === "format") return FORMATS.test(String(value));
    if (keyword === "pattern") return !LOOKAROUND_OR_BACKREFERENCE.test(String(value));
    return keyword === "$ref" ? NAMED_REFERENCE.test(String(value)) : KEYWORDS.test(keyword);
  });
}

/** The API takes no reference or nested combination there, and two closed objects would forbid each other's fields. */
const isPlainIntersection = (members: unknown[]): boolean =>
  members.every(
    (one) => isObject(one) && !one.$ref && (members.length === 1 || !(one.properties ?? one.anyOf ?? one.allOf)),
  );

function checkCounts(tools: readonly BetaTool[]): void {
  const parts = tools.flatMap((tool) => partsOf(tool.input_schema));
  const optional = parts.flatMap((part) =>
    Object.keys(fieldsOf(part)).filter((name) => !requiredOf(part).includes(name)),
  );
  const fields = parts.flatMap((part) => Object.values(fieldsOf(part)) as Part[]);
  const unions = fields.filter(({ anyOf, type }) => Array.isArray(anyOf ?? type));
  const names = tools.map(({ name }) => name).join(", ");
  const allow = (most: number, what: string, { length }: readonly unknown[]): void => {
    const problem = `Strict mode takes ${most} ${what}, and there are ${length}.`;
    if (length > most) throw misuse(`${problem} Turn \`strict\` off for some of: ${names}.`);
  };
  allow(20, "strict tools", tools);
  allow(24, "optional parameters", optional);
  allow(16, "parameters that are unions", unions);
}

const hasType = (part: Part): boolean =>
  ["type", "$ref", "enum", "const", "anyOf", "oneOf", "allOf"].some((key) => key in part);

const childrenOf = (part: Part): unknown[] => [
  ...Object.values(fieldsOf(part)),
  ...NESTING.flatMap((key) => part[key]),
];

/** The schema, and every schema inside it. */
const partsOf = (schema: Part): Part[] =>
  reach([schema], (part) => [...childrenOf(part), ...Object.values(part.$defs ?? {})]);

/** Throws for a schema that no useful input would fit once it is closed. Definitions that nothing uses are left out. */
function toClosableShape(root: Part): Part {
  const below = (part: Part): unknown[] => [...childrenOf(part), ...targetOf(part, root)];
  if (reach([root], below).some((part) => part.$ref && reach(below(part), below).includes(part)))
    throw new Error("its schema is recursive");
  const used = new Map<string, Part>();

  function simplify(given: unknown, path: string): Part {
    const { $ref, ...beside } = Object(given) as Part;
    const isPlain = Object.keys(beside).every((key) => ANNOTATION.test(key));
    if (typeof $ref === "string" && NAMED_REFERENCE.test($ref) && isPlain && path && !/[%~]/.test($ref)) {
      const name = $ref.slice("#/$defs/".length);
      if (!used.has(name)) used.set(name, simplify(resolve(root, $ref), path));
      return given as Part;
    }
    const part = asUnionOfWholes(flatten(given, root), root);
    if (!hasType(part) && part.properties) part.type = "object";
    if (!hasType(part)) throw new Error(`the field "${path}" may hold any value, and needs a type`);
    if (holdsObjects(part.enum) && !part.properties && !part.items)
      throw new Error(`the field "${path}" has an object or a list in its \`enum\``);
    if (Array.isArray(part.anyOf)) part.anyOf = part.anyOf.map((form) => simplify(form, path));

    if ([part.type].flat().includes("object")) {
      const fields = fieldsOf(part);
      const isOpen =
        part.additionalProperties || part.patternProperties || (path && part.additionalProperties !== false);
      if (isOpen && Object.keys(fields).length === 0)
        throw new Error(
          `${path ? `"${path}"` : "its input"} has free keys, as a record does, and needs a list of fields`,
        );
      const names = [...new Set([...Object.keys(fields), ...requiredOf(part)])];
      part.properties = Object.fromEntries(
        names.map((name) => [name, simplify(fields[name], path ? `${path}.${name}` : name)]),
      );
    }

    if (Array.isArray(part.items)) Object.assign(part, { prefixItems: part.items, items: part.additionalItems });
    if (Array.isArray(part.prefixItems)) {
      const forms = [...part.prefixItems, ...[part.items].filter(isObject)];
      part.items = forms.length > 0 ? { anyOf: forms } : undefined;
    }
    if (part.items !== undefined) part.items = simplify(part.items, `${path}[]`);
    return part;
  }

  const simple = simplify(root, "");
  if (simple.type !== "object") throw new Error("its input must be one object, with any union inside a field");
  return used.size > 0 ? { ...simple, $defs: Object.fromEntries(used) } : simple;
}

function targetOf({ $ref }: Part, root: Part): Part[] {
  if (typeof $ref !== "string") return [];
  const target = resolve(root, $ref);
  if (isObject(target)) return [target];
  throw new Error(`the reference ${$ref} leads nowhere in its schema`);
}

/** Merges a part with what it refers to and what it intersects. Closed one by one, each would forbid the others' fields. */
function flatten(given: unknown, root: Part): Part {
  const { $ref, allOf, $defs, definitions, ...own } = Object(given) as Part;
  const others = [targetOf({ $ref }, root), allOf ?? []].flat();
  return [...others.map((other) => flatten(other, root)), own].reduce(merge);
}

/** Where two parts have a rule for the same thing, the later one is sent. Validation still applies both. */
function merge(first: Part, second: Part): Part {
  const merged = { ...first, ...second };
  if (first.required && second.required) merged.required = [...new Set([first, second].flatMap(requiredOf))];
  if (first.properties && second.properties) {
    const earlier = fieldsOf(first);
    const later = Object.entries(fieldsOf(second)).map(([name, field]) => [
      name,
      Object.hasOwn(earlier, name) ? { allOf: [earlier[name], field] } : field,
    ]);
    merged.properties = { ...earlier, ...Object.fromEntries(later) };
  }
  const unions = [first, second].filter((part) => part.anyOf ?? part.oneOf);
  if (unions.length > 1 && JSON.stringify(first.anyOf ?? first.oneOf) !== JSON.stringify(second.anyOf ?? second.oneOf))
    throw new Error("it intersects unions, which need merging into one");
  return merged;
}

/** Gives each form of a union the fields that stand beside the union, so that each can be closed. */
function asUnionOfWholes(part: Part, root: Part): Part {
  const { anyOf, oneOf, title, description, ...shared } = part;
  const union = anyOf ?? oneOf;
  // The SDK's transform only describes the items of a list that may also be something else.
  if (!union && Array.isArray(part.type) && part.type.includes("array") && part.items) {
    const forms = part.type.map((type) => (type === "array" ? { ...shared, type } : { type }));
    return { title, description, anyOf: forms };
  }
  if (!Array.isArray(union)) return part;
  // zod 3 writes `undefined` as a form that nothing fits.
  const forms = union.filter((form) => JSON.stringify(form) !== '{"not":{}}');
  if (!shared.type && !shared.properties && !shared.items) return { ...shared, title, description, anyOf: forms };
  return { title, description, anyOf: forms.map((form) => merge(shared, flatten(form, root))) };
}

// Adapts the input schema of a server's tool to one that the API takes and the loop can validate with.
import { dereference, type Schema } from "@cfworker/json-schema";
import { circularReferences, resolve, type Part } from "../../tools/schema-place.js";
import type { JsonSchema } from "../../tools/schema.js";
import { isObject, wellFormed } from "../../util/text.js";
import { renameKeys, restoreKeys, type Targets } from "./schema-keys.js";
import { dropIds, rewriteSchema } from "./schema-keywords.js";
import { allowsObject, flattenRoot } from "./schema-root.js";

export interface AdaptedSchema {
  schema: JsonSchema;
  /** Turns input that fits `schema` into what the server expects. */
  restoreKeys(input: Record<string, unknown>): Record<string, unknown>;
}

/** A schema that needs no change gets none. Throws for one that does not describe an object. */
export function adaptSchema(given: unknown): AdaptedSchema {
  // Servers often give {} or nothing for a tool without arguments, and MCP arguments are always an object.
  const stated = given == null || given === true ? {} : given;
  if (!isObject(stated)) throw new Error("Its input schema is not a JSON Schema.");
  const { $schema, ...rest } = stated;
  const source = copyJson(wellFormed({ type: "object", ...rest }));
  const parts = new Map<unknown, Part>();
  const root = rewriteSchema(source, parts) as Part;
  if (!allowsObject(root)) throw new Error("Its input schema is not an object at the root.");
  root.type = "object";

  const targets = findTargets(source, parts);
  const originals = renameKeys([...parts.values()]);
  flattenRoot(root, targets);
  repointReferences(root, targets);
  dropDanglingReferences(root, [...parts.values()], targets);
  return { schema: copyJson(root), restoreKeys: (input) => restoreKeys(input, root, originals, targets) };
}

/** Unlike `structuredClone`, this separates an object that stands in several places. */
const copyJson = (part: Part): Part => JSON.parse(JSON.stringify(part));

/** Resolves each reference in the schema as it was given, before anything moves. */
function findTargets(source: Part, parts: Map<unknown, Part>): Map<Part, Part> {
  const targets = new Map<Part, Part>();
  // Below an `$id`, a pointer starts from there. The validator resolves those.
  const hasInnerIds = [...parts].some(([given, part]) => given !== source && part.$id);
  // A target outside the known keywords is added to `parts` here, and so is visited too.
  for (const part of parts.values()) {
    if (typeof part.$ref !== "string") continue;
    const target = resolve(source, part.$ref) ?? (hasInnerIds ? undefined : findDefinition(part.$ref, parts));
    if (isObject(target)) targets.set(part, rewriteSchema(target, parts) as Part);
  }
  return targets;
}

/** Generators often nest a schema whole, and leave its references pointing at the root. */
function findDefinition(reference: string, parts: Map<unknown, Part>): unknown {
  if (!/^#\/(\$defs|definitions)\//.test(reference)) return undefined;
  const found = [...parts.keys()].map((given) => resolve(given, reference)).filter(isObject);
  return new Set(found.map((definition) => JSON.stringify(definition))).size === 1 ? found[0] : undefined;
}

/** A target that has moved or changed gets a place of its own under `$defs`. */
function repointReferences(root: Part, targets: Targets): void {
  const places = new Map<Part, string>();
  for (const [part, target] of targets) {
    if (JSON.stringify(resolve(root, part.$ref)) === JSON.stringify(target)) continue;
    if (!places.has(target)) {
      const definitions = (root.$defs ??= {}) as Part;
      let name = `part${places.size + 1}`;
      while (name in definitions) name += "_";
      definitions[name] = target;
      places.set(target, `#/$defs/${name}`);
    }
    part.$ref = places.get(target);
  }
}

/** A reference to what the schema does not contain, or to nothing but itself, allows any value. Nothing is ever fetched. */
function dropDanglingReferences(root: Part, parts: Part[], targets: Map<Part, Part>): void {
  let known: Record<string, Schema | boolean>;
  try {
    known = dereference(copyJson(root) as Schema);
  } catch {
    // An id or an anchor is used twice, or an id or a reference is no URI.
    for (const part of parts) {
      dropIds(part);
      if (!targets.has(part)) delete part.$ref;
    }
    known = dereference(copyJson(root) as Schema);
  }
  const dangling = new Set(circularReferences(known));
  for (const part of Object.values(known))
    if (typeof part === "object" && part.__absolute_ref__ && !(part.__absolute_ref__ in known))
      dangling.add(part.$ref!);
  for (const part of parts) {
    if (dangling.has(part.$ref as string)) delete part.$ref;
    if (!part.$ref || targets.has(part)) continue;
    const named = parts.find(({ $id, $anchor }) => part.$ref === $id || part.$ref === `#${String($anchor)}`);
    if (named) targets.set(part, named);
  }
}

// Gives legal names to the properties that the API would refuse, and gives a call's input the server's names back.
import { hashOf } from "../../node/files.js";
import { notRun } from "../../tools/execute.js";
import { fieldsOf, member, reach, requiredOf, type Part } from "../../tools/schema-place.js";
import { ToolError } from "../../tools/tool.js";
import { isObject } from "../../util/text.js";
import { addNote } from "./schema-keywords.js";

const LEGAL_KEY = /^[\w.-]{1,64}$/;
const STEM_CHARS = 55;

/** The parts that references point to, by the part that holds the reference. */
export type Targets = ReadonlyMap<Part, Part>;

/** Renames in place, and gives the server's keys by their new names. */
export function renameKeys(parts: readonly Part[]): Map<string, string> {
  const keys = new Set(parts.flatMap((part) => Object.keys(fieldsOf(part))));
  const illegal = [...keys].filter((key) => !LEGAL_KEY.test(key));
  const aliases = new Map<string, string>();
  for (const key of illegal) {
    const plain = plainKey(key);
    const isClear =
      LEGAL_KEY.test(plain) &&
      /[a-z\d]/i.test(plain) &&
      !keys.has(plain) &&
      !illegal.some((other) => other !== key && plainKey(other) === plain);
    aliases.set(key, isClear ? plain : `${plain.slice(0, STEM_CHARS)}_${hashOf(key).slice(0, 8)}`);
  }
  if (aliases.size > 0) for (const part of parts) renameIn(part, aliases);
  return new Map([...aliases].map(([key, alias]) => [alias, key]));
}

const plainKey = (key: string): string => key.replaceAll(/[^\w.-]/g, "_");

function renameIn(part: Part, aliases: ReadonlyMap<string, string>): void {
  const rename = (key: string) => aliases.get(key) ?? key;
  for (const [key, field] of Object.entries(fieldsOf(part))) {
    if (!aliases.has(key)) continue;
    if (isObject(field)) addNote(field, `The server calls this ${JSON.stringify(key)}.`);
    delete part.propertyNames;
  }
  if (part.required) part.required = [...new Set(requiredOf(part).map(rename))];
  for (const keyword of ["properties", "dependentRequired", "dependentSchemas", "dependencies"]) {
    if (!part[keyword]) continue;
    const entries = Object.entries(part[keyword]).map(([key, value]) => [
      rename(key),
      Array.isArray(value) ? value.map(rename) : value,
    ]);
    part[keyword] = Object.fromEntries(entries);
  }
}

/** Follows the schema, so that free-form data which happens to use one of the new names is left alone. */
export function restoreKeys(input: Part, root: Part, originals: ReadonlyMap<string, string>, targets: Targets): Part {
  const restore = (value: unknown, schemas: unknown[]): unknown => {
    const parts = reach(schemas, (part) => describingTheSame(part, targets));
    if (parts.length === 0) return value;
    const schemasOfItem = (index: number) => parts.map((part) => member(part.prefixItems, index) ?? part.items);
    if (Array.isArray(value)) return value.map((item, index) => restore(item, schemasOfItem(index)));
    if (!isObject(value)) return value;

    const isDeclared = (key: string) =>
      parts.some((part) => Object.hasOwn(fieldsOf(part), key) || requiredOf(part).includes(key));
    for (const [alias, key] of originals) {
      // Under the server's name, a value would have passed neither the schema nor a guard that reads the new one.
      if (Object.hasOwn(value, key) && isDeclared(alias))
        throw new ToolError(notRun(`write ${JSON.stringify(key)} as "${alias}".`).content);
    }
    const fields = Object.entries(value).map(([key, field]) => {
      const below = parts.flatMap((part) => schemasOfField(part, key));
      return [isDeclared(key) ? (originals.get(key) ?? key) : key, restore(field, below)];
    });
    return Object.fromEntries(fields);
  };
  return originals.size > 0 ? (restore(input, [root]) as Part) : input;
}

function schemasOfField(part: Part, key: string): unknown[] {
  const matching = Object.entries(part.patternProperties ?? {}).filter(([pattern]) =>
    new RegExp(pattern, "u").test(key),
  );
  const own = Object.hasOwn(fieldsOf(part), key) ? [fieldsOf(part)[key]] : [];
  const found = [...own, ...matching.map(([, schema]) => schema)];
  return found.length > 0 ? found : [part.additionalProperties, part.unevaluatedProperties];
}

/** The parts that may describe the same value as `part`. */
function describingTheSame(part: Part, targets: Targets): unknown[] {
  const dependent = Object.values({ ...(part.dependencies as Part), ...(part.dependentSchemas as Part) });
  return [targets.get(part), part.allOf, part.anyOf, part.oneOf, part.if, part.then, part.else, dependent].flat();
}

// Merges a union or an intersection at the root of a schema into one object, since the API takes nothing else there.
import stringify from "fast-json-stable-stringify";
import { fieldsOf, optionsOf, requiredOf, type Part } from "../../tools/schema-place.js";
import { isObject } from "../../util/text.js";
import type { Targets } from "./schema-keys.js";
import { addNote } from "./schema-keywords.js";

interface Shape {
  fields: Map<string, unknown>;
  required: string[];
  /** What the merged object no longer says, in words. */
  notes: string[];
  /** Whether some form takes keys that it does not list. */
  isOpen: boolean;
}

/** Changes `root` in place. It then takes all that it took before, and the server checks the combinations. */
export function flattenRoot(root: Part, targets: Targets): void {
  if (!(root.allOf ?? root.anyOf ?? root.oneOf)) return;
  const { fields, required, notes, isOpen } = shapeOf(root, targets, []);
  for (const keyword of ["allOf", "anyOf", "oneOf"]) delete root[keyword];
  root.properties = Object.fromEntries(fields);
  if (isOpen) root.additionalProperties ??= true;
  if (required.length > 0) root.required = required;
  for (const note of notes) addNote(root, note);
}

function shapeOf(part: Part, targets: Targets, above: Part[]): Shape {
  const shapesOf = (schemas: unknown): Shape[] =>
    [schemas]
      .flat()
      .filter((schema): schema is Part => isObject(schema) && !above.includes(schema) && allowsObject(schema))
      .map((schema) => shapeOf(schema, targets, [...above, part]));
  const isOpen = above.length > 0 && Boolean(part.additionalProperties || part.patternProperties);
  const own = { fields: new Map(Object.entries(fieldsOf(part))), required: requiredOf(part), notes: [], isOpen };
  const unions = [part.anyOf, part.oneOf].map(shapesOf).filter((forms) => forms.length > 0);
  const all = [own, ...shapesOf(targets.get(part)), ...shapesOf(part.allOf), ...unions.map(unionOf)];
  return {
    fields: mergeFields(all, "allOf"),
    required: [...new Set(all.flatMap(({ required }) => required))],
    notes: all.flatMap(({ notes }) => notes),
    isOpen: all.some((shape) => shape.isOpen),
  };
}

export const allowsObject = ({ type = "object" }: Part): boolean => [type].flat().includes("object");

function unionOf(forms: Shape[]): Shape {
  const required = forms[0]!.required.filter((key) => forms.every((form) => form.required.includes(key)));
  const notes = forms.length > 1 ? [`Use one of these forms: ${forms.map(describeForm).join(" or ")}.`] : [];
  return {
    fields: mergeFields(forms, "anyOf"),
    required,
    notes: [...notes, ...forms.flatMap((form) => form.notes)],
    isOpen: forms.some((form) => form.isOpen),
  };
}

/** Such as `{ action: "move", to, force? }`. */
function describeForm({ fields, required }: Shape): string {
  const described = [...new Set([...fields.keys(), ...required])].map((key) => {
    const values = optionsOf(Object(fields.get(key)));
    return `${key}${required.includes(key) ? "" : "?"}${values ? `: ${values.map((value) => JSON.stringify(value)).join(" | ")}` : ""}`;
  });
  return `{ ${described.join(", ")} }`;
}

function mergeFields(shapes: Shape[], keyword: "allOf" | "anyOf"): Map<string, unknown> {
  const keys = new Set(shapes.flatMap(({ fields }) => [...fields.keys()]));
  return new Map(
    [...keys].map((key) => {
      const all = shapes.filter(({ fields }) => fields.has(key)).map(({ fields }) => fields.get(key));
      const distinct = [...new Map(all.map((schema) => [stringify(schema), schema])).values()];
      return [key, distinct.length === 1 ? distinct[0] : { [keyword]: distinct }];
    }),
  );
}

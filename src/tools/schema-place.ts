// Answers what a JSON Schema says about one place in an input, through references and unions.
import { attempt, isObject } from "../util/text.js";

export type Part = Record<string, unknown>;

/** The schemas that may apply at one place in an input. */
export class Place {
  readonly root: Part;
  readonly schemas: Part[];
  /** The schemas themselves, and all that they refer to or combine. */
  readonly parts: Part[];
  /** The items of a list share one place, which a long list would otherwise work out for each. */
  #everyItem: Place | undefined;

  /** Given the `object` that stands here, it leaves out the branches of a union that the object's tag rules out. */
  constructor(root: Part, schemas: unknown[] = [root], object?: Part) {
    this.root = root;
    this.schemas = schemas.map((schema) => (schema === true ? {} : schema)).filter(isObject);
    this.parts = reach(this.schemas, (part) => {
      const { $ref, anyOf, oneOf, allOf } = part;
      if (!($ref ?? anyOf ?? oneOf ?? allOf ?? part.if ?? part.dependentSchemas)) return [];
      const branches = [anyOf, oneOf].flat().filter(isObject);
      const possible = object ? branches.filter((branch) => !this.#isRuledOut(branch, object)) : branches;
      const conditional = [part.then, part.else, ...Object.values(part.dependentSchemas ?? {})];
      return [
        $ref && (resolve(root, $ref) ?? findNamed(root, $ref)),
        allOf,
        conditional,
        possible.length > 0 ? possible : branches,
      ].flat();
    });
  }

  narrowedTo(object: Part): Place {
    return this.parts.length > 1 ? new Place(this.root, this.schemas, object) : this;
  }

  field(key: string): Place {
    const schemas = this.parts.flatMap((part) => {
      const declared = declarations(part, key);
      return declared.length > 0 ? declared : [part.additionalProperties];
    });
    return new Place(this.root, schemas);
  }

  item(index: number): Place {
    if (this.#everyItem) return this.#everyItem;
    const schemas = this.parts.map((part) => {
      const tuple = part.prefixItems ?? part.items;
      return (Array.isArray(tuple) ? tuple[index] : undefined) ?? part.items;
    });
    const place = new Place(this.root, schemas);
    if (!this.isTuple) this.#everyItem = place;
    return place;
  }

  get isTuple(): boolean {
    return this.parts.some((part) => Array.isArray(part.prefixItems ?? part.items));
  }

  /** The names of the declared fields. */
  get keys(): string[] {
    return this.parts.flatMap((part) => Object.keys(fieldsOf(part)));
  }

  declares(key: string): boolean {
    return this.parts.some((part) => declarations(part, key).length > 0 || requiredOf(part).includes(key));
  }

  /** Whether the key is undeclared, in a place that lists its keys, even if that list is empty. */
  isStray(key: string): boolean {
    return !this.declares(key) && !this.isRecord && this.parts.some(({ properties }) => properties);
  }

  /** Whether one branch of a union lacks the key, and so may match and drop it. */
  isDisputed(key: string): boolean {
    return this.parts.length > 1 && this.parts.some((part) => part.properties && declarations(part, key).length === 0);
  }

  /** Whether any key is data here, as in a record. */
  get isRecord(): boolean {
    return this.parts.some(({ additionalProperties: rest }) => isObject(rest) && Object.keys(rest).length > 0);
  }

  #isRuledOut(branch: Part, object: Part): boolean {
    const { properties } = (resolve(this.root, branch.$ref) ?? branch) as Part;
    return Object.entries(properties ?? {}).some(([key, schema]) => {
      const tag = member(object, key);
      if (typeof tag !== "string" || !isObject(schema)) return false;
      return optionsOf(schema)?.every((option) => String(option).toLowerCase() !== tag.toLowerCase());
    });
  }
}

/** What a `$ref` points to within `root`, or undefined. Nothing is ever fetched. */
export function resolve(root: unknown, reference: unknown): unknown {
  if (typeof reference !== "string" || !/^#(\/|$)/.test(reference)) return undefined;
  const decode = (step: string): string => attempt(() => decodeURIComponent(step)) ?? step;
  const steps = reference.split("/").slice(1);
  return steps.map((step) => decode(step).replaceAll("~1", "/").replaceAll("~0", "~")).reduce(member, root);
}

/** The part that a `$ref` names by its `$id` or `$anchor`. */
const findNamed = (root: Part, name: unknown): Part | undefined =>
  reach([root], (part) => Object.values(part).flat()).find(
    ({ $id, $anchor }) => name === $id || name === `#${String($anchor)}`,
  );

/** `schemas`, and all that `next` leads to from them, each once. */
export function reach(schemas: unknown[], next: (part: Part) => unknown[]): Part[] {
  const found = new Set(schemas.filter(isObject));
  for (const part of found) for (const other of next(part)) if (isObject(other)) found.add(other);
  return [...found];
}

/** The references that lead back to themselves at one place in the input, and so would overflow the validator's stack. */
export function circularReferences(dereferenced: Part): string[] {
  const next = (part: Part): unknown[] =>
    [dereferenced[part.__absolute_ref__ as string], part.allOf, part.anyOf, part.oneOf, part.not, part.if].flat();
  const parts = Object.values(dereferenced).filter(isObject);
  return parts.filter((part) => part.$ref && reach(next(part), next).includes(part)).map(({ $ref }) => String($ref));
}

export const fieldsOf = ({ properties }: Part): Part => (isObject(properties) ? properties : {});
export const requiredOf = ({ required }: Part): string[] => (Array.isArray(required) ? required : []);

export function optionsOf(part: Part): unknown[] | undefined {
  return "const" in part ? [part.const] : Array.isArray(part.enum) ? part.enum : undefined;
}

export function member(container: unknown, key: string | number): unknown {
  return container && Object.hasOwn(container, key) ? (container as Part)[key] : undefined;
}

function declarations({ properties, patternProperties }: Part, key: string): unknown[] {
  const named = member(properties, key);
  if (named !== undefined) return [named];
  const patterns = Object.entries(patternProperties ?? {});
  return patterns.filter(([pattern]) => new RegExp(pattern, "u").test(key)).map(([, schema]) => schema);
}

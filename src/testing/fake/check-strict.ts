// Checks `strict` tools against the documented subset of JSON Schema. What the docs leave open is let through.
import { type Fields, isObject } from "../wire/json.js";
import { type ParsedRequest, rejectRequest } from "./request.js";

const MAX_TOOLS = 20;
const MAX_OPTIONAL = 24;
const MAX_UNIONS = 16;
const UNSUPPORTED = /^(oneOf|not|minimum|maximum|exclusiveMinimum|exclusiveMaximum|multipleOf|minLength|maxLength)$/;

export function checkStrictTools({ tools, model }: ParsedRequest): void {
  const counts = { tools: 0, optional: 0, unions: 0 };
  for (const [index, { strict, input_schema: root, defer_loading: isDeferred }] of tools.entries()) {
    if (strict !== true || !isObject(root)) continue;
    const path = `tools.${index}.custom`;
    checkRecursion(root, root, ["#"], path);
    for (const schema of withInner(root)) checkKeywords(schema, path, model);
    if (isDeferred) continue;
    counts.tools++;
    for (const { properties, required } of withInner(root))
      for (const [name, field] of Object.entries(isObject(properties) ? properties : {})) {
        if (!Array.isArray(required) || !required.includes(name)) counts.optional++;
        if (isObject(field) && Array.isArray(field.anyOf ?? field.type)) counts.unions++;
      }
  }
  if (counts.tools > MAX_TOOLS)
    rejectRequest(
      `Too many strict tools (${counts.tools}). The maximum number of strict tools supported is ${MAX_TOOLS}. Try reducing the number of tools marked as strict.`,
    );
  if (counts.optional > MAX_OPTIONAL)
    rejectRequest(`Schemas contain too many optional parameters (${counts.optional}). The limit is ${MAX_OPTIONAL}.`);
  if (counts.unions > MAX_UNIONS)
    rejectRequest(
      `Schemas contain too many parameters with union types (${counts.unions}). The limit is ${MAX_UNIONS}.`,
    );
}

export function withInner(schema: Fields, withDefinitions = true): Fields[] {
  const { properties, $defs, definitions, items, prefixItems, anyOf, oneOf, allOf } = schema;
  const maps = withDefinitions ? [properties, $defs, definitions] : [properties];
  const inner = [
    ...maps.flatMap((map) => Object.values(map ?? {})),
    ...[items, prefixItems, anyOf, oneOf, allOf].flat(),
  ];
  return [schema, ...inner.filter(isObject).flatMap((one) => withInner(one, withDefinitions))];
}

function checkKeywords(schema: Fields, path: string, model: string): void {
  const { anyOf, allOf, enum: values } = schema;
  if (anyOf && (schema.type || schema.properties))
    rejectRequest(`${path}: 'anyOf' cannot be combined with 'type' or 'properties'`);
  if (Array.isArray(allOf) && allOf.length > 1 && allOf.some((one) => one?.$ref ?? one?.anyOf ?? one?.allOf))
    rejectRequest(`${path}: 'allOf' of several schemas cannot hold '$ref', 'anyOf' or 'allOf'`);
  if (Array.isArray(values) && values.some(isObject)) rejectRequest(`${path}: 'enum' cannot hold objects`);
  if ("nullable" in schema && /-5-6(?!\d)/.test(model)) rejectRequest(`${path}: 'nullable' is not supported`);
  if (schema.type === "object" && schema.additionalProperties !== false)
    rejectRequest(`${path}: For 'object' type, 'additionalProperties' must be explicitly set to false`);
  const refused = Object.keys(schema).filter(
    (key) => UNSUPPORTED.test(key) || (key === "minItems" && Number(schema[key]) > 1),
  );
  if (refused.length > 0)
    rejectRequest(
      `${path}: For '${schema.type ?? "any"}' type, properties ${refused.sort().join(", ")} are not supported`,
    );
}

function checkRecursion(schema: Fields, root: Fields, within: string[], path: string): void {
  for (const { $ref } of withInner(schema, false)) {
    if (typeof $ref !== "string") continue;
    if (within.includes($ref)) rejectRequest(`${path}: Recursive schemas are not supported`);
    const target = $ref
      .split("/")
      .slice(1)
      .reduce<unknown>((at, step) => Object(at)[step], root);
    if (isObject(target)) checkRecursion(target, root, [...within, $ref], path);
  }
}

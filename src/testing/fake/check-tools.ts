// Checks a request's tool definitions and `tool_choice` as the API does.
import { type Fields, isObject } from "../wire/json.js";
import { withInner } from "./check-strict.js";
import { allowsForcedTools } from "./models.js";
import { type ParsedRequest, rejectRequest } from "./request.js";

const PROPERTY_KEY = /^[a-zA-Z0-9_.-]{1,64}$/;
const TOOL_NAME = /^[a-zA-Z0-9_-]{1,128}$/;

export function checkTools(request: ParsedRequest): void {
  request.tools.forEach((tool, index) => {
    // Server tools carry a versioned type and bring their own schema.
    if ((tool.type ?? "custom") === "custom") checkCustomTool(tool, `tools.${index}.custom`);
  });
  const names = request.tools.flatMap(({ name }) => name ?? []);
  if (new Set(names).size < names.length) rejectRequest("tools: Tool names must be unique.");
  checkChoice(request, names);
}

function checkCustomTool({ name, input_schema: schema }: Fields, path: string): void {
  if (typeof name !== "string" || !TOOL_NAME.test(name)) {
    rejectRequest(`${path}.name: String should match pattern '${TOOL_NAME.source}'`);
  }
  if (!isObject(schema)) rejectRequest(`${path}.input_schema: Field required`);
  if (schema.type === undefined) rejectRequest(`${path}.input_schema.type: Field required`);
  if (schema.type !== "object") rejectRequest(`${path}.input_schema.type: Input should be 'object'`);
  if (schema.oneOf || schema.allOf || schema.anyOf) {
    rejectRequest(`${path}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`);
  }
  if (!Object.keys(schema.properties ?? {}).every((key) => PROPERTY_KEY.test(key)))
    rejectRequest(`${path}.input_schema.properties: Property keys should match pattern '${PROPERTY_KEY.source}'`);
  if (withInner(schema).some(({ items }) => Array.isArray(items)))
    rejectRequest(`${path}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12`);
}

function checkChoice({ params, model }: ParsedRequest, names: unknown[]): void {
  const choice = params.tool_choice;
  if (!isObject(choice) || (choice.type !== "any" && choice.type !== "tool")) return;
  if (!allowsForcedTools(model)) rejectRequest('tool_choice: type "tool" and "any" are not supported for this model.');
  if (choice.type === "tool" && !names.includes(choice.name)) {
    rejectRequest(`tool_choice: Tool '${choice.name}' not found in provided tools`);
  }
}

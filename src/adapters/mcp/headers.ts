// Checks the `x-mcp-header` marks of an input schema, which ask for an argument to be repeated as an HTTP header.
import { isObject } from "../../util/text.js";

const MARK = "x-mcp-header";
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const TYPES: unknown[] = ["string", "integer", "boolean"];
const HOLDS_DATA = ["const", "default", "enum", "examples"];
const HOLDS_NAMES = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];

/** Throws if a mark is invalid, since a client over HTTP must then drop the tool. The SDK keeps its own check private. */
export function checkHeaders(root: unknown): void {
  const taken = new Set<string>();

  function problemOf({ [MARK]: name, type }: Record<string, unknown>, isProperty: boolean): string | undefined {
    if (typeof name !== "string" || !HEADER_NAME.test(name)) return "is not the name of a header";
    if (!isProperty) return "is not on a property that `properties` alone lead to";
    if (!TYPES.includes(type)) return "is not on a string, an integer or a boolean";
    if (taken.has(name.toLowerCase())) return "is used twice";
    return void taken.add(name.toLowerCase());
  }

  function visit(schema: unknown, isDirect: boolean): void {
    if (Array.isArray(schema)) for (const item of schema) visit(item, false);
    if (!isObject(schema)) return;
    const problem = MARK in schema && problemOf(schema, isDirect && schema !== root);
    if (problem) throw new Error(`Its ${MARK} ${JSON.stringify(schema[MARK])} ${problem}.`);
    for (const [keyword, value] of Object.entries(schema)) {
      if (HOLDS_NAMES.includes(keyword) && isObject(value))
        for (const child of Object.values(value)) visit(child, isDirect && keyword === "properties");
      else if (!HOLDS_DATA.includes(keyword)) visit(value, false);
    }
  }
  visit(root, true);
}

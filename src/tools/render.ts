import { configure } from "safe-stable-stringify";
import { sanitizeError } from "../guards/sanitize.js";
import type { ResultContent } from "../log/messages.js";
import { isObject, MAX_DEPTH } from "../log/text.js";

const stringify = configure({ deterministic: false, circularValue: "[Circular]", maximumDepth: MAX_DEPTH + 1 });

// Data can have a `type` too, so an array counts as content only if nothing in it is foreign to these blocks.
const BLOCK_FIELDS = new Map([
  ["text", { needs: "text", may: ["citations"] }],
  ["image", { needs: "source", may: ["transformations"] }],
  ["document", { needs: "source", may: ["title", "context", "citations"] }],
  ["search_result", { needs: "content", may: ["source", "title", "citations"] }],
  ["tool_reference", { needs: "tool_name", may: [] }],
]);

/** Turns whatever a tool returned into result content. It never throws. */
export function render(value: unknown): ResultContent {
  try {
    if (typeof value === "string") return value;
    if (Array.isArray(value) && value.length > 0 && value.every(isBlock)) return toJson(value) as ResultContent;
    return serialize(value) ?? "";
  } catch (error) {
    return `The tool finished, but its result could not be written as JSON: ${sanitizeError(error)}`;
  }
}

/** A copy of any value as plain JSON data. */
export function toJson(value: unknown): unknown {
  return JSON.parse(serialize(value) ?? "null");
}

function serialize(value: unknown): string | undefined {
  // One stand-in for each collection, or a Map that holds itself would never be seen as a cycle.
  const standIns = new Map<object, unknown>();
  return stringify(value, (_key, item: unknown) => {
    if (typeof item === "bigint") return item.toString();
    if (item instanceof Error) return { name: item.name, message: sanitizeError(item) };
    if (item instanceof RegExp) return String(item);
    if (!(item instanceof Map || item instanceof Set)) return item;
    if (!standIns.has(item)) {
      const keyedByText = item instanceof Map && [...item.keys()].every((key) => typeof key === "string");
      standIns.set(item, keyedByText ? Object.fromEntries(item) : [...item]);
    }
    return standIns.get(item);
  });
}

function isBlock(item: unknown): boolean {
  if (!isObject(item)) return false;
  const { type, cache_control, ...fields } = item;
  const shape = BLOCK_FIELDS.get(type as string);
  if (!shape || !Object.keys(fields).every((key) => key === shape.needs || shape.may.includes(key))) return false;
  const needed = fields[shape.needs];
  if (shape.needs === "source") return isObject(needed) && typeof needed.type === "string";
  return shape.needs === "content" ? Array.isArray(needed) : typeof needed === "string";
}

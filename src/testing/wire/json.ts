// Parses and hashes JSON values.
import { hash } from "node:crypto";
import stringify from "fast-json-stable-stringify";

export type Fields = Record<string, unknown>;

export function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function digest(text: string): string {
  return hash("sha1", text, "base64url");
}

/** Equal for equal JSON values, whatever the order of their keys. */
export function fingerprint(value: unknown): string {
  return digest(stringify(value) ?? "");
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

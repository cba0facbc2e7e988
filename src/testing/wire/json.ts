// Parses and hashes JSON values.
import { hash } from "node:crypto";
import stringify from "fast-json-stable-stringify";
import { attempt, isObject } from "../../util/text.js";

export { isObject };

export type Fields = Record<string, unknown>;

export const fieldsOf = (value: unknown): Fields => (isObject(value) ? value : {});

export function digest(text: string): string {
  return hash("sha1", text, "base64url");
}

/** Equal for equal JSON values, whatever the order of their keys. */
export function fingerprint(value: unknown): string {
  return digest(stringify(value) ?? "");
}

export const parseJson = (text: string): unknown => attempt(() => JSON.parse(text));

// A schema's transforms can put dates and class instances into validated input, so it is not always plain JSON.
import { stringify } from "safe-stable-stringify";
import { isObject } from "../log/text.js";
import { toJson } from "./render.js";

const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  isObject(value) && Object.getPrototypeOf(value) === Object.prototype;

/** A guard that edits its argument in place must not get round validation. Only class instances are shared. */
export function copyInput(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(copyInput);
  if (value instanceof Date) return new Date(value);
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copyInput(item)]));
}

/** The logged input, in the types of a fresh parse. A default such as a new id or the time comes out differently. */
export function asLogged(fresh: unknown, logged: unknown): unknown {
  if (stringify(toJson(fresh)) === stringify(logged)) return fresh;
  if (fresh instanceof Date && typeof logged === "string") return new Date(logged);
  if (Array.isArray(fresh) && Array.isArray(logged)) return logged.map((item, at) => asLogged(fresh[at], item));
  if (isPlainObject(fresh) && isObject(logged)) {
    return Object.fromEntries(Object.entries(logged).map(([key, item]) => [key, asLogged(fresh[key], item)]));
  }
  if (Object(fresh) === fresh || typeof fresh === "bigint")
    throw new Error("Its input is no longer the one that was logged.");
  return structuredClone(logged);
}

// Checks an object of options against a table that says what each one must be.
import { checkLimit, checkOptions, misuse } from "./errors.js";
import { isObject } from "./text.js";

/** Throws misuse, calling the value `name`, if it is wrong. An option that is left out passes, unless it is `required`. */
export type Shape = (value: unknown, name: string) => void;
export type Shapes = Readonly<Record<string, Shape>>;

/**
 * Refuses all but an object whose keys are in `shapes` and whose values fit them. A label that ends in code, such as
 * "`limits`", names a field as "`limits.turns`". Any other, such as "store.list", names it as "store.list: `limit`".
 */
export function checkShape(label: string, given: unknown, shapes: Shapes): void {
  checkOptions(label, given, Object.keys(shapes));
  checkFields(label, given as object, shapes);
}

/** As `checkShape`, for an object that may have other keys too. With an empty label, a field is named alone. */
export function checkFields(label: string, given: object, shapes: Shapes): void {
  const start = label.endsWith("`") ? `${label.slice(0, -1)}.` : `${label && `${label}: `}\``;
  for (const key in shapes) shapes[key]!(Reflect.get(given, key), `${start}${key}\``);
}

export const shape =
  (expected: string, fits: (value: unknown) => boolean): Shape =>
  (value, name) => {
    if (value !== undefined && !fits(value)) throw misuse(`${name} must be ${expected}.`);
  };

export function required(optional: Shape): Shape {
  return (value, name) => optional(value ?? null, name);
}

export function fields(shapes: Shapes): Shape {
  return (value, name) => value === undefined || checkShape(name, value, shapes);
}

/** `Infinity` or any amount above zero. With `minCount`, a whole number of at least that. */
export function limit(minCount?: number): Shape {
  return (value, name) => checkLimit(name, value, minCount);
}

export const wholeNumber = (least: number): Shape =>
  shape(`a whole number from ${least}`, (value) => Number.isSafeInteger(value) && (value as number) >= least);

export const listOf = (expected: string, fits: (item: unknown) => boolean): Shape =>
  shape(expected, (value) => Array.isArray(value) && value.every(fits));

export const isText = (value: unknown): value is string => typeof value === "string";
export const isFunction = (value: unknown): boolean => typeof value === "function";
export const hasMethod = (value: unknown, name: string): boolean => isObject(value) && isFunction(value[name]);

/** For an option that is checked where it is used, or that may be anything. */
export const ANY: Shape = () => {};
export const TEXT = shape("a string", isText);
export const TEXTS = listOf("a list of strings", isText);
export const BOOLEAN = shape("true or false", (value) => typeof value === "boolean");
export const FUNCTION = shape("a function", isFunction);
export const OBJECT = shape("an object", isObject);
export const SIGNAL = shape("an AbortSignal", (value) => hasMethod(value, "addEventListener"));

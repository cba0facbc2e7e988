// Finds what a result's `structuredContent` holds beyond its content blocks, so that nothing is sent twice.
import stringify from "fast-json-stable-stringify";
import { attempt, isObject } from "../../util/text.js";

const PLACEHOLDER = "[as above]";
/** A shorter value stays among the other fields, where it is clearer than the placeholder. */
const MIN_REPLACED_CHARS = 20;
/** A shorter value could be part of the text by chance. */
const MIN_QUOTED_CHARS = 100;
/** Each search reads the whole text, which may be megabytes long. */
const MAX_SEARCHES = 500;

/** Gives `data` with a placeholder for each part that the blocks hold, or undefined if they hold all of it. */
export function unshownData(data: unknown, blocks: readonly unknown[]): unknown {
  const parts = blocks.filter(isObject).map((block) => (isObject(block.resource) ? block.resource : block));
  const texts = parts.map(({ text }) => text).filter((text) => typeof text === "string");
  const allText = texts.join("\n");
  const media = parts.flatMap((part) => part.data ?? part.blob ?? []);
  const values = [
    ...blocks,
    ...parts,
    ...media,
    ...texts,
    ...texts.flatMap((text) => attempt(() => [JSON.parse(text)]) ?? []),
    ...(texts.length > 1 ? [allText] : []),
  ];
  const shown = new Set(values.map(keyOf));
  let searches = 0;

  function isQuoted(value: unknown): boolean {
    const json = JSON.stringify(value);
    if (json.length < MIN_QUOTED_CHARS || searches++ >= MAX_SEARCHES) return false;
    const forms = typeof value === "string" ? [value.trim() || value, json] : [json, JSON.stringify(value, null, 2)];
    return forms.some((form) => allText.includes(form));
  }

  /** Servers wrap a lone value in an object, under any key, and give a list as one block for each item. */
  function isShown(value: unknown): boolean {
    if (shown.has(keyOf(value)) || isQuoted(value)) return true;
    if (Array.isArray(value)) return value.length > 0 && value.every(isShown);
    const fields = isObject(value) ? Object.values(value) : [];
    return fields.length === 1 && isShown(fields[0]);
  }

  function replaceShown(value: unknown): unknown {
    if (keyOf(value).length < MIN_REPLACED_CHARS) return value;
    if (isShown(value)) return PLACEHOLDER;
    if (Array.isArray(value)) return value.map(replaceShown);
    if (!isObject(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, replaceShown(field)]));
  }

  if (blocks.length === 0) return data;
  return isShown(data) ? undefined : replaceShown(data);
}

const keyOf = (value: unknown): string => stringify(value) ?? "";

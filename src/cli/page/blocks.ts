// Renders the content blocks that come from users, models and tools.
import type { Stamp } from "../../log/entries.js";
import type { Block, ResultContent } from "../../messages/messages.js";
import { resultText } from "../../tools/clip.js";
import { isObject, safeSlice } from "../../util/text.js";
import { count, json, startOf, integer } from "./format.js";
import { el, type Html } from "./html.js";

const MAX_TEXT_CHARS = 100_000;
const MAX_IMAGE_CHARS = 2_000_000;
const SAFE_IMAGE = /^data:image\/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+=*$/;
const FULL_TEXT_HINT = [el("code", {}, "fuseloop show ID --json"), " has it all."];

/** Text of any length. If it must be cut, its start and its end stay, where errors and totals are. */
export function longText(text: string, style: "prose" | "code"): Html {
  const size = Math.min(text.length, MAX_TEXT_CHARS);
  const scrolls = size > 2000 || text.split("\n", 26).length > 25;
  const fit = (maxChars: number): Html => {
    const kept = Math.min(size, maxChars);
    const [head, tail] = [Math.ceil(kept * 0.75), Math.floor(kept * 0.25)];
    const box = (...parts: Html[]): Html =>
      el(`div.${style}${scrolls ? ".scrolls" : ""}`, { tabindex: scrolls && 0 }, parts);
    if (kept === text.length) return box(text);
    const missing = `${integer(text.length - kept)} of ${count(text.length, "character")}`;
    return [
      box(safeSlice(text, 0, head), el("span.gap", {}, "⋯ cut ⋯"), safeSlice(text, text.length - tail)),
      el("p.cut", {}, `${missing} are cut from this page and its search. `, FULL_TEXT_HINT),
    ];
  };
  return { size, fit };
}

export const code = (value: unknown): Html => longText(json(value), "code");

export const collapsible = (label: Html, ...children: Html[]): Html =>
  el("details.fold", {}, el("summary", {}, label), el("div.inside", {}, children));

/** A line that repeats hidden content. Search skips it, so that nothing is counted twice. */
export const preview = (text: string): Html => el("span.preview", {}, startOf(text));

/** What an entry wrote to the session's state. */
export const stateWrites = (entry: Stamp | undefined): Html =>
  Object.entries(entry?.state ?? {}).map(([key, value]) =>
    collapsible(["State: ", el("b", {}, key), preview(json(value))], code(value)),
  );

/** Names the images and documents of a result, which would otherwise look empty until it is opened. */
export const resultPreview = (value: ResultContent = ""): Html =>
  preview(
    typeof value === "string"
      ? value
      : [...value.filter(({ type }) => type !== "text").map(({ type }) => `[${type}]`), resultText(value)]
          .join(" ")
          .trim(),
  );

export function content(value: ResultContent | Block[] | undefined, style: "prose" | "code"): Html {
  if (!Array.isArray(value)) return longText(value ?? "", style);
  return joinText(value as Block[]).map((block) => blockView(block, style));
}

/** A cited answer is split over many blocks in mid-sentence. */
export function joinText(blocks: readonly Block[]): Block[] {
  const joined: Block[] = [];
  for (const block of blocks) {
    const last = joined.at(-1);
    if (block.type === "text" && last?.type === "text" && (block.citations || last.citations)) {
      const citations = [...(last.citations ?? []), ...(block.citations ?? [])];
      joined[joined.length - 1] = { type: "text", text: last.text + block.text, citations };
    } else joined.push(block);
  }
  return joined;
}

export function blockView(block: Block, style: "prose" | "code"): Html {
  switch (block.type) {
    case "text":
      return [
        longText(block.text, style),
        !!block.citations?.length && collapsible(count(block.citations.length, "citation"), code(block.citations)),
      ];
    case "thinking":
      return reasoning(block.thinking ? longText(block.thinking, "prose") : "The API did not return this reasoning.");
    case "redacted_thinking":
      return reasoning("The API redacted this reasoning.");
    case "image":
      return image(block.source);
    case "tool_use":
      return collapsible(["Call: ", el("b", {}, block.name), preview(json(block.input))], code(block.input));
    case "server_tool_use":
    case "mcp_tool_use":
      return collapsible(["Server tool: ", el("b", {}, block.name), preview(json(block.input))], code(block.input));
    case "tool_result":
      return collapsible(block.is_error ? "Error result" : "Result", content(block.content, "code"));
    default:
      return otherBlock(block);
  }
}

const reasoning = (text: Html): Html => el("div.reasoning", {}, el("span.label", {}, "Reasoning"), text);

function otherBlock(block: Block): Html {
  const readable = JSON.stringify(block, withoutOpaque, 2);
  const error = "content" in block && isObject(block.content as unknown) && Object(block.content).error_code;
  const label = String(block.type).endsWith("_tool_result") ? "Server result: " : "Block: ";
  return collapsible(
    [label, el("b", {}, String(block.type)), error && el("span.badge.bad", {}, String(error))],
    longText(readable, "code"),
  );
}

/** Replaces encrypted and base64 data with its length, so that it does not crowd out readable fields. */
function withoutOpaque(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const isOpaque = key.startsWith("encrypted_") || (key === "data" && this.type === "base64");
  return isOpaque && typeof value === "string" ? `[${count(value.length, "encoded character")}]` : value;
}

function image(source: unknown): Html {
  const { media_type: type, data, url, file_id: file } = isObject(source) ? source : ({} as Record<string, unknown>);
  const placeholder = el("p.cut", {}, `Image not shown (${startOf(String(type ?? url ?? file))}). `, FULL_TEXT_HINT);
  const src = `data:${type};base64,${data}`;
  if (typeof data !== "string" || src.length > MAX_IMAGE_CHARS || !SAFE_IMAGE.test(src)) return placeholder;
  return {
    size: src.length,
    fit: (maxChars) => (src.length > maxChars ? placeholder : el("img", { src, alt: `An image (${type})` })),
  };
}

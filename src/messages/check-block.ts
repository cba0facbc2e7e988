// Finds what the API is sure to reject in a block. A type that is not known here is left for the API to judge.
import type { BetaImageBlockParam } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { imageDimensionsFromData } from "image-dimensions";
import { attempt, isObject } from "../util/text.js";
import type { Block } from "./messages.js";

/** For each kind of source, the field that must hold a string. */
const SOURCE_FIELDS = new Map<unknown, string>([
  ["base64", "data"],
  ["text", "data"],
  ["url", "url"],
  ["file", "file_id"],
]);

const isFilled = (value: unknown): boolean => typeof value === "string" && value !== "";

/** Ends a sentence that begins "It was left out because". */
export function blockProblem(block: Block): string | undefined {
  switch (block.type) {
    case "text":
      return typeof block.text === "string" ? undefined : "its text is not a string";
    case "image":
      return sourceProblem(block.source) ?? imageProblem(block);
    case "document":
      return sourceProblem(block.source) ?? documentProblem(block.source);
    case "search_result":
      if (typeof block.source !== "string" || typeof block.title !== "string") return "it has no source or no title";
      return innerProblem(block.content, ["text"]);
    case "container_upload":
      return isFilled(block.file_id) ? undefined : "it has no file_id";
    default:
      return undefined;
  }
}

function sourceProblem(source: unknown): string | undefined {
  if (!isObject(source) || !source.type) return "it has no source";
  const field = SOURCE_FIELDS.get(source.type);
  return field && !isFilled(source[field]) ? `its source has no string in \`${field}\`` : undefined;
}

function documentProblem(source: Extract<Block, { type: "document" }>["source"]): string | undefined {
  if (source.type === "base64" && source.media_type !== "application/pdf") return "only a PDF can be sent as base64";
  if (source.type !== "content" || typeof source.content === "string") return undefined;
  return innerProblem(source.content, ["text", "image"]);
}

function innerProblem(content: unknown, types: readonly string[]): string | undefined {
  if (!Array.isArray(content) || !content.every((part) => types.includes(part?.type)))
    return `its content is not a list of ${types.join(" or ")} blocks`;
  return content.map(blockProblem).find(Boolean);
}

// The lowest limit of any platform (Bedrock's).
const MAX_BASE64_CHARS = 5 * 1024 * 1024;
const MAX_SIDE = 8000;
const HEADER_BASE64_CHARS = 256 * 1024;
const SIGNATURES = new Map([
  ["image/jpeg", "/9j/"],
  ["image/png", "iVBORw0KGg"],
  ["image/gif", "R0lGOD"],
  ["image/webp", "UklGR"],
]);

/** Why the API would refuse this image. One bad image fails every later request of its conversation. */
function imageProblem(image: BetaImageBlockParam): string | undefined {
  const { source } = image;
  if (source.type !== "base64") return undefined;
  const signature = SIGNATURES.get(source.media_type);
  if (!signature) return "it is not a JPEG, PNG, GIF or WebP";
  if (!source.data.startsWith(signature)) return `its data is not ${source.media_type}`;
  if (source.data.length > MAX_BASE64_CHARS) return "it is over 5 MB as base64";
  const size = imageSize(image);
  if (size && Math.max(size.width, size.height) > MAX_SIDE) return `it is over ${MAX_SIDE} pixels on a side`;
  return undefined;
}

/** Undefined if the size lies further into the file, or cannot be read. The API then has the last word. */
export function imageSize({ source }: BetaImageBlockParam): { width: number; height: number } | undefined {
  if (source?.type !== "base64") return undefined;
  return attempt(() => {
    const header = atob(source.data.slice(0, HEADER_BASE64_CHARS));
    return imageDimensionsFromData(new Uint8Array(header.length).map((_, index) => header.charCodeAt(index)));
  });
}

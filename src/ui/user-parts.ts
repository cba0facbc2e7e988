// Turns the parts of a user's message into the blocks of a prompt, and back.
import type { MessageAdded, Stamp } from "../log/entries.js";
import { textBlock, type Block } from "../messages/messages.js";
import { blockProblem } from "../messages/normalize.js";
import { attempt } from "../util/text.js";
import type { Part } from "./protocol.js";
import { invalid, Refusal } from "./responses.js";

const IMAGE = /^image\/(png|jpeg|gif|webp)$/;
const TEXT = /^(text(\/.+)?|application\/(json|xml))$/;
const PDF = "application/pdf";
/** What a browser or the AI SDK says of a file whose type it does not know. */
const VAGUE = /^(|(application|binary)\/octet-stream|(\*|image|text|application)(\/\*)?)$/;
/** How the bytes of a file begin, and how its name ends. */
const KINDS: [type: string, start: RegExp, name: RegExp][] = [
  ["image/png", /^\x89PNG/, /\.png$/i],
  ["image/jpeg", /^\xff\xd8\xff/, /\.jpe?g$/i],
  ["image/gif", /^GIF8[79]a/, /\.gif$/i],
  ["image/webp", /^RIFF.{4}WEBP/s, /\.webp$/i],
  [PDF, /^%PDF-/, /\.pdf$/i],
];
const MAX_PARTS = 1000;
/** What the log holds in place of a block that the API would reject. */
const PLACEHOLDER = /^\[An? .+ was left out because .+\]$/;

export function promptFrom(parts: readonly Part[]): Block[] {
  if (parts.length > MAX_PARTS) throw new Refusal(413, "too_large", `A message may have ${MAX_PARTS} parts at most.`);
  const blocks = parts.flatMap((part): Block | [] => {
    if (part.type === "file") return fileBlock(part);
    if (part.type !== "text" || typeof part.text !== "string")
      throw invalid("A user's message may hold only text and files.");
    return part.text.trim() === "" ? [] : textBlock(part.text);
  });
  if (blocks.length === 0) throw invalid("The message is empty.");
  const problem = blocks.map(blockProblem).find(Boolean);
  if (problem) throw new Refusal(415, "unsupported", `An attachment cannot be used, because ${problem}.`);
  return blocks;
}

/** The server fetches nothing. An `https:` address is passed on to the API. */
function fileBlock({ url, mediaType, filename }: Part): Block {
  if (typeof url !== "string" || typeof (mediaType ??= "") !== "string")
    throw invalid("A file needs a `url`, and its `mediaType` must be a string.");
  const type = String(mediaType).split(";")[0]!.trim().toLowerCase();
  const name = typeof filename === "string" ? filename : "";
  const title = name !== "" && { title: name.slice(0, 200) };

  if (url.startsWith("https://")) {
    const source = { type: "url", url } as const;
    const names = [url.split(/[?#]/)[0]!, name];
    const named = VAGUE.test(type) ? KINDS.find((kind) => names.some((one) => kind[2].test(one)))?.[0] : type;
    if (named === PDF) return { type: "document", source, ...title };
    if (named ? IMAGE.test(named) : type.startsWith("image")) return { type: "image", source };
    if (!TEXT.test(type)) throw unsupported();
  }
  const data = url.slice(/^data:[^,]*;base64,/.exec(url)?.[0].length ?? url.length);
  const binary = attempt(() => atob(data));
  if (!binary) throw invalid("A file must be a base64 `data:` URL that is not empty. An image or PDF may be `https:`.");
  // The bytes know better than the label, which a browser takes from the name alone: to it, `.ts` is a video.
  const found = KINDS.find(([, start]) => start.test(binary))?.[0] ?? type;
  if (IMAGE.test(found)) return { type: "image", source: { type: "base64", media_type: found as "image/png", data } };
  if (found === PDF) return { type: "document", source: { type: "base64", media_type: PDF, data }, ...title };
  const text = type.startsWith("image") ? undefined : textIn(binary);
  if (text === undefined) throw unsupported();
  return { type: "document", source: { type: "text", media_type: "text/plain", data: text }, ...title };
}

/** Undefined if the bytes are not Unicode text. A guess at another encoding could change the words unnoticed. */
function textIn(binary: string): string | undefined {
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  const encoding = binary.startsWith("\xff\xfe") ? "utf-16le" : binary.startsWith("\xfe\xff") ? "utf-16be" : "utf-8";
  const text = attempt(() => new TextDecoder(encoding, { fatal: true }).decode(bytes));
  return text?.includes("\0") ? undefined : text;
}

const unsupported = (): Refusal =>
  new Refusal(
    415,
    "unsupported",
    "A file must be a PNG, JPEG, GIF or WebP image, a PDF, or text saved as UTF-8 or UTF-16.",
  );

export function partsFrom({ content, warnings }: Stamp & MessageAdded): Part[] {
  const hasPlaceholders = warnings?.some(({ code }) => code === "invalid_content");
  return content.flatMap((block): Part | [] => {
    if (block.type === "text")
      return hasPlaceholders && PLACEHOLDER.test(block.text) ? [] : { type: "text", text: block.text };
    if (block.type !== "image" && block.type !== "document") return [];
    const { source } = block;
    const file = { type: "file", ...(block.type === "document" && block.title && { filename: block.title }) };
    if (source.type === "url") return { ...file, mediaType: block.type === "image" ? "image/*" : PDF, url: source.url };
    if (source.type !== "base64" && source.type !== "text") return [];
    const data = source.type === "text" ? toBase64(source.data) : source.data;
    return { ...file, mediaType: source.media_type, url: `data:${source.media_type};base64,${data}` };
  });
}

const toBase64 = (text: string): string =>
  btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));

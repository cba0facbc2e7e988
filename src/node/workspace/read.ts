// The work of `read`: numbered lines of a text file, or an image or a PDF.
import { createHash } from "node:crypto";
import { constants } from "node:fs";
import { open, type FileHandle } from "node:fs/promises";
import { ToolError, type ToolContext } from "../../tools/tool.js";
import { plural } from "../../util/text.js";
import { hashOf } from "../files.js";
import { confineFile, type Target } from "./off-limits.js";
import { seenOf, setSeen, without, type Lines } from "./seen.js";

export const MAX_READ_CHARS = 100_000;
export const DEFAULT_LINES = 2000;
const MAX_LINE_CHARS = 10_000;
/** As base64, these fit the API's limits of 5 MiB for an image and 32 MB for a request. */
const MAX_BYTES = { image: 3.75 * 2 ** 20, document: 20 * 2 ** 20 };
const SIGNATURES = {
  "image/png": /^\x89PNG\r\n/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a.*\0/s,
  "image/webp": /^RIFF.{4}WEBP/s,
  "application/pdf": /^%PDF-\d\.\d\s*[\r\n%]/,
};

export interface ReadInput {
  file_path: string;
  offset?: number;
  limit?: number;
  view_range?: number[];
  pages?: string;
  allow_large?: boolean;
}

/** The flags hold if a link or a pipe has taken the file's place since it was checked. */
export const openToRead = ({ real }: Target): Promise<FileHandle> =>
  open(real, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);

export const encodingOf = ([first, second]: Buffer): "utf-16le" | "utf-16be" | "utf-8" =>
  first === 0xff && second === 0xfe ? "utf-16le" : first === 0xfe && second === 0xff ? "utf-16be" : "utf-8";

/** Beside LF, a bare CR ends no line, as in ripgrep and git. */
export const isCrOnly = (text: string): boolean => !text.includes("\n") && /\r./s.test(text);

export async function read(directory: string, input: ReadInput, call: ToolContext): Promise<unknown> {
  const target = confineFile(directory, input.file_path);
  const file = await openToRead(target);
  try {
    const { buffer, bytesRead } = await file.read(Buffer.alloc(8000), 0, 8000, 0);
    const start = buffer.subarray(0, bytesRead);
    const media_type = Object.entries(SIGNATURES).find(([, form]) => form.test(start.toString("latin1")))?.[0];
    const { size } = target.stats!;
    if (!media_type) {
      if (!new TextDecoder(encodingOf(start)).decode(start).includes("\0"))
        return await readText(file, encodingOf(start), target, input, call);
      throw new ToolError(`${target.name} is a binary file of ${size} bytes, and no image or PDF.`);
    }
    const type = media_type.startsWith("image") ? "image" : "document";
    if (size > MAX_BYTES[type])
      throw new ToolError(
        `${target.name} has ${size} bytes, over the limit of ${MAX_BYTES[type]}. Make a smaller copy.`,
      );
    const bytes = await file.readFile();
    if (type === "document" && !bytes.includes("%%EOF"))
      throw new ToolError(`${target.name} is a PDF that is cut short, so it cannot be read.`);
    setSeen(call, target.real, { hash: hashOf(bytes), unread: [] });
    const block = { type, source: { type: "base64", media_type, data: bytes.toString("base64") } };
    const wantsPart = input.pages ?? input.offset ?? input.limit ?? input.view_range?.[0];
    return wantsPart
      ? [block, { type: "text", text: "[This is the whole file. It cannot be read in part.]" }]
      : [block];
  } finally {
    await file.close();
  }
}

function linesAskedFor({ offset, limit, view_range = [], allow_large }: ReadInput): Lines {
  const first = Math.max(1, view_range[0] ?? offset ?? 1);
  if (view_range.length === 0) return [first, first - 1 + (limit ?? (allow_large ? Infinity : DEFAULT_LINES))];
  if (offset !== undefined || limit !== undefined)
    throw new ToolError("Give offset and limit, or view_range, not both.");
  const last = view_range[1]! > 0 ? view_range[1]! : Infinity;
  if (view_range.length !== 2 || last < first) throw new ToolError("view_range must be [first line, last line].");
  return [first, last];
}

/** It streams, so a file of any size can be counted, and read in part. */
async function readText(
  file: FileHandle,
  encoding: string,
  { real, name }: Target,
  input: ReadInput,
  call: ToolContext,
): Promise<string> {
  const [first, lastAskedFor] = linesAskedFor(input);
  let last = lastAskedFor;
  const width = input.allow_large ? MAX_READ_CHARS : MAX_LINE_CHARS;
  const [hasher, decoder] = [createHash("sha256"), new TextDecoder(encoding)];
  const shown: string[] = [];
  const cut: number[] = [];
  let [total, room, rest] = [0, MAX_READ_CHARS, ""];
  let ending: string | undefined;
  function take(line: string): void {
    if (++total < first || total > last) return;
    const text = line.replace(/\r$/, "");
    const numbered = `${total}\t${text.length > width ? `${text.slice(0, width)}…` : text}`;
    room -= numbered.length + 1;
    if (room < 0 && shown.length > 0) return void (last = total - 1);
    shown.push(numbered);
    if (text.length > width) cut.push(total);
  }
  for await (const chunk of file.createReadStream({ start: 0, autoClose: false, highWaterMark: 2 ** 18 })) {
    call.signal.throwIfAborted();
    hasher.update(chunk as Buffer);
    const text = rest + decoder.decode(chunk as Buffer, { stream: true });
    ending ??= isCrOnly(text) ? "\r" : "\n";
    const lines = text.split(ending === "\r" ? /\r\n?|\n/ : ending);
    rest = lines.pop()!.slice(0, width + 2);
    for (const line of lines) take(line);
  }
  if ((rest += decoder.decode())) take(rest);
  if (first > Math.max(total, 1)) throw new ToolError(`${name} ends at line ${total}, so it has no line ${first}.`);
  last = Math.min(last, total);

  const hash = hasher.digest("hex");
  const before = seenOf(call, real);
  let unread: Lines[] = before?.hash === hash ? before.unread : total > 0 ? [[1, total]] : [];
  for (let line = first; line <= last; line++) if (!cut.includes(line)) unread = without(unread, [line, line]);
  setSeen(call, real, { hash, unread });

  if (total === 0) return "[The file is empty.]";
  const notes = [
    shown.length === total ? `${plural(total, "line")}.` : `Lines ${first}-${last} of ${total}.`,
    last < total && `For more, use offset ${last + 1}.`,
    cut.length > 0 && `Cut at ${width} characters: line ${cut.join(", ")}.`,
    cut.length > 0 && !input.allow_large && "allow_large shows more.",
    shown.some((line) => line.includes("\ufffd")) && "\ufffd may stand for bytes that are not UTF-8.",
    input.pages && "This is no PDF, so pages was ignored.",
  ];
  return `${shown.join("\n")}\n[${notes.filter(Boolean).join(" ")}]`;
}

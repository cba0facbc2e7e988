// The work of `write` and `edit`. Both keep a file's mode, hard links, encoding and line endings.
import { isUtf8 } from "node:buffer";
import { access, constants, mkdir, writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { ToolError, type ToolContext } from "../../tools/tool.js";
import { hashOf, replaceFile } from "../files.js";
import { confineFile, type Target } from "./off-limits.js";
import { encodingOf, isCrOnly, openToRead } from "./read.js";
import { seenOf, setSeen } from "./seen.js";

const MAX_BYTES = 16 * 2 ** 20;
/** A longer name leaves no room for the ending of a temporary file. */
const MAX_NAME_BYTES = 244;
const MAX_SHOWN_LINES = 40;
const MAX_SHOWN_CHARS = 300;

export interface WriteInput {
  file_path: string;
  content: string;
}

export interface EditInput {
  file_path: string;
  old_string: string;
  new_string: string;
  replace_all?: boolean;
}

/**
 * A file as a string of its code units. For UTF-8 those are its bytes, so even invalid ones are saved as they were.
 * In a file whose lines end in CR alone, LF stands for it.
 */
interface Units {
  all: string;
  of(text: string): string;
  toBytes(units: string): Buffer;
  toText(units: string): string;
}

function unitsOf(bytes: Buffer): Units {
  const encoding = bytes.length % 2 === 0 ? encodingOf(bytes) : "utf-8";
  const unit = encoding === "utf-8" ? "latin1" : "utf16le";
  const ordered = (buffer: Buffer): Buffer => (encoding === "utf-16be" ? Buffer.from(buffer).swap16() : buffer);
  const all = ordered(bytes).toString(unit);
  const isCr = isCrOnly(all);
  const encoded = (units: string): Buffer => ordered(Buffer.from(units, unit));
  return {
    all: isCr ? all.replaceAll("\r", "\n") : all,
    of: (text) => (unit === "latin1" ? Buffer.from(text).toString(unit) : text),
    toBytes: (units) => encoded(isCr ? units.replaceAll(/\r?\n/g, "\r") : units),
    toText: (units) => withLf(new TextDecoder(encoding).decode(encoded(units))),
  };
}

const withLf = (text: string): string => text.replaceAll("\r\n", "\n");

/** For each new line, the old one whose ending it takes: itself if it is unchanged, or else the one at its place. */
async function sourcesOf(oldLines: string[], newLines: string[]): Promise<number[]> {
  const { diffArrays } = await import("diff");
  const sources: number[] = [];
  let next = 0;
  for (const { added, removed, count } of diffArrays(oldLines, newLines, { maxEditLength: 2000 }) ?? []) {
    if (!removed) for (let n = 0; n < count; n++) sources.push(added ? Math.max(0, next - 1) : next + n);
    if (!added) next += count;
  }
  return sources;
}

async function withEndingsOf(old: string, units: string): Promise<string> {
  if (!/(?<!\r)\n/.test(old)) return units.replaceAll("\n", "\r\n");
  const endings = old.match(/\r?\n/g)!;
  const sources = await sourcesOf(withLf(old).split("\n"), units.split("\n"));
  let line = -1;
  return units.replaceAll("\n", () => endings[sources[++line] ?? line] ?? endings.at(-1)!);
}

export async function write(directory: string, { file_path, content }: WriteInput, call: ToolContext): Promise<string> {
  if (/[/\\]$/.test(file_path)) throw new ToolError(`${file_path} names a folder. Give the path of a file.`);
  const target = confineFile(directory, file_path, { mayBeNew: true });
  const old = target.stats && (await load(target));
  // `read` shows neither a byte order mark nor a carriage return, so the model cannot be meaning to drop them.
  const units = unitsOf(old ?? Buffer.alloc(0));
  const mark = units.all.startsWith(units.of("\ufeff")) && !content.startsWith("\ufeff") ? "\ufeff" : "";
  const keepsCrlf = units.all.includes("\r\n") && !content.includes("\r");
  const given = units.of(mark + content);
  const bytes = units.toBytes(keepsCrlf ? await withEndingsOf(units.all, given) : given);

  // A rerun after a crash finds its own content, and has nothing to lose.
  const isSame = old?.equals(bytes);
  if (old?.length && !isSame) {
    const seen = seenOf(call, target.real);
    const refusal = (why: string): ToolError => new ToolError(`Nothing was written: ${target.name} ${why}`);
    if (!seen) throw refusal("exists. Read it first, or use edit.");
    if (seen.hash !== hashOf(old)) throw refusal("has changed since you read it. Read it again, and keep that change.");
    const gaps = seen.unread.map((lines) => lines.join("-")).join(", ");
    if (gaps) throw refusal(`has lines that you have not read in full: ${gaps}. Read them first, or use edit.`);
    if (encodingOf(old) === "utf-8" && !isUtf8(old) && /[\x80-\uffff]/.test(content))
      throw refusal("is not UTF-8, so content must be ASCII. Use edit, or convert the file first.");
  }
  if (!isSame) await save(target, bytes, old, call);
  setSeen(call, target.real, { hash: hashOf(bytes), unread: [] });
  if (isSame) return `${target.name} already has this content.`;
  return `${old ? "Replaced" : "Created"} ${target.name}${keepsCrlf ? ", keeping its CRLF line endings" : ""}.`;
}

export async function edit(directory: string, input: EditInput, call: ToolContext): Promise<string> {
  if (!input.old_string)
    throw new ToolError("old_string is empty. Give the text to replace, or use write for a new file.");
  if (withLf(input.old_string) === withLf(input.new_string))
    throw new ToolError("old_string and new_string are the same, line endings apart, so there is nothing to change.");
  const target = confineFile(directory, input.file_path);
  const old = await load(target);
  const units = unitsOf(old);
  const { all } = units;
  const [sought, replacement] = [units.of(withLf(input.old_string)), units.of(withLf(input.new_string))];
  const text = units.toText(all);
  if (encodingOf(old) === "utf-8" && !isUtf8(old) && !/[\x80-\ufffc]/.test(text) && /[\x80-\uffff]/.test(replacement))
    throw new ToolError(`${target.name} is not UTF-8, so new_string must be ASCII. Or convert the file first.`);

  // The match is made with LF for every line ending. `inFile` turns its positions, in rising order, into the file's.
  const plain = withLf(all);
  let [position, passed] = [0, 0];
  function inFile(index: number): number {
    for (; passed < index; passed++) position += all[position] === "\r" && all[position + 1] === "\n" ? 2 : 1;
    return position;
  }
  const places: number[] = [];
  const step = input.replace_all ? sought.length : 1;
  for (let at = plain.indexOf(sought); at >= 0; at = plain.indexOf(sought, at + step)) places.push(at);
  if (places.length === 0)
    throw new ToolError(`old_string is not in ${target.name}. ${nearest(text, withLf(input.old_string))}`);
  if (places.length > 1 && !input.replace_all) {
    const lines = new Set(places.slice(0, 10).map((at) => plain.slice(0, at).split("\n").length));
    const where = `${places.length} times in ${target.name}, as at line ${[...lines].join(", ")}`;
    throw new ToolError(`old_string occurs ${where}. Add text around it to pick one, or set replace_all.`);
  }

  const newLines = replacement.split("\n");
  const sources = await sourcesOf(sought.split("\n"), newLines);
  let [changed, copied, lineEnd] = ["", 0, -1];
  for (const at of places) {
    const [start, end] = [inFile(at), inFile(at + sought.length)];
    if (lineEnd < end) lineEnd = all.indexOf("\n", end) >>> 0;
    const own = all.slice(start, end).match(/\r?\n/g) ?? [];
    const lastEnding = all[(lineEnd < all.length ? lineEnd : all.lastIndexOf("\n")) - 1] === "\r" ? "\r\n" : "\n";
    const ending = (line: number): string => own[sources[line] ?? line] ?? lastEnding;
    changed += all.slice(copied, start) + newLines.map((line, n) => (n > 0 ? ending(n - 1) : "") + line).join("");
    copied = end;
  }
  changed += all.slice(copied);
  const bytes = units.toBytes(changed);
  await save(target, bytes, old, call);

  // An edit shows too little to stand for a read, so it only keeps up what the model knew.
  const seen = seenOf(call, target.real);
  const lineCount = changed.replace(/\n$/, "").split("\n").length;
  if (seen?.hash === hashOf(old))
    setSeen(call, target.real, { hash: hashOf(bytes), unread: seen.unread.length > 0 ? [[1, lineCount]] : [] });
  const { structuredPatch } = await import("diff");
  const patch = structuredPatch("", "", text, units.toText(changed), "", "", { context: 2, maxEditLength: 2000 });
  const diff = patch?.hunks.flatMap((hunk) => [
    `@@ -${hunk.oldStart},${hunk.oldLines} +${hunk.newStart},${hunk.newLines} @@`,
    ...hunk.lines,
  ]);
  const times = places.length > 1 ? ` in ${places.length} places` : "";
  return `Edited ${target.name}${times}.\n${diff ? excerpt(diff) : "[The change is too long to show.]"}`;
}

/** Shows the stretch of the file that shares the most with `sought`, by the pairs of characters in each line. */
function nearest(text: string, sought: string): string {
  if (sought.includes("\ufffd")) return "\ufffd may stand for bytes that are not UTF-8. Use the text beside it.";
  const pairsOf = (line: string): Set<string> => {
    const letters = line.trim().slice(0, MAX_SHOWN_CHARS).toLowerCase();
    return new Set(Array.from({ length: letters.length }, (_, at) => letters.slice(at, at + 2)));
  };
  const lines = text.replace(/\n$/, "").split("\n");
  const wanted = sought.replace(/\n$/, "").split("\n");
  const samples = wanted.slice(0, 8).map(pairsOf);
  const scores = new Float32Array(lines.length);
  for (const [index, line] of lines.entries()) {
    const pairs = [...pairsOf(line)];
    for (const [n, sample] of samples.slice(0, index + 1).entries())
      scores[index - n]! += pairs.filter((pair) => sample.has(pair)).length / (pairs.length + sample.size || 1);
  }
  const best = scores.reduce((top, score, index) => (score > scores[top]! ? index : top), 0);
  if (scores[best]! < 0.1) return "Nothing in it is close. Read the file again.";
  const numbered = lines.slice(best, best + wanted.length).map((line, n) => `${best + n + 1}\t${line}`);
  return `Copy it exactly, without line numbers. The nearest text is:\n${excerpt(numbered)}`;
}

function excerpt(lines: string[]): string {
  const shown = lines
    .slice(0, MAX_SHOWN_LINES)
    .map((line) => (line.length > MAX_SHOWN_CHARS ? `${line.slice(0, MAX_SHOWN_CHARS)}… [line cut]` : line));
  return shown.join("\n") + (lines.length > shown.length ? `\n[${lines.length - shown.length} more lines]` : "");
}

async function load(target: Target): Promise<Buffer> {
  if (target.stats!.size > MAX_BYTES) throw new ToolError(`${target.name} is over 16 MiB, too large for this tool.`);
  const file = await openToRead(target);
  return file.readFile().finally(() => file.close());
}

async function save(
  { real, name, stats }: Target,
  bytes: Buffer,
  old: Buffer | undefined,
  { signal }: ToolContext,
): Promise<void> {
  // A rename would replace even a file that its owner has made read-only.
  if (stats) await access(real, constants.W_OK).catch(() => Promise.reject(new ToolError(`${name} is read-only.`)));
  signal.throwIfAborted();
  await mkdir(dirname(real), { recursive: true });
  // The rename parts a file from its hard links, which may lie outside the workspace, as in pnpm's store.
  if (Buffer.byteLength(basename(real)) <= MAX_NAME_BYTES) return replaceFile(real, bytes);
  await writeFile(real, bytes).catch(async (error: unknown) => {
    if (old) await writeFile(real, old);
    throw error;
  });
}

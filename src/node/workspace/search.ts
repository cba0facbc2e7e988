// The work of `glob` and `grep`. Only as many of the files found are looked at as the result has room for.
import { isUtf8 } from "node:buffer";
import { existsSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { text as readAll } from "node:stream/consumers";
import { ToolError, type RunContext, type ToolContext } from "../../tools/tool.js";
import { attempt } from "../../util/text.js";
import { isDirectory } from "../files.js";
import { LEFT_OUT, list, type PassedOver } from "./listing.js";
import { confine, isOffLimits, type Target } from "./off-limits.js";
import { isCrOnly } from "./read.js";
import { MAX_PATHS, ripgrep, walkOf } from "./ripgrep.js";

export const DEFAULT_RESULTS = 250;
export const MAX_SEARCH_CHARS = 30_000;
const MAX_LINE_CHARS = 500;
const MAX_NAMES = 5;
const AS_LATIN_1 = "--encoding=windows-1252";
const NOT_ASCII = /[\x80-\uffff]|\\[xupP]/;
const NOT_LATIN_1 = /[^\s -\xffŒœŠšŸŽžƒ–—‘’‚“”„†‡•…‰‹›€™]/;
const WILDCARD = /(?<!\\)\.|\\[wWSD]|\[\^/;
/** The classes, escapes and line breaks of a regular expression. */
const PATTERN_PARTS = /\[(?:\[:\w+:]|\\.|[^\]\\])*]|\\.|\n/gs;
const REASONS = { ignored: "listed in .gitignore", links: "links", unreadable: "unreadable", encoded: "not UTF-8" };

export interface GlobInput {
  pattern: string;
  path?: string;
  head_limit?: number;
  offset?: number;
}

export interface GrepInput
  extends
    GlobInput,
    Partial<Record<"-A" | "-B" | "-C" | "context", number> & Record<"-i" | "-n" | "-o" | "multiline", boolean>> {
  glob?: string;
  type?: string;
  output_mode?: "content" | "files_with_matches" | "count";
}

type Guard = (path: string) => Promise<boolean>;
const guards = new WeakMap<AbortSignal, Map<string, Guard[]>>();

/** For a `beforeTool` hook: the search leaves out the files that `isHidden` picks, before it counts or limits anything. */
export function hideFromSearch({ runSignal, callId }: RunContext & { callId: string }, isHidden: Guard): void {
  const byCall = guards.get(runSignal) ?? new Map<string, Guard[]>();
  guards.set(runSignal, byCall.set(callId, [...(byCall.get(callId) ?? []), isHidden]));
}

class Search {
  readonly passedOver: PassedOver = { ignored: [], links: [], unreadable: [], encoded: [] };
  readonly target: Target;
  readonly #guards: Guard[];

  constructor(
    directory: string,
    readonly input: GlobInput,
    readonly call: ToolContext,
  ) {
    this.#guards = guards.get(call.runSignal)?.get(call.callId) ?? [];
    guards.get(call.runSignal)?.delete(call.callId);
    this.target = confine(directory, input.path ?? ".");
    if (!this.target.stats)
      throw new ToolError(`There is no file or folder ${input.path}. Leave out path to search all.`);
  }

  run(args: string[], files: string[]): AsyncGenerator<string> {
    const paths = files.map((file) => `./${file}`);
    return ripgrep(this.target.root, [...args, "--", ...paths], this.call.signal, this.passedOver);
  }

  async filesWith(args: string[], paths: string[]): Promise<string[]> {
    let text = "";
    for (let at = 0; at < paths.length; at += MAX_PATHS)
      text += await readAll(this.run([...args, "--files-with-matches"], paths.slice(at, at + MAX_PATHS)));
    return text
      .split("\0")
      .slice(0, -1)
      .map((path) => path.slice("./".length));
  }

  async *visible(paths: Iterable<string>): AsyncGenerator<string> {
    for (const path of paths) {
      const verdicts = await Promise.all(this.#guards.map((isHidden) => isHidden(path)));
      if (!verdicts.includes(true) && !isOffLimits(this.target.root, path)) yield path;
    }
  }

  /** A hidden file does not count, or the result would tell whether a secret matched. */
  async isNone(found: string[]): Promise<boolean> {
    return (await this.visible(found).next()).done === true;
  }

  /** The page of `lines` that was asked for, and a note on whatever `isWanted` and was left out. */
  async result(lines: AsyncIterable<string>, walked: Target, isWanted: (path: string) => boolean): Promise<string> {
    const { offset = 0, head_limit = DEFAULT_RESULTS } = this.input;
    const shown: string[] = [];
    const notes: string[] = [];
    let [count, room] = [0, MAX_SEARCH_CHARS];
    for await (const line of lines) {
      if (count++ < offset) continue;
      room -= line.length + 1;
      if (room >= 0 && shown.length < (head_limit || Infinity)) shown.push(line);
      else {
        notes.push(`[There is more. Narrow the search, or use offset ${offset + shown.length}.]`);
        break;
      }
    }
    if (count > 0 && count <= offset) notes.push(`[The results end before that offset, at ${count}.]`);
    // A store's .gitignore lists itself, and is no more the project's than the files beside it.
    const { ignored } = this.passedOver;
    const isOfStore = (path: string): boolean =>
      posix.basename(path) === ".gitignore" &&
      ignored.some((other) => posix.dirname(other) === posix.dirname(path) && isOffLimits(walked.root, other));
    for (const kind of LEFT_OUT) {
      const names: string[] = [];
      for await (const path of this.visible(
        [...new Set(this.passedOver[kind])].sort().filter((one) => isWanted(one) || isFolder(walked, one)),
      ))
        if (!isOfStore(path) && names.push(oneLine(path)) > MAX_NAMES) break;
      const some = names.slice(0, MAX_NAMES).join(", ") + (names.length > MAX_NAMES ? " and more" : "");
      const advice = kind === "ignored" ? " Give one as path to search it." : "";
      if (some) notes.push(`[Not searched (${REASONS[kind]}): ${some}.${advice}]`);
    }
    return [...(count === 0 ? ["no matches"] : shown), ...notes].join("\n");
  }
}

const isFolder = ({ root }: Target, path: string): boolean => isDirectory(join(root, path));

async function matcherOf(patterns: string[]): Promise<(path: string) => boolean> {
  // Picomatch would take each side of a bare "|" for a whole path, and the result would lack files with no word of it.
  if (patterns.some((pattern) => pattern.replaceAll(/\\.|\(.*\)|\[.*]/g, "").includes("|")))
    throw new ToolError("In a pattern of files, write alternatives as {a,b}, and not as a|b.");
  const { default: picomatch } = await import("picomatch");
  const meant = patterns.map((pattern) =>
    pattern
      .normalize()
      // With no "|" or extglob, parentheses are a name's, as in app/(shop)/page.tsx.
      .replaceAll(/(?<![\\?*+@!])\(([^()|\\]*)\)/g, "\\($1\\)")
      // A list of endings may have spaces, or only one item.
      .replaceAll(/\.\{([\w., ]+)}/g, (_, all: string) =>
        all.includes(",") ? `.{${all.replaceAll(" ", "")}}` : `.${all}`,
      ),
  );
  const matches = picomatch(meant, { dot: true, posix: true });
  // Names made on a Mac often have their accents apart from their letters.
  return (path) => matches(path.normalize());
}

/** A line break in a name would pass for another result. */
const oneLine = (path: string): string => (/\p{Cc}/u.test(path) ? JSON.stringify(path) : path);

async function* map<From, To>(items: AsyncIterable<From>, change: (item: From) => To): AsyncGenerator<To> {
  for await (const item of items) yield change(item);
}

/** Runs of at most `size` paths that are of one kind. */
async function* batches(
  paths: AsyncIterable<string>,
  size: number,
  kindOf: (path: string) => unknown,
): AsyncGenerator<string[]> {
  const batch: string[] = [];
  for await (const path of paths) {
    if (batch.length === size || (batch.length > 0 && kindOf(path) !== kindOf(batch[0]!))) yield batch.splice(0);
    batch.push(path);
  }
  if (batch.length > 0) yield batch;
}

async function* linesOf(pieces: AsyncIterable<string>): AsyncGenerator<string> {
  let rest = "";
  for await (const piece of pieces) {
    const lines = piece.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop()!;
    yield* lines;
  }
}

export async function glob(directory: string, input: GlobInput, call: ToolContext): Promise<string> {
  const search = new Search(directory, input, call);
  if (!input.pattern) throw new ToolError("The pattern is empty. Use **/* for every file.");
  if (search.target.stats!.isFile()) {
    const files = [search.target.name].filter(await fileFilter([input.pattern], search.target));
    return search.result(search.visible(files), search.target, () => false);
  }
  // The walk starts at the pattern's leading folders. Brackets may be part of a name, as in app/[id]/page.tsx.
  const steps = input.pattern.replace(/\/$/, "/**").split("/");
  const placeOf = (count: number): Target => {
    const start = steps.slice(0, count).join("/") + (count > 0 ? "/" : "");
    return confine(directory, posix.isAbsolute(start) ? start : posix.join(search.target.name, start));
  };
  let fixed = steps.findIndex((step, at) => at === steps.length - 1 || /[*?{\\]|^!/.test(step));
  while (fixed > 0 && /[[(]/.test(steps.slice(0, fixed).join("")) && !placeOf(fixed).stats) fixed--;
  const base = placeOf(fixed);
  if (!base.stats?.isDirectory()) return "no matches";
  const rest = steps.slice(fixed).join("/");
  const matches = await matcherOf([rest]);
  // The ending is a quicker test than the pattern, and often the whole of it.
  const ending = input.pattern.includes("!") ? "" : /[\w.-]*$/.exec(steps.at(-1)!)![0];
  const isEndingAll = rest === `**/*${ending}`;
  const prefix = base.name && `${base.name}/`;
  const isWanted = (path: string): boolean =>
    path.endsWith(ending) && path.startsWith(prefix) && (isEndingAll || matches(path.slice(prefix.length)));
  const { passedOver } = search;
  const depth = /\*\*|^!/.test(rest) ? Infinity : steps.length - fixed;
  const reaches = (folder: string): boolean => folder.slice(prefix.length).split("/").length < depth;
  const listing = await list(base, { endings: [ending], reaches }, call.signal, passedOver);
  // A link that leads to a file of the workspace can be read.
  const isFile = (link: string): unknown => attempt(() => confine(directory, link).stats?.isFile());
  const files = [...listing.files, ...passedOver.links.filter(isFile)].filter(isWanted).sort();
  const namesFolders = await search.isNone(files);
  passedOver.links = passedOver.links.filter((link) => (isFolder(base, link) ? namesFolders : !isFile(link)));
  for (const kind of LEFT_OUT)
    passedOver[kind] = passedOver[kind].filter((path) => reaches(path) || !isFolder(base, path));
  return search.result(map(search.visible(files), oneLine), base, isWanted);
}

export async function grep(directory: string, input: GrepInput, call: ToolContext): Promise<string> {
  const search = new Search(directory, input, call);
  const { target, passedOver } = search;
  // An absolute pattern becomes one that starts at the root.
  const given = input.glob?.startsWith(`${directory}/`) ? input.glob.slice(directory.length) : (input.glob ?? "");
  const patterns: string[] = given.match(/(\{[^}]*\}|[^\s,])+/g) ?? [];
  // A space may part two patterns, or be part of a name.
  if (patterns.length > 1 && !/[!,]/.test(given)) patterns.push(given);
  const isWanted = await fileFilter(patterns, target);
  const parts: string[] = input.pattern.match(PATTERN_PARTS) ?? [];
  const matching = [
    `--regexp=${input.multiline ? forAnyEnding(input.pattern) : input.pattern}`,
    // With this flag, no pattern can match a CR.
    ...(parts.includes("\\r") ? [] : ["--crlf"]),
    "--binary",
    "--engine=auto",
  ];
  if (input["-i"]) matching.push("--ignore-case");
  if (input.multiline) matching.push("--multiline", "--multiline-dotall");
  const ofType = input.type ? await patternsOf(input.type, search) : [];
  const isOfType = await fileFilter(ofType, target);
  const fits = (path: string): boolean => isWanted(path) && isOfType(path);
  const endings = endingsOf(input.type ? ofType : patterns);
  // Ripgrep's own `--glob` would bring back what .gitignore lists.
  const covering = endings.includes("") ? [] : [...endings.map((one) => `--type-add=wanted:*${one}`), "--type=wanted"];
  const types = input.type ? [`--type=${input.type}`] : covering;
  const walked = async (args: string[]): Promise<string[]> =>
    target.stats!.isFile()
      ? search.filesWith(args, [target.name])
      : search.filesWith([...args, ...types, ...(await walkOf(target))], [""]);
  const [first, listing] = await Promise.all([
    walked(matching),
    target.stats!.isFile() ? undefined : list(target, { endings }, call.signal, passedOver),
  ]);
  const handed = listing?.misleadsRipgrep ? listing.files.filter(fits) : undefined;
  async function matchingFiles(args: string[], early?: string[]): Promise<string[]> {
    const paths = handed ? await search.filesWith(args, handed) : (early ?? (await walked(args)));
    return paths.filter((path) => `${path}/`.startsWith(target.name && `${target.name}/`) && isWanted(path));
  }
  const found = new Set(await matchingFiles(matching, first));
  // A file that is not UTF-8 takes a second search, which a wildcard is worth only if nothing else matched.
  const isWorthIt =
    NOT_ASCII.test(input.pattern) || (WILDCARD.test(input.pattern) && (await search.isNone([...found])));
  const encoded = (isWorthIt ? await matchingFiles(["--encoding=utf-8", "--regexp=\ufffd"]) : []).filter((path) => {
    const bytes = found.has(path) ? undefined : attempt(() => readFileSync(join(target.root, path)));
    return bytes && !isUtf8(bytes) && !bytes.includes(0);
  });
  const inLatin1 = new Set(await search.filesWith([...matching, AS_LATIN_1], encoded));
  if (NOT_LATIN_1.test(input.pattern)) passedOver.encoded = encoded.filter((path) => !inLatin1.has(path));
  const all = [...found, ...inLatin1].sort();
  const isNone = await search.isNone(all);
  if (isNone && !input.multiline && parts.some(isLineBreak))
    throw new ToolError(
      "The pattern has a line break, but each line was searched alone. Set multiline to match across lines.",
    );
  if (!isNone) passedOver.links = passedOver.links.filter((link) => !isFolder(target, link));
  const files = search.visible(all);
  const lines =
    input.output_mode === "files_with_matches"
      ? map(files, oneLine)
      : matchesIn(files, inLatin1, matching, search, input);
  // A link hides nothing if its file was searched under its own name.
  passedOver.links = passedOver.links.filter((link) => {
    const { name = "", stats } = attempt(() => confine(directory, link)) ?? {};
    return !(stats?.isFile() && name.startsWith(target.name && `${target.name}/`) && fits(name));
  });
  // A folder hides nothing if it is off the way of every pattern's leading folders.
  const starts = patterns
    .filter((pattern) => !pattern.startsWith("!"))
    .map((pattern) => (/\/./.test(pattern) ? /^([\w.-]+\/)*/.exec(pattern.replace(/^\.?\//, ""))![0] : ""))
    .flatMap((start) => [start, `${target.name}/${start}`]);
  const isOnTheWay = (path: string): boolean =>
    starts.length === 0 || starts.some((start) => path.startsWith(start) || start.startsWith(`${path}/`));
  for (const kind of LEFT_OUT) passedOver[kind] = passedOver[kind].filter((path) => isOnTheWay(path) || fits(path));
  return search.result(lines, target, fits);
}

/** `read` shows no CR, so a line break in a pattern, outside a class, stands for CRLF too. */
const forAnyEnding = (pattern: string): string =>
  pattern.replaceAll(PATTERN_PARTS, (part) => (isLineBreak(part) ? "(?:\\r?\\n)" : part));

const isLineBreak = (part: string): boolean => part === "\\n" || part === "\n";

async function patternsOf(type: string, search: Search): Promise<string[]> {
  for await (const line of linesOf(search.run(["--type-list"], [])))
    if (line.startsWith(`${type}: `)) return line.slice(type.length + 2).split(", ");
  return [];
}

/** A file that fits one of the patterns has one of these endings, which is a far quicker test. */
function endingsOf(patterns: string[]): string[] {
  const taking = patterns.filter((pattern) => !pattern.startsWith("!"));
  return (taking.length > 0 ? taking : [""]).flatMap(
    (pattern) => /\.\{(\w+(,\w+)+)\}$/.exec(pattern)?.[1]!.split(",") ?? /[\w.-]*$/.exec(pattern)![0],
  );
}

/** As in ripgrep, a pattern with no slash fits a name at any depth, and one that starts with "!" leaves files out. */
async function fileFilter(patterns: string[], { name }: Target): Promise<(path: string) => boolean> {
  const matcher = async (isNegative: boolean): Promise<((path: string) => boolean) | undefined> => {
    const own = patterns
      .filter((pattern) => pattern.startsWith("!") === isNegative)
      .flatMap((pattern) => {
        const bare = pattern.replace(/^!|\/$/g, "");
        const whole = bare.includes("/") ? bare.replace(/^\.?\//, "") : `**/${bare}`;
        return isNegative || pattern.endsWith("/") ? [whole, `${whole}/**`] : [whole];
      });
    if (own.length === 0) return undefined;
    const matches = await matcherOf(own);
    return (path) => matches(path) || (name !== "" && matches(path.slice(name.length + 1)));
  };
  const [takes, leaves] = [await matcher(false), await matcher(true)];
  return (path) => (takes?.(path) ?? true) && !leaves?.(path);
}

/** Ripgrep's JSON gives base64 for what is not UTF-8. */
type Data = { text?: string; bytes?: string };
const bytesOf = ({ text, bytes = "" }: Data): Buffer =>
  text === undefined ? Buffer.from(bytes, "base64") : Buffer.from(text);

interface Found {
  type: "begin" | "match" | "context" | "end" | "summary";
  data: {
    path: Data;
    lines: Data;
    line_number: number;
    submatches: { match: Data; start: number }[];
    binary_offset: number | null;
  };
}

async function* matchesIn(
  files: AsyncIterable<string>,
  inLatin1: Set<string>,
  matching: string[],
  search: Search,
  input: GrepInput,
): AsyncGenerator<string> {
  const around = input["-C"] ?? input.context ?? 0;
  const [before, after] = input["-o"] ? [0, 0] : [input["-B"] ?? around, input["-A"] ?? around];
  const most =
    (input.offset ?? 0) + (input.head_limit === 0 ? MAX_SEARCH_CHARS : (input.head_limit ?? DEFAULT_RESULTS)) + 1;
  // One thread keeps the files in order.
  const common = [...matching, "--threads=1", "--with-filename"];
  // Taking the rest of the line makes one match of it. The JSON for each match in a huge line would not fit a string.
  if (!input["-o"] && !input.multiline) common[0] = `--regexp=(?:${input.pattern}).*`;
  // A name that is not UTF-8 cannot be handed back to ripgrep.
  const isGarbled = (path: string): boolean => path.includes("\ufffd") && !existsSync(join(search.target.root, path));
  for await (const paths of batches(files, 100, (path) => inLatin1.has(path))) {
    const args = inLatin1.has(paths[0]!) ? [...common, AS_LATIN_1] : common;
    yield* paths.filter(isGarbled).map((path) => `${oneLine(path)}: matches, but its name is not UTF-8`);
    const batch = paths.filter((path) => !isGarbled(path));
    if (batch.length === 0) continue;
    if (input.output_mode === "count") {
      const text = await readAll(search.run([...args, input["-o"] ? "--count-matches" : "--count"], batch));
      for (const [, path, count] of text.matchAll(/\.\/([^\0]+)\0(\d+)/g)) yield `${oneLine(path!)}:${count}`;
      continue;
    }
    let lines: string[] = [];
    const flags = [...args, "--json", `--max-count=${most}`, `--before-context=${before}`, `--after-context=${after}`];
    for await (const json of linesOf(search.run(flags, batch))) {
      const { type, data } = JSON.parse(json) as Found;
      if (type === "begin" || type === "summary") continue;
      const path = oneLine(bytesOf(data.path).toString().slice("./".length));
      if (type === "end") {
        yield* data.binary_offset === null ? lines : [`${path}: binary file matches`];
        lines = [];
        continue;
      }
      const bytes = bytesOf(data.lines);
      const textBefore = (start = 0): string => bytes.toString("utf8", 0, start);
      const add = (text: string, first: number, focus: number, mark = type === "match" ? ":" : "-"): void => {
        for (const [n, line] of text
          .replace(/\r?\n$/, "")
          .split(/\r?\n/, most)
          .entries())
          lines.push(
            `${path}${input["-n"] === false ? ":" : mark + (first + n) + mark}${shortened(line, n > 0 ? 0 : focus)}`,
          );
      };
      if (data.line_number === 1 && isCrOnly(bytes.toString())) {
        // To ripgrep, a file whose lines end in CR is one line.
        const all = bytes.toString().replace(/\r$/, "").split("\r");
        const hits = data.submatches.slice(0, most).map(({ match, start }) => {
          const above = textBefore(start).split("\r");
          return { match, at: above.length - 1, focus: above.at(-1)!.length };
        });
        const focuses = new Map(hits.toReversed().map(({ at, focus }) => [at, focus]));
        if (input["-o"]) for (const { match, at } of hits) add(bytesOf(match).toString(), at + 1, 0);
        else
          for (const [n, line] of all.entries())
            if (hits.some(({ at }) => n >= at - before && n <= at + after))
              add(line, n + 1, focuses.get(n) ?? 0, focuses.has(n) ? ":" : "-");
      } else if (!input["-o"]) add(bytes.toString(), data.line_number, textBefore(data.submatches[0]?.start).length);
      else
        for (const { match, start } of data.submatches.filter((one) => one.match.text !== "").slice(0, most))
          add(
            bytesOf(match).toString(),
            data.line_number + (input.multiline ? textBefore(start).split("\n").length - 1 : 0),
            0,
          );
    }
  }
}

/** Of a long line, the part around the match. */
function shortened(line: string, focus: number): string {
  if (line.length <= MAX_LINE_CHARS) return line;
  const start = Math.max(0, Math.min(focus - 100, line.length - MAX_LINE_CHARS));
  return `${line.slice(start, start + MAX_LINE_CHARS)} [line cut: characters ${start + 1}-${start + MAX_LINE_CHARS} of ${line.length}]`;
}

// Puts a folder's instructions together from CLAUDE.md, AGENTS.md, .claude/rules and the files that they import.
import { lstat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { expand as expandBraces } from "brace-expansion";
import ignore from "ignore";
import { isDirectory, wayDown } from "../files.js";
import { findImports, withoutComments, type Mention } from "./find-imports.js";
import { parseOptionalFrontMatter } from "./front-matter.js";
import type { ProjectReader } from "./reader.js";

const MAX_HOPS = 4;
const MAX_GLOBS = 1000;
const MAX_IMPORTED_CHARS = 200_000;
// Projects that keep their rules in AGENTS.md often leave only a pointer to it in CLAUDE.md.
const NO_RULES = /^(?:@?(?:\.\/)?AGENTS\.md)?$/i;
// Tells a broken import from "@alice", "@types/node" and "@/components".
const SURELY_A_PATH = /^(?:~|\.\.?)\/|\.(?:md|mdx|mdc|markdown|txt|rst|json|ya?ml|toml)$/i;

export interface Instructions {
  /** What holds for the whole folder. It may be "". */
  text: string;
  /** The rules files with `paths`. `matches` takes a path from the folder. */
  scoped: { name: string; globs: string[]; text: string; matches(path: string): boolean }[];
  /** The real paths of the files in `text`, and of those in the instructions above it. */
  included: ReadonlySet<string>;
}

export async function loadInstructions(
  reader: ProjectReader,
  folder = reader.root,
  above?: Instructions,
): Promise<Instructions> {
  const expander = new ImportExpander(reader, above?.included);
  // Of names that differ only in letter case, the one in capitals sorts first.
  const find = async (name: RegExp): Promise<string | undefined> => (await reader.list(folder, name))[0];
  const [claude, agents] = [await find(/^claude\.md$/i), await find(/^agents\.md$/i)];
  const hasRules = claude && (await reader.load(claude, (text) => !NO_RULES.test(withoutComments(text).trim())));

  const texts: string[] = [];
  for (const path of [hasRules ? claude : (agents ?? claude), (await reader.inClaude(/^claude\.md$/i, folder))[0]])
    if (path) texts.push((await expander.expand(path)) ?? "");

  const withPaths: { path: string; body: string; globs: string[] }[] = [];
  for (const path of await reader.markdownIn("rules", folder)) {
    const rule = await reader.load(path, parseRulesFile);
    if (rule?.globs.length) withPaths.push({ path, ...rule });
    else if (rule) texts.push((await expander.expand(path, 0, rule.body)) ?? "");
  }
  const local = await find(/^claude\.local\.md$/i);
  if (local) texts.push((await expander.expand(local)) ?? "");

  const scoped: Instructions["scoped"] = [];
  for (const { path, body, globs } of withPaths) {
    // Any one of these may be the only one that the model sees, so each has its own copy of what it imports.
    const text = await new ImportExpander(reader, expander.included).expand(path, 0, body);
    // Brackets may hold a choice of letters, or be part of a name such as `[id]`.
    const readings = globs.flatMap((glob) => [glob, glob.replaceAll(/\\?([[\]])/g, "\\$1")]);
    const matcher = ignore({ allowRelativePaths: true }).add(readings);
    if (text) scoped.push({ name: reader.nameOf(path), globs, text, matches: (file) => matcher.ignores(file) });
  }
  return { text: paragraphs(texts), scoped, included: expander.included };
}

async function parseRulesFile(text: string): Promise<{ body: string; globs: string[] }> {
  const { fields, body } = await parseOptionalFrontMatter(text);
  const paths = [fields.get("paths") ?? []].flat();
  if (!paths.every((path) => typeof path === "string")) throw new Error('"paths" must be a list of patterns');
  const globs = paths
    .flatMap((list) => list.replace(/^\[(.*)\]$/, "$1").match(/(?:\{[^{}]*\}|[^,\n])+/g) ?? [])
    .map((glob) => glob.trim().replaceAll(/^["']|["']$|(?<=,) +/g, ""))
    .flatMap((glob) => expandBraces(glob, { max: MAX_GLOBS + 1 }))
    .map((glob) => glob.replaceAll(/\\(?![[\]()])/g, "/").replace(/^\.\//, "/"));
  if (globs.length > MAX_GLOBS) throw new Error(`"paths" stands for more than ${MAX_GLOBS} patterns`);
  return { body, globs };
}

const paragraphs = (texts: string[]): string => texts.filter(Boolean).join("\n\n");

class ImportExpander {
  readonly #reader: ProjectReader;
  readonly included: Set<string>;
  #importedChars = 0;

  constructor(reader: ProjectReader, included?: ReadonlySet<string>) {
    this.included = new Set(included);
    this.#reader = reader;
  }

  /**
   * A file's text with its imports. It is "" for a file that is included already, and undefined for a skipped one.
   * `body` stands in for the text of a file with front matter.
   */
  async expand(path: string, hops = 0, body?: string): Promise<string | undefined> {
    const text = await this.#reader.load(path, async (content, realPath) => {
      const rule = hops > 0 && (await this.#reader.ruleAgainst?.(path));
      if (rule) throw new Error(`the rule ${rule} keeps it from being imported`);
      return this.#admit(withoutComments(body ?? content).trim(), realPath, hops);
    });
    if (!text) return text;
    let [expanded, copied] = ["", 0];
    const appended: string[] = [];
    for (const mention of findImports(text)) {
      const target = await this.#locate(mention, path);
      const imported = target && (await this.expand(target, hops + 1));
      if (imported === undefined) continue;
      // An import within a sentence leaves the sentence whole.
      if (mention.isAlone) [expanded, copied] = [expanded + text.slice(copied, mention.start) + imported, mention.end];
      else if (imported) appended.push(`Contents of ${this.#reader.nameOf(target!)}:`, imported);
    }
    return paragraphs([(expanded + text.slice(copied)).trim(), ...appended]);
  }

  #admit(text: string, realPath: string, hops: number): string {
    if (this.included.has(realPath)) return "";
    if (hops > MAX_HOPS) throw new Error(`it is more than ${MAX_HOPS} imports deep`);
    if (hops > 0 && this.#importedChars + text.length > MAX_IMPORTED_CHARS)
      throw new Error(`with it, the imports would pass ${MAX_IMPORTED_CHARS} characters`);
    if (hops > 0) this.#importedChars += text.length;
    this.included.add(realPath);
    return text;
  }

  /** The file that a mention names, if there is one in the project. */
  async #locate({ paths }: Mention, importer: string): Promise<string | undefined> {
    const { root } = this.#reader;
    const isOutside = (path: string): boolean =>
      path.startsWith("~/") || wayDown(root, resolve(dirname(importer), path)) === undefined;
    // In .claude, people also write paths from the folder around it.
    const around = resolve(root, this.#reader.nameOf(importer).replace(/(?:^|\/)\.claude\/.*|\/?[^/]*$/i, ""));
    const inside = paths.filter((one) => !isOutside(one));
    const targets = [dirname(importer), around].flatMap((base) => inside.map((path) => resolve(base, path)));
    for (const target of targets.filter((one) => wayDown(root, one) !== undefined)) {
      if (isDirectory(target)) return undefined;
      if (await lstat(target).catch(() => undefined)) return target;
    }
    const path = paths.at(-1)!;
    if (SURELY_A_PATH.test(path))
      this.#reader.skip(
        importer,
        `its import @${path} ${isOutside(path) ? "leads out of the project" : "names no file"}`,
      );
    return undefined;
  }
}

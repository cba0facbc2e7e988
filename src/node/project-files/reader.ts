// Reads files from within a project, and lists those that were used and those that could not be.
import { readdir, realpath, stat } from "node:fs/promises";
import { basename, join, relative, sep } from "node:path";
import { messageOf } from "../../util/errors.js";
import { isDirectory, readText, wayDown } from "../files.js";
import { isSecret } from "../permissions/sensitive.js";

export interface Skipped {
  /** The absolute path of the file or folder. */
  path: string;
  reason: string;
}

const MAX_FILE_BYTES = 1_000_000;
const MAX_FOLDER_DEPTH = 5;
const MARKDOWN = /^(?!\.|readme\.md$).*\.md$/i;
const IN_GIT = /(?:^|\/)\.git\//i;

export class ProjectReader {
  readonly files: string[] = [];
  readonly skipped: Skipped[] = [];

  /** The text of a rule in the project's settings that restricts the reading of a file. */
  ruleAgainst?: (path: string) => Promise<string | undefined>;

  constructor(readonly root: string) {}

  /** The path from the project's root, with "/" on every system. */
  nameOf(path: string): string {
    return relative(this.root, path).replaceAll(sep, "/");
  }

  skip(path: string, reason: string): void {
    if (!this.skipped.some((one) => one.path === path && one.reason === reason)) this.skipped.push({ path, reason });
  }

  /** What `use` makes of a file's text. If reading it or `use` fails, the file is skipped and this is undefined. */
  load<T>(path: string, use: (text: string, realPath: string) => T | Promise<T>): Promise<T | undefined> {
    return this.#orSkip(path, async () => {
      const real = await this.#resolve(path);
      const stats = await stat(real);
      if (!stats.isFile()) throw new Error("it is not a file");
      if (stats.size > MAX_FILE_BYTES) throw new Error("it is larger than 1 MB");
      const used = await use((await readText(real))?.text ?? "", real);
      if (!this.files.includes(path)) this.files.push(path);
      return used;
    });
  }

  /** Sorted, because the order of tools is part of the cached prompt. A folder that is not there is empty. */
  async list(folder: string, pattern: RegExp): Promise<string[]> {
    if (!isDirectory(folder)) return [];
    const names = (await this.#orSkip(folder, async () => readdir(await this.#resolve(folder)))) ?? [];
    return names
      .filter((name) => pattern.test(name))
      .toSorted()
      .map((name) => join(folder, name));
  }

  /** What matches in the .claude of `base`, however that is capitalized. */
  async inClaude(pattern: RegExp, base = this.root): Promise<string[]> {
    const folder = (await this.list(base, /^\.claude$/i)).at(-1);
    return folder ? this.list(folder, pattern) : [];
  }

  /** The Markdown files in and under a folder of .claude, apart from READMEs and hidden files. */
  async markdownIn(name: string, base = this.root): Promise<string[]> {
    const visited = new Set<string>();
    const walk = async (folder: string, depth: number): Promise<string[]> => {
      const real = await realpath(folder).catch(() => folder);
      if (visited.has(real)) return [];
      visited.add(real);
      const paths: string[] = [];
      for (const path of await this.list(folder, /^[^.]/)) {
        if (MARKDOWN.test(relative(folder, path))) paths.push(path);
        else if (depth < MAX_FOLDER_DEPTH) paths.push(...(await walk(path, depth + 1)));
        else if (isDirectory(path)) this.skip(path, `it is more than ${MAX_FOLDER_DEPTH} folders deep`);
      }
      return paths;
    };
    const top = (await this.inClaude(new RegExp(`^${name}$`, "i"), base)).at(-1);
    return top ? walk(top, 0) : [];
  }

  /** A link or an import in a cloned repository could otherwise send any file of this machine to the model. */
  async #resolve(path: string): Promise<string> {
    const [root, real] = await Promise.all([realpath(this.root), realpath(path)]);
    const way = wayDown(root, real);
    if (way === undefined) throw new Error("it is a link that leads out of the project");
    if (IN_GIT.test(way) || isSecret(way)) throw new Error("it may hold secrets");
    return real;
  }

  async #orSkip<T>(path: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      this.skip(path, REASONS[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error).split(":\n")[0]!);
      return undefined;
    }
  }
}

const REASONS: Record<string, string> = {
  ENOENT: "it leads to no file",
  EACCES: "there is no permission to read it",
  ERR_ENCODING_INVALID_ENCODED_DATA: "it is not UTF-8 text",
};

/** The name of a Markdown file, without its ".md". */
export const stem = (path: string): string => basename(path).slice(0, -".md".length);

// Finds the files that the arguments of a script's commands may name.
import { lstat, readdir } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, isAbsolute, join, resolve } from "node:path";
import { isHarmless, opensNoFile } from "./harmless.js";
import type { Word } from "./script.js";
import { matchesWildcards } from "./wildcards.js";

const MAX_PATH_CHARS = 4096;
const MAX_FOLDERS = 20;
const MAX_ALTERNATIVES = 64;
const MAX_FILES_BELOW = 2000;
const WRITERS =
  /^(tee|cp|mv|rm|rmdir|unlink|shred|ln|touch|mkdir|truncate|chmod|chown|install|rsync|dd|git (rm|mv|restore|clean))$/;
/** They change only their last operand. */
const COPIERS = /^(cp|install|rsync)$/;
/** Given a folder, they reach all that is in it. */
const RECURSIVE = /^(rm|mv|cp|chmod|chown|rsync|tar|zip|diff|rg|git (rm|mv))$/;
const SHOW_NO_CONTENT =
  /^(ls|cd|pushd|stat|wc|du|find|realpath|readlink|rm|touch|mkdir|tee|chmod|chown|git (status|rm|check-ignore|ls-files))$/;
/** It errs towards more, since a value that is taken for the pattern would hide a search of the current directory. */
const SEARCH_OPTION_WITH_VALUE = { grep: /^(-\w*[ABCmdD]|--[\w-]+)$/, rg: /^(-\w*[ABCmgtTMjdEr]|--[\w-]+)$/ };

export const exists = (path: string): Promise<boolean> => lstat(path).then(Boolean, () => false);

export const withHome = (path: string): string => path.replace(/^(~|\$HOME|\$\{HOME\})(?=\/|$)/, homedir);

/** The path with the variables that stand for the home and the current directory worked out. */
export const withoutVariables = (path: string): string =>
  withHome(path).replace(/^(~\+|\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`)(?=\/|$)/, ".");

export interface NamedFile {
  /** Absolute, or from the root. */
  path: string;
  mayChange: boolean;
  mayShow: boolean;
  /** The command names only a folder above it. */
  isBelow?: boolean;
}

/** What is in a folder, nearest first. Of `.git` and `node_modules` it lists only the names. */
export async function filesBelow(root: string, folder: string): Promise<{ paths: string[]; isWhole: boolean }> {
  const paths: string[] = [];
  const folders = [folder];
  let isWhole = true;
  for (const parent of folders) {
    for (const entry of await readdir(resolve(root, parent), { withFileTypes: true }).catch(() => [])) {
      if (paths.push(join(parent, entry.name)) > MAX_FILES_BELOW) return { paths, isWhole: false };
      if (entry.name === "node_modules") isWhole = false;
      else if (entry.isDirectory() && entry.name !== ".git") folders.push(paths.at(-1)!);
    }
  }
  return { paths, isWhole };
}

/** Follows the commands of one script in order, and looks at each path once. */
export class FileFinder {
  /** A `cd` may fail or be in a subshell, so each folder that the script may be in counts. */
  readonly folders = new Set(["."]);
  /** Set once the script may be in a folder that is not listed. */
  isLost = false;
  readonly #root: string;
  readonly #exists = once((path) => exists(resolve(this.#root, path)));
  readonly #list = once((path) => readdir(resolve(this.#root, path)).catch((): string[] => []));
  readonly #below = once((path) => filesBelow(this.#root, path));

  constructor(root: string) {
    this.#root = root;
  }

  /** A file that is not there counts only if the command may make it. `isWhole` says that it reaches no others. */
  async filesOf(words: readonly Word[]): Promise<{ files: NamedFile[]; isWhole: boolean }> {
    if (opensNoFile(words)) return { files: [], isWhole: true };
    const [program, ...args] = words as [Word, ...Word[]];
    const name = basename(program.value) === "git" ? `git ${args[0]?.value}` : basename(program.value);
    const has = (option: RegExp): boolean => args.some(({ value }) => option.test(value));
    const writes =
      WRITERS.test(name) ||
      (/^(sed|perl)$/.test(name) && has(/^-(\w*i|-in-)/)) ||
      (name === "find" && has(/^-delete$/));
    const searches = name === "rg" || (/^[ef]?grep$/.test(name) && has(/^(-\w*[rR]|--(rec|der))/));
    const recurses = searches || RECURSIVE.test(name);
    const withValue = SEARCH_OPTION_WITH_VALUE[name === "rg" ? name : "grep"];
    const operands = args.filter(
      ({ value }, index) => !value.startsWith("-") && !(searches && withValue.test(words[index]!.value)),
    );
    const target = /^(cp|mv|ln|install|rsync)$/.test(name) && !has(/^(-\w*t|--t)/) ? operands.at(-1) : undefined;
    // A search's first operand is its pattern, and with no other it covers the current directory.
    if (searches && operands.length <= Math.max(1, args.filter(({ value }) => /^(-\w*e|--regexp)$/.test(value)).length))
      args.push({ value: ".", isKnown: true });

    const files: NamedFile[] = [];
    let isWhole = !this.isLost;
    for (const word of args) {
      const mayChange = writes && (!COPIERS.test(name) || !target || word === target);
      const mayShow = !SHOW_NO_CONTENT.test(name) && word !== target;
      for (const path of await this.#pathsOf(word)) {
        // The shell would pass such a name on as an option.
        if (!word.isKnown && path.startsWith("-")) isWhole = false;
        if (!mayChange && !(await this.#exists(path))) continue;
        files.push({ path, mayChange, mayShow });
        const below = recurses && word !== target ? await this.#below(path) : { paths: [], isWhole: true };
        isWhole &&= below.isWhole;
        const inside = word === target ? operands.slice(0, -1).map(({ value }) => join(path, basename(value))) : [];
        for (const one of [...below.paths, ...inside]) files.push({ path: one, mayChange, mayShow, isBelow: true });
      }
      // As in `git show HEAD:.env`.
      const [, stored] = (name.startsWith("git ") && /^[^\s-]*?[\w~^}]?:(?:\d:)?(\S+)$/.exec(word.value)) || [];
      if (stored && stored.length < MAX_PATH_CHARS) files.push({ path: stored, mayChange, mayShow });
    }
    if (/^(cd|pushd|popd|source|\.)$/.test(name)) {
      if (name === "cd" || name === "pushd") for (const { path } of files) this.#enter(path);
      this.isLost ||= !isHarmless(words);
    }
    return { files, isWhole };
  }

  #enter(path: string): void {
    if ([...this.folders].some((folder) => resolve(this.#root, folder) === resolve(this.#root, path))) return;
    if (this.folders.size < MAX_FOLDERS) this.folders.add(path);
    else this.isLost = true;
  }

  async #pathsOf({ value, isKnown }: Word): Promise<Set<string>> {
    const paths = new Set<string>();
    if (value.length > MAX_PATH_CHARS) return paths;
    // A path may be the value of an option, as in `--file=a`, `-fa`, `if=a` and `@a`.
    for (const text of new Set([value, value.replace(/^([\w-]+=@?|-\w|@)/, "")])) {
      for (const written of (isKnown ? [text] : alternatives(text)).map(withoutVariables)) {
        if (!written || written.startsWith("-")) continue;
        for (const folder of this.folders) {
          const path = folder === "." || isAbsolute(written) ? written : `${folder}/${written}`;
          for (const one of isKnown ? [path] : [path, ...(await this.#expand(path))]) paths.add(one);
        }
      }
    }
    return paths;
  }

  /** What the wildcards of a path may expand to. It errs towards more: each counts as `*`. */
  async #expand(path: string): Promise<string[]> {
    let found = [""];
    for (const part of path.split("/")) {
      const pattern = part.replace(/[?[{].*[?\]}]|\?/s, "*");
      const next: string[] = [];
      for (const parent of found) {
        const names = pattern.includes("*") ? await this.#list(parent || ".") : [part];
        for (const name of names)
          if (matchesWildcards(pattern, name) && (pattern.startsWith(".") || !name.startsWith(".")))
            next.push(`${parent}${name}/`);
      }
      found = next;
    }
    return found.map((one) => one.slice(0, -1));
  }
}

/** `a.{b,c}` is `a.b` and `a.c`. Past a limit, the braces that are left stay as they are. */
export function alternatives(text: string, room = MAX_ALTERNATIVES): string[] {
  const found = /\{([^{},]*,[^{}]*)\}/.exec(text);
  const choices = found?.[1]!.split(",") ?? [];
  if (!found || choices.length > room) return [text];
  return choices.flatMap((choice) =>
    alternatives(
      text.replace(found[0], () => choice),
      room / choices.length,
    ),
  );
}

/** Remembers the result for each key. */
export function once<T>(compute: (key: string) => T): (key: string) => T {
  const results = new Map<string, T>();
  return (key) => (results.has(key) ? results : results.set(key, compute(key))).get(key)!;
}

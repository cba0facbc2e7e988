// Finds the files that the arguments of a script's commands may name.
import { lstat, readdir } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, isAbsolute, join, resolve } from "node:path";
import { gitInFolder, isHarmless, opensNoFile } from "./harmless.js";
import type { Word } from "./script.js";
import { isSecret } from "./sensitive.js";
import { matchesWildcards } from "./wildcards.js";

const MAX_PATH_CHARS = 4096;
const MAX_FOLDERS = 20;
const MAX_ALTERNATIVES = 64;
const MAX_FILES_BELOW = 2000;
const MAX_NAMES_BELOW = 200_000;
const WRITERS =
  /^(tee|cp|mv|rm|rmdir|unlink|shred|ln|touch|mkdir|truncate|chmod|chown|install|rsync|dd|git (rm|mv|restore|clean))$/;
/** They change the file that an option names. The option is looked for in a word together with the one before it. */
const WITH_OUTPUT = /^(curl|wget|sort)$/;
const OUTPUT_OPTION = /^(-[a-z]*o|--output(-document)?) | --output(-document)?=/i;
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
  /** For a folder: which of its files are listed with it, if there are too many to list all. */
  listsOnly?: "secrets" | "some" | undefined;
}

/** What is in a folder, nearest first. It leaves out what is in `node_modules`, and in the folders of `.git`. */
export async function filesBelow(
  root: string,
  folder: string,
  maxNames = MAX_FILES_BELOW,
): Promise<{ paths: string[]; isWhole: boolean } & Pick<NamedFile, "listsOnly">> {
  const paths: string[] = [];
  const folders = [folder];
  let isWhole = true;
  let count = 0;
  for (const parent of folders) {
    for (const entry of await readdir(resolve(root, parent), { withFileTypes: true }).catch(() => [])) {
      if (++count > maxNames) return { paths, isWhole: false, listsOnly: "some" };
      const path = join(parent, entry.name);
      if (count <= MAX_FILES_BELOW || isSecret(path)) paths.push(path);
      if (entry.name === "node_modules") isWhole = false;
      else if (entry.isDirectory() && basename(parent) !== ".git") folders.push(path);
    }
  }
  return count > MAX_FILES_BELOW ? { paths, isWhole: false, listsOnly: "secrets" } : { paths, isWhole };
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
  readonly #below = once((path) => filesBelow(this.#root, path, MAX_NAMES_BELOW));

  constructor(root: string) {
    this.#root = root;
  }

  /** A file that is not there counts only if the command may make it. `isWhole` says that it reaches no others. */
  async filesOf(words: readonly Word[]): Promise<{ files: NamedFile[]; isWhole: boolean }> {
    if (opensNoFile(words)) return { files: [], isWhole: true };
    const steps = gitInFolder(words);
    if (steps) {
      const [there, git] = [await this.filesOf(steps[0]), await this.filesOf(steps[1])];
      return { ...git, files: [...there.files, ...git.files] };
    }
    const [program, ...args] = words as [Word, ...Word[]];
    const name = basename(program.value) === "git" ? `git ${args[0]?.value}` : basename(program.value);
    if (name.startsWith("git ")) args.shift();
    const has = (option: RegExp): boolean => args.some(({ value }) => option.test(value));
    const writes =
      WRITERS.test(name) ||
      (/^(sed|perl)$/.test(name) && has(/^-(\w*i|-in-)/)) ||
      (name === "find" && has(/^-delete$/));
    const searches = /^(rg|git grep)$/.test(name) || (/^[ef]?grep$/.test(name) && has(/^(-\w*[rR]|--(rec|der))/));
    const recurses = searches || RECURSIVE.test(name);
    const withValue = SEARCH_OPTION_WITH_VALUE[name === "rg" ? name : "grep"];
    const operands = args.filter(
      ({ value }, index) => !value.startsWith("-") && !(searches && withValue.test(args[index - 1]?.value ?? "")),
    );
    const target = /^(cp|mv|ln|install|rsync)$/.test(name) && !has(/^(-\w*t|--t)/) ? operands.at(-1) : undefined;
    // A search's first operand is its pattern, and with no other it covers the current directory.
    if (searches && operands.length <= Math.max(1, args.filter(({ value }) => /^(-\w*e|--regexp)$/.test(value)).length))
      args.push({ value: ".", isKnown: true });

    const files: NamedFile[] = [];
    let isWhole = !this.isLost;
    if (name === "git config" && (operands.length > 1 || has(/^(-e|--(ed|unset|remove))/)) && !has(/^(--)?(get|list)/))
      files.push({ path: ".git/config", mayChange: true, mayShow: false });
    for (const [index, word] of args.entries()) {
      const isOutput = WITH_OUTPUT.test(name) && OUTPUT_OPTION.test(`${args[index - 1]?.value} ${word.value}`);
      const mayChange = isOutput || (writes && (!COPIERS.test(name) || !target || word === target));
      const mayShow = !SHOW_NO_CONTENT.test(name) && word !== target;
      for (const path of await this.#pathsOf(word)) {
        // The shell would pass such a name on as an option.
        if (!word.isKnown && path.startsWith("-")) isWhole = false;
        if (!mayChange && !(await this.#exists(path))) continue;
        const below = recurses && word !== target ? await this.#below(path) : undefined;
        files.push({ path, mayChange, mayShow, listsOnly: below?.listsOnly });
        isWhole &&= below?.isWhole ?? true;
        const inside = word === target ? operands.slice(0, -1).map(({ value }) => join(path, basename(value))) : [];
        for (const one of [...(below?.paths ?? []), ...inside])
          files.push({ path: one, mayChange, mayShow, isBelow: true });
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

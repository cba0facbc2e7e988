// Finds the files that the arguments of a script's commands may name.
import { lstatSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, isAbsolute, join, resolve, sep } from "node:path";
import { attempt } from "../../util/text.js";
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
/** They change those of their operands that are files. */
const REWRITERS = /^(git checkout|patch|g(un)?zip|dos2unix)$/;
/** They change the file that an option names. The option is looked for in a word together with the one before it. */
const WITH_OUTPUT = /^(curl|wget|sort)$/;
const OUTPUT_OPTION = /^(-[a-z]*o|--output(-document)?) | --output(-document)?=/i;
/** They change only their last operand. */
const COPIERS = /^(cp|install|rsync)$/;
/** Given a folder, they reach all that is in it. */
const RECURSIVE = /^(rm|mv|cp|chmod|chown|rsync|tar|zip|diff|git (rm|mv))$/;
export const SHOW_NO_CONTENT =
  /^(ls|cd|pushd|stat|wc|du|find|realpath|readlink|rm|touch|mkdir|tee|chmod|chown|git (status|rm|check-ignore|ls-files))$/;
/** It errs towards more, since a value that is taken for the pattern would hide a search of the current directory. */
const SEARCH_OPTION_WITH_VALUE = { grep: /^(-\w*[ABCmdD]|--[\w-]+)$/, rg: /^(-\w*[ABCmgtTMjdEr]|--[\w-]+)$/ };

/** A long script names thousands of missing files, and a rejected promise for each would be most of its check. */
export const exists = (path: string): boolean => Boolean(attempt(() => lstatSync(path, { throwIfNoEntry: false })));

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

interface Reach {
  files: NamedFile[];
  isWhole: boolean;
  writes?: boolean;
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
  readonly #list = once((path) => readdir(resolve(this.#root, path)).catch((): string[] => []));
  readonly #below = once((path) => filesBelow(this.#root, path, MAX_NAMES_BELOW));

  constructor(root: string) {
    this.#root = root;
  }

  /** A file that is not there counts only if the command may make it. `isWhole` says that it reaches no others. */
  async filesOf(words: readonly Word[]): Promise<Reach> {
    if (opensNoFile(words)) return { files: [], isWhole: true };
    const steps = gitInFolder(words);
    if (steps) {
      const [there, git] = [await this.filesOf(steps[0]), await this.filesOf(steps[1])];
      return { ...git, files: [...there.files, ...git.files] };
    }
    const [program, ...args] = words as [Word, ...Word[]];
    if (args[0]?.value === "--no-pager") args.shift();
    const name = basename(program.value) === "git" ? `git ${args[0]?.value}` : basename(program.value);
    if (name.startsWith("git ")) args.shift();
    const has = (option: RegExp): boolean => args.some(({ value }) => option.test(value));
    // `find` does to each file what the command that it runs does.
    const exec = name === "find" ? args.findIndex(({ value }) => /^-(exec|ok)(dir)?$/.test(value)) : -1;
    const action = exec < 0 ? name : basename(args[exec + 1]?.value ?? "");
    const rewrites = REWRITERS.test(action) || has(/^--(write|fix|in-place)$/);
    const writes =
      (WRITERS.test(action) && !(exec >= 0 && COPIERS.test(action))) ||
      (/^(sed|perl)$/.test(action) && has(/^-(\w*i|-in-)/)) ||
      (/^g?awk$/.test(action) && has(/^(-i|--include=)?inplace(\.awk)?$/)) ||
      (name === "find" && has(/^-delete$/));
    const listsNames = name === "rg" && args[0]?.value === "--files";
    const searches =
      (/^(rg|git grep)$/.test(name) && !listsNames) || (/^[ef]?grep$/.test(name) && has(/^(-\w*[rR]|--(rec|der))/));
    const walks = name === "find" && (writes || exec >= 0);
    const recurses = searches || walks || RECURSIVE.test(name);
    const wanted = walks ? namesWanted(args) : undefined;
    const shows = !SHOW_NO_CONTENT.test(action) && !listsNames;
    if (walks) {
      const tests = args.splice(args.findIndex(({ value }) => /^(-(?![HLP]$)|[(!])/.test(value)));
      if (args.every(({ value }) => value.startsWith("-"))) args.push({ value: ".", isKnown: true });
      // These name a file, or come before the folders.
      if (tests.some(({ value }) => /^-(fprint|fls|files0|[DO]|-$)/.test(value))) args.push(...tests);
    }
    const withValue = SEARCH_OPTION_WITH_VALUE[name === "rg" ? name : "grep"];
    const operands = args.filter(
      ({ value }, index) => !value.startsWith("-") && !(searches && withValue.test(args[index - 1]?.value ?? "")),
    );
    const target = /^(cp|mv|ln|install|rsync)$/.test(name) && !has(/^(-\w*t|--t)/) ? operands.at(-1) : undefined;
    // A search's first operand is its pattern, and with no other it covers the current directory.
    if (searches && operands.length <= Math.max(1, args.filter(({ value }) => /^(-\w*e|--regexp)$/.test(value)).length))
      args.push({ value: ".", isKnown: true });

    const files: NamedFile[] = [];
    // What is no file may be a revision or a pattern to git, and so cover any file.
    const isVague = name === "git grep" && operands.slice(1).some(({ value }) => !exists(resolve(this.#root, value)));
    if (isVague) args.push({ value: ".", isKnown: true });
    let isWhole = !this.isLost;
    if (name === "git config" && (operands.length > 1 || has(/^(-e|--(ed|unset|remove))/)) && !has(/^(--)?(get|list)/))
      files.push({ path: ".git/config", mayChange: true, mayShow: false });
    for (const [index, word] of args.entries()) {
      const isOutput = WITH_OUTPUT.test(name) && OUTPUT_OPTION.test(`${args[index - 1]?.value} ${word.value}`);
      const mayMake = isOutput || (writes && (!COPIERS.test(name) || !target || word === target));
      const mayChange = mayMake || rewrites;
      const mayShow = shows && word !== target;
      for (const path of await this.#pathsOf(word)) {
        // The shell would pass such a name on as an option.
        if (!word.isKnown && path.startsWith("-")) isWhole = false;
        if (!mayMake && !exists(resolve(this.#root, path))) continue;
        const below = recurses && word !== target ? await this.#below(path) : undefined;
        files.push({ path, mayChange, mayShow, listsOnly: below?.listsOnly });
        isWhole &&= below?.isWhole ?? true;
        const isReached = (one: string): boolean => !wanted || one.split(sep).some(wanted);
        const inside = word === target ? operands.slice(0, -1).map(({ value }) => join(path, basename(value))) : [];
        for (const one of [...(below?.paths.filter(isReached) ?? []), ...inside])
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
    return { files, isWhole, writes: writes || rewrites };
  }

  #enter(path: string): void {
    if ([...this.folders].some((folder) => resolve(this.#root, folder) === resolve(this.#root, path))) return;
    if (this.folders.size < MAX_FOLDERS) this.folders.add(path);
    else this.isLost = true;
  }

  async #pathsOf({ value, isKnown }: Word): Promise<Set<string>> {
    const paths = new Set<string>();
    // The placeholder of `find` is no wildcard.
    if (value.length > MAX_PATH_CHARS || (value === "{}" && !isKnown)) return paths;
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

/** Which names `find -name` keeps. Undefined if other arguments may let more through. */
function namesWanted(args: readonly Word[]): ((name: string) => boolean) | undefined {
  const values = args.map(({ value }) => value);
  const patterns = values
    .slice(
      0,
      values.findIndex((value) => /^-(exec|ok|delete)/.test(value)),
    )
    .filter((_, index) => values[index - 1] === "-name" && !/^(!|-not)$/.test(values[index - 2] ?? ""));
  const widens = values.some((value) => /^(-or?|[,(]|-f(print|ls).*)$/.test(value));
  if (widens || patterns.length === 0 || patterns.some((pattern) => /[?[\\$`/]/.test(pattern))) return undefined;
  return (one) => patterns.some((pattern) => matchesWildcards(pattern, one));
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

// Asks git which files a command such as `git show` would print.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { topOfRepository } from "../files.js";

const TIMEOUT_MS = 10_000;
const PATCH = /^(-\d*[pu]\d*$|-[UL]|--(patch|unified|cc|word-diff|color-words))/;
const SUMMARY = /^(-s$|--((short|num)?stat|name-|no-patch|quiet))/;
/** The options that choose commits or files. No other is passed on, since some run programs. */
const CHOOSES =
  /^(-[nSG]|-i$|-\d+$|--$|--(all|branches|remotes|reflog|cached|staged|follow|merge-base|max-count|skip|since|after|until|before|author|grep)(=|$))/;

/** `words` follow `git`. Paths are absolute, and undefined if git cannot tell. */
export async function filesInPatch(folder: string, words: readonly string[]): Promise<string[] | undefined> {
  const isStash = words[0] === "stash" && words[1] === "show";
  const [name = "", ...args] = isStash ? words.slice(1) : words;
  const has = (option: RegExp): boolean => args.some((arg) => option.test(arg));
  const printsByDefault = !isStash && /^(show|diff)$/.test(name) && !has(SUMMARY);
  const top = (printsByDefault || (/^(log|show|diff)$/.test(name) && has(PATCH))) && topOfRepository(folder);
  if (!top) return [];
  // `HEAD:a` is one file, which the command names.
  const isFile = (arg: string): boolean => name === "show" && /^[^-:][^:]*:/.test(arg);
  const chosen = args.filter((arg) => CHOOSES.test(arg) || !(arg.startsWith("-") || isFile(arg)));
  if (chosen.length === 0 && args.some(isFile)) return [];
  if (isStash && chosen.length === 0) chosen.push("stash");

  // The command is not allowed yet, so git must run no program that the repository's configuration names.
  const settings = ["core.fsmonitor=", "log.showSignature=false", "diff.relative=false", "diff.autoRefreshIndex=false"];
  const env = { PATH: process.env.PATH, HOME: process.env.HOME, GIT_ALLOW_PROTOCOL: "none", GIT_OPTIONAL_LOCKS: "0" };
  const git = async (...rest: string[]): Promise<string[]> => {
    const all = ["-c", "safe.bareRepository=explicit", ...settings.flatMap((setting) => ["-c", setting]), ...rest];
    const { stdout } = await promisify(execFile)("git", all, {
      cwd: folder,
      env,
      timeout: TIMEOUT_MS,
      maxBuffer: 2 ** 24,
    });
    return [...new Set(stdout.split(/[\0\n]/))].filter(Boolean);
  };
  try {
    const filters = (await git("config", "-lz", "--name-only")).filter((key) => key.startsWith("filter."));
    if (filters.some((key) => key.includes("="))) return undefined;
    settings.push(...filters.map((key) => `${key}=`));
    const only = ["--name-only", "-z", "--no-renames", "--no-textconv", "--ignore-submodules", "--format="];
    const paths = await git(name, ...only, ...(isStash ? ["--diff-merges=first-parent"] : []), ...chosen);
    return paths.map((path) => join(top, path));
  } catch {
    return undefined;
  }
}

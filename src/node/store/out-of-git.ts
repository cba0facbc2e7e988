// Keeps a store's files out of git by their names, so that the user's files in the same folder are still committed.
import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { attempt } from "../../util/text.js";
import { OWNER_ONLY } from "../files.js";

const HEADER = "# The files of a fuseloop store, which hold whole conversations.";

/** Makes a name stand for itself in a pattern. A pattern cannot hold a line break. */
export const literally = (name: string): string => name.replaceAll(/[\\*?[\] ]/g, "\\$&").replaceAll(/[\r\n]/g, "?");

/** For each folder whose `.gitignore` is the user's: what git said of it, which is slow to ask. */
const repositories = new Map<string, { exclude: string; prefix: string } | undefined>();

export function keepOutOfGit(folder: string, patterns: readonly string[]): void {
  // A store on a full or read-only disk must still be read, and its sessions deleted. A later use tries again.
  attempt(() => writeRules(folder, patterns));
}

/**
 * The rules go in a `.gitignore` that ignores itself. Where that name is the user's, as at the top of a repository,
 * they go in the repository's `info/exclude`. Only if there is no repository yet are they added to the user's file.
 */
function writeRules(folder: string, patterns: readonly string[]): void {
  const file = join(folder, ".gitignore");
  const rules = (prefix = ""): string[] => patterns.map((pattern) => `/${literally(prefix)}${pattern}`);
  const text = textOf(file);
  if (text ? text.startsWith(HEADER) : !existsSync(file) && !existsSync(join(folder, ".git")))
    return addRules(file, text, [...rules(), ...(text ? [] : ["/.gitignore"])]);
  if (!repositories.has(folder)) repositories.set(folder, repositoryOf(folder));
  const { exclude = file, prefix } = repositories.get(folder) ?? {};
  addRules(exclude, textOf(exclude), rules(prefix));
}

const textOf = (file: string): string => (existsSync(file) ? readFileSync(file, "utf8") : "");

function addRules(file: string, text: string, rules: string[]): void {
  const present = new Set(text.split(/\r?\n/));
  const missing = rules.filter((rule) => !present.has(rule));
  if (missing.length === 0) return;
  mkdirSync(dirname(file), { recursive: true });
  appendFileSync(file, `${text && "\n"}${[HEADER, ...missing].join("\n")}\n`, { mode: OWNER_ONLY });
}

function repositoryOf(folder: string): { exclude: string; prefix: string } | undefined {
  const args = ["rev-parse", "--git-path", "info/exclude", "--show-prefix"];
  // Inside a git hook, the environment names another repository.
  const env = { PATH: process.env.PATH };
  const output = attempt(() => execFileSync("git", args, { cwd: folder, env, stdio: "pipe" }));
  const [exclude, prefix] = String(output).split("\n");
  return output && { exclude: resolve(folder, exclude!), prefix: prefix! };
}

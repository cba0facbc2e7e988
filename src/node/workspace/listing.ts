// Lists the files that a search covers, and what it passes over. Ripgrep tells the latter only at several times the cost.
import { readdirSync, readFileSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import type { Ignore } from "ignore";
import { attempt } from "../../util/text.js";
import type { Target } from "./off-limits.js";

export const LEFT_OUT = ["ignored", "links", "unreadable", "encoded"] as const;
export type PassedOver = Record<(typeof LEFT_OUT)[number], string[]>;

/** The .gitignore files that hold in a folder, nearest first. Each folder's name ends in a slash, or is empty. */
type Rules = { folder: string; patterns: Ignore; clue: RegExp }[];

export interface Listing {
  /** Unsorted. */
  files: string[];
  /** Whether ripgrep's own walk from the root could leave out other files than git does. */
  misleadsRipgrep: boolean;
}

function isIgnored(rules: Rules, path: string): boolean {
  for (const { folder, patterns } of rules) {
    const { ignored, unignored } = patterns.test(path.slice(folder.length));
    if (ignored || unignored) return ignored;
  }
  return false;
}

/** Trying each pattern on each file is slow. A pattern can list only a file whose path has its last plain text. */
function clueOf(gitignore: string): RegExp {
  const texts = gitignore
    .split("\n")
    .filter((line) => !/^[#!]|^\s*$|\/\r?$/.test(line))
    .map((line) => line.split(/\[.*]|\\.|[^\w.~-]/).findLast(Boolean) ?? "");
  return new RegExp(texts.join("|").replaceAll(".", "\\.") || (texts.length > 0 ? "" : "^$."));
}

/** The files in the folder `target` whose names have one of these endings, and in the folders that it `reaches`. */
export async function list(
  { root, name }: Target,
  { endings = [""], reaches = (_folder: string): boolean => true },
  signal: AbortSignal,
  passedOver: PassedOver,
): Promise<Listing> {
  const { default: ignore } = await import("ignore");
  const fresh = (): Ignore => ignore({ ignorecase: false, allowRelativePaths: true });
  const listing: Listing = { files: [], misleadsRipgrep: false };
  let visits = 0;
  const start = name && `${name}/`;

  async function visit(folder: string, rules: Rules): Promise<void> {
    // Reading in this thread halves the work. The pauses let the rest of the program run.
    if (visits++ % 32 === 0) await setImmediate();
    signal.throwIfAborted();
    const entries = attempt(() => readdirSync(`${root}/${folder}`, { withFileTypes: true }));
    if (!entries) return void passedOver.unreadable.push(folder.slice(0, -1) || ".");
    const own = entries.find((entry) => entry.name === ".gitignore");
    if (own) {
      // Git follows no link to a .gitignore. Ripgrep does, stops at a byte that is not UTF-8, and has its own syntax.
      const text = own.isFile() ? attempt(() => readFileSync(`${root}/${folder}.gitignore`, "utf8")) : undefined;
      if (text === undefined || /\ufffd|^(?!#).*([{\t]|\[:)/m.test(text)) listing.misleadsRipgrep = true;
      rules = [{ folder, patterns: fresh().add(text ?? ""), clue: clueOf(text ?? "") }, ...rules];
    }
    if (folder.length < start.length) {
      const next = start.slice(0, start.indexOf("/", folder.length) + 1);
      // An ignored folder is searched when it is asked for by name.
      if (!isIgnored(rules, next) && !`/${next}`.endsWith("/.git/")) return enter(next, rules);
      listing.misleadsRipgrep = true;
      return visit(start, []);
    }
    const clues = rules.map(({ clue, folder: top }) => (clue.test(folder.slice(top.length)) ? /^/ : clue));
    for (const entry of entries) {
      const isFile = entry.isFile();
      const isWanted = !isFile || endings.some((ending) => entry.name.endsWith(ending));
      // Whether a .gitignore is a store's shows in the ignored files beside it, whatever their ending.
      if ((!isWanted && !own) || entry.name === ".git") continue;
      const path = folder + entry.name;
      if (!isFile && entry.isDirectory()) {
        if (!reaches(path)) continue;
        if (isIgnored(rules, `${path}/`)) passedOver.ignored.push(path);
        else await enter(`${path}/`, rules);
      } else if (clues.some((clue) => clue.test(entry.name)) && isIgnored(rules, path)) passedOver.ignored.push(path);
      else if (isFile && isWanted) listing.files.push(path);
      else if (entry.isSymbolicLink()) passedOver.links.push(path);
    }
  }

  /** A .gitignore higher up must not go on hiding the contents of a folder that a nearer one has brought back. */
  function enter(next: string, rules: Rules): Promise<void> {
    const lifted = rules.map((rule) => {
      const way = next.slice(rule.folder.length);
      if (!rule.patterns.test(way).ignored) return rule;
      const exception = `!/${way.replaceAll(/[\\*?[]/g, "\\$&")}`;
      return { ...rule, patterns: fresh().add(rule.patterns).add(exception) };
    });
    return visit(next, lifted);
  }

  await visit("", []);
  return listing;
}

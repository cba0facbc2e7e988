// Keeps the files that may not be read out of the results of `glob` and `grep`.
import { resolve } from "node:path";
import type { RunContext } from "../../tools/tool.js";
import { isDirectory } from "../files.js";
import { hideFromSearch } from "../workspace/search.js";
import { exists, once } from "./named-files.js";
import { locate } from "./path-pattern.js";
import type { Rule } from "./rules.js";

const NOTHING_FOUND = "no matches";
const ON_PAGING =
  /^\[(There is more\. Narrow the search, or use offset|The results end before that offset, at) \d+\.\]$/;
const ON_LEFT_OUT = /^(\[Not searched \([\w .]+\): )(.*?)(\.( Give one as path to search it\.)?\])$/;
// It is always added. To say that something was left out would let patterns spell out a secret, a letter at a time.
const NOTE = "[Files that the rules guard are never searched.]";
/** How many places in a line are tried as the end of its file's name. */
const MAX_READINGS = 20;

type Searched = { root: string; path: string };

/** Tells whether a file that a search comes upon is guarded. Undefined if the search is of one file, which was judged. */
async function guardFor(
  { root, path }: Searched,
  allRules: readonly Rule[],
): Promise<((file: string) => Promise<boolean>) | undefined> {
  if (!isDirectory(resolve(root, path))) return undefined;
  const searched = await locate(root, path);
  const rules: Rule[] = [];
  for (const rule of allRules) if (rule.list === "deny" || !(await rule.path!.mightMatch(searched))) rules.push(rule);
  return async (file) => {
    const place = await locate(root, file).catch(() => undefined);
    if (!place) return true;
    for (const rule of rules) if (await rule.path!.mightMatch(place)) return true;
    return false;
  };
}

/** Has the workspace's search leave guarded files out, so that they take no room and change no note. */
export async function guardSearch(
  call: RunContext & { callId: string },
  searched: Searched,
  rules: readonly Rule[],
): Promise<void> {
  const isGuarded = rules.length > 0 && (await guardFor(searched, rules));
  if (isGuarded) hideFromSearch(call, isGuarded);
}

/** Takes guarded files out of the text of any tool that is named `glob` or `grep`. */
export async function withoutGuardedFiles(
  { text, hasFailed }: { text: string; hasFailed: boolean },
  searched: Searched,
  rules: readonly Rule[],
): Promise<string | undefined> {
  const isGuarded = await guardFor(searched, rules);
  if (!isGuarded) return undefined;
  const verdictOn = once(async (file): Promise<"guarded" | "open" | "missing"> => {
    if (!file || !exists(resolve(searched.root, file))) return "missing";
    return (await isGuarded(file)) ? "guarded" : "open";
  });

  const kept: string[] = [];
  const remarks: string[] = [];
  for (const line of text.split("\n")) {
    // A name ends at a colon, or in a line of context at "-12-". It may hold either itself.
    const ends = [...line.matchAll(/:|-(?=\d+-)/g)].slice(0, MAX_READINGS).map(({ index }) => index);
    const files = [...ends.map((end) => line.slice(0, end)), line];
    const found = await Promise.all(files.map(verdictOn));
    if (found.includes("guarded")) continue;
    // A line whose file cannot be told is left out, unless it is the tool's own remark.
    const [, opening, list, closing] = ON_LEFT_OUT.exec(line) ?? [];
    if (found.includes("open") || (hasFailed && !/:\d+:/.test(line))) kept.push(line);
    else if (ON_PAGING.test(line)) remarks.push(line);
    else if (list) {
      const names: string[] = [];
      for (const name of list.split(", "))
        if ((await verdictOn(name.replace(/ and more$/, ""))) === "open") names.push(name);
      if (names.length > 0) remarks.push(opening + names.join(", ") + closing);
    }
  }
  return [kept.join("\n") || NOTHING_FOUND, ...remarks, NOTE].join("\n");
}

// Fills in the placeholders of a skill or a slash command.
import { dirname } from "node:path";
import type { PromptFile } from "./prompt-file.js";

// "$100", "$1.50", "$1M" and "$0/month" are prices.
const PLACEHOLDER =
  /\\?\$(?:ARGUMENTS\[\d+\]|\d(?![.,]?\d|(?:[kKMB]|\/(?:mo|month|yr|year))\b)|\{CLAUDE_(?:SKILL|PROJECT)_DIR\}|[a-zA-Z_]\w*)/g;
/** Code that has a `$1` of its own. */
const OWN_PARAMETERS = new RegExp(
  [
    /(?:```|~~~)(?:\w*(?:sql|SQL)|postgres|awk)\b[^]*?(?:```|~~~)/,
    // SQL in capitals, with the lines that continue it.
    /\b(?:SELECT|WHERE|VALUES|INSERT INTO|UPDATE \S+\s+SET)\b.*(?:(?<![;"`])\n(?:[ \t]+[^\s*-]|(?:FROM|AND|OR|ORDER|GROUP|LIMIT|OFFSET)\b).*)*/,
    // SQL in small letters is told from prose by its quotes.
    /(?<quote>["'`])\s*(?:select\s[^"'`]{1,500}?\sfrom|insert into|delete from|update \S+\s+set)\s[^]{0,2000}?\k<quote>/,
    /\bawk\b[^'\n]{0,80}(?:'.?'[^'\n]{0,80})?'[^']*'/,
    // A shell function, and a script's look at its own name or subcommand.
    /^(?<indent>[ \t]*)(?:function [\w-]+(?:\(\))?|[\w-]+ ?\(\)) ?\{(?:.*\}$|[^]{0,5000}?^\k<indent>\})/,
    /\bdirname "?\$0|\bcase "?\$1\b/,
    /\.replace(?:All)?\(\/.*/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gm",
);
const WORD = /"([^"]*)"(?!\S)|'([^']*)'(?!\S)|\S+/g;
const SHELL_COMMAND = /(?:^|\s)!`[^`\n]+`|^[ \t]*```!/m;
const NOT_RUN = 'The shell commands marked with "!" above have not been run. If you need their output, use your tools.';

/** One pass, so an argument that looks like a placeholder stays as it was typed. */
export function fillIn({ body, argumentHint, argumentNames, path }: PromptFile, typed: string, root: string): string {
  const words = [...typed.matchAll(WORD)].map(([word, double, single]) => double ?? single ?? word);
  const code = [...body.matchAll(OWN_PARAMETERS)];
  const isCode = (at: number): boolean => code.some(({ 0: text, index }) => at >= index && at < index + text.length);
  // Claude Code counts from $0. It once counted from $1, and the files that still do so announce their arguments.
  const placeholders = body.replaceAll(OWN_PARAMETERS, "").match(PLACEHOLDER) ?? [];
  const namesFirst = placeholders.some((one) => one === "$0" || one.startsWith("$ARGUMENTS["));
  const first = argumentHint && argumentNames.length === 0 && !namesFirst ? 1 : 0;
  const values = new Map([
    ...argumentNames.map((name, index) => [`$${name}`, words[index] ?? ""] as const),
    ...words.map((word, index) => [`$${index + first}`, word] as const),
    ...words.map((word, index) => [`$ARGUMENTS[${index}]`, word] as const),
    ["$ARGUMENTS", typed],
  ]);
  const folders = new Map([
    ["${CLAUDE_SKILL_DIR}", dirname(path)],
    ["${CLAUDE_PROJECT_DIR}", root],
  ]);

  const used = new Set<string>();
  const filled = body.replaceAll(PLACEHOLDER, (placeholder, at: number) => {
    if (/^\\\$(?:\d|ARGUMENTS)/.test(placeholder)) return placeholder.slice(1);
    if (/^\$\d/.test(placeholder) && isCode(at)) return placeholder;
    used.add(placeholder);
    return values.get(placeholder) ?? folders.get(placeholder) ?? placeholder;
  });
  const isPlaced = (_word: string, index: number): boolean =>
    ["ARGUMENTS", `ARGUMENTS[${index}]`, index + first, argumentNames[index]].some((name) => used.has(`$${name}`));
  // Nothing that was typed is lost, even if the file has no place for it.
  return [filled, SHELL_COMMAND.test(body) && NOT_RUN, !words.every(isPlaced) && `ARGUMENTS: ${typed}`]
    .filter(Boolean)
    .join("\n\n");
}

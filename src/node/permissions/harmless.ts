// Knows the everyday commands that only look at things, and so need no rule.
import type { Word } from "./script.js";

/** They print no file's content, so any argument will do. */
const OPEN_NO_FILE = /^(echo|printf|pwd|true|false|:|sleep|seq|basename|dirname|tr|which|type|whoami|uname|test|\[)$/;

/** By program: the arguments with which it writes, runs a program, or reads files that the command does not name. */
const READERS = new Map<string, RegExp | undefined>([
  ...["cat", "head", "tail", "nl", "tac", "cut", "cmp", "comm", "stat", "realpath", "readlink", "od"].map(
    (name) => [name, undefined] as const,
  ),
  ["cd", /^-/],
  ["ls", /^(-\w*L|--de)/],
  ["date", /^(?!\+|-[uIR]$)/],
  ["wc", /^--f/],
  ...["md5sum", "sha1sum", "sha256sum", "file"].map((name) => [name, /^-/] as const),
  ["tree", /^(?!-[adfFLI]+$|--dirsfirst$)-/],
  ["du", /^(-\w*[LX]|--(f|de|exclude-))/],
  ["diff", /^(?!-[uqwbBi]+$|-U\d*$)-/],
  ["sort", /^(?![-][bdfghnrsuV]*([kt].*)?$)-/],
  ["uniq", /^(?!-[cdiu]+$)/],
  ["grep", /^(-\w*[Rdf]|--(de|di|file(=|$)|exclude-f))/],
  ["rg", /^(-\w*[Lfz]|--(pre|hostname|search-zip|follow|file(=|$)|ignore-file))/],
  ["find", /^-(exec|ok|delete|fprint|fls|files0|follow|L$)/],
]);
const GIT_READERS =
  /^(status|log|diff|show|blame|rev-(parse|list)|ls-(files|tree)|check-ignore|shortlog|describe|merge-base)$/;
// Git takes any unambiguous start of a long option.
const GIT_RISKS = /^(--(ou|ext|textc|no-ind|cont|show-sig|help|exclude-[fp]|ignore-revs)|-[OX])/;
const GIT_LISTS =
  /^(branch( (-[arv]+|--(all|show-current)))*|(branch( -[arv]+)*|tag) (-l|--(list|contains|(no-)?merged))( [^-\s]\S*)?|tag|remote( -v| get-url \w+)?|(stash|worktree) list|reflog( -\d+)?|config( --get)? user\.(name|email))$/;
const SED_PRINTS = /^((\d+|\$|\/[^/\\[\n]*\/)(,(\+?\d+|\$|\/[^/\\[\n]*\/))?p(; ?|$))+$/;

/** `git -C app status` is `cd app`, and then `git status`. */
export function gitInFolder([git, option, folder, ...rest]: readonly Word[]): [cd: Word[], git: Word[]] | undefined {
  if (git?.value !== "git" || option?.value !== "-C" || !folder?.isKnown || rest[0]?.value === "-C") return undefined;
  return [
    [{ value: "cd", isKnown: true }, folder],
    [git, ...rest],
  ];
}

/** Whether the program, with these options, changes nothing. Which files it may be given is judged apart. */
export function isHarmless([program, ...args]: readonly Word[]): boolean {
  if (!program?.isKnown) return false;
  const steps = gitInFolder([program, ...args]);
  if (steps) return steps.every(isHarmless);
  const values = args.map(({ value }) => value);
  const opensNone = OPEN_NO_FILE.test(program.value);
  // A variable may hold a secret or an option, and braces may spell either. An exit status may be part of a file's name.
  const unknown = args.flatMap(({ value, isKnown }) =>
    isKnown ? [] : opensNone ? value.replaceAll("$?", "0") : value,
  );
  if (unknown.some((value) => /[$`{(…]|^-(?!-(include|exclude)=)|^\.\*|\/\.\*/.test(value))) return false;
  if (opensNone) return true;
  // The home of another user is not looked up.
  if (values.some((value) => /^~[^/]/.test(value))) return false;
  if (/^(set( -[eux]+| -[eux]*o pipefail)+|command -v [\w.-]+)$/.test([program.value, ...values].join(" ")))
    return true;
  if (program.value === "git") {
    const rest = values.slice(values[0] === "--no-pager" ? 1 : 0);
    return GIT_LISTS.test(rest.join(" ")) || (GIT_READERS.test(rest[0] ?? "") && !rest.some((v) => GIT_RISKS.test(v)));
  }
  if (program.value === "sed")
    return values[0] === "-n" && SED_PRINTS.test(values[1] ?? "") && !values.slice(1).some(isOption);
  // Alone, it goes to the home directory.
  if (program.value === "cd" && args.length !== 1) return false;
  return READERS.has(program.value) && !values.some((value) => READERS.get(program.value)?.test(value));
}

export const readsItsOperands = ([program]: readonly Word[]): boolean => READERS.has(program!.value);

export const opensNoFile = ([program]: readonly Word[]): boolean => OPEN_NO_FILE.test(program!.value);

export const isOption = (value: string): boolean => value.startsWith("-");

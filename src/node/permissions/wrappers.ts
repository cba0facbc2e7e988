// Knows the common commands that run other commands, such as `timeout`, `xargs` and `bash -c`.
import { basename } from "node:path";
import type { Word } from "./script.js";

export interface Unwrapped {
  /** The wrapper's own words. Undefined if the command is no wrapper. */
  own?: Word[];
  /** The variables that it sets for `commands`. */
  assignments?: Word[];
  commands?: Word[][];
  /** A script that it runs. */
  source?: string;
  changesDirectory?: boolean;
  /** Why what it runs cannot be told. */
  doubt?: string;
}

/** Options that stand alone, options that take the next word, and how many other words precede the command. */
interface Syntax {
  flags?: RegExp;
  withValue?: RegExp;
  operands?: number;
}

// With an option that is not listed, nobody can say where the command starts.
const WRAPPERS = new Map<string, Syntax>([
  ["builtin", {}],
  ["busybox", {}],
  ["command", { flags: /^-p$/ }],
  ["doas", { flags: /^-n$/, withValue: /^-u$/ }],
  ["env", { flags: /^(-i?|--ignore-environment|--unset=.*)$/, withValue: /^-u$/ }],
  ["exec", { flags: /^-[cl]$/ }],
  ["flock", { flags: /^-[nsx]$/, withValue: /^-w$/, operands: 1 }],
  ["ionice", { flags: /^-[cn]\d$/, withValue: /^-[cn]$/ }],
  ["nice", { flags: /^(-n?-?\d+|--adjustment=.*)$/, withValue: /^-n$/ }],
  ["nohup", {}],
  ["setsid", { flags: /^(-[fw]|--fork|--wait)$/ }],
  ["stdbuf", { flags: /^-[ioe].+$/, withValue: /^-[ioe]$/ }],
  ["sudo", { flags: /^-[EHn]+$/, withValue: /^-[ug]$/ }],
  ["time", { flags: /^-[pv]$/, withValue: /^-f$/ }],
  [
    "timeout",
    { flags: /^(-v|--foreground|--preserve-status|--(signal|kill-after)=.*)$/, withValue: /^-[sk]$/, operands: 1 },
  ],
  ["xargs", { flags: /^(-[0rt]+|--null|--no-run-if-empty|-[nLP]\d+|-[Id].+)$/, withValue: /^-[nLPId]$/ }],
]);
const SHELLS = /^(ba|da|a)?sh$/;
/** They run text or programs in ways that are not followed here. */
const OPAQUE =
  /^(zsh|ksh|fish|csh|tcsh|su|watch|parallel|chroot|trap|alias|let|mapfile|readarray|compgen|enable|hash)$/;
export const ANY_WORDS: Word = { value: "…", isKnown: false };

export function unwrap(words: Word[]): Unwrapped {
  const [program, ...args] = words as [Word, ...Word[]];
  if (!program.isKnown) return { doubt: `only the shell can tell what program ${program.value} is` };
  const name = basename(program.value).toLowerCase();
  const doubt = { doubt: `what ${name} would run cannot be told` };
  const areArgsKnown = args.every(({ isKnown }) => isKnown);

  if (/^(cd|pushd|popd)$/.test(name)) return { changesDirectory: true };
  if (/^(source|\.)$/.test(name)) return { changesDirectory: true, ...(!isScriptFile(args[0]) && doubt) };
  if (OPAQUE.test(name)) return doubt;
  // These take the name of a variable, and run any substitution that is written in its subscript.
  if (name === "printf") return args[0] && (!args[0].isKnown || args[0].value.startsWith("-v")) ? doubt : {};
  if (/^(test|\[)$/.test(name)) return !areArgsKnown || args.some(({ value }) => value === "-v") ? doubt : {};
  if (name === "wait" && args.every(({ value }) => value === "$!")) return {};
  if (/^(read|declare|typeset|local|export|readonly|unset|wait)$/.test(name))
    return args.some(({ value, isKnown }) => !isKnown || value.includes("[")) ? doubt : {};
  if (name === "eval") return areArgsKnown ? { own: words, source: args.map(({ value }) => value).join(" ") } : doubt;
  if (name === "find") return { ...unwrapFind(words), ...(!areArgsKnown && doubt) };
  if (SHELLS.test(name)) return unwrapShell(words) ?? doubt;
  if (name === "command" && /^-[vV]$/.test(args[0]?.value ?? "")) return {};
  const syntax = WRAPPERS.get(name);
  return syntax ? (unwrapPrefix(name, syntax, words) ?? doubt) : {};
}

function unwrapPrefix(name: string, { flags, withValue, operands = 0 }: Syntax, words: Word[]): Unwrapped | undefined {
  let next = 1;
  for (let option; (option = words[next]?.value)?.startsWith("-"); next++) {
    if (option === "--") {
      next++;
      break;
    }
    if (withValue?.test(option)) next++;
    else if (!flags?.test(option)) return undefined;
  }
  const own = words.slice(0, next + operands);
  let rest = words.slice(own.length);
  if (own.some(({ isKnown }) => !isKnown) || rest[0]?.value.startsWith("-")) return undefined;
  if (rest.length === 0) return {};
  if (name === "xargs") rest = withInput(own, rest);
  const start = /^(env|sudo)$/.test(name)
    ? rest.findIndex(({ value, isKnown }) => !isKnown || !value.includes("="))
    : 0;
  return start < 0 ? {} : { own, assignments: rest.slice(0, start), commands: [rest.slice(start)] };
}

/** `xargs` adds words from its input, or with `-I` puts them in place of a placeholder. */
function withInput(own: Word[], command: Word[]): Word[] {
  const placeholders = own.flatMap(({ value }, index) =>
    value.startsWith("-I") ? value.slice(2) || (own[index + 1]?.value ?? "") : [],
  );
  return [...placeholders.reduce(withPlaceholder, command), ANY_WORDS];
}

const withPlaceholder = (words: Word[], placeholder: string): Word[] =>
  words.map((word) => (word.value.includes(placeholder) ? { ...word, isKnown: false } : word));

/** Not an option, and not a stream that the command itself may fill. */
const isScriptFile = (word?: Word): boolean => Boolean(word?.isKnown && !/^([-+]|\/dev\/|\/proc\/)/.test(word.value));

/** A shell that runs a file is a program like any other. One that reads its input could run anything. */
function unwrapShell(words: Word[]): Unwrapped | undefined {
  const firstOperand = words.findIndex(({ value }, index) => index > 0 && !/^-[ceux]+$/.test(value));
  const operand = words[firstOperand];
  if (!operand || !isScriptFile(operand)) return undefined;
  const hasSource = words.slice(1, firstOperand).some(({ value }) => value.includes("c"));
  if (!hasSource) return {};
  // Other shells split a script into commands differently than bash at these.
  const isMisread = basename(words[0]!.value) !== "bash" && /&>|\$'/.test(operand.value);
  return { own: words, source: operand.value, ...(isMisread && { doubt: "it gives bash's syntax to another shell" }) };
}

function unwrapFind(words: Word[]): Unwrapped {
  const commands: Word[][] = [];
  let open: Word[] | undefined;
  let changesDirectory = false;
  for (const word of words) {
    if (open && (word.value === ";" || (word.value === "+" && open.at(-1)?.value === "{}"))) open = undefined;
    else if (open) open.push(word);
    else if (/^-(exec|ok)(dir)?$/.test(word.value)) {
      commands.push((open = []));
      changesDirectory ||= word.value.endsWith("dir");
    }
  }
  const runs = commands.filter(({ length }) => length > 0).map((command) => withPlaceholder(command, "{}"));
  return runs.length > 0 ? { own: words, commands: runs, changesDirectory } : {};
}

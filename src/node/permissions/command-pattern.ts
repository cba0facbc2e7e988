// The pattern of a `Bash(...)` rule, and how it is matched against the words of one command.
import { basename, resolve } from "node:path";
import { isOption } from "./harmless.js";
import { withoutVariables } from "./named-files.js";
import type { Word } from "./script.js";
import { matchesWildcards } from "./wildcards.js";

// No argument can hold a NUL, so `"a b"` is never taken for two words.
const BETWEEN_WORDS = "\0";
/** Stands for a word that only the shell can work out. Nothing but a wildcard matches it. */
const UNKNOWN = "\u0001";

const MAX_LEADING_OPTIONS = 50;

const WORD = /(?:'[^']*'|"(?:[^"$`\\]|\\.|\$(?=["|)\s]))*"|\\.|[^\s'"\\|&;<>()$`])+/gs;
const QUOTING = /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)/gs;
const SYNONYMS = new Map(Object.entries({ "--recursive": "-r", "-R": "-r", "--force": "-f" }));

export class CommandPattern {
  readonly #words: string[];
  /** The pattern as it stands, with `:*` meaning a colon and then anything. */
  readonly #asWritten: string;

  constructor(pattern: string | string[]) {
    this.#words = typeof pattern === "string" ? readWords(pattern) : pattern;
    this.#asWritten = [pattern].flat().join(" ");
  }

  get isExact(): boolean {
    return !this.#words.some((word) => word.includes("*"));
  }

  /** For allowing: whether it matches, whatever the unknown words turn out to be. */
  surelyMatches(words: readonly Word[]): boolean {
    if (words.some(({ value }) => this.#climbsOut(value)) || this.#reachesPastFolder(words)) return false;
    const text = words.map(({ value, isKnown }) => (isKnown ? value : UNKNOWN)).join(BETWEEN_WORDS);
    return this.#forms(BETWEEN_WORDS).some((form) => matchesWildcards(form, text));
  }

  /** For restricting, so it is generous: `rm` also matches `/bin/rm`, and `deploy:*` also `deploy:live`. */
  matchesAsWritten(words: readonly Word[]): boolean {
    const forms = [...this.#forms(" "), this.#asWritten];
    return spellings(words).some((text) => forms.some((form) => matchesWildcards(form, text)));
  }

  /** For restricting: whether an unknown word could make it match, or options hide it, as in `git -C app push`. */
  mightMatch(words: readonly Word[], root: string): boolean {
    const firstUnknown = words.findIndex(({ isKnown }) => !isKnown);
    const [head = ""] = this.#words.join(" ").split("*");
    const known = firstUnknown > 0 ? spellings(words.slice(0, firstUnknown)) : [];
    if (known.some((text) => `${text} `.startsWith(head) || head.startsWith(`${text} `))) return true;

    if (this.matchesRespelt(words, root, true)) return true;

    const [program, option] = words;
    if (!option?.value.startsWith("-") || !spellings([program!]).includes(this.#words[0]!)) return false;
    // An option may have a value, so the subcommand is any word that follows an option or that value.
    const isOptionAt = (index: number): boolean => isOption(words[index]!.value);
    for (let next = 2; next < words.length && (isOptionAt(next - 1) || isOptionAt(next - 2)); next++) {
      const rest = words.slice(next);
      if (next > MAX_LEADING_OPTIONS || !rest[0]!.isKnown || this.matchesAsWritten([program!, ...rest])) return true;
    }
    return false;
  }

  /** What it says of the wrapped command, if it spells out the wrapper: `CI=1 npm test:*` gives `npm test:*`. */
  after(wrapper: readonly Word[]): CommandPattern | undefined {
    const rest = this.#words.slice(wrapper.length);
    const isSpeltOut = wrapper.every(({ value, isKnown }, index) => isKnown && value === this.#words[index]);
    return isSpeltOut && rest.length > 0 && !rest[0]!.includes("*") ? new CommandPattern(rest) : undefined;
  }

  /** `./scripts/*` is about that folder, which `./scripts/../x` leaves. */
  #climbsOut(value: string): boolean {
    return this.#words.some((word) => {
      const [folder] = /^[^*]*\/(?=.*\*)/.exec(word) ?? [];
      return folder && value.startsWith(folder) && value.slice(folder.length).split("/").includes("..");
    });
  }

  /** Nor is `rm build/*` about `rm build/a src`, though a wildcard may otherwise stand for several words. */
  #reachesPastFolder(words: readonly Word[]): boolean {
    if (!this.#words.slice(1).some((word) => /\/.*\*/.test(word))) return false;
    const isFlag = (value: string): boolean => /^(-\w\w?|--[\w-]*)$/.test(value);
    return words.some(({ value }) => !isFlag(value) && !this.#words.some((word) => matchesWildcards(word, value)));
  }

  /**
   * For restricting: whether it is the same command with its options in another order or place, or with a path spelt in
   * another way. With `amongOthers`, further operands may come before and between those of the pattern.
   */
  matchesRespelt([program, ...args]: readonly Word[], root: string, amongOthers = false): boolean {
    const [name = "", ...rest] = this.#words;
    if (!spellings([program!]).includes(name)) return false;
    const values = args.map(({ value }) => value);
    const given = new Set(values.filter(isOption).flatMap((value) => [value, ...singleOptions(value)]));
    const options = rest.filter(isOption);
    const has = (option: string): boolean =>
      [...given].some((value) => matchesWildcards(option, value)) ||
      (!option.includes("=") && singleOptions(option.replace(/\*$/, "")).every((single) => given.has(single)));
    if (!options.every(has)) return false;

    const wanted = rest.filter((word) => !isOption(word) && word !== "*");
    const operands = values.filter((value) => !isOption(value));
    const place = (path: string): string => resolve(root, withoutVariables(path));
    const isSame = (word: string, value: string): boolean =>
      matchesWildcards(word, value) || (!word.startsWith("/*") && matchesWildcards(place(word), place(value)));
    // With neither options nor a path, `git push *` is not about `git stash push`, nor `git push` about `git push a`.
    const isLoose = options.length > 0 || wanted.some((word) => /[./~]/.test(word));
    if (!isLoose) return !this.isExact && rest.indexOf("*") === wanted.length && startsAlike();
    if (!amongOthers) return startsAlike() && (!this.isExact || operands.length === wanted.length);
    let found = 0;
    for (const value of operands) if (found < wanted.length && isSame(wanted[found]!, value)) found++;
    return found === wanted.length;

    function startsAlike(): boolean {
      return wanted.every((word, index) => index < operands.length && isSame(word, operands[index]!));
    }
  }

  /** A last word of `*` may also match nothing. */
  #forms(separator: string): string[] {
    const words = this.#words;
    return (words.at(-1) === "*" ? [words, words.slice(0, -1)] : [words]).map((form) => form.join(separator));
  }
}

/** `-rf` is `-r` and `-f`. A longer word, such as `-delete`, is likelier to be one option. */
const singleOptions = (word: string): string[] =>
  (/^-[a-z]{2,4}$/i.test(word) ? Array.from(word.slice(1), (letter) => `-${letter}`) : word.split("=", 1)).map(
    (option) => SYNONYMS.get(option) ?? option,
  );

/** For restricting what is no plain command, such as `curl * | sh`: whether the script has that text, however spaced. */
export const hasText = (source: string, pattern: string): boolean =>
  matchesWildcards(`* ${spaced(pattern.replaceAll(":*", " *"))} *`, ` ${spaced(source)} `);

const spaced = (text: string): string =>
  text
    .replaceAll(/['"]|\\\n/g, "")
    .replaceAll(/\$\{(\w+)\}/g, "$$$1")
    .replaceAll(/[|&;<>()`]/g, " $& ")
    .replaceAll(/\s+/g, " ")
    .trim();

/** Whether a pattern is one command with no variable, and so can be matched word by word. */
export const isPlain = (pattern: string): boolean => !/[^ \t]/.test(pattern.replace(WORD, ""));

function readWords(pattern: string): string[] {
  if (/^[\w-]+:(?!\*$)/.test(pattern)) throw new Error("it must start with a command, and `:*` can only end it");
  const text = pattern.replace(/:\*$/, " *");
  if (/\*,\s/.test(text)) throw new Error("it lists several commands, so write a rule for each");
  const unquote = (_: string, single = "", double = "", escaped = ""): string =>
    single + double.replaceAll(/\\([$`"\\])/g, "$1") + escaped;
  const words = text.match(WORD)!.map((word) => word.replace(QUOTING, unquote));
  if (words.every((word) => word === "*")) throw new Error("it names no command. For every command, write Bash");
  return words;
}

/** The command as it is, and with its program's bare name, which some file systems find in any case. */
function spellings(words: readonly Word[]): string[] {
  const [program = "", ...args] = words.map(({ value }) => value);
  return [program, basename(program).toLowerCase()].map((name) => [name, ...args].join(" "));
}

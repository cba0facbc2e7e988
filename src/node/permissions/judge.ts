// Judges one call against the rules.
import { dirname, join, resolve } from "node:path";
import type { ToolInfo } from "../../tools/tool.js";
import { attempt, isObject, shorten } from "../../util/text.js";
import { CommandPattern, hasText } from "./command-pattern.js";
import { isHarmless, opensNoFile, readsItsOperands } from "./harmless.js";
import {
  exists,
  FileFinder,
  filesBelow,
  SHOW_NO_CONTENT,
  withHome,
  withoutVariables,
  type NamedFile,
} from "./named-files.js";
import { isInsideRoot, locate, locator, namesOf, type Place } from "./path-pattern.js";
import { fieldOf, FILE_TOOLS, isAbout, isAboutSubagent, isForEveryCall, type Rule } from "./rules.js";
import { everyCommand, readScript, type Command, type Script, type Word } from "./script.js";
import { isProtected, isSecret } from "./sensitive.js";
import { matchesWildcards } from "./wildcards.js";
import { ANY_WORDS } from "./wrappers.js";

const MAX_QUOTED_CHARS = 200;
const MAX_RULES_SHOWN = 20;
/** They change only how a command is run, and so need no rule of their own. */
const PLAIN_WRAPPERS = /^(timeout|time|nice|nohup|stdbuf)$/;

/** A reason why a call may not simply run. */
export interface Objection {
  list: "deny" | "ask";
  reason: string;
}

/** What the parts of one script are judged with. */
interface Scene {
  root: string;
  script: Script;
  finder: FileFinder;
  placeOf: (path: string) => Promise<Place>;
  /** A rule allows every command, or this very script. */
  allowsAll: boolean;
}

export const rootOf = ({ metadata }: ToolInfo): string =>
  typeof metadata?.directory === "string" ? resolve(metadata.directory) : process.cwd();

export const isSearch = ({ name }: ToolInfo): boolean => /^(glob|grep)$/i.test(name);

/** The path that a call of a file tool names. */
export function pathOf(tool: ToolInfo, input: unknown): string | undefined {
  if (!FILE_TOOLS.has(tool.name.toLowerCase()) || !isObject(input)) return undefined;
  // The model may send a field that the tool does not have, to be judged by that one.
  const field = ["file_path", "path"].find((name) => tool.inputFields.includes(name));
  const path = field && (input[field] || (isSearch(tool) ? "." : undefined));
  return typeof path === "string" ? path : undefined;
}

export const commandOf = ({ name }: ToolInfo, input: unknown): string | undefined =>
  name.toLowerCase() === "bash" && isObject(input) && typeof input.command === "string" ? input.command : undefined;

const quote = (text: string): string => `\`${shorten(text, MAX_QUOTED_CHARS)}\``;
const quoteWords = (words: readonly Word[]): string => quote(words.map(({ value }) => value).join(" "));
const ask = (reason: string): Objection => ({ list: "ask", reason });

function objectionOf({ list, text }: Rule, subject: string): Objection {
  return list === "deny"
    ? { list, reason: `the rule ${text} forbids ${subject}.` }
    : ask(`The rule ${text} asks about ${subject}.`);
}

export class Judge {
  readonly #allowing: Rule[];
  /** Those of `deny`, and then those of `ask`. */
  readonly #restricting: Rule[];

  /** If set, whatever no rule restricts may run. */
  readonly #onlyRestricts: boolean;

  constructor(rules: readonly Rule[], onlyRestricts = false) {
    this.#onlyRestricts = onlyRestricts;
    this.#allowing = rules.filter(({ list }) => list === "allow");
    this.#restricting = rules.filter(({ list }) => list !== "allow");
  }

  async objectionsTo(tool: ToolInfo, input: unknown, prefixes: readonly string[] = []): Promise<Objection[]> {
    const restricting = this.#restricting.filter((rule) => isAbout(rule, tool.name));
    const allowing = this.#allowing.filter((rule) => isAbout(rule, tool.name));
    const coversEveryCall = (rule: Rule): boolean =>
      isAbout(rule, tool.name) ? isForEveryCall(rule) : isAboutSubagent(rule, tool);
    const needsNoRule = this.#onlyRestricts || tool.readOnly || tool.metadata?.needsPermission === false;
    const isAllowed = needsNoRule || this.#allowing.some(coversEveryCall);
    const objections = [
      ...this.#restricting.filter(coversEveryCall).map((rule) => objectionOf(rule, tool.name)),
      ...restricting.filter((rule) => matchesValue(rule, tool, input)).map((rule) => objectionOf(rule, "this call")),
    ];

    const command = commandOf(tool, input);
    if (command !== undefined)
      return [...objections, ...(await this.#judgeScript(command, rootOf(tool), isAllowed, prefixes))];
    const path = pathOf(tool, input);
    if (path !== undefined) {
      const place = await locate(rootOf(tool), path);
      // An edit shows the text around its change.
      const use = {
        path,
        mayShow: /^(read|grep|edit)$/i.test(tool.name),
        mayChange: /^(edit|write)$/i.test(tool.name),
      };
      objections.push(...(await this.#restrictionsOn(tool.name, place, path)), ...(await this.#cautions(use, place)));
      if (isAllowed || (await this.#isPathAllowed(tool.name, place))) return objections;
      return [...objections, ask(`No rule allows ${tool.name} of ${quote(path)}.`)];
    }
    for (const rule of restricting)
      if (rule.script || rule.path) objections.push(ask(`The rule ${rule.text} cannot be checked for this input.`));
    if (isAllowed || allowing.some((rule) => matchesValue(rule, tool, input))) return objections;
    return [...objections, ask(`No rule allows this call of ${tool.name}.`)];
  }

  /** What the model may use instead. A saved command may hold a password, so no rule with a value in it is shown. */
  allowedUsesOf({ name }: ToolInfo): string {
    const texts = this.#allowing.filter((rule) => isAbout(rule, name)).map(({ text }) => text);
    const plain = texts.filter((text) => /^[\w ./:*()-]{1,60}$/.test(text) && !/ -\w|--\S+ [^*]|:[^*].*:/.test(text));
    return plain.length > 0 ? ` Among the rules that allow: ${plain.slice(0, MAX_RULES_SHOWN).join(", ")}.` : "";
  }

  /** The rules with a path that restrict this file tool. What may not be read may not be changed either. */
  pathRulesFor(toolName: string): Rule[] {
    return this.#restricting.filter(
      (rule) => rule.path && (isAbout(rule, toolName) || (rule.tool === "read" && rule.list === "deny")),
    );
  }

  /** The rules whose files are taken out of a search's results. For `grep`, one more stands for files with secrets. */
  async rulesForSearch(tool: ToolInfo, path: string): Promise<Rule[]> {
    const rules = this.pathRulesFor(tool.name);
    if (this.#onlyRestricts || tool.name.toLowerCase() !== "grep") return rules;
    const { paths, isWhole } = await filesBelow(rootOf(tool), path);
    if (isWhole && !paths.some(isSecret)) return rules;
    const mightMatch = (place: Place): Promise<boolean> => this.#isClosedSecret(place);
    return [...rules, { text: "secrets", list: "ask", tool: "read", path: { mightMatch, surelyMatches: mightMatch } }];
  }

  /** Only a rule that itself names such files opens one: `Read(.env*)` does, and `Read(**)` does not. */
  async #isClosedSecret(place: Place): Promise<boolean> {
    if (!namesOf(place).some(isSecret)) return false;
    for (const { text, path } of this.#allowing)
      if (path && isSecret(text.replaceAll(/^[^(]*\(|\)\s*$|\*/g, "")) && (await path.surelyMatches(place)))
        return false;
    return true;
  }

  /** What asks although no rule restricts it. */
  async #cautions({ path, mayShow, mayChange, isBelow }: NamedFile, place: Place): Promise<Objection[]> {
    if (this.#onlyRestricts) return [];
    // To remove a build folder is no change of settings, whatever was copied into it.
    if (mayChange && namesOf(place).some((name) => isProtected(name) && !(isBelow && name.includes("/"))))
      return [ask(`A change to ${quote(path)} can alter what later runs or is allowed.`)];
    return mayShow && (await this.#isClosedSecret(place)) ? [ask(`${quote(path)} usually holds secrets.`)] : [];
  }

  async #restrictionsOn(toolName: string, place: Place, path: string): Promise<Objection[]> {
    const objections: Objection[] = [];
    for (const rule of this.pathRulesFor(toolName))
      if (await rule.path!.mightMatch(place)) objections.push(objectionOf(rule, quote(path)));
    return objections;
  }

  async #isPathAllowed(toolName: string, place: Place): Promise<boolean> {
    for (const rule of this.#allowing.filter((candidate) => isAbout(candidate, toolName)))
      if (rule.path ? await rule.path.surelyMatches(place) : isInsideRoot(place)) return true;
    return false;
  }

  async #judgeScript(
    source: string,
    root: string,
    allowsEvery: boolean,
    prefixes: readonly string[],
  ): Promise<Objection[]> {
    const isRestricted = this.#restricting.some((rule) =>
      ["bash", "read", "write"].some((name) => isAbout(rule, name)),
    );
    const script = await readScript(source);
    const allowsAll = allowsEvery || this.#allowing.some((rule) => rule.script === source.trim());
    const scene = { root, script, allowsAll, finder: new FileFinder(root), placeOf: locator(root) };
    const patterns = this.#allowing.flatMap(({ command }) => command ?? []);
    patterns.push(...prefixes.map((prefix) => new CommandPattern([...prefix.split(" "), "*"])));

    // A long script repeats itself, and the same words in the same folders get the same verdict.
    const verdicts = new Map<string, { objections: Objection[]; isHarmless: boolean }>();
    const harmless = new Set<readonly Word[]>();
    for (const { words } of everyCommand(script.commands)) {
      const key = JSON.stringify([scene.finder.folders.size, scene.finder.isLost, words]);
      if (!verdicts.has(key)) verdicts.set(key, await this.#judgeCommand(words, scene));
      if (verdicts.get(key)!.isHarmless) harmless.add(words);
    }
    const notAllowed = allowsAll ? [] : script.commands.flatMap((command) => notAllowedIn(command, patterns, harmless));
    const objections = [
      ...this.#restricting
        .filter((rule) => rule.script && !rule.command && hasText(source, rule.script))
        .map((rule) => objectionOf(rule, quote(source))),
      ...[...verdicts.values()].flatMap((verdict) => verdict.objections),
      ...(allowsAll && !isRestricted ? [] : script.doubts).map((doubt) =>
        ask(`The command cannot be checked: ${doubt}.`),
      ),
      ...notAllowed.map((words) => ask(`No rule allows ${quoteWords(words)}.`)),
    ];
    for (const { path, reads, writes } of script.redirections) {
      for (const toolName of [...(reads ? ["read"] : []), ...(writes ? ["write"] : [])])
        objections.push(...(await this.#judgeRedirection(toolName, path, scene)));
    }
    return objections;
  }

  async #judgeCommand(words: Word[], scene: Scene): Promise<{ objections: Objection[]; isHarmless: boolean }> {
    const { root, finder, placeOf } = scene;
    const objections = this.#restricting.flatMap((rule) => {
      if (rule.command?.matchesAsWritten(words) || rule.command?.matchesRespelt(words, root))
        return objectionOf(rule, quoteWords(words));
      const mightMatch = rule.command?.mightMatch(words, root);
      return mightMatch ? ask(`The rule ${rule.text} may apply to ${quoteWords(words)}.`) : [];
    });
    const { files, isWhole, writes } = await finder.filesOf(words);
    const isSpeltOut = this.#allowing.some(({ command }) => command?.isExact && command.surelyMatches(words));
    let staysInside = isWhole;
    for (const file of files) {
      // A loop of links leads to no file, and must not stop `ls *`, or the `rm` that mends it.
      const place = await placeOf(file.path).catch(() => undefined);
      if (!place) continue;
      staysInside &&= isInsideRoot(place) || place.written === "/dev/null";
      objections.push(...(await this.#cautions({ ...file, mayShow: file.mayShow && !isSpeltOut }, place)));
      // Only the program knows whether it opens the file, so this asks and does not deny.
      for (const rule of [...this.pathRulesFor("read"), ...(file.mayChange ? this.pathRulesFor("write") : [])])
        if (await rule.path!.mightMatch(place))
          objections.push(ask(`The command reaches ${quote(file.path)}, which the rule ${rule.text} guards.`));
        else if (file.listsOnly && (await rule.path!.mightMatchBelow?.(place)))
          objections.push(ask(`${quote(file.path)} has too many files to check against the rule ${rule.text}.`));
      if (file.listsOnly === "some" && file.mayShow && !isSpeltOut && !this.#onlyRestricts)
        objections.push(ask(`${quote(file.path)} has too many files to check for secrets.`));
    }
    const changes = writes || files.some(({ mayChange }) => mayChange);
    const hidden =
      words.find(({ value, isKnown }) => !isKnown && /[$`]/.test(withoutVariables(value))) ??
      words.find((word) => word === ANY_WORDS && (changes || !SHOW_NO_CONTENT.test(words[0]!.value)));
    if (hidden && (changes || readsItsOperands(words)) && this.pathRulesFor(changes ? "write" : "read").length > 0)
      objections.push(ask(`Only the shell can tell whether a rule guards ${quote(hidden.value)}.`));

    if (!isHarmless(words)) return { objections, isHarmless: false };
    // A rule that restricts every read would mean little if `cat` needed no rule.
    const restrictsReads = this.#restricting.some((rule) => rule.tool === "read" && isForEveryCall(rule));
    if (restrictsReads && files.some(({ mayShow }) => mayShow)) staysInside = false;
    for (const folder of opensNoFile(words) ? [] : finder.folders)
      staysInside &&= isInsideRoot(await placeOf(folder)) && !(words[0]!.value === "git" && isInBare(root, folder));
    return { objections, isHarmless: staysInside };
  }

  /** A redirection is judged as a call of `read` or `write` would be. */
  async #judgeRedirection(
    toolName: string,
    { value, isKnown }: Word,
    { script: { changesDirectory }, finder, placeOf, allowsAll }: Scene,
  ): Promise<Objection[]> {
    const subject = `the redirection ${toolName === "read" ? "from" : "to"} ${quote(value)}`;
    const place = await placeOf(withHome(value));
    const blanket = this.#restricting.filter((rule) => isForEveryCall(rule) && isAbout(rule, toolName));
    const objections = blanket.map((rule) => objectionOf(rule, subject));
    objections.push(...(await this.#restrictionsOn(toolName, place, value)));
    const use = { path: value, mayShow: toolName === "read", mayChange: toolName === "write" };
    const path = withoutVariables(value);
    for (const folder of path.startsWith("/") ? ["."] : finder.folders)
      objections.push(...(await this.#cautions(use, await placeOf(folder === "." ? path : `${folder}/${path}`))));
    // /proc and /dev look different to the shell than to this process, and its HOME may too.
    const isElsewhere = value.startsWith("~") || /^\/(proc|dev)\//.test(place.written);
    if (!isKnown || isElsewhere || (changesDirectory && !value.startsWith("/"))) {
      const matters = !allowsAll || this.pathRulesFor(toolName).length > 0;
      return matters ? [...objections, ask(`Only the shell can tell where ${subject} leads.`)] : objections;
    }
    const isAllowed =
      allowsAll || (toolName === "read" && isInsideRoot(place)) || (await this.#isPathAllowed(toolName, place));
    return isAllowed ? objections : [...objections, ask(`No rule allows ${subject}.`)];
  }
}

/** Any folder with a HEAD may be a repository to git, with a configuration that runs programs. */
function isInBare(root: string, folder: string): boolean {
  const path = resolve(root, folder);
  if (exists(join(path, "HEAD"))) return true;
  return path.length > root.length && isInBare(root, dirname(path));
}

/** The parts of a command that no pattern allows. A wrapper and what it runs each need one, unless one spells out both. */
function notAllowedIn(
  { words, wrapper, runs }: Command,
  patterns: readonly CommandPattern[],
  harmless: ReadonlySet<readonly Word[]>,
): Word[][] {
  const allows = (some: Word[]): boolean => patterns.some((pattern) => pattern.surelyMatches(some));
  if (!wrapper) return harmless.has(words) || allows(words) ? [] : [words];
  if (patterns.some((pattern) => pattern.isExact && pattern.surelyMatches(words))) return [];
  const inside = (some: readonly CommandPattern[]): Word[][] =>
    runs.flatMap((inner) => notAllowedIn(inner, some, harmless));
  const spelt = patterns.flatMap((pattern) => pattern.after(wrapper) ?? []);
  if (PLAIN_WRAPPERS.test(wrapper[0]!.value) || allows(wrapper)) return inside([...patterns, ...spelt]);
  return spelt.length > 0 && runs.length > 0 && inside(spelt).length === 0 ? [] : [wrapper, ...inside(patterns)];
}

/** For a rule about a field of the input. In a list, any item restricts, and all must be allowed. */
function matchesValue({ value, list }: Rule, tool: ToolInfo, input: unknown): boolean {
  const about = value !== undefined && fieldOf(value, tool);
  if (!about || !isObject(input) || input[about.field] === undefined) return false;
  const items = [input[about.field]].flat();
  const matches = (item: unknown): boolean => {
    const text = isObject(item) ? JSON.stringify(item) : String(item);
    if (about.kind === "skill") return matchesSkill(about.pattern, text, input.arguments);
    if (!about.kind) return matchesWildcards(about.pattern, text);
    const host = attempt(() => new URL(text).hostname);
    return host ? matchesDomain(about.pattern, host) : list !== "allow";
  };
  return list === "allow" ? items.length > 0 && items.every(matches) : items.some(matches);
}

/** `deploy`, `deploy *` and `deploy:*` cover that skill with any arguments, and `deploy live*` with those. */
function matchesSkill(pattern: string, name: string, args: unknown): boolean {
  const bare = name.trim().replace(/^\//, "").toLowerCase();
  const forms = [pattern, pattern.replace(/[ :]\*$/, "")].map((form) => form.toLowerCase());
  const texts = typeof args === "string" ? [bare, `${bare} ${args.trim().toLowerCase()}`] : [bare];
  return forms.some((form) => texts.some((text) => matchesWildcards(form, text)));
}

/** A leading `*.` covers any depth and a bare `*` every host. Any other `*` stays within one label. */
function matchesDomain(pattern: string, host: string): boolean {
  const labelsOf = (name: string): string[] => name.toLowerCase().replace(/\.$/, "").split(".").toReversed();
  const [wanted, labels] = [labelsOf(pattern), labelsOf(host)];
  const fits = wanted.at(-1) === "*" ? labels.length >= wanted.length : labels.length === wanted.length;
  return fits && wanted.every((label, index) => matchesWildcards(label, labels[index]!));
}

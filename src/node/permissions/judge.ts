// Judges one call against the rules.
import { resolve } from "node:path";
import type { ToolInfo } from "../../tools/tool.js";
import { attempt, isObject, shorten } from "../../util/text.js";
import { CommandPattern } from "./command-pattern.js";
import { namedFiles, withHome } from "./named-files.js";
import { isInsideRoot, locate, type Place } from "./path-pattern.js";
import { fieldOf, FILE_TOOLS, isAbout, isForEveryCall, type Rule } from "./rules.js";
import { everyCommand, readScript, type Command, type Script, type Word } from "./script.js";
import { matchesWildcards } from "./wildcards.js";

const MAX_QUOTED_CHARS = 200;

/** A reason why a call may not simply run. */
export interface Objection {
  list: "deny" | "ask";
  reason: string;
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
    const isAllowed =
      this.#onlyRestricts || tool.readOnly || tool.metadata?.needsPermission === false || allowing.some(isForEveryCall);
    const objections = restricting.filter(isForEveryCall).map((rule) => objectionOf(rule, tool.name));

    const command = commandOf(tool, input);
    if (command !== undefined)
      return [...objections, ...(await this.#judgeScript(command, rootOf(tool), isAllowed, prefixes))];
    const path = pathOf(tool, input);
    if (path !== undefined) {
      const place = await locate(rootOf(tool), path);
      objections.push(...(await this.#restrictionsOn(tool.name, place, path)));
      if (isAllowed || (await this.#isPathAllowed(tool.name, place))) return objections;
      return [...objections, ask(`No rule allows ${tool.name} of ${quote(path)}.`)];
    }
    for (const rule of restricting) {
      if (rule.command || rule.path) objections.push(ask(`The rule ${rule.text} cannot be checked for this input.`));
      else if (matchesValue(rule, tool, input)) objections.push(objectionOf(rule, "this call"));
    }
    if (isAllowed || allowing.some((rule) => matchesValue(rule, tool, input))) return objections;
    return [...objections, ask(`No rule allows this call of ${tool.name}.`)];
  }

  /** The rules with a path that restrict this file tool. What may not be read may not be changed either. */
  pathRulesFor(toolName: string): Rule[] {
    return this.#restricting.filter(
      (rule) => rule.path && (isAbout(rule, toolName) || (rule.tool === "read" && rule.list === "deny")),
    );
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
    allowsAll: boolean,
    prefixes: readonly string[],
  ): Promise<Objection[]> {
    const isRestricted = this.#restricting.some((rule) =>
      ["bash", "read", "write"].some((name) => isAbout(rule, name)),
    );
    if (allowsAll && !isRestricted) return [];
    const script = await readScript(source);
    const patterns = this.#allowing.flatMap(({ command }) => command ?? []);
    patterns.push(...prefixes.map((prefix) => new CommandPattern([...prefix.split(" "), "*"])));
    const notAllowed = allowsAll ? [] : script.commands.flatMap((command) => notAllowedIn(command, patterns));
    const objections = [
      ...everyCommand(script.commands).flatMap(({ words }) => this.#restrictionsOnCommand(words)),
      ...script.doubts.map((doubt) => ask(`The command cannot be checked: ${doubt}.`)),
      ...notAllowed.map((words) => ask(`No rule allows ${quoteWords(words)}.`)),
      ...(await this.#judgeArguments(script, root)),
    ];
    for (const { path, reads, writes } of script.redirections) {
      for (const toolName of [...(reads ? ["read"] : []), ...(writes ? ["write"] : [])])
        objections.push(...(await this.#judgeRedirection(toolName, path, script, root, allowsAll)));
    }
    return objections;
  }

  #restrictionsOnCommand(words: readonly Word[]): Objection[] {
    return this.#restricting.flatMap((rule) => {
      if (rule.command?.matchesAsWritten(words)) return objectionOf(rule, quoteWords(words));
      return rule.command?.mightMatch(words) ? ask(`The rule ${rule.text} may apply to ${quoteWords(words)}.`) : [];
    });
  }

  /** Catches `cat .env`. Only the program knows whether it reads the file, so this asks and does not deny. */
  async #judgeArguments(script: Script, root: string): Promise<Objection[]> {
    if (!this.#restricting.some((rule) => rule.path)) return [];
    const objections: Objection[] = [];
    for (const { path, mayChange } of await namedFiles(script, root)) {
      // A loop of links leads to no file, and must not stop `ls *`, or the `rm` that mends it.
      const place = await locate(root, path).catch(() => undefined);
      if (!place) continue;
      for (const toolName of mayChange ? ["read", "write"] : ["read"]) {
        const restrictions = await this.#restrictionsOn(toolName, place, path);
        if (restrictions.length > 0) objections.push(ask(`The command names ${quote(path)}, which a rule guards.`));
      }
    }
    return objections;
  }

  /** A redirection is judged as a call of `read` or `write` would be. */
  async #judgeRedirection(
    toolName: string,
    { value, isKnown }: Word,
    { changesDirectory }: Script,
    root: string,
    allowsAll: boolean,
  ): Promise<Objection[]> {
    const subject = `the redirection ${toolName === "read" ? "from" : "to"} ${quote(value)}`;
    const place = await locate(root, withHome(value));
    const blanket = this.#restricting.filter((rule) => isForEveryCall(rule) && isAbout(rule, toolName));
    const objections = blanket.map((rule) => objectionOf(rule, subject));
    objections.push(...(await this.#restrictionsOn(toolName, place, value)));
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

/** The parts of a command that no pattern allows. A wrapper and what it runs each need one, unless one spells out both. */
function notAllowedIn({ words, wrapper, runs }: Command, patterns: readonly CommandPattern[]): Word[][] {
  const allows = (some: Word[]): boolean => patterns.some((pattern) => pattern.surelyMatches(some));
  if (!wrapper) return allows(words) ? [] : [words];
  if (patterns.some((pattern) => pattern.isExact && pattern.surelyMatches(words))) return [];
  const inside = (some: readonly CommandPattern[]): Word[][] => runs.flatMap((inner) => notAllowedIn(inner, some));
  const spelt = patterns.flatMap((pattern) => pattern.after(wrapper) ?? []);
  if (allows(wrapper)) return inside([...patterns, ...spelt]);
  return spelt.length > 0 && runs.length > 0 && inside(spelt).length === 0 ? [] : [wrapper, ...inside(patterns)];
}

/** For a tool that is neither the shell nor a file tool. In a list, any item restricts, and all must be allowed. */
function matchesValue({ value, list }: Rule, tool: ToolInfo, input: unknown): boolean {
  const about = value !== undefined && fieldOf(value, tool);
  if (!about || !isObject(input) || input[about.field] === undefined) return false;
  const items = [input[about.field]].flat();
  const matches = (item: unknown): boolean => {
    const text = isObject(item) ? JSON.stringify(item) : String(item);
    if (!about.isDomain) return matchesWildcards(about.pattern, text);
    const host = attempt(() => new URL(text).hostname.replace(/\.$/, ""));
    return host ? matchesWildcards(about.pattern.toLowerCase(), host) : list !== "allow";
  };
  return list === "allow" ? items.length > 0 && items.every(matches) : items.some(matches);
}

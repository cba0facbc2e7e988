// Reads rules such as `Bash(git status:*)`, and says which tools each is about.
import type { ToolInfo } from "../../tools/tool.js";
import { messageOf, misuse } from "../../util/errors.js";
import { CommandPattern, isPlain } from "./command-pattern.js";
import { alternatives } from "./named-files.js";
import { PathPattern } from "./path-pattern.js";
import { matchesWildcards } from "./wildcards.js";

export const LISTS = ["deny", "ask", "allow"] as const;
export type List = (typeof LISTS)[number];

export interface Rule {
  /** As it was written. */
  text: string;
  list: List;
  /** In lower case. It may have wildcards. */
  tool: string;
  /** A rule with parentheses has some of these. */
  command?: CommandPattern;
  /** The text of a `Bash` rule, for what cannot be matched word by word. */
  script?: string;
  path?: Pick<PathPattern, "surelyMatches" | "mightMatch"> & Partial<Pick<PathPattern, "mightMatchBelow">>;
  value?: string;
}

/** By tool, in lower case: the names of the rules that are about its path. */
export const FILE_TOOLS = new Map([
  ["read", ["read"]],
  ["glob", ["glob", "read"]],
  ["grep", ["grep", "read"]],
  ["edit", ["edit"]],
  ["write", ["write", "edit"]],
]);

export const isForEveryCall = ({ script, path, value }: Rule): boolean => !script && !path && value === undefined;

/** An `allow` rule that cannot be read grants nothing, and is a warning. Any other is misuse. */
export function parseRules(given: Partial<Record<List, readonly string[]>>): { rules: Rule[]; warnings: string[] } {
  const rules: Rule[] = [];
  const warnings: string[] = [];
  for (const list of LISTS) {
    const { [list]: texts = [] } = given;
    if (!Array.isArray(texts) || texts.some((text) => typeof text !== "string"))
      throw misuse(`permissions(): \`${list}\` must be a list of strings.`);
    // JSON has no comments, so people write headings as items.
    for (const text of texts.filter((item) => !/^\s*(#|\/\/ )/.test(item))) {
      try {
        rules.push(...parseRule(text, list, rules));
      } catch (error) {
        const problem = `rule "${text}" in \`${list}\` cannot be used: ${messageOf(error)}.`;
        if (list !== "allow") throw misuse(`permissions(): the ${problem}`);
        warnings.push(`The ${problem}`);
      }
    }
  }
  return { rules, warnings };
}

/** Alternatives in braces give a rule each. An exception gives none, and changes the earlier rules. */
function parseRule(text: string, list: List, earlier: readonly Rule[]): Rule[] {
  const [, name, inner] = /^([\w*.-]+)(?:\((.*)\))?$/s.exec(text.trim()) ?? [];
  if (!name) throw new Error("write the name of a tool, and then perhaps a pattern in parentheses");
  const restricts = list !== "allow";
  if (!restricts && /^(mcp_*)?\*/i.test(name)) throw new Error("it must name a tool or a server");
  const rule = { text, list, tool: name.toLowerCase() };
  const pattern = inner?.trim();
  if (pattern === undefined || pattern === "*" || (restricts && pattern === ":*")) return [rule];
  if (!pattern) throw new Error("its parentheses are empty");
  if (/^[^('"]*\)[\s,]*[\w-]+\(/.test(pattern)) throw new Error("it is several rules, so give each its own string");
  if (name.includes("*")) throw new Error("a name with a wildcard takes no pattern");
  if (rule.tool === "bash") return [{ ...rule, ...readCommand(pattern, restricts) }];
  if (!FILE_TOOLS.has(rule.tool)) return [{ ...rule, value: pattern }];
  if (!restricts) return [{ ...rule, path: new PathPattern(pattern, false) }];

  const paths = alternatives(pattern.replace(/^!/, "")).map((one) => new PathPattern(one, true));
  if (!pattern.startsWith("!")) return paths.map((path) => ({ ...rule, path }));
  for (const { path, ...other } of earlier)
    if (other.list === list && other.tool === rule.tool && path instanceof PathPattern)
      for (const exception of paths) path.except(exception);
  return [];
}

function readCommand(pattern: string, restricts: boolean): Partial<Rule> {
  // As in `Bash(run_in_background:true)`.
  if (restricts && /^[\w-]+:(?!\*)/.test(pattern)) return { value: pattern };
  // Claude Code saves a command with a backslash before each parenthesis and backslash.
  const script = pattern.replaceAll(/\\([()\\])/g, "$1");
  const plain = [restricts ? script.replaceAll(/\$HOME\b|\$\{HOME\}/g, "~") : script, pattern].find(isPlain);
  if (plain) return { script, command: new CommandPattern(plain) };
  if (!restricts && /[: ]\*$/.test(script)) throw new Error("a wildcard can only follow one command with no variable");
  return { script };
}

/** `Agent` is about every subagent, and `Agent(name)` about one. `Task` is its older name. */
export function isAboutSubagent({ tool, value, list }: Rule, { name, metadata, inputFields }: ToolInfo): boolean {
  if (!/^(agent|task)$/.test(tool)) return false;
  const isSubagent = metadata?.subagent === true || inputFields.join() === "prompt";
  if (value === undefined) return isSubagent;
  const loose = (text: string): string => text.toLowerCase().replaceAll(/[^\w*]|_/g, "-");
  return (isSubagent || (list !== "allow" && !value.includes("*"))) && matchesWildcards(loose(value), loose(name));
}

export function isAbout({ tool }: Rule, toolName: string): boolean {
  const name = toolName.toLowerCase();
  // `mcp__github` is about every tool of that server.
  if (/^mcp__(?!.*__)/.test(tool) && name.startsWith(`${tool}__`)) return true;
  // `WebFetch` is about `web_fetch`.
  if (tool === name.replaceAll(/[-_]/g, "")) return true;
  return matchesWildcards(tool, name) || Boolean(FILE_TOOLS.get(name)?.includes(tool));
}

/** The field of the input that a rule such as `deploy(target:live)` is about, and the pattern for it. */
export function fieldOf(
  value: string,
  { name, inputFields }: ToolInfo,
): { field: string; pattern: string; kind?: "domain" | "skill" } | void {
  const [, key, pattern = ""] = /^([\w-]+):(?!\/\/)\s*(.*)$/s.exec(value) ?? [];
  if (name.toLowerCase() === "skill" && inputFields[0] && !inputFields.includes(key ?? ""))
    return { field: inputFields[0], pattern: value.replace(/^\//, ""), kind: "skill" };
  if (key === undefined) return inputFields[0] === undefined ? undefined : { field: inputFields[0], pattern: value };
  if (inputFields.includes(key)) return { field: key, pattern };
  if (key === "domain" && inputFields.includes("url")) return { field: "url", pattern, kind: "domain" };
}

/** Gives a warning for a rule that has no effect. A restriction that would fail to guard something is misuse. */
export function checkAgainstTools(rule: Rule, tools: readonly ToolInfo[]): string | undefined {
  const say = (problem: string, dropsGuard = true): string => {
    const message = `The rule "${rule.text}" in \`${rule.list}\` ${problem}.`;
    if (dropsGuard && rule.list !== "allow") throw misuse(message);
    return message;
  };
  if (tools.some((tool) => isAboutSubagent(rule, tool))) return undefined;
  const named = tools.filter(({ name }) => isAbout(rule, name));
  if (named.length === 0) {
    const meant = tools.find(({ name }) => isSlipFor(rule.tool, name.toLowerCase()));
    return say(`names no tool of this run${meant ? `. It may mean ${meant.name}` : ""}`, meant !== undefined);
  }
  const unguarded =
    named.find(({ server }) => server) ?? (named.every(({ builtIn }) => builtIn) ? named[0] : undefined);
  if (unguarded && (rule.list !== "allow" || !isForEveryCall(rule)))
    return say(`cannot hold for ${unguarded.name}, which ${unguarded.server ? "the API runs" : "is built in"}`);
  const { value } = rule;
  if (value === undefined || named.some((tool) => fieldOf(value, tool))) return undefined;
  return say(`names no field of the tool's input. Its fields are: ${named[0]!.inputFields.join(", ") || "none"}`);
}

/** Whether a name that is none of Claude Code's differs from a tool's by one letter, or by a swap of two. */
function isSlipFor(written: string, name: string): boolean {
  if (FILE_TOOLS.has(written) || /^(mcp__|(bash|skill|agent|task)$)/.test(written)) return false;
  const near = (text: string): string[] => [
    text,
    ...Array.from(text, (_, at) => text.slice(0, at) + text.slice(at + 1)),
  ];
  return near(written).some((form) => near(name).includes(form));
}

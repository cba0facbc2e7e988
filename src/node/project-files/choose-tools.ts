// Resolves the `tools` and `disallowedTools` fields of an agent file to the caller's tools.
import { subagentOptionsOf } from "../../tools/subagent.js";
import type { AnyTool } from "../../tools/tool.js";
import { looseName } from "./front-matter.js";

/** Claude Code's one tool for all subagents, by its present and its former name. */
const ANY_SUBAGENT = /^(?:Agent|Task)$/i;

export const nameOf = (tool: AnyTool<never>): string => ("name" in tool ? tool.name : "");
export const isReadOnly = (tool: AnyTool<never>): boolean => "readOnly" in tool && tool.readOnly === true;

/** The supplied tools that an agent file's fields leave to its subagent, and the allowed names that match none. */
export function chooseTools<T extends AnyTool<never>>(
  fields: Map<string, unknown>,
  supplied: readonly T[],
): { chosen: T[]; lacks: string[] } {
  const allowed = namesIn("tools", fields.get("tools") ?? "*");
  const denied = namesIn("disallowedTools", fields.get("disallowedtools") ?? "");
  const isUnknown = (name: string): boolean =>
    name !== "*" && !ANY_SUBAGENT.test(name) && find(name, supplied).length === 0;
  const refuse = (field: string, name: string): never => {
    const names = supplied.map(nameOf).join(", ") || "none";
    throw new Error(`"${field}" names "${name}", which is not among the tools that you supplied (${names})`);
  };

  // It may mean a tool that has another name here. That is safe only if each allowed tool was picked by its name.
  const unknownDenied = denied.find(isUnknown);
  if (unknownDenied && allowed.some((name) => prefixOf(name) !== undefined)) refuse("disallowedTools", unknownDenied);
  const lacks = allowed.filter(isUnknown);
  if (lacks.length > 0 && lacks.length === allowed.length) refuse("tools", lacks[0]!);

  const isIn = (names: string[], tool: T): boolean => names.some((name) => find(name, supplied).includes(tool));
  return { chosen: supplied.filter((tool) => isIn(allowed, tool) && !isIn(denied, tool)), lacks };
}

function namesIn(field: string, value: unknown): string[] {
  const items = [value].flat().map((item) => item ?? "");
  if (items.some((item) => typeof item !== "string")) throw new Error(`"${field}" must be a list of names`);
  // `Bash(*)` is the whole tool, and the list in `Agent(...)` binds only a main agent.
  const text = items.join(",").replaceAll(/(?<=(?:^|[\s,])(?:Agent|Task))\([^()]*\)|\(\*\)/gi, "");
  const rule = /[\w-]*\(.*?\)/.exec(text)?.[0];
  if (rule) throw new Error(`"${field}" has the rule ${rule}. Name whole tools, and check their input in beforeTool`);
  return text.split(/[\s,]+/).filter(Boolean);
}

/** What the names start with, if `name` stands for several. */
const prefixOf = (name: string): string | undefined =>
  name.endsWith("*") ? name.slice(0, -1) : /^mcp__(?!.*__)/i.test(name) ? `${name}__` : undefined;

function find<T extends AnyTool<never>>(name: string, supplied: readonly T[]): readonly T[] {
  const exact = supplied.filter((tool) => nameOf(tool) === name);
  if (exact.length > 0) return exact;
  const prefix = prefixOf(name)?.toLowerCase();
  if (prefix !== undefined) return supplied.filter((tool) => nameOf(tool).toLowerCase().startsWith(prefix));
  const found = supplied.filter((tool) => looseName(nameOf(tool)) === looseName(name));
  if (found.length > 1) throw new Error(`"${name}" could mean ${found.map(nameOf).join(" or ")}`);
  return found.length === 0 && ANY_SUBAGENT.test(name) ? supplied.filter(subagentOptionsOf) : found;
}

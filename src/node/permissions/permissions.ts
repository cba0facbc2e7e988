// `permissions()`: a plugin that allows, asks about or denies each call, by rules.
import { createHash } from "node:crypto";
import type { Plugin } from "../../options/options.js";
import { resultText } from "../../tools/clip.js";
import type { RunContext, ToolInfo } from "../../tools/tool.js";
import { checkOptions, misuse } from "../../util/errors.js";
import { commandOf, isSearch, Judge, pathOf, rootOf } from "./judge.js";
import { locate } from "./path-pattern.js";
import { allowedPrefixes } from "./prefixes.js";
import { checkAgainstTools, LISTS, parseRule, type Rule } from "./rules.js";
import { withoutGuardedFiles } from "./search-results.js";

const MAX_REASONS = 5;

/** Each rule is a tool's name, and perhaps a pattern: `Edit`, `Edit(src/**)`, `Bash(git status:*)`. */
export interface PermissionRules {
  /** Calls that run with no question. */
  allow?: readonly string[];
  /** Calls that need a person's approval, even if `allow` has them. */
  ask?: readonly string[];
  /** Calls that never run. */
  deny?: readonly string[];
}

/**
 * Guards every call by rules in the syntax of Claude Code. With no rule, a read-only call runs and any other asks.
 *
 * @example
 * ```ts
 * const rules = permissions({ allow: ["Bash(npm test:*)", "Edit(src/**)"], deny: ["Read(.env)"] });
 * await runAgent({ model, prompt: "Fix the build.", plugins: [workspace("."), rules], onApproval });
 * ```
 */
export function permissions(given: PermissionRules = {}): Plugin {
  checkOptions("permissions()", given, ["allow", "ask", "deny"]);
  const rules = parseRules(given);
  return {
    name: "permissions",
    checkTools(tools) {
      for (const rule of rules) checkAgainstTools(rule, tools);
    },
    hooks: guards(rules, false),
  };
}

/** Hooks that hold `deny` and `ask` rules and nothing else. It throws for a rule that cannot be read. */
export const restrictionHooks = ({ deny, ask }: Omit<PermissionRules, "allow">): NonNullable<Plugin["hooks"]> =>
  guards(parseRules({ deny, ask }), true);

function parseRules(given: PermissionRules): Rule[] {
  return LISTS.flatMap((list) => {
    const { [list]: texts = [] } = given;
    if (!Array.isArray(texts)) throw misuse(`permissions(): \`${list}\` must be a list of strings.`);
    return texts.map((text) => parseRule(text, list));
  });
}

function guards(rules: readonly Rule[], onlyRestricts: boolean): NonNullable<Plugin["hooks"]> {
  const judge = new Judge(rules, onlyRestricts);
  return {
    async beforeTool(call) {
      const tool = guardedTool(call);
      if (!tool) return;
      const objections = await judge.objectionsTo(tool, call.input, allowedPrefixes(call.state));
      const denial = objections.find(({ list }) => list === "deny");
      if (denial) return { deny: denial.reason };
      if (objections.length === 0) return;
      const key = await memoryKey(tool, call.input);
      if (key && call.state.get(key)) return;
      return { ask: [...new Set(objections.map(({ reason }) => reason))].slice(0, MAX_REASONS).join(" ") };
    },

    async afterTool(call) {
      const { input, outcome, approval, state } = call;
      const tool = guardedTool(call);
      if (!tool || ["invalid", "denied", "not_run"].includes(outcome)) return;
      const key = approval?.allowed && approval.remember && (await memoryKey(tool, input));
      if (key) state.set(key, true);

      const path = pathOf(tool, input);
      const pathRules = isSearch(tool) ? judge.pathRulesFor(tool.name) : [];
      if (pathRules.length === 0) return;
      const result = { text: resultText(call.content), hasFailed: outcome !== "ok" };
      return { content: await withoutGuardedFiles(result, { root: rootOf(tool), path: path ?? "." }, pathRules) };
    },
  };
}

const guardedTool = ({ tools, name }: RunContext & { name: string }): ToolInfo | undefined =>
  tools.find((tool) => tool.name === name && !tool.builtIn);

/**
 * The key in `state` of what `remember` approves: that whole command, or that file. One part of a command can do harm
 * in other company, as `sh` can. The loop itself remembers any call with an equal input.
 */
async function memoryKey(tool: ToolInfo, input: unknown): Promise<string | undefined> {
  const path = pathOf(tool, input);
  const subject = path === undefined ? commandOf(tool, input) : (await locate(rootOf(tool), path)).real;
  if (subject === undefined) return undefined;
  const action = tool.name.toLowerCase().replace(/^write$/, "edit");
  const hash = createHash("sha256").update(JSON.stringify([action, rootOf(tool), subject]));
  return `permissions.remembered.${hash.digest("hex").slice(0, 32)}`;
}

// `permissions()`: a plugin that allows, asks about or denies each call, by rules.
import type { Plugin } from "../../options/options.js";
import { resultText } from "../../tools/clip.js";
import type { RunContext, ToolInfo } from "../../tools/tool.js";
import { checkOptions } from "../../util/errors.js";
import { hashOf } from "../files.js";
import { commandOf, isSearch, Judge, pathOf, rootOf, type Objection } from "./judge.js";
import { locate } from "./path-pattern.js";
import { allowedPrefixes } from "./prefixes.js";
import { checkAgainstTools, LISTS, parseRules, type Rule } from "./rules.js";
import { guardSearch, withoutGuardedFiles } from "./search-results.js";

const MAX_REASONS = 5;
/** Keys of saved settings that mean nothing here, since no mode lifts the rules. */
const UNUSED = ["additionalDirectories", "disableBypassPermissionsMode", "disableAutoMode"];

/** Each rule is a tool's name, and perhaps a pattern: `Edit`, `Edit(src/**)`, `Bash(git status:*)`. */
export interface PermissionRules {
  /** Calls that run with no question. */
  allow?: readonly string[];
  /** Calls that need a person's approval, even if `allow` has them. */
  ask?: readonly string[];
  /** Calls that never run. */
  deny?: readonly string[];
  /** As in saved settings. `dontAsk` denies what would ask, and `plan` sets `allow` aside. No mode grants anything. */
  defaultMode?: string;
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
  const comments = Object.keys(given ?? {}).filter((key) => /^(\/\/|[_$]*(comment|doc|note))/i.test(key));
  checkOptions("permissions()", given, [...LISTS, "defaultMode", ...UNUSED, ...comments]);
  const { defaultMode = "default" } = given;
  const { rules, warnings } = parseRules(defaultMode === "plan" ? { ...given, allow: [] } : given);
  if (!/^(default|manual|plan|dontAsk)$/.test(defaultMode))
    warnings.push(`The \`defaultMode\` "${defaultMode}" grants nothing. Only rules in \`allow\` do.`);
  if ("additionalDirectories" in given && String(given.additionalDirectories))
    warnings.push("`additionalDirectories` opens nothing. The file tools stay in their workspace.");
  // The tools of a run tell it from others that use this plugin at the same time.
  const toWarnOf = new WeakMap<object, string[]>();
  return {
    name: "permissions",
    checkTools(tools) {
      const unused = rules.flatMap((rule) => checkAgainstTools(rule, tools) ?? []);
      const all = [...new Set([...warnings, ...unused])];
      for (const tool of tools) toWarnOf.set(tool, all);
    },
    hooks: {
      ...guards(rules, false, defaultMode !== "dontAsk"),
      beforeTurn({ tools: [first], warn }) {
        for (const message of (first && toWarnOf.get(first)?.splice(0)) ?? []) warn("unused_rule", message);
      },
    },
  };
}

/** Hooks that hold `deny` and `ask` rules and nothing else. It throws for a rule that cannot be read. */
export const restrictionHooks = ({ deny, ask }: Omit<PermissionRules, "allow">): NonNullable<Plugin["hooks"]> =>
  guards(parseRules({ deny, ask }).rules, true);

const reasonsOf = (objections: readonly Objection[]): string =>
  [...new Set(objections.map(({ reason }) => reason))].slice(0, MAX_REASONS).join(" ");

function guards(rules: readonly Rule[], onlyRestricts: boolean, mayAsk = true): NonNullable<Plugin["hooks"]> {
  const judge = new Judge(rules, onlyRestricts);
  return {
    async beforeTool(call) {
      const tool = guardedTool(call);
      if (!tool) return;
      const objections = await judge.objectionsTo(tool, call.input, allowedPrefixes(call.state));
      const denial = objections.find(({ list }) => list === "deny");
      if (denial) return { deny: denial.reason };
      if (isSearch(tool)) {
        const path = pathOf(tool, call.input) ?? ".";
        await guardSearch(call, { root: rootOf(tool), path }, await judge.rulesForSearch(tool, path));
      }
      if (objections.length === 0) return;
      const key = await memoryKey(tool, call.input);
      if (key && call.state.get(key)) return;
      return mayAsk ? { ask: reasonsOf(objections) } : { deny: reasonsOf(objections) + judge.allowedUsesOf(tool) };
    },

    async afterTool(call) {
      const { input, outcome, approval, state } = call;
      const tool = guardedTool(call);
      if (tool && outcome === "denied" && approval?.allowed === false) {
        // The model can do without the refused part only if it knows which that was.
        const reasons = reasonsOf(await judge.objectionsTo(tool, input, allowedPrefixes(state)));
        const text = resultText(call.content);
        const part = text.includes(reasons) ? "" : `\nWhat needed approval: ${reasons}`;
        return reasons ? { content: text + part + judge.allowedUsesOf(tool) } : undefined;
      }
      if (!tool || ["invalid", "denied", "not_run"].includes(outcome)) return;
      const key = approval?.allowed && approval.remember && (await memoryKey(tool, input));
      if (key) state.set(key, true);

      const path = pathOf(tool, input);
      const pathRules = isSearch(tool) ? await judge.rulesForSearch(tool, path ?? ".") : [];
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
  return `permissions.remembered.${hashOf(JSON.stringify([action, rootOf(tool), subject])).slice(0, 32)}`;
}

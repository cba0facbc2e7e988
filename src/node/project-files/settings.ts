// Holds the `deny` and `ask` rules of a project's settings. Whoever wrote the project may restrict a run, but not free it.
import type { Hooks } from "../../tools/hooks.js";
import { messageOf } from "../../util/errors.js";
import { isObject } from "../../util/text.js";
import { Judge } from "../permissions/judge.js";
import { locate } from "../permissions/path-pattern.js";
import { restrictionHooks } from "../permissions/permissions.js";
import { parseRules } from "../permissions/rules.js";
import { looseName } from "./front-matter.js";
import type { ProjectReader, Skipped } from "./reader.js";

const LISTS = ["deny", "ask"] as const;
/** Restrictions that people write outside "permissions". */
const UNREAD_LISTS = [...LISTS, "ignorePatterns", "disallowedTools"];

/** A restriction that cannot be read may cover any call, so every call then asks. It also sets the reader's `ruleAgainst`. */
export async function loadRestrictions(reader: ProjectReader): Promise<Hooks> {
  const rules = { deny: [] as string[], ask: [] as string[] };
  const unheld: Skipped[] = [];
  const skippedBefore = reader.skipped.length;
  for (const path of await reader.inClaude(/^settings(?:\.local)?\.json$/i))
    await reader.load(path, (text) => {
      const settings = parseSettings(text);
      const permissions = fieldsOf(settings, "permissions");
      const others = {
        "hooks.PreToolUse": settings.hooks?.PreToolUse?.length > 0,
        sandbox: settings.sandbox?.enabled,
        "permissions.defaultMode": settings.permissions?.defaultMode === "plan",
        ...Object.fromEntries(UNREAD_LISTS.map((name) => [name, settings[name]?.length > 0])),
      };
      for (const [name, restricts] of Object.entries(others))
        if (restricts) unheld.push({ path, reason: `its "${name}" may restrict calls, and is not enforced` });
      for (const list of LISTS)
        for (const rule of permissions.flatMap((one) => fieldsOf(one, list)).flat() as string[]) {
          try {
            // Each is tried alone, so that one bad rule does not take the others with it.
            restrictionHooks({ [list]: [rule] });
            rules[list].push(rule);
          } catch (error) {
            reader.skip(path, messageOf(error).replace(/\.$/, ""));
          }
        }
    });

  const onReading = new Judge(parseRules(rules).rules).pathRulesFor("read");
  reader.ruleAgainst = async (path) => {
    for (const rule of onReading) if (await rule.path!.mightMatch(await locate(reader.root, path))) return rule.text;
    return undefined;
  };
  const hooks = rules.deny.length + rules.ask.length > 0 ? restrictionHooks(rules) : {};
  const unread = reader.skipped.slice(skippedBefore);
  reader.skipped.push(...unheld);
  if (unread.length === 0) return hooks;
  const ask = `${reader.nameOf(unread[0]!.path)} may forbid this call, and cannot be read: ${unread[0]!.reason}.`;
  for (const skipped of unread) skipped.reason += ". Until that is mended, every call needs approval";
  return {
    ...hooks,
    async beforeTool(call) {
      if (call.tools.some(({ name, builtIn }) => builtIn && name === call.name)) return;
      return (await hooks.beforeTool?.(call)) ?? { ask };
    },
  };
}

function parseSettings(text: string): ReturnType<typeof JSON.parse> {
  try {
    return JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`it is not JSON (${messageOf(error).replaceAll(/\s+/g, " ")})`, { cause: error });
  }
}

/** The values of a field, in whatever letter case it is written. */
function fieldsOf(settings: unknown, name: string): unknown[] {
  if (!isObject(settings)) throw new Error(`it must have an object around "${name}"`);
  return Object.entries(settings).flatMap(([key, value]) => (looseName(key) === name && value !== null ? [value] : []));
}

// Parses the YAML front matter of an agent, skill, command or style, including the invalid forms that people often write.
import { attempt, isObject } from "../../util/text.js";

/** Names of fields that take something away from a subagent, or are a misspelling of one that does. */
export const RESTRICTING =
  /tool|permi|allow|deny|denied|hook|isolat|sandbox|read-?only|^max|limit|budget|timeout|disable|restrict|forbid|^block|^exclu/i;

const FRONT_MATTER = /^(\s*---[ \t]*\n(?:.*?\n)??)---[ \t]*(?:\n|$)/s;
// An unquoted description runs up to the next field. The "user:" lines of an example are not fields.
const PLAIN_DESCRIPTION =
  /^(description:(?:[ \t]*\n(?![ \t]*[#-]))?[ \t]+)(?![\s"'|>])((?:<example>[^]*?<\/example>|.|\n(?=examples?:\s*<)|\n(?!["']?[\w-]+["']?\s*:|#))+)/im;
const ONE_LINE_OF_PROSE =
  /^((?:argument[-_]?hint|when[-_]?to[-_]?use):[ \t]+)(?![\s|>]|"[^"\n]*"$|'[^'\n]*'$)(.+)$(?!\n[ \t])/gim;

/** Drops what people vary in a name: letter case, "-" and "_". */
export const looseName = (name: string): string => name.toLowerCase().replaceAll(/[-_\s]/g, "");

/** The fields by their loose names, with every scalar as a string. */
export async function parseFrontMatter(text: string): Promise<{ fields: Map<string, unknown>; body: string }> {
  // No-break spaces come with text copied from a web page, and YAML does not count them as spaces.
  const [whole, source] = FRONT_MATTER.exec(text.replaceAll("\u00a0", " ")) ?? [];
  if (!whole) throw new Error("it must start with front matter between two lines of ---");
  // yaml is CommonJS, and at the top it would stop an ESM bundle of fuseloop/node from loading.
  const { parse } = await import("yaml");
  const read = (yaml: string): unknown => parse(yaml, { schema: "failsafe", merge: true, logLevel: "error" }) || {};
  const quoted = quoteLooseValues(source!);
  const parsed = attempt(() => read(quoted)) ?? read(quoteUnreadableLines(quoted, read));
  if (!isObject(parsed)) throw new Error('its front matter must be lines of "field: value"');
  const fields = new Map<string, unknown>();
  for (const [key, value] of Object.entries(parsed)) {
    const name = looseName(key).replace(/^allowedtools$/, "tools");
    if (fields.has(name)) throw new Error(`"${key}" repeats an earlier field`);
    fields.set(name, value ?? "");
  }
  return { fields, body: text.slice(whole.length).trim() };
}

/** For the files in which it is optional. */
export async function parseOptionalFrontMatter(text: string): ReturnType<typeof parseFrontMatter> {
  return /^\s*---/.test(text) ? parseFrontMatter(text) : { fields: new Map(), body: text.trim() };
}

export function textOf(fields: Map<string, unknown>, field: string): string | undefined {
  const value = fields.get(looseName(field)) ?? "";
  if (typeof value !== "string") throw new Error(`"${field}" must be text`);
  return value.trim() || undefined;
}

/** Takes a value that is no YAML, such as `@me` or `'It's fine'`, as text, unless that could lose a restriction. */
function quoteUnreadableLines(source: string, read: (yaml: string) => unknown): string {
  return source.replaceAll(/^([\w-]+):[ \t]+(.*\S)[ \t]*$(?!\n+[ \t])/gm, (line, key: string, value: string) => {
    // A list of allowed tools that is misread can only allow less.
    const names = [...(looseName(key) === "allowedtools" ? [] : [key]), ...(value.match(/[\w-]+(?=:\s)/g) ?? [])];
    if (names.some((name) => RESTRICTING.test(looseName(name))) || attempt(() => read(line))) return line;
    return `${key}: ${JSON.stringify(value.replace(/^(["'])(.*)\1$/, "$2"))}`;
  });
}

/** Real files hold prose with ": " or " #", hints such as "[a] [b]", a bare "*" or glob, and lists indented by tabs, all of which YAML would refuse or cut short. */
function quoteLooseValues(source: string): string {
  return source
    .replaceAll(/^\t+(?=- )/gm, (tabs) => "  ".repeat(tabs.length))
    .replaceAll(/^([\w-]+:[ \t]+)\*[ \t]*$/gm, '$1"*"')
    .replaceAll(
      /^([ \t]*-[ \t]+)(\*[\w-]*[*./]\S*|\{\S*\}[/.*]\S*)(?:[ \t]+#.*|[ \t]*)$/gm,
      (_, dash, glob) => dash + JSON.stringify(glob),
    )
    .replaceAll(ONE_LINE_OF_PROSE, (_, key, prose) => key + JSON.stringify(prose))
    .replace(PLAIN_DESCRIPTION, (_, key, prose: string) => {
      const swallowed = (key + prose)
        .match(/(?<=\n[ \t]*)[\w-]+(?: [\w-]+)?(?=[ \t]*[:=])/g)
        ?.find((word) => RESTRICTING.test(looseName(word)));
      if (swallowed)
        throw new Error(`"${swallowed}" is inside the description. Make it a field, or quote the description`);
      const description = prose.replaceAll(/\n[ \t]+/g, " ").replaceAll("\\n", "\n");
      // The line breaks stay, so that errors name the right line.
      return key + JSON.stringify(description) + prose.replaceAll(/[^\n]/g, "");
    });
}

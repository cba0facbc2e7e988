// The built-in tool with which the model loads deferred tools, and the search behind it.
import type { BetaTool } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { toolReference } from "../messages/tool-references.js";
import type { PreparedTool } from "../tools/prepare.js";
import { isObject } from "../util/text.js";

export const FIND_TOOLS = "find_tools";

const MAX_FOUND = 5;
const MAX_QUERY_CHARS = 1000;
/** The description lists the tools' names up to this size, and beyond it only their commonest words. */
const MAX_LIST_CHARS = 4000;
const MAX_WORDS_LISTED = 100;

export function findToolsTool(tools: readonly Searchable[]): PreparedTool {
  const names = new Set(tools.map(({ name }) => name));
  let index: Promise<ToolIndex> | undefined;

  /** `active` are the tools that `activeTools` allows. Undefined for all. */
  async function find(query: string, active?: readonly string[]): Promise<string[]> {
    const isActive = (name: string): boolean => !active || active.includes(name);
    const words = [...new Set(query.match(/[^\s,;"'`]+/g))];
    if (words.every((word) => names.has(word))) return words.filter(isActive);
    // A plain word, such as "search", may be a tool's name by chance.
    const named = words.filter((word) => names.has(word) && wordsOf(word).length > 1);
    const ranked = (await (index ??= indexTools(tools)))(query);
    return [...new Set([...named, ...ranked])].filter(isActive).slice(0, Math.max(MAX_FOUND, named.length));
  }

  return {
    name: FIND_TOOLS,
    definition: {
      name: FIND_TOOLS,
      description: `Loads more tools, which you can then call. Use it before you decide that you lack a tool. A few words on what you want to do load the ${MAX_FOUND} best matches. Exact names, separated by commas, load only those tools. ${listOf([...names])}`,
      input_schema: {
        type: "object",
        properties: { query: { type: "string", description: "What the tool should do, or the names of tools." } },
        required: ["query"],
      },
    },
    builtIn: true,
    readOnly: true,
    parse: async (input) =>
      isObject(input) && typeof input.query === "string" && input.query.trim() && input.query.length <= MAX_QUERY_CHARS
        ? { value: { query: input.query } }
        : { problem: `query: must be a string of 1 to ${MAX_QUERY_CHARS} characters` },
    async run(input, _context, agent) {
      const told = agent?.conversation.toldTools;
      const found = await find((input as { query: string }).query, Array.isArray(told) ? told : undefined);
      return found.length > 0 ? found.map(toolReference) : "No tool that you may use matches. Try other words.";
    },
  };
}

/** A model searches only for what it expects to exist. */
function listOf(names: readonly string[]): string {
  const all = names.join(", ");
  if (all.length <= MAX_LIST_CHARS) return `The tools: ${all}`;
  const counts = new Map<string, number>();
  for (const word of names.flatMap(wordsOf)) counts.set(word, (counts.get(word) ?? 0) + 1);
  const commonest = [...counts].sort((a, b) => b[1] - a[1]).slice(0, MAX_WORDS_LISTED);
  return `There are ${names.length}. Common words in their names: ${commonest.map(([word]) => word).join(", ")}`;
}

export type Searchable = Pick<BetaTool, "name"> & Partial<Pick<BetaTool, "description" | "input_schema">>;

/** Gives the names of the tools that match, best first. */
export type ToolIndex = (query: string) => string[];

const WEIGHTS = { name: 2, description: 1, arguments: 0.4 };
/** Words that say nothing about a tool. In a few hundred short texts they are rare enough to look significant. */
const FILLERS = new Set(
  "a an and are as at be by can did do for from how i in is it me my of on or some that the this to was what when which who with".split(
    " ",
  ),
);
/** A shorter word is the start of too many others. */
const MIN_PREFIX_CHARS = 4;

/** Splits at punctuation and in camelCase. Chinese and Japanese have no spaces, so each character is a word. */
export const wordsOf = (text: string): string[] =>
  text
    .replaceAll(/(?<=\p{Ll})(?=\p{Lu})/gu, " ")
    .replaceAll(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]/gu, " $& ")
    .toLowerCase()
    .match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];

export async function indexTools(tools: readonly Searchable[]): Promise<ToolIndex> {
  const [{ default: MiniSearch }, { stemmer }] = await Promise.all([import("minisearch"), import("stemmer")]);
  const index = new MiniSearch({
    fields: Object.keys(WEIGHTS),
    // A word such as "GitHub" or "JavaScript" must match however it is capitalized, so it is indexed whole too.
    tokenize: (text) => [...wordsOf(text), ...(text.match(/\b[A-Z]?[a-z]+[A-Z][A-Za-z]*/g) ?? [])],
    processTerm: (word) => (FILLERS.has(word) ? null : stemmer(word.toLowerCase())),
    searchOptions: { boost: WEIGHTS, prefix: (word) => word.length >= MIN_PREFIX_CHARS },
  });
  index.addAll(
    tools.map(({ name, description, input_schema }) => ({
      id: name,
      name,
      description,
      arguments: argumentsText(input_schema),
    })),
  );
  return (query) => index.search(query).map(({ id }) => id as string);
}

function argumentsText(schema: Searchable["input_schema"]): string {
  const properties = isObject(schema?.properties) ? schema.properties : {};
  return Object.entries(properties)
    .flatMap(([name, property]) => (isObject(property) ? [name, property.description, property.enum].flat() : name))
    .filter((text) => typeof text === "string")
    .join(" ");
}

// The `deferred` flag: keeps a tool's definition out of the context until a search has found it. A tool is then loaded for
// as long as a search result refers to it, so a compaction has to carry those.
import type { BetaTool, BetaToolUnion } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Kept, Room } from "../compactor/carry.js";
import { pairsIn } from "../compactor/trim.js";
import type { Agent, Feature } from "../loop/agent.js";
import { blocksOf, isCall, mapBlocks, type Block, type Message } from "../messages/messages.js";
import { withoutCacheMarker } from "../messages/normalize.js";
import { isDeferred, namesOf, referencesIn, toolReference, withReferences } from "../messages/tool-references.js";
import type { PreparedTool, PreparedTools } from "../tools/prepare.js";
import { misuse } from "../util/errors.js";
import { isObject } from "../util/text.js";

export const DEFERRED: Feature = { tools: withDeferredTools, carry: reloadTools };

const FIND_TOOLS = "find_tools";

const isSearch = (tool: BetaToolUnion): boolean =>
  String(tool.type).startsWith("tool_search_tool") || ("name" in tool && tool.name === FIND_TOOLS);

/** Marks the deferred tools' definitions, and adds `find_tools` unless the caller gave a search tool. */
function withDeferredTools(tools: PreparedTools): PreparedTools {
  const isFlagged = (tool: BetaToolUnion): boolean => "name" in tool && tools.byName.get(tool.name)?.deferred === true;
  const toolset = [...tools.byName.values()].find(({ deferred, definition }) => deferred && !("name" in definition));
  if (toolset)
    throw misuse(`The ${toolset.name} toolset cannot be \`deferred\`. Set defer_loading in its members' configs.`);
  if (!tools.definitions.some(isFlagged)) return tools;
  const definitions = tools.definitions.map((tool) =>
    isFlagged(tool) ? { ...withoutCacheMarker(tool), defer_loading: true } : tool,
  );
  const searches = definitions.filter(isSearch);
  if (searches.some((tool) => !isDeferred(tool))) return { ...tools, definitions };
  if (searches.length > 0)
    throw misuse(`Tool "${namesOf(searches)[0]}" finds the deferred tools, so it cannot be deferred itself.`);

  const find = findToolsTool(definitions.filter((tool) => isDeferred(tool) && "name" in tool) as Searchable[]);
  return { ...tools, definitions: [...definitions, find.definition], byName: tools.byName.set(find.name, find) };
}

/**
 * Loads again the tools that `before` refers to and `kept` does not. A search that is still in `kept` gets its references
 * back. The others are returned as `pairs`, for the caller to put in front. Each tool is referred to once.
 */
function reloadTools(before: readonly Message[], kept: readonly Message[], room: Room, agent: Agent): Kept {
  const deferred = new Set(namesOf(agent.config.setup.tools.filter(isDeferred)));
  const keptBlocks = kept.flatMap(blocksOf);
  const all = pairsIn(before);
  const latestSearch = new Map(all.flatMap((search) => referencesIn(search.result).map((name) => [name, search])));
  const stillLoaded = new Set(keptBlocks.flatMap(referencesIn));

  const chosen = new Map<string, string[]>();
  let { budget } = room;
  for (const name of byNeed(before.flatMap(blocksOf), agent.conversation.calledTools)) {
    const search = latestSearch.get(name);
    if (!search || stillLoaded.has(name) || !deferred.has(name)) continue;
    const others = chosen.get(search.call.id);
    const tokens = room.countTokens([...(others ? [] : [search.call]), withReferences(search.result, [name])]);
    if (tokens > budget) continue;
    budget -= tokens;
    chosen.set(search.call.id, [...(others ?? []), name]);
  }

  const present = new Set(keptBlocks.map(callIdOf));
  return {
    messages: mapBlocks(kept, (block) => {
      const names = chosen.get(callIdOf(block));
      return names ? withReferences(block, [...referencesIn(block), ...names]) : block;
    }),
    pairs: all
      .filter(({ call }) => chosen.has(call.id) && !present.has(call.id))
      .map(({ call, result }) => ({ call, result: withReferences(result, chosen.get(call.id)!) })),
  };
}

const callIdOf = (block: Block): string => ("tool_use_id" in block ? block.tool_use_id : "");

/** First the tools that were called, then those that were only found. Of each, the latest come first. */
function byNeed(blocks: readonly Block[], called: readonly string[]): Set<string> {
  const latestFirst = blocks.toReversed();
  return new Set([
    ...latestFirst.filter(isCall).map(({ name }) => name),
    ...called.toReversed(),
    ...latestFirst.flatMap(referencesIn),
  ]);
}

const MAX_FOUND = 5;
const MAX_QUERY_CHARS = 1000;
/** The description lists the tools' names up to this size, and beyond it only their commonest words. */
const MAX_LIST_CHARS = 4000;
const MAX_WORDS_LISTED = 100;

/** The built-in tool with which the model loads deferred tools. */
export function findToolsTool(tools: readonly Searchable[]): PreparedTool {
  const names = new Set(tools.map(({ name }) => name));
  let index: ReturnType<typeof indexTools> | undefined;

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
const wordsOf = (text: string): string[] =>
  text
    .replaceAll(/(?<=\p{Ll})(?=\p{Lu})/gu, " ")
    .replaceAll(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]/gu, " $& ")
    .toLowerCase()
    .match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];

/** Returns a search, which gives the names of the tools that match, best first. */
async function indexTools(tools: readonly Searchable[]): Promise<(query: string) => string[]> {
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

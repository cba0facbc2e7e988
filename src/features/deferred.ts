// The `deferred` flag: keeps a tool's definition out of the context until a search has found it. A tool is then loaded for
// as long as a search result refers to it, so a compaction has to carry those.
import type { BetaToolUnion } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Kept, Room } from "../compactor/carry.js";
import { pairsIn } from "../compactor/trim.js";
import type { Agent, Feature } from "../loop/agent.js";
import { blocksOf, isCall, mapBlocks, type Block, type Message } from "../messages/messages.js";
import { withoutCacheMarker } from "../messages/normalize.js";
import { isDeferred, namesOf, referencesIn, withReferences } from "../messages/tool-references.js";
import type { PreparedTools } from "../tools/prepare.js";
import { misuse } from "../util/errors.js";
import { FIND_TOOLS, findToolsTool, type Searchable } from "./find-tools.js";

export const DEFERRED: Feature = { tools: withDeferredTools, carry: reloadTools };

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

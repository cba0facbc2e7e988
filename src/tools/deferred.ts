// The `deferred` flag: keeps a tool's definition out of the context until a search has found it.
import type { BetaToolUnion } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { FIND_TOOLS, findToolsTool, type Searchable } from "../features/find-tools.js";
import { withoutCacheMarker } from "../messages/normalize.js";
import { isDeferred, namesOf } from "../messages/tool-references.js";
import { misuse } from "../util/errors.js";
import type { PreparedTools } from "./prepare.js";

const isSearch = (tool: BetaToolUnion): boolean =>
  String(tool.type).startsWith("tool_search_tool") || ("name" in tool && tool.name === FIND_TOOLS);

/** Marks the deferred tools' definitions, and adds `find_tools` unless the caller gave a search tool. */
export function withDeferredTools(tools: PreparedTools): PreparedTools {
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

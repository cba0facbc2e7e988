// Asks `find_tools` each query, and notes where the first right tool comes.
import { findToolsTool } from "../../../src/features/deferred.js";
import type { ToolReference } from "../../../src/messages/tool-references.js";
import type { Queries, RealTool } from "./data.js";

export interface SearchScore {
  queries: number;
  first: number;
  inFive: number;
  misses: string[];
}

export async function scoreSearch(tools: readonly RealTool[], queries: Queries): Promise<SearchScore> {
  const find = findToolsTool(tools);
  const ids = new Map(tools.map(({ name, id }) => [name, id]));
  const score: SearchScore = { queries: 0, first: 0, inFive: 0, misses: [] };
  for (const [query, right] of Object.entries(queries)) {
    const unknown = right.find((id) => !tools.some((tool) => tool.id === id));
    if (unknown) throw new Error(`"${query}" is labelled with ${unknown}, which is in no list.`);
    const found = (await find.run({ query }, undefined as never)) as ToolReference[] | string;
    const names = typeof found === "string" ? [] : found.slice(0, 5).map(({ tool_name }) => tool_name);
    const place = names.findIndex((name) => right.includes(ids.get(name)!));
    score.queries++;
    if (place === 0) score.first++;
    if (place >= 0) score.inFive++;
    else score.misses.push(query);
  }
  return score;
}

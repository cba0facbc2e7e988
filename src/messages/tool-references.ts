// A tool search answers with references, and the API puts each tool's definition in their place. It rejects a reference
// to a tool that is not offered.
import type { BetaToolUnion } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { blocksOf, mapBlocks, type Block, type Message } from "./messages.js";

export type ToolReference = { type: "tool_reference"; tool_name: string };

export const toolReference = (name: string): ToolReference => ({ type: "tool_reference", tool_name: name });

export const isReference = (part: unknown): part is ToolReference =>
  (part as Partial<ToolReference> | null)?.type === "tool_reference";

export const isDeferred = (tool: BetaToolUnion): boolean => "defer_loading" in tool && tool.defer_loading === true;

export const namesOf = (tools: readonly BetaToolUnion[]): string[] =>
  tools.flatMap((tool) => ("name" in tool ? tool.name : []));

/** The tools that a block loads: it is the result of a search, ours or the API's, or a `tool_addition`. */
export function referencesIn(block: Block): string[] {
  if (block.type === "tool_addition") return block.tool?.type === "tool_reference" ? [block.tool.name] : [];
  let parts: unknown = block.type === "tool_result" && block.content;
  if (block.type === "tool_search_tool_result" && block.content?.type === "tool_search_tool_search_result")
    parts = block.content.tool_references;
  return Array.isArray(parts) ? parts.filter(isReference).map((part) => part.tool_name) : [];
}

/** The result of a search, with these tools as all that it found. */
export function withReferences(result: Block, names: readonly string[]): Block {
  const found = names.map(toolReference);
  if (result.type === "tool_search_tool_result")
    return { ...result, content: { type: "tool_search_tool_search_result", tool_references: found } };
  if (result.type !== "tool_result") return result;
  return { ...result, content: found.length > 0 ? found : "The tools that were found are no longer offered." };
}

/** Whether `tools` names all that a reference may name. A toolset or an inline definition brings names of its own. */
export function namesEveryTool(tools: readonly BetaToolUnion[], messages: readonly Message[]): boolean {
  const definesTool = (block: Block): boolean =>
    block.type === "tool_addition" && block.tool?.type !== "tool_reference";
  const operators = messages.filter(({ role }) => role === "system");
  return tools.every((tool) => "name" in tool) && !operators.flatMap(blocksOf).some(definesTool);
}

/** The history without references to the tools that are gone, and the names of those. Undefined if it has none. */
export function withoutDanglingReferences(
  messages: readonly Message[],
  isGone: (name: string) => boolean,
): { messages: Message[]; names: string[] } | undefined {
  const names = new Set(messages.flatMap(blocksOf).flatMap(referencesIn).filter(isGone));
  if (names.size === 0) return undefined;
  const changed = mapBlocks(messages, (block) => {
    const found = referencesIn(block);
    const rest = found.filter((name) => !names.has(name));
    if (rest.length === found.length) return block;
    return block.type === "tool_addition" ? undefined : withReferences(block, rest);
  });
  return { messages: changed, names: [...names] };
}

// The server's own work: calls by the model's code, toolsets, summaries and fallbacks. What it refuses, and how it bills.
import { type Block, blocksOf } from "../wire/blocks.js";
import { type Fields, isObject } from "../wire/json.js";
import type { InputUsage } from "./cache.js";
import type { Meter } from "./meter.js";
import { type LocatedBlock, type ParsedRequest, rejectRequest } from "./request.js";

export const isByCode = ({ type, caller }: Block): boolean =>
  type === "tool_use" && isObject(caller) && String(caller.type).startsWith("code_execution");

const isSummary = ({ type, content }: Block): boolean => type === "compaction" && Boolean(content);

export function checkServerWork({ blocks, tools }: ParsedRequest): void {
  for (const [index, tool] of tools.entries()) {
    const family = /^(\w+)_toolset_\d+$/.exec(String(tool.type))?.[1];
    if (family && tools.some(({ name }) => name === family))
      rejectRequest(`tools: The name '${family}' belongs to its toolset.`);
    if (/^(bash|text_editor)_\d+$/.test(String(tool.type)) && "input_schema" in tool)
      rejectRequest(`tools.${index}.${tool.type}.input_schema: Extra inputs are not permitted`);
  }
  const calls = new Map<unknown, Block>();
  for (const { block, path } of blocks) {
    if (block.type === "compaction" && block.content === "")
      rejectRequest(`${path}.compaction.content: cannot be empty`);
    if (block.type === "tool_use") calls.set(block.id, block);
    const call = block.type === "tool_result" && calls.get(block.tool_use_id);
    if (call) checkResult(block, call, path);
  }
}

function checkResult(result: Block, call: Block, path: string): void {
  const toolset = call.toolset_name ?? null;
  if ((result.toolset_name ?? null) !== toolset)
    rejectRequest(`${path}: \`toolset_name\` must match that of its \`tool_use\`, which is ${toolset}`);
  const types = blocksOf(result.content ?? []).map(({ type }) => type);
  if (types.includes("browser_state") && toolset !== "browser")
    rejectRequest(`${path}: \`browser_state\` is only allowed in a result for the browser toolset`);
  if (types.includes("image") && isByCode(call))
    rejectRequest(`${path}: a result for a call from code execution cannot hold an image`);
}

/** The blocks that the model reads: none before the server's latest summary, and no call by code or its result. */
export function blocksInContext(blocks: LocatedBlock[]): Set<Block> {
  const all = blocks.map(({ block }) => block);
  const since = all.slice(Math.max(0, all.findLastIndex(isSummary)));
  const byCode = new Set<unknown>(since.filter(isByCode).map(({ id }) => id));
  return new Set(since.filter((block) => !isByCode(block) && !byCode.has(block.tool_use_id)));
}

/** `bill` reads and writes the prompt cache, and `setupTokens` is the size of the tools and the system prompt. */
export function usageOf(content: Block[], meter: Meter, setupTokens: number, bill: () => InputUsage): Fields {
  // Code that goes on calling tools needs no pass of the model.
  if (content.length > 0 && content.every(isByCode)) return { input_tokens: 0, output_tokens: 0 };
  const output = (blocks: Block[]): number =>
    Math.max(
      1,
      blocks.reduce((sum, block) => sum + meter(block).tokens, 0),
    );
  const input = bill();
  const at = content.findLastIndex((block) => isSummary(block) || block.type === "fallback");
  const split = content[at];
  if (!split) return { ...input, output_tokens: output(content) };

  // The top-level counters hold only the last pass, and that one finds nothing in the cache.
  const isFallback = split.type === "fallback";
  const prompt = input.input_tokens + input.cache_read_input_tokens + input.cache_creation_input_tokens;
  const last = {
    input_tokens: isFallback ? prompt : setupTokens + meter(split).tokens,
    cache_read_input_tokens: 0,
    cache_creation_input_tokens: 0,
    output_tokens: output(content.slice(at + 1)),
  };
  const first = { ...input, output_tokens: output(content.slice(0, at + 1)) };
  const iterations = isFallback
    ? [
        { type: "message", model: Object(split.from).model, ...first },
        { type: "fallback_message", model: Object(split.to).model, ...last },
      ]
    : [
        { type: "compaction", ...first },
        { type: "message", ...last },
      ];
  return { ...last, iterations };
}

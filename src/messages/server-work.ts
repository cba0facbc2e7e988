// What the API does by itself inside a reply: server tools such as web search, code that calls our tools, fallbacks and
// summaries. Each limits what may follow it in a history.
import { isObject } from "../util/text.js";
import { blocksOf, isCall, isResult, isThinking, mapBlocks, type Block, type Message } from "./messages.js";

/** What the model is told once its unfinished server calls have been taken out. */
export const SERVER_CALL_CUT_OFF = "Your server tool call was cut off. Go on with the task.";

/** Any other tool that the server runs, such as code execution or one of an MCP server, may have effects. */
const READ_ONLY_SERVER_TOOLS = /^(web_search|web_fetch|advisor|tool_search_tool_\w+)$/;

export const isServerCall = (block: Block) => block.type === "server_tool_use" || block.type === "mcp_tool_use";

/** A call that the API runs itself, and that may act on the world. */
export const isServerSideEffect = (block: Block): boolean =>
  block.type === "mcp_tool_use" || (block.type === "server_tool_use" && !READ_ONLY_SERVER_TOOLS.test(block.name));

/** The server's own tools report a failure inside the result's content. */
export const isFailure = ({ is_error, content }: { type: string; is_error?: boolean; content?: unknown }): boolean =>
  Boolean(is_error || (isObject(content) && (content.error_code || content.return_code)));

/** Server tool calls of the running turn that have no result yet. No user text may follow them. */
export function openServerCalls(messages: readonly Message[]): Set<string> {
  // The server finishes its calls in its next reply, unless its code is still calling our tools.
  const start = messages.findLastIndex((one) =>
    one.role === "assistant"
      ? !blocksOf(one).some(isCallByCode)
      : one.role === "user" && !blocksOf(one).every(isResult),
  );
  const turn = messages.slice(messages[start]?.role === "assistant" ? start : start + 1);
  return trackServerCalls(turn.flatMap(blocksOf), new Set());
}

/** Adds the ids of the server calls among `blocks` to `open`, and takes out those that get a result. */
export function trackServerCalls(blocks: readonly Block[], open: Set<string>): Set<string> {
  for (const block of blocks) {
    if (isServerCall(block)) open.add(block.id);
    else if ("tool_use_id" in block && !isResult(block)) open.delete(block.tool_use_id);
  }
  return open;
}

/** Whether the last reply left a server call open, or said nothing after the result of one. */
export function endsInServerWork(messages: readonly Message[]): boolean {
  const reply = messages.at(-1);
  if (reply?.role !== "assistant") return false;
  const last = blocksOf(reply).findLast((block) => block.type === "text" || "tool_use_id" in block);
  return (last !== undefined && last.type !== "text") || openServerCalls(messages).size > 0;
}

/** Gives up on unanswered server calls, so that the conversation can go on with something else. */
export function withoutServerCalls(messages: readonly Message[], ids: ReadonlySet<string>): Message[] {
  return mapBlocks(messages, (block) => {
    if (!isCall(block)) return "id" in block && ids.has(block.id) ? undefined : block;
    const { caller, ...direct } = block;
    return ids.has(callerOf(block) ?? "") ? direct : block;
  });
}

const callerOf = ({ caller }: { caller?: { type: string; tool_id?: string } }): string | undefined => caller?.tool_id;

/** A call of one of our tools that the model's code made. Its result goes to that code. */
export const isCallByCode = (block: Block): boolean => isCall(block) && callerOf(block) !== undefined;

/** A reply that only passes on further calls of running code. The model had no part in it. */
export const isFromCode = (reply: readonly Block[]): boolean => reply.length > 0 && reply.every(isCallByCode);

/** Only these end a reply that the server paused, and that it goes on with when it is sent again. */
const PAUSED_ENDING = /^(server_tool_use|mcp_tool_use|compaction|\w+_tool_result)$/;

/** Whether a history that ends with this message has been answered. */
export const isAnswer = (last: Message | undefined): boolean =>
  last?.role === "assistant" && !PAUSED_ENDING.test(blocksOf(last).at(-1)?.type ?? "");

/** Before a reply's last `fallback` block, the thinking and the unfinished calls of the model that declined are void. */
export function withoutDeclinedWork(reply: readonly Block[]): readonly Block[] {
  const handover = reply.findLastIndex((block) => block.type === "fallback");
  if (handover < 0) return reply;
  const open = trackServerCalls(reply, new Set());
  const isVoid = (block: Block): boolean => isThinking(block) || isCall(block) || ("id" in block && open.has(block.id));
  return reply.filter((block, index) => index > handover || !isVoid(block));
}

/** A block without content stands for a compaction that failed, and has no effect. */
export const isServerSummary = (block: Block): boolean => block.type === "compaction" && Boolean(block.content);

/** The part of a history that the model reads: the API ignores all that precedes its own latest summary. */
export function sinceServerSummary(messages: readonly Message[]): readonly Message[] {
  const summarized = messages.findLastIndex((one) => blocksOf(one).some(isServerSummary));
  return summarized < 0 ? messages : messages.slice(summarized);
}

import { HTTP_FAULTS } from "./scenario.js";

const ODD_BLOCKS = {
  blank: { type: "text", text: " " },
  empty: { type: "text", text: "" },
  redacted: { type: "redacted_thinking", data: "opaque" },
  cited: { type: "text", text: "Cited.", citations: [{ type: "char_location", cited_text: "A source." }] },
  unknown: { type: "block_from_the_future", payload: { deep: [1, null] } },
  fallback: { type: "fallback", from: { model: "claude-sonnet-5-6" }, to: { model: "claude-sonnet-5" } },
};

const MAY_LEAVE_SERVER_WORK = ["pause_turn", "max_tokens", "model_context_window_exceeded", "server_timeout"];

export const blocksOf = (messages) => messages.flatMap(({ content }) => content);

/** Turns a generated reply into one for the fake. As the API does, it first finishes the server calls left open. */
export function toFakeReply(reply, request, index) {
  if (reply.http) return HTTP_FAULTS[reply.http];
  const { thinking, calls = [], oddBlocks = [], server, stopReason, fault, blockMs } = reply;
  // The fake knows a paused reply by its last block, and would take a repaired one for a prefill.
  const isPause = stopReason === "pause_turn" || stopReason === "compaction";
  const text = (isPause ? reply.text?.toWellFormed() : reply.text) ?? undefined;
  const delivery = { stopReason, fault, pace: { blockMs } };
  const owed = openServerCalls(request.messages).map(serverResult);
  // Only the fake's shorthand can carry broken JSON.
  if (owed.length === 0 && oddBlocks.length === 0 && !server) return { thinking, text, calls, ...delivery };

  const serverCall = {
    type: "server_tool_use",
    id: `srvtoolu_${index}`,
    name: server === "code" ? "code_execution" : "web_search",
    input: {},
  };
  const waitsForTools = calls.length > 0 && (stopReason ?? "tool_use") === "tool_use";
  const staysOpen = server && server !== "finished" && (waitsForTools || MAY_LEAVE_SERVER_WORK.includes(stopReason));
  const fromCode = server === "code" && waitsForTools;
  const caller = fromCode && { caller: { type: "code_execution_20250825", tool_id: serverCall.id } };
  const content = [
    ...owed,
    ...(thinking === undefined ? [] : [{ type: "thinking", thinking }]),
    ...oddBlocks.map((name) => ODD_BLOCKS[name]),
    ...(text === undefined ? [] : [{ type: "text", text }]),
    ...(server ? [serverCall] : []),
    ...(server && !staysOpen ? [serverResult(serverCall)] : []),
    ...calls.map(({ id, name, input }) => ({ type: "tool_use", id, name, input, ...caller })),
  ];
  return { content, ...delivery, ...(fromCode && { container: { id: "container_1" } }) };
}

function openServerCalls(messages) {
  const blocks = blocksOf(messages);
  const answered = new Set(blocks.map((block) => block.tool_use_id));
  return blocks.filter((block) => block.type === "server_tool_use" && !answered.has(block.id));
}

const serverResult = ({ id, name }) => ({ type: `${name}_tool_result`, tool_use_id: id, content: [] });

import { admitHistory } from "../log/history.js";
import { blocksOf, isCall, isMessage, withoutThinking, type Message } from "../log/messages.js";
import { isObject } from "../log/text.js";
import { misuse } from "../log/errors.js";
import type { Compacted } from "./compactor.js";

/** A compactor's output replaces the history for good, so it is checked first. Harmless flaws are mended. */
export function validateCompacted(output: Compacted, before: readonly Message[]): Compacted {
  const problem = findProblem(output, before);
  if (problem) throw misuse(`The compactor's output was refused, and the history is unchanged: ${problem}.`);
  return { summary: output.summary?.trim(), messages: admitHistory(withoutThinking(output.messages), new Set()) };
}

function findProblem(output: Compacted, before: readonly Message[]): string | undefined {
  if (!isObject(output) || !Array.isArray(output.messages) || !output.messages.every(isMessage)) {
    return "it must be { messages, summary }, with a list of { role, content } messages";
  }
  const { messages, summary } = output as Compacted;
  if (summary !== undefined && typeof summary !== "string") return "its summary must be a string";
  if (withoutThinking(messages).at(-1)?.role === "assistant" && before.at(-1)?.role !== "assistant")
    return "it must end on the user";

  const seen = new Set<string>();
  const open = new Set<string>();
  for (const [index, entry] of messages.entries()) {
    if (entry.role === "assistant" && messages[index - 1]?.role !== "assistant" && open.size > 0) break;
    for (const block of blocksOf(entry)) {
      if (isCall(block)) open.add(block.id);
      if ("id" in block && seen.has(block.id)) return `call "${block.id}" is in it twice`;
      if ("id" in block) seen.add(block.id);
      if (!("tool_use_id" in block)) continue;
      const hasCall = block.type === "tool_result" ? open.delete(block.tool_use_id) : seen.has(block.tool_use_id);
      if (!hasCall) return `the result of call "${block.tool_use_id}" is cut off from its call`;
    }
  }
  return open.size > 0 ? `call "${[...open][0]}" is cut off from its result` : undefined;
}

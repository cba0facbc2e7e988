// Checks a compactor's output before it replaces the history, and tells what it took out.
import type { ContextCompacted } from "../log/entries.js";
import { looksLikeNotice } from "../messages/authors.js";
import {
  blocksOf,
  isCall,
  isMessage,
  keyOf,
  mapBlocks,
  textOf,
  withoutThinking,
  type Block,
  type Message,
} from "../messages/messages.js";
import { normalizeHistory, type OnProblem } from "../messages/normalize.js";
import { misuse } from "../util/errors.js";
import { attempt, isObject } from "../util/text.js";
import type { Compacted } from "./compactor.js";

/** A compactor's output replaces the history for good, so it is checked first. Harmless flaws are mended. */
export function validateCompacted(output: Compacted, before: readonly Message[], onProblem: OnProblem): Compacted {
  // A compactor is not to blame for the flaws of a stored history. If the API minds them, smaller histories are tried.
  const wasFlawed = Boolean(pairingProblem(before)) || !attempt(() => normalizeHistory(before));
  const problem = shapeProblem(output, before) ?? (wasFlawed ? undefined : pairingProblem(output.messages));
  if (problem) throw misuse(`The compactor's output was refused, and the history is unchanged: ${problem}.`);
  // Text that a compactor wrote in the user's role must not pass for the user's words. It belongs in the summary.
  const userBlocks = before.flatMap((entry) => (entry.role === "assistant" ? [] : blocksOf(entry)));
  const known = new Set(userBlocks.map((block) => textOf([block])));
  const summary = [output.summary ?? ""];
  const messages = mapBlocks(withoutThinking(output.messages), (block, role) => {
    if (role === "assistant" || block.type !== "text" || known.has(block.text) || looksLikeNotice(block)) return block;
    summary.push(textOf([block]));
    return undefined;
  });
  const mended = wasFlawed ? messages : normalizeHistory(messages, undefined, onProblem);
  return { summary: summary.join("\n").trim(), messages: mended };
}

function shapeProblem(output: Compacted, before: readonly Message[]): string | undefined {
  if (!isObject(output) || !Array.isArray(output.messages) || !output.messages.every(isMessage)) {
    return "it must be { messages, summary }, with a list of { role, content } messages";
  }
  const { messages, summary } = output as Compacted;
  if (summary !== undefined && typeof summary !== "string") return "its summary must be a string";
  const wouldPrefill = withoutThinking(messages).at(-1)?.role === "assistant" && before.at(-1)?.role !== "assistant";
  return wouldPrefill ? "it must end on the user" : undefined;
}

function pairingProblem(messages: readonly Message[]): string | undefined {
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

export function whatWasDropped(before: readonly Message[], after: readonly Message[]): ContextCompacted["dropped"] {
  const left = new Map(resultsOf(after));
  return {
    messages: findGone(before, blocksOf, after).length,
    results: resultsOf(before).flatMap(([id, content]) => (left.get(id) === content ? [] : id)),
  };
}

const resultsOf = (messages: readonly Message[]): [id: string, content: string][] =>
  messages
    .flatMap(blocksOf)
    .flatMap((block) => (block.type === "tool_result" ? [[block.tool_use_id, JSON.stringify(block.content)]] : []));

/** The items of which nothing is left. A block that stayed stands for one item only, the latest that had it. */
export function findGone<T>(before: readonly T[], blocksIn: (item: T) => Block[], after: readonly Message[]): T[] {
  const left = new Map<string, number>();
  for (const key of after.flatMap(blocksOf).map(identityOf)) left.set(key, (left.get(key) ?? 0) + 1);
  const claim = (key: string): boolean => left.set(key, (left.get(key) ?? 0) - 1).get(key)! >= 0;
  const isGone = (item: T): boolean => !blocksIn(item).map(identityOf).map(claim).includes(true);
  return before.toReversed().filter(isGone).reverse();
}

/** A call or a result is still the same one after it has been shortened. */
function identityOf(block: Block): string {
  if (isCall(block)) return `call ${block.id}`;
  return block.type === "tool_result" ? `result ${block.tool_use_id}` : `block ${keyOf(block)}`;
}

// Ways to make messages smaller without a model: clip results, replace them by stubs, drop old exchanges.
import { notice } from "../messages/authors.js";
import {
  blocksOf,
  contentOf,
  isCall,
  isResult,
  keyOf,
  mapBlocks,
  message,
  textBlock,
  textOf,
  type Block,
  type Message,
  type ResultBlock,
} from "../messages/messages.js";
import { isServerSummary, trackServerCalls } from "../messages/server-work.js";
import { excerpt, resultText } from "../tools/clip.js";
import { shorten } from "../util/text.js";

type Counter = (messages: readonly Message[]) => number;

/** A call, ours or the server's, and its result. */
export type Pair = { call: Block & { id: string }; result: Block };

const STUB_CHARS = 200;

/** A call that the model's code made counts as the model's own, since that code may not stay. */
export function pairsIn(messages: readonly Message[]): Pair[] {
  const calls = new Map<string, Pair["call"]>();
  return messages.flatMap(blocksOf).flatMap((block) => {
    if (isCall(block) || block.type === "server_tool_use") {
      const { caller, ...call } = block;
      calls.set(call.id, call);
    }
    const call = "tool_use_id" in block && calls.get(block.tool_use_id);
    return call ? { call, result: block } : [];
  });
}

/** A history that ends on a reply would be a prefill, so it gets a notice with this text. */
export function endingOnUser(messages: Message[], text = "Go on with the task."): Message[] {
  const last = messages.at(-1);
  return last && last.role !== "assistant" ? messages : [...messages, message("user", [notice(text)])];
}

/** For a history that we have compacted. A `compaction` block would hide the task and the summary that go before it. */
export function withServerSummariesAsText(messages: readonly Message[]): Message[] {
  const plain = mapBlocks(messages, (block, role) =>
    block.type === "compaction" && block.content ? (role === "assistant" ? textBlock : notice)(block.content) : block,
  );
  const last = messages.at(-1);
  const wouldPrefill = last?.role === "assistant" && blocksOf(last).slice(-1).some(isServerSummary);
  return wouldPrefill ? endingOnUser(plain) : plain;
}

/** Where the history can be cut: before a reply that depends on no earlier one. */
export function cutPoints(messages: readonly Message[]): number[] {
  const open = new Set<string>();
  return messages.flatMap((entry, index) => {
    const isCut = entry.role === "assistant" && open.size === 0;
    trackServerCalls(blocksOf(entry), open);
    return isCut ? index : [];
  });
}

/** The index from which whole exchanges fit the budget. It is `messages.length` if not even one does. */
export function latestThatFit(messages: readonly Message[], budget: number, count: Counter): number {
  let start = messages.length;
  for (const point of cutPoints(messages).reverse()) {
    budget -= count(messages.slice(point, start));
    if (budget < 0) break;
    start = point;
  }
  return start;
}

export function stubResults(messages: readonly Message[]): Message[] {
  return mapResults(messages, ({ content, tool_use_id: id }) =>
    JSON.stringify(content).length <= STUB_CHARS
      ? content
      : `[Removed to save space. To read it again, call recall({"id":"${id}"}).]`,
  );
}

/** Shortens the results, no more than is needed to fit the budget, then drops the oldest exchanges, and then cuts into the last. */
export function shrink(messages: readonly Message[], budget: number, count: Counter): Message[] {
  const clipped = clipToFit(messages, budget, count);
  if (clipped) return clipped;
  const stubbed = stubResults(messages);
  const start = latestThatFit(stubbed, budget, count);
  if (start < messages.length) return stubbed.slice(start);

  const lastExchange = messages.slice(cutPoints(messages).at(-1) ?? messages.length);
  for (let maxChars = budget; maxChars > STUB_CHARS / 4; maxChars /= 4) {
    const condensed = lastExchange.map((entry) => condenseReply(entry, Math.floor(maxChars)));
    const fitting = clipToFit(condensed, budget, count) ?? stubResults(condensed);
    if (count(fitting) <= budget) return fitting;
  }
  return [];
}

/** Keeps a reply's calls and the start of its text. Long inputs are cut, and the work of server tools goes. */
function condenseReply(entry: Message, maxChars: number): Message {
  if (entry.role !== "assistant") return entry;
  const blocks = blocksOf(entry);
  const text = shorten(textOf(blocks).trim(), maxChars);
  const calls = blocks.filter(isCall).map(({ caller, ...call }) => {
    const json = JSON.stringify(call.input ?? {});
    return json.length <= maxChars ? call : { ...call, input: { shortened_to_save_space: shorten(json, maxChars) } };
  });
  const said = text || calls.length === 0 ? [textBlock(text || "[Removed to save space.]")] : [];
  return message("assistant", [...said, ...calls]);
}

/** Undefined if clipping the results is not enough. */
export function clipToFit(messages: readonly Message[], budget: number, count: Counter): Message[] | undefined {
  if (count(messages) <= budget) return [...messages];
  // If it is a call's input that is too large, every attempt below would count it again in vain.
  if (count(mapResults(messages, () => "")) > budget) return undefined;
  for (let maxChars = budget * 4; maxChars > 2 * STUB_CHARS; maxChars *= 0.7) {
    const clipped = mapResults(messages, (result) =>
      resultText(contentOf(result)).length > maxChars
        ? excerpt(contentOf(result), Math.floor(maxChars), "Clipped to save space.", result.tool_use_id)
        : result.content,
    );
    if (count(clipped) <= budget) return clipped;
  }
  return undefined;
}

function mapResults(messages: readonly Message[], change: (result: ResultBlock) => ResultBlock["content"]): Message[] {
  return mapBlocks(messages, (block) =>
    isResult(block) && block.content ? { ...block, content: change(block) } : block,
  );
}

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

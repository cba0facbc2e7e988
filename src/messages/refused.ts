// Takes out of a history all that follows the last reply, when the API has refused it.
import { notice } from "./authors.js";
import {
  afterLastReply,
  blocksOf,
  isResult,
  keyOf,
  mapBlocks,
  withBlockAfterResults,
  type Block,
  type Message,
  type ResultBlock,
} from "./messages.js";

/** Tells the model how the call went, so that it does not repeat a side effect, and holds none of the result. */
export function withResultLeftOut({ content, ...result }: ResultBlock): ResultBlock {
  const how = result.is_error
    ? "The call failed, or its outcome is unknown. Check before you repeat it."
    : "The call succeeded.";
  return { ...result, content: `[${how} Its result was left out because the API did not accept it.]` };
}

/** Unless `stays` picks them, results become stubs, because their calls stay, and other blocks go. */
export function withoutUnanswered(messages: readonly Message[], stays?: (block: Block) => boolean): Message[] {
  const start = afterLastReply(messages);
  const rest = mapBlocks(messages.slice(start), (block) =>
    stays?.(block) ? block : isResult(block) ? withResultLeftOut(block) : undefined,
  );
  return [...messages.slice(0, start), ...rest];
}

export function unansweredResultIds(messages: readonly Message[]): string[] {
  const blocks = messages.slice(afterLastReply(messages)).flatMap(blocksOf);
  return blocks.flatMap((block) => (isResult(block) ? block.tool_use_id : []));
}

const REFUSAL_MARK = notice("The API refused to answer this.");

/** Without a session, `result.messages` is all that the next run gets, so the refusal has to be written in there. */
export function markedAsRefused(messages: readonly Message[]): Message[] {
  const last = messages.at(-1);
  if (last?.role !== "user") return [...messages];
  return messages.with(-1, withBlockAfterResults(last, { ...REFUSAL_MARK }));
}

type Unmarked = { messages: Message[]; isRefused: boolean; saidSince: Block[] };

/** The reverse of `markedAsRefused`. The mark is never sent. `saidSince` is what the caller has appended after it. */
export function withoutRefusalMark(messages: readonly Message[]): Unmarked {
  const isMark = (block: Block): boolean => block.type === "text" && block.text === keyOf(REFUSAL_MARK);
  const marked = messages.findLastIndex((entry) => blocksOf(entry).some(isMark));
  const isRefused = marked >= afterLastReply(messages);
  return {
    messages: mapBlocks(messages, (block) => (isMark(block) ? undefined : block)),
    isRefused,
    saidSince: isRefused ? messages.slice(marked + 1).flatMap(blocksOf) : [],
  };
}

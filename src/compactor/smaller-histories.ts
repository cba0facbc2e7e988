// The histories to try, least loss first, when the API rejects one and does not say why.
import { noticeTest, type Conversation } from "../log/conversation.js";
import { asTheyRan, isSideEffectList } from "../log/traces.js";
import { notice, userWords } from "../messages/authors.js";
import {
  afterLastReply,
  blocksOf,
  isCall,
  mapBlocks,
  message,
  textBlock,
  withBlockAfterResults,
  withoutThinking,
  type Block,
  type Message,
} from "../messages/messages.js";
import { withoutUnanswered, withResultLeftOut } from "../messages/refused.js";
import { openServerCalls, withoutServerCalls } from "../messages/server-work.js";
import type { PreparedTool } from "../tools/prepare.js";
import { listSideEffects } from "./carry.js";
import { withoutMedia } from "./less-media.js";
import { newestWords, openingOf } from "./task.js";
import { cutPoints, endingOnUser } from "./trim.js";

export interface SmallerHistory {
  messages: Message[];
  /** What it lacks, for the warning. */
  loss: string;
}

const LEFT_OUT = "The API rejected this conversation, so parts of it were left out. Ask the user for what you miss.";
const ANSWERED = "The messages above were answered already.";

/** Each is valid, differs from the others, and holds the newest prompt and what the user has said since. */
export function* smallerHistories(
  conversation: Conversation,
  tools: ReadonlyMap<string, PreparedTool>,
): Generator<SmallerHistory> {
  const isNotice = noticeTest(conversation);
  const whole = withoutThinking(withoutServerCalls(asTheyRan(conversation), openServerCalls(conversation.messages)));
  const newest = newestWords(whole, conversation.prompt, isNotice);
  const isNewest = (block: Block): boolean => newest.has(block);
  const isList = (block: Block): boolean => isNotice(block) && isSideEffectList(block);
  // A stub would say that a call which is still open had succeeded.
  const isStandIn = (block: Block): boolean =>
    block.type === "tool_result" && conversation.calls.has(block.tool_use_id);
  const mustStay = (block: Block): boolean => isNewest(block) || isList(block) || isStandIn(block);

  const withoutLists = (messages: Message[]): Message[] =>
    mapBlocks(messages, (block) => (isList(block) ? undefined : block));
  // The list leaves out the calls' inputs, because one of those may be what the API rejects.
  const listBesides = (kept: Message[]): string => listSideEffects(conversation, tools, kept, { withInputs: false });

  const noMedia = withoutMedia(whole, isNewest)?.messages ?? whole;
  const noResults = withoutResults(noMedia, isStandIn);
  const answered = withoutUnanswered(noResults, mustStay);
  const task = openingOf(answered, isNotice);
  const points = cutPoints(answered);
  /** The words of `early` that came before the turns that stay, and then those turns. */
  const startingAt = (point = answered.length, early: (block: Block) => boolean): Message[] => {
    const words = userWords(answered.slice(0, point), isNotice).filter((block) => early(block) || isNewest(block));
    const opening = words.filter((block) => task.includes(block));
    const earlier = words.filter((block) => !task.includes(block) && !isNewest(block));
    const own = words.filter((block) => !task.includes(block) && isNewest(block));
    const rest = withoutLists(answered.slice(point));
    // Whatever stands before the first notice counts as the task from then on.
    const later = earlier.length > 0 ? [...earlier, notice(ANSWERED), ...own] : own;
    return [message("user", [...opening, notice(LEFT_OUT + listBesides(rest)), ...later]), ...rest];
  };

  /** The server's calls cannot stay without their results, so they go on the list. */
  const withOnlyOurCalls = (): Message[] => {
    const rest = answered.map(withOnlyCalls);
    const list = listBesides(rest);
    if (!list) return rest;
    const unlisted = withoutLists(rest);
    const last = unlisted.at(-1)!;
    if (last.role !== "user") return [...unlisted, message("user", [notice(LEFT_OUT + list)])];
    return unlisted.with(-1, withBlockAfterResults(last, notice(LEFT_OUT + list)));
  };

  const candidates: [loss: string, make: () => Message[]][] = [
    ["without what followed the last reply", () => withoutUnanswered(whole, mustStay)],
    ["without earlier images, documents and thinking", () => noMedia],
    ["without the results of calls, earlier media and thinking", () => noResults],
    ["with only the user's answered messages and the calls", () => withOnlyOurCalls()],
    ["with only the user's answered messages and a list of side effects", () => startingAt(undefined, () => true)],
    [
      "with only the task, the last exchange and a list of side effects",
      () => startingAt(points.at(-1), (block) => task.includes(block)),
    ],
    ["without the older half of its turns", () => startingAt(points[Math.floor(points.length / 2)], () => false)],
    ["with only the newest prompt and a list of side effects", () => startingAt(undefined, () => false)],
  ];
  // A second rejection may be an overflow in unknown words, which dropping the newest result each time would never cure.
  if (whole.flatMap(blocksOf).some(isLeftOut)) {
    const end = afterLastReply(whole);
    candidates.unshift([
      "without the results that were answered",
      () => [...withoutResults(whole.slice(0, end), isStandIn), ...whole.slice(end)],
    ]);
  }
  // A history that holds nothing but the newest words cannot be made smaller.
  if (conversation.messages.flatMap(blocksOf).every(isNewest)) return;
  const tried = new Set([JSON.stringify(conversation.messages)]);
  for (const [loss, make] of candidates) {
    const messages = endingOnUser(make(), LEFT_OUT);
    const key = JSON.stringify(messages);
    if (!tried.has(key) && tried.add(key)) yield { messages, loss };
  }
}

const withoutResults = (messages: readonly Message[], stays: (block: Block) => boolean): Message[] =>
  mapBlocks(messages, (block) => (block.type === "tool_result" && !stays(block) ? withResultLeftOut(block) : block));

const isLeftOut = (block: Block): boolean =>
  block.type === "tool_result" && block.content === withResultLeftOut(block).content;

/** A placeholder stands for a reply that had no call, so that the user's messages do not look unanswered. */
function withOnlyCalls(entry: Message): Message {
  if (entry.role !== "assistant") return entry;
  const calls = blocksOf(entry)
    .filter(isCall)
    .map(({ caller, ...call }) => call);
  return message("assistant", calls.length > 0 ? calls : [textBlock("[This reply was left out.]")]);
}

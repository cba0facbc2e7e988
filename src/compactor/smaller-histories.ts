// Smaller histories for one that the API has rejected: with less media if it blames those, and if it does not say why,
// a series to try, least loss first.
import { noticeTest, type Conversation } from "../log/conversation.js";
import { asTheyRan, isSideEffectList } from "../log/traces.js";
import { MEDIA_WAS, notice, userWords } from "../messages/authors.js";
import {
  afterLastReply,
  blocksOf,
  isCall,
  isResult,
  keyOf,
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
import { listSideEffects, newestWords, openingOf } from "./carry.js";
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

  const noMedia = replaceMedia(whole, ({ block }) => !isNewest(block) && REFUSED)?.messages ?? whole;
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
    ["with only the user's answered messages and the calls", withOnlyOurCalls],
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

/** A history with less media, and how many images and documents it lost. */
export interface LessMedia {
  messages: Message[];
  dropped: number;
}

/** An image or document in a history. */
interface Placed {
  block: Block;
  /** The index of its message, of its block, and of its place in a result. */
  path: number[];
  /** The call whose result holds it. Undefined for an attachment of the user's. */
  callId: string | undefined;
  /** It follows the last reply. */
  isNew: boolean;
}

const REFUSED = `${MEDIA_WAS} left out because the API refused it.`;
const TOO_LARGE = `${MEDIA_WAS} left out because it does not fit the context window.`;
const REMOVED = `${MEDIA_WAS} removed to save space.`;

/** Drops the media at or below the paths that the API named, such as `messages.2.content.0`. */
export function withoutNamedMedia(messages: readonly Message[], paths: readonly string[]): LessMedia | undefined {
  const named = paths.map((path) =>
    [...path.matchAll(/(?:^messages|\.content)\.(\d+)/g)].map(([, index]) => Number(index)),
  );
  const isNamed = ({ path }: Placed): boolean =>
    named.some((indexes) => indexes.length > 0 && path.every((index, depth) => index === (indexes[depth] ?? index)));
  return replaceMedia(messages, (media) => isNamed(media) && REFUSED);
}

/** Media from before the last reply were accepted once, so newer ones are blamed if there are any. */
export function withoutSuspectMedia(messages: readonly Message[]): LessMedia | undefined {
  return replaceMedia(messages, ({ isNew }) => isNew && REFUSED) ?? replaceMedia(messages, () => REFUSED);
}

/**
 * For a request with too many bytes or images. The media of earlier results go first, and then the older half of the
 * user's earlier attachments. Those of the latest `prompt`, and all that follows the last reply, stay.
 */
export function withoutOldMedia(
  messages: readonly Message[],
  prompt: readonly Block[],
  canRecall: boolean,
): LessMedia | undefined {
  const ofResults = replaceMedia(messages, ({ isNew, callId }) => {
    const advice = canRecall ? ` To see it again, call recall({"id":"${callId}"}).` : "";
    return !isNew && callId !== undefined && `[${REMOVED}${advice}]`;
  });
  if (ofResults) return ofResults;
  const ofPrompt = new Set(prompt.map(keyOf));
  const mayGo = ({ isNew, block }: Placed): boolean => !isNew && !ofPrompt.has(keyOf(block));
  let toDrop = (replaceMedia(messages, (media) => mayGo(media) && REMOVED)?.dropped ?? 0) / 2;
  return replaceMedia(messages, (media) => mayGo(media) && toDrop-- > 0 && REMOVED);
}

/** For a prompt that is still too long after a compaction. What the user sent is never taken. */
export const withoutResultMedia = (messages: readonly Message[]): LessMedia | undefined =>
  replaceMedia(messages, ({ callId }) => callId !== undefined && TOO_LARGE);

/** Puts words in the place of each image or document that `wordsFor` has some for. Undefined if it has none. */
function replaceMedia(
  messages: readonly Message[],
  wordsFor: (media: Placed) => string | false,
): LessMedia | undefined {
  const firstNew = afterLastReply(messages);
  let dropped = 0;
  function visit<Holder extends { content?: unknown }>(holder: Holder, above: number[], callId?: string): Holder {
    if (!Array.isArray(holder.content)) return holder;
    const droppedBefore = dropped;
    const content = holder.content.map((block: Block, index) => {
      const path = [...above, index];
      if (callId === undefined && isResult(block)) return visit(block, path, block.tool_use_id);
      const isMedia = block?.type === "image" || (block?.type === "document" && block.source?.type !== "text");
      const words = isMedia && wordsFor({ block, path, callId, isNew: path[0]! >= firstNew });
      if (!words) return block;
      dropped++;
      return callId === undefined ? notice(words) : textBlock(words);
    });
    return dropped > droppedBefore ? { ...holder, content } : holder;
  }
  const changed = messages.map((entry, index) => visit(entry, [index]));
  return dropped > 0 ? { messages: changed, dropped } : undefined;
}

// Ways to take images and documents out of a history that the API has rejected.
import { MEDIA_WAS, notice } from "../messages/authors.js";
import { afterLastReply, isResult, keyOf, textBlock, type Block, type Message } from "../messages/messages.js";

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

/** Drops all media but the blocks that `stays` picks. */
export const withoutMedia = (messages: readonly Message[], stays: (block: Block) => boolean): LessMedia | undefined =>
  replaceMedia(messages, ({ block }) => !stays(block) && REFUSED);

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

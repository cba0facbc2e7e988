// Now and then an entry carries a copy of the fold, so that a run reads about as much as its context holds, however old
// its session is. The copy is only a cache: in any doubt, the whole log is read.
import { hashText, sizeOf } from "../util/text.js";
import { newConversation } from "./conversation.js";
import { MAIN_AGENT, type Entry } from "./entries.js";
import { conversationOf, newFold, type Fold, type RewoundRange } from "./fold.js";

/** Raise this when a field of the fold, or anything inside one, changes. */
const FORMAT = 8;
/** A log shorter than this is read whole in less time than a saved fold would save. */
const MIN_CHARS_BETWEEN = 50_000;
/** The entries between two saved folds are at least this many times as large as one, which bounds what they add to the log. */
const CHARS_PER_SAVED_CHAR = 3;

const idHash = (id: string): string => `${(hashText(String(id)) >>> 0).toString(36)} `;

/** It also covers the entry's number, because a fold names entries by theirs. */
const checksum = (json: string, seq: number): string => `${FORMAT}:${seq}:${hashText(json)}`;

/** Whether the id may be that of a prompt or a call from before the saved fold. It errs only toward yes. */
export const mayBeEarlier = ({ earlier }: Fold, id: string): boolean =>
  earlier.ids !== "" && earlier.ids.includes(` ${idHash(id)}`);

/** Where the latest saved fold is, by the log's last entry. It is 0 if there is none, or if the number is damaged. */
export function savedFoldSeq(last: Entry | undefined): number {
  const seq = last?.savedFoldAt ?? 0;
  return Number.isSafeInteger(seq) ? Math.max(0, seq) : 0;
}

/** The fold as text, if it is at rest before `next`: no reply is being dealt with, and no subagent is at work. */
function save(fold: Fold, next: Entry): string | undefined {
  const { conversations, callIds, questions, promptSeqs, resultSeqs, earlier, ...shared } = fold;
  const { exchange, ...main } = conversationOf(fold, MAIN_AGENT);
  const replacesExchange = next.type === "reply_received" || (next.type === "run_started" && !exchange);
  if (next.agent !== MAIN_AGENT || !replacesExchange || conversations.size > 1) return undefined;
  const ids = (earlier.ids || " ") + [...callIds, ...promptSeqs.keys()].map(idHash).join("");
  const saved = { ...shared, earlier: { ids, callCount: earlier.callCount + callIds.size } };
  const json = JSON.stringify([withLists(saved), withLists(main)]);
  return `${json}\n${checksum(json, next.seq)}`;
}

/** Undefined if the entry's saved fold is missing, damaged or from another release. `rewound` may have later rewinds. */
export function restoreFold({ savedFold, seq }: Entry, rewound: readonly RewoundRange[] = []): Fold | undefined {
  const [json = "", sum] = String(savedFold).split("\n");
  if (sum !== checksum(json, seq)) return undefined;
  const [shared, main] = JSON.parse(json) as [object, object];
  const fold = withCollections(newFold(), shared);
  fold.conversations.set(MAIN_AGENT, withCollections(newConversation(), main));
  fold.rewound.push(...rewound.filter(([, until]) => until > seq));
  return fold;
}

const withLists = (data: object): object =>
  Object.fromEntries(
    Object.entries(data).map(([key, value]) => [
      key,
      value instanceof Map || value instanceof Set ? [...value] : value,
    ]),
  );

/** `empty` shows which lists were maps and sets. */
function withCollections<T extends object>(empty: T, saved: object): T {
  const fields = Object.entries(saved).map(([key, value]) => {
    const kind: unknown = Reflect.get(empty, key);
    return [key, kind instanceof Map ? new Map(value) : kind instanceof Set ? new Set(value) : value];
  });
  return Object.assign(empty, Object.fromEntries(fields));
}

/** Decides which entries of a stored log carry a saved fold. */
export class FoldSaver {
  #savedAt: number | undefined;
  #charsSince = 0;
  #charsBeforeRun = 0;
  #charsBeforeNext = MIN_CHARS_BETWEEN;

  /** Hears of every entry that is read or written. `isUsable` is false if its saved fold is known to be of no use. */
  count(entry: Entry, isUsable = true): void {
    if (entry.savedFold && isUsable) {
      this.#savedAt = entry.seq;
      this.#charsSince = this.#charsBeforeRun = 0;
      this.#charsBeforeNext = MIN_CHARS_BETWEEN;
    }
    if (entry.type === "run_started" && entry.agent === MAIN_AGENT) this.#charsBeforeRun = this.#charsSince;
    this.#charsSince += sizeOf(entry) - (entry.savedFold?.length ?? 0);
  }

  /** Gives an entry that is about to be written the fold so far, if that is due, and the seq of the latest such entry. */
  stamp(fold: Fold, entry: Entry): void {
    const contextChars = (conversationOf(fold, MAIN_AGENT).measured?.tokens ?? 0) * 4;
    // The start of a run is the best place, since no rewind takes it back. Only a long run gets one in its course.
    const chars = this.#charsSince - (entry.type === "run_started" ? 0 : this.#charsBeforeRun);
    const isDue = chars > Math.max(this.#charsBeforeNext, contextChars * CHARS_PER_SAVED_CHAR);
    const saved = isDue ? save(fold, entry) : undefined;
    // Images make a context far larger than its tokens say.
    if (saved && saved.length * 2 > this.#charsSince) this.#charsBeforeNext = saved.length * CHARS_PER_SAVED_CHAR;
    else if (saved) entry.savedFold = saved;
    this.count(entry);
    if (this.#savedAt !== undefined) entry.savedFoldAt = this.#savedAt;
  }
}

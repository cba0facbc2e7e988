// Reads only as much of a log as a request concerns, so that a message costs the same in an old chat.
import type { Entry } from "../log/entries.js";
import type { Fold } from "../log/fold.js";
import { mayBeEarlier, restoreFold, savedFoldSeq } from "../log/saved-fold.js";
import type { Session } from "../sessions/session.js";
import { MADE_ID, replyId, roundsOf, userMessageId, withoutBulk } from "./rounds.js";

/** The end of the log, with the whole of its last round, and of any round that has one of these messages. */
export async function readLog(session: Session, messageIds: readonly unknown[] = []): Promise<Entry[]> {
  const from = savedFoldSeq(await session.lastEntry());
  const { entries: recent, fold } = await readFrom(session, from);
  if (from === 0) return recent;

  const rounds = roundsOf(recent);
  const recentIds = rounds.flatMap((round) => [userMessageId(round), replyId(round)]);
  const isEarlier = (id: unknown): boolean =>
    typeof id === "string" && !recentIds.includes(id) && (MADE_ID.test(id) || mayBeEarlier(fold!, id));
  return rounds.length > 0 && fold && !messageIds.some(isEarlier) ? recent : (await readFrom(session, 0)).entries;
}

/** `fold` is the one that the first of the entries has saved. */
async function readFrom(session: Session, from: number): Promise<{ entries: Entry[]; fold?: Fold }> {
  const entries: Entry[] = [];
  let fold: Fold | undefined;
  for await (const entry of session.entries(from)) {
    if (entry.seq === from) fold = restoreFold(entry);
    entries.push(withoutBulk(entry));
  }
  return { entries, fold };
}

/** The number of entries in the log of which these are the end. */
export const lengthOf = (log: readonly Entry[]): number => (log.at(-1)?.seq ?? -1) + 1;

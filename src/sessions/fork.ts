// Copies a log so that the copy is all or nothing on any backend, in bounded memory. Until its last entry is stored, the
// copy has either a tag or a last entry that says it is unfinished, and such a session counts as one that does not exist.
import type { Entry } from "../log/entries.js";
import type { LogWriter } from "../log/log.js";
import { sizeOf } from "../util/text.js";
import { UNFINISHED_FORK, type SessionLabels } from "./backend.js";

const BATCH_CHARS = 4_000_000;

/** A session whose last entry has `forking` is a fork that is not whole. Further back in a log, it means nothing. */
type StoredEntry = Entry & { forking?: true };

/** `entries` yields at least one, and throws if it cannot give them all. */
export async function writeFork(
  entries: AsyncIterable<Entry>,
  labels: SessionLabels,
  writer: LogWriter,
  update: (labels: SessionLabels) => Promise<void>,
): Promise<void> {
  const held: Entry[] = [];
  // Labels can be set only once there is an entry, so an entry's mark covers each change of them.
  async function relabel(to: SessionLabels): Promise<void> {
    const marked: StoredEntry = { ...held.shift()!, forking: true };
    await writer.append([marked]);
    await update(to);
  }
  async function* middle(): AsyncGenerator<Entry> {
    for await (const entry of entries) {
      held.push(entry);
      if (entry.seq === 2) await relabel({ tags: [UNFINISHED_FORK] });
      if (held.length > 2) yield held.shift()!;
    }
  }
  await copyEntries(middle(), writer);
  if (held.length > 1) await relabel(labels);
  await writer.append(held);
  if (held[0]!.seq === 0) await update(labels);
}

export async function copyEntries(entries: AsyncIterable<Entry>, writer: LogWriter): Promise<void> {
  const batch: Entry[] = [];
  let chars = 0;
  for await (const entry of entries) {
    batch.push(entry);
    if ((chars += sizeOf(entry)) < BATCH_CHARS) continue;
    await writer.append(batch.splice(0));
    chars = 0;
  }
  if (batch.length > 0) await writer.append(batch);
}

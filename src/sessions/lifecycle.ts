// Begins a session as a fork of another, and deletes one that is in use.
import type { Entry } from "../log/entries.js";
import type { LogWriter } from "../log/log.js";
import { misuse, type AgentError } from "../util/errors.js";
import { sizeOf } from "../util/text.js";
import { UNFINISHED_FORK, type SessionLabels, type StoreBackend } from "./backend.js";
import { localRunsOf } from "./live.js";
import type { Session } from "./session.js";

const BATCH_CHARS = 4_000_000;

/** A session whose last entry has `forking` is a fork that is not whole. Further back in a log, it means nothing. */
type StoredEntry = Entry & { forking?: true };

const wrongAt = (most?: number): AgentError =>
  misuse(`session.fork: \`at\` must be the seq of an entry, from 0${most === undefined ? "" : ` to ${most}`}.`);

/**
 * Copies a log so that the copy is all or nothing on any backend, in bounded memory. Until its last entry is stored, the
 * copy has either a tag or a last entry that says it is unfinished, and such a session counts as one that does not exist.
 */
export async function writeFork(source: Session, fork: Session, backend: StoreBackend, at?: number): Promise<void> {
  // Forking is the way to save what comes before damage, so labels that cannot be read are left behind.
  const stored = await source.mustExist().catch((error: AgentError) => {
    if (error.code !== "corrupt") throw error;
  });
  const labels = { ...(stored?.title !== undefined && { title: stored.title }), tags: stored?.tags ?? [] };
  const last = stored?.last.seq;
  if (at !== undefined && (!Number.isInteger(at) || at < 0 || at > (last ?? at))) throw wrongAt(last);
  const held: Entry[] = [];

  // Labels can be set only once there is an entry, so an entry's mark covers each change of them.
  async function relabel(writer: LogWriter, to: SessionLabels): Promise<void> {
    const marked: StoredEntry = { ...held.shift()!, forking: true };
    await writer.append([marked]);
    await backend.update(fork.id, to);
  }
  /** Leaves the last two entries in `held`, and throws if the source cannot give them all. */
  async function* middle(writer: LogWriter): AsyncGenerator<Entry> {
    for await (const entry of source.entries(0)) {
      held.push(entry);
      if (entry.seq === 2) await relabel(writer, { tags: [UNFINISHED_FORK] });
      if (held.length > 2) yield held.shift()!;
      if (entry.seq === (at ?? last)) return;
    }
    if (at !== undefined) throw wrongAt(held.at(-1)?.seq);
    if (last !== undefined || held.length === 0) throw misuse(`Session "${source.id}" was deleted during the fork.`);
  }

  if (await fork.isUnfinishedFork())
    await fork.writing(async () => (await fork.isUnfinishedFork()) && backend.delete(fork.id));
  await fork.writing(async (writer) => {
    if (await backend.get(fork.id)) throw misuse(`The session "${fork.id}" already exists. Fork to a new id.`);
    try {
      await copyEntries(middle(writer), writer);
      if (held.length > 1) await relabel(writer, labels);
      await writer.append(held);
      if (held[0]!.seq === 0) await backend.update(fork.id, labels);
    } catch (error) {
      // The first failure says more than one in cleaning up.
      await backend.delete(fork.id).catch(() => {});
      throw error;
    }
  });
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

const PATIENCE_MS = 10_000;
const RETRY_MS = 25;

/** A run that waits in another process may take the session first, so each try stops whichever run has it. */
export async function forceDelete(session: Session, backend: StoreBackend): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS; ;) {
    localRunsOf(backend).waiting.call(session.id);
    try {
      return await session.delete();
    } catch (error) {
      if ((error as AgentError).code !== "busy" || Date.now() > deadline) throw error;
    }
    if (!(await session.stop())) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

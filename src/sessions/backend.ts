// The interface that a store implements.
import type { Entry } from "../log/entries.js";
import type { LogWriter } from "../log/log.js";

export interface SessionLabels {
  title?: string;
  tags: string[];
}

export const areLabels = ({ title = "", tags }: { title?: unknown; tags?: unknown }): boolean =>
  Array.isArray(tags) && [title, ...tags].every((text) => typeof text === "string");

export interface StoredSession extends SessionLabels {
  id: string;
  /** The newest entry. Its `at` is the session's place in a list. */
  last: Entry;
}

export interface SessionQuery {
  limit: number;
  /** Only ids that start with this. */
  prefix: string;
  tag?: string;
  /** Only sessions that sort after this one. */
  after?: { at: number; id: string };
}

/** A session that a list had to leave out. */
export interface UnreadableSession {
  /** Left out if the id itself is lost. */
  id?: string;
  reason: string;
}

/** What a store of your own implements. A session exists from its first entry on, and its id is any string. */
export interface StoreBackend {
  /** Rejects with `new AgentError("busy", ...)` while another writer of this session is alive. */
  open(id: string): Promise<LogWriter>;
  /** The entries from `from` on, in order. It needs no lock, and yields nothing for an unknown id. */
  read(id: string, from: number): AsyncIterable<Entry> | Iterable<Entry>;
  /** One session, without reading its whole log. */
  get(id: string): Promise<StoredSession | undefined>;
  /** Latest first, and in a fixed order of ids where `last.at` is equal. A damaged session goes to `skip`. */
  list(query: SessionQuery, skip: (session: UnreadableSession) => void): Promise<StoredSession[]>;
  /** Changes the given labels, also while a writer is live. It does nothing if the session does not exist. */
  update(id: string, labels: Partial<SessionLabels>): Promise<void>;
  /** Removes the entries and labels. The caller holds the session's writer. */
  delete(id: string): Promise<void>;
  /** Calls back soon after the session gains entries, in any process, until the returned function is called. Without it, `follow` polls. */
  watch?(id: string, onChange: () => void): () => void;
  /** Whether a writer of the session is alive, in any process. Asking must never make an `open` fail. */
  isLive?(id: string): Promise<boolean>;
  /** Asks the live writer to stop, wherever it is, and says whether there is one. No later writer may hear of it. */
  requestStop?(id: string): Promise<boolean>;
  /** For the session's writer: calls back soon after a `requestStop`, until the returned function is called. */
  watchStop?(id: string, onStop: () => void): () => void;
}

/** Answers a query for a backend that has no index to do it with. */
export function selectSessions(sessions: StoredSession[], query: SessionQuery): StoredSession[] {
  const { limit, prefix, tag, after } = query;
  const order = ({ id, last }: StoredSession, otherAt: number, otherId: string): number =>
    otherAt - last.at || Number(id > otherId) - Number(id < otherId);
  return sessions
    .filter(({ id, tags }) => id.startsWith(prefix) && (tag === undefined || tags.includes(tag)))
    .filter((session) => !after || order(session, after.at, after.id) > 0)
    .sort((a, b) => order(a, b.last.at, b.id))
    .slice(0, limit);
}

/** The tag of a fork that is not whole yet. */
export const UNFINISHED_FORK = "fuseloop:unfinished-fork";

export const isUnfinishedFork = (stored: StoredSession | undefined): boolean =>
  stored !== undefined && ("forking" in stored.last || stored.tags.includes(UNFINISHED_FORK));

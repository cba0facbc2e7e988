import type { SessionQuery, StoreBackend } from "./backend.js";
import { misuse, refuseUnknownKeys } from "./errors.js";
import { describeSession, Session, storing, type SessionInfo } from "./session.js";

export interface ListOptions {
  /** Default 50. */
  limit?: number;
  /** From the previous page. */
  cursor?: string;
  /** Only ids that start with this, such as a tenant's. */
  prefix?: string;
  tag?: string;
}

export interface Store {
  /** Any string is an id. */
  session(id: string): Session;
  /** Latest first. `cursor` is there if more follow. */
  list(options?: ListOptions): Promise<{ sessions: SessionInfo[]; cursor?: string }>;
  /** The layer below, for the conformance suite or a wrapper of your own. */
  readonly backend: StoreBackend;
}

export function createStore(backend: StoreBackend): Store {
  return {
    backend,
    session: (id) => new Session(backend, id),
    async list(options = {}) {
      refuseUnknownKeys("store.list", options, ["limit", "cursor", "prefix", "tag"]);
      const { limit = 50, cursor, prefix = "", tag } = options;
      if (!Number.isSafeInteger(limit) || limit < 1) throw misuse("store.list: `limit` must be a whole number from 1.");
      const after = cursor === undefined ? undefined : readCursor(cursor);
      const found = await storing(() => backend.list({ limit: limit + 1, prefix, tag, after }));
      const sessions = found.slice(0, limit).map(describeSession);
      const last = sessions.at(-1);
      return { sessions, ...(last && found.length > limit && { cursor: `${last.updatedAt}:${last.id}` }) };
    },
  };
}

function readCursor(cursor: string): SessionQuery["after"] {
  const [, at, id = ""] = /^(\d+):(.*)$/s.exec(cursor) ?? [];
  if (!at) throw misuse("store.list: `cursor` must come from an earlier page.");
  return { at: Number(at), id };
}

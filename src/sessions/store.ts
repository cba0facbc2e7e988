// Stores: the checks and paging that every backend is wrapped in, and the store in memory.
import { busy, misuse, withStoreErrors } from "../util/errors.js";
import { ANY, checkFields, checkShape, FUNCTION, required, TEXT, wholeNumber } from "../util/shapes.js";
import {
  isUnfinishedFork,
  selectSessions,
  type SessionLabels,
  type SessionQuery,
  type StoreBackend,
  type StoredSession,
  type UnreadableSession,
} from "./backend.js";
import { Listeners } from "./poller.js";
import { describeSession, Session, type SessionInfo } from "./session.js";

export interface ListOptions {
  /** Default 50. */
  limit?: number;
  /** From the previous page. */
  cursor?: string;
  /** Only ids that start with this, such as a tenant's. */
  prefix?: string;
  tag?: string;
}

export interface SessionPage {
  sessions: SessionInfo[];
  /** There if more follow. */
  cursor?: string;
  /** There if damaged sessions were left out. */
  unreadable?: UnreadableSession[];
}

export interface Store {
  /** Any string is an id. */
  session(id: string): Session;
  /** Latest first. */
  list(options?: ListOptions): Promise<SessionPage>;
  /** The layer below, for the conformance suite or a wrapper of your own. */
  readonly backend: StoreBackend;
}

/** A list reads the log of a session whose last entry does not say which calls wait. That holds a file or a connection. */
const LOGS_READ_AT_ONCE = 8;

const METHOD = required(FUNCTION);
const METHODS = { open: METHOD, read: METHOD, get: METHOD, list: METHOD, update: METHOD, delete: METHOD };
const OPTIONAL_METHODS = { watch: FUNCTION, isLive: FUNCTION, requestStop: FUNCTION, watchStop: FUNCTION };

/**
 * Makes a store from a backend of your own. `storeConformance` in `fuseloop/testing` checks one.
 *
 * @example
 * ```ts
 * const { backend } = memoryStore();
 * const store = createStore({ ...backend, delete: () => Promise.reject(new Error("Logs are kept.")) });
 * ```
 */
export function createStore(backend: StoreBackend): Store {
  checkFields("createStore: `backend`", Object(backend), { ...METHODS, ...OPTIONAL_METHODS });
  if (!backend.requestStop !== !backend.watchStop)
    throw misuse("createStore: a backend needs both `requestStop` and `watchStop`, or neither.");
  return {
    backend,
    session: (id) => new Session(backend, id),
    async list(options = {}) {
      checkShape("store.list", options, { limit: wholeNumber(1), cursor: ANY, prefix: TEXT, tag: TEXT });
      const { limit = 50, cursor, prefix = "", tag } = options;
      let after = cursor === undefined ? undefined : readCursor(cursor);
      const unreadable = new Map<string, UnreadableSession>();
      const skip = (session: UnreadableSession): void => void unreadable.set(session.id ?? session.reason, session);
      const found: StoredSession[] = [];
      // Unfinished forks are left out, and must not make the page short.
      for (let wanted = limit + 1; wanted > 0; wanted = limit + 1 - found.length) {
        const query = { limit: wanted, prefix, tag, after };
        const page = await withStoreErrors(() => backend.list(query, skip));
        for (const stored of page) if (!isUnfinishedFork(stored)) found.push(stored);
        if (page.length < wanted) break;
        after = { at: page.at(-1)!.last.at, id: page.at(-1)!.id };
      }
      const { default: pLimit } = await import("p-limit");
      const sessions = await pLimit(LOGS_READ_AT_ONCE).map(found.slice(0, limit), (stored) =>
        describeSession(new Session(backend, stored.id), stored),
      );
      const last = sessions.at(-1);
      return {
        sessions,
        ...(last && found.length > limit && { cursor: `${last.updatedAt}:${last.id}` }),
        ...(unreadable.size > 0 && { unreadable: [...unreadable.values()] }),
      };
    },
  };
}

function readCursor(cursor: string): SessionQuery["after"] {
  const [, at, id = ""] = /^(\d+):(.*)$/s.exec(cursor) ?? [];
  if (!at) throw misuse("store.list: `cursor` must come from an earlier page.");
  return { at: Number(at), id };
}

/**
 * Sessions that last as long as the process. They are kept as JSON, so they behave as stored ones do.
 *
 * @example
 * ```ts
 * const session = memoryStore().session("chat-1");
 * await runAgent({ model: "claude-sonnet-5-6", session, prompt: "Hello." });
 * ```
 */
export function memoryStore(): Store {
  const sessions = new Map<string, { lines: string[]; labels: SessionLabels }>();
  const writers = new Map<string, symbol>();
  const changes = new Listeners();
  const stops = new Listeners();

  const get = (id: string): StoredSession | undefined => {
    const session = sessions.get(id);
    return session && { id, ...structuredClone(session.labels), last: JSON.parse(session.lines.at(-1)!) };
  };

  return createStore({
    async open(id) {
      if (writers.has(id)) throw busy(id);
      const me = Symbol();
      writers.set(id, me);
      return {
        async append(entries) {
          const session = sessions.get(id) ?? { lines: [], labels: { tags: [] } };
          if (writers.get(id) !== me || entries[0]?.seq !== session.lines.length) throw busy(id);
          for (const line of entries.map((entry) => JSON.stringify(entry))) session.lines.push(line);
          sessions.set(id, session);
          changes.call(id);
        },
        async close() {
          if (writers.get(id) === me) writers.delete(id);
        },
      };
    },
    *read(id, from) {
      const lines = sessions.get(id)?.lines ?? [];
      for (let seq = from; seq < lines.length; seq++) yield JSON.parse(lines[seq]!);
    },
    get: async (id) => get(id),
    list: async (query) => selectSessions([...sessions.keys()].map(get) as StoredSession[], query),
    update: async (id, labels) => void Object.assign(sessions.get(id)?.labels ?? {}, structuredClone(labels)),
    delete: async (id) => void sessions.delete(id),
    watch: (id, onChange) => changes.add(id, onChange),
    isLive: async (id) => writers.has(id),
    requestStop: async (id) => writers.has(id) && (stops.call(id), true),
    watchStop: (id, onStop) => stops.add(id, onStop),
  });
}

// A store in memory, for tests and short-lived processes.
import { busy } from "../util/errors.js";
import { selectSessions, type SessionLabels, type StoredSession } from "./backend.js";
import { Listeners } from "./live.js";
import { createStore, type Store } from "./store.js";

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
    list: async (query) =>
      selectSessions(
        [...sessions.keys()].map((id) => get(id)!),
        query,
      ),
    update: async (id, labels) => void Object.assign(sessions.get(id)?.labels ?? {}, structuredClone(labels)),
    delete: async (id) => void sessions.delete(id),
    watch: (id, onChange) => changes.add(id, onChange),
    isLive: async (id) => writers.has(id),
    requestStop: async (id) => writers.has(id) && (stops.call(id), true),
    watchStop: (id, onStop) => stops.add(id, onStop),
  });
}

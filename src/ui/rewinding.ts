// A session as an edit's run sees it: rewound already, though the rewind is stored only together with the run's start.
// So an edit that is denied, or that fails before it starts, takes nothing back.
import { LOG_VERSION, MAIN_AGENT, type Entry } from "../log/entries.js";
import type { LogStorage } from "../log/log.js";
import type { Session } from "../sessions/session.js";
import { busy } from "../util/errors.js";
import { startsRun } from "./rounds.js";

/** `seq` is the length of the log that the edit was weighed against. If it has grown since, the run fails as `busy`. */
type Rewind = { before: string; to: number; seq: number };

export function rewinding(session: Session, rewind: Rewind): Session {
  const storageFor: Session["storageFor"] = (run) => withRewind(session.storageFor(run), rewind);
  return new Proxy(session, {
    get(target, key) {
      const value: unknown = key === "storageFor" ? storageFor : Reflect.get(target, key);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}

function withRewind(storage: LogStorage, rewind: Rewind): LogStorage {
  const entry: Entry = { v: LOG_VERSION, at: Date.now(), agent: MAIN_AGENT, type: "session_rewound", ...rewind };
  let isStored = false;
  async function entryAt(seq: number): Promise<Entry | undefined> {
    for await (const found of storage.entries(seq)) return found;
    return undefined;
  }

  /** The hook saw the state as it was before the edited message, so it must not overwrite what has been set since. */
  async function inPlaceOfRewind(entries: readonly Entry[]): Promise<Entry[]> {
    const setSince = new Set<string>();
    for await (const { state } of storage.entries(rewind.to)) for (const key in state) setSince.add(key);
    return entries.map(({ state = {}, ...one }) => ({
      ...one,
      seq: one.seq - 1,
      state: Object.fromEntries(Object.entries(state).filter(([key]) => !setSince.has(key))),
    }));
  }

  return {
    id: storage.id,
    lastEntry: async () => (isStored ? storage.lastEntry?.() : entry),
    async *entries(from) {
      yield* storage.entries(from);
      if (!isStored) yield entry;
    },
    async open() {
      const writer = await storage.open();
      try {
        if ((await entryAt(entry.seq)) || !(await entryAt(entry.seq - 1))) throw busy(storage.id);
        const savedFoldAt = (await entryAt(rewind.to))?.savedFoldAt;
        if (savedFoldAt !== undefined) entry.savedFoldAt = savedFoldAt;
      } catch (error) {
        await writer.close();
        throw error;
      }
      return {
        close: () => writer.close(),
        async append(entries) {
          if (isStored) return writer.append(entries);
          // The state that a denying hook has left takes the rewind's place.
          if (!entries.some(startsRun)) return writer.append(await inPlaceOfRewind(entries));
          await writer.append([entry, ...entries]);
          isStored = true;
        },
      };
    },
  };
}

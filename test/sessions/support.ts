import { createStore, memoryStore } from "fuseloop";
import { play } from "../support.js";

export const newSession = () => memoryStore().session("s");

/** A later run on a session, on a new fake as if in a new process. It has no prompt unless given one. */
export const resume = (session, script, options) => play(script, { session, prompt: undefined, ...options });

/** A view of `store` that stores entries until `isFatal` picks one, and from then on nothing. */
export function dying(store, isFatal) {
  return createStore({
    ...store.backend,
    async open(id) {
      const writer = await store.backend.open(id);
      return {
        close: () => writer.close(),
        async append(entries) {
          const fatal = entries.findIndex(isFatal);
          const stored = fatal < 0 ? entries : entries.slice(0, fatal);
          if (stored.length > 0) await writer.append(stored);
          if (fatal >= 0) throw new Error("The process died.");
        },
      };
    },
  });
}

/** A session whose run died just before the first entry that `isFatal` picks. */
export async function crashed(isFatal, script, options) {
  const store = memoryStore();
  await play(script, { ...options, session: dying(store, isFatal).session("s") });
  return store.session("s");
}

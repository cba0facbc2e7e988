// A store that hangs must not keep a stopped run from returning.
import { Deadline } from "../guards/stop.js";
import type { LogStorage, LogWriter } from "../log/log.js";
import { onAbort } from "../util/signals.js";
import type { Warn } from "../util/work.js";

/** How long one step of the store may take once the run is stopped. */
const PATIENCE_MS = 1000;

/**
 * Opening and reading throw the `Stop` when they take too long. A write that does is left to itself, and later ones are
 * skipped, so the log stays as a crash would have left it. The session is freed once that write has ended.
 */
export function stoppableStore(storage: LogStorage, stopped: AbortSignal, warn: Warn): LogStorage {
  // Reading takes a step for each entry, so all steps share one listener.
  const deadlines = new Set<Deadline>();
  onAbort(stopped, () => deadlines.forEach((deadline) => deadline.start()));
  const unlessHung = <T>(step: Promise<T>): Promise<T> =>
    new Promise((resolve, reject) => {
      const deadline = new Deadline(PATIENCE_MS, () => reject(stopped.reason));
      if (stopped.aborted) deadline.start();
      deadlines.add(deadline);
      const end = (): void => void (deadline.stop(), deadlines.delete(deadline));
      step.then(end, end);
      step.then(resolve, reject);
    });

  function stoppableWriter(writer: LogWriter): LogWriter {
    let hungWrite: Promise<unknown> | undefined;
    return {
      async append(entries) {
        if (hungWrite) return;
        const write = writer.append(entries);
        await unlessHung(write).catch((error: unknown) => {
          if (error !== stopped.reason) throw error;
          hungWrite = write.catch(() => {});
          warn(
            "store_unresponsive",
            "The store did not answer after the run was stopped, so its last entries may be missing.",
          );
        });
      },
      async close() {
        if (hungWrite) void hungWrite.then(() => writer.close()).catch(() => {});
        else await unlessHung(writer.close());
      },
    };
  }

  return {
    id: storage.id,
    lastEntry: storage.lastEntry && (() => unlessHung(storage.lastEntry!())),
    async open() {
      const opening = storage.open();
      try {
        return stoppableWriter(await unlessHung(opening));
      } catch (error) {
        void opening.then((writer) => writer.close()).catch(() => {});
        throw error;
      }
    },
    entries(from) {
      const entries = storage.entries(from)[Symbol.asyncIterator]();
      const next = (): ReturnType<typeof entries.next> =>
        unlessHung(entries.next()).catch((error: unknown) => {
          // A loop does not close an iterator that threw, and a hung read may hold a file or a connection.
          void entries.return?.().catch(() => {});
          throw error;
        });
      return { [Symbol.asyncIterator]: () => ({ next, return: entries.return?.bind(entries) }) };
    },
  };
}

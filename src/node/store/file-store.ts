// `fileStore()`: keeps each session as a JSON Lines file.
import { existsSync, statSync } from "node:fs";
import { mkdir, open, readdir, rm, truncate, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { UNFINISHED_FORK, type SessionLabels, type StoreBackend } from "../../sessions/backend.js";
import { Poller } from "../../sessions/poller.js";
import { createStore, type Store } from "../../sessions/store.js";
import { busy, misuse } from "../../util/errors.js";
import { OWNER_ONLY, unlessMissing } from "../files.js";
import { FileWriter } from "./file-writer.js";
import { listSessions } from "./list.js";
import { isLocked, lockFile, whileLocked } from "./lock.js";
import { LogFile } from "./log-file.js";
import { keepOutOfGit } from "./out-of-git.js";
import {
  fileName,
  GIT_PATTERNS,
  LABELS,
  LABELS_LOCK,
  LOG,
  readLabels,
  readLast,
  STOP,
  writeLabels,
} from "./session-files.js";
import { watchLogs } from "./watch.js";

/**
 * Sessions as JSON Lines files in `directory`, which only their owner can read.
 *
 * @example
 * ```ts
 * const session = fileStore(".fuseloop").session("order-42");
 * await runAgent({ ...agent, session, prompt: "Where is my order?" });
 * ```
 */
export function fileStore(directory: string): Store {
  if (typeof directory !== "string" || !directory) throw misuse('fileStore needs a directory, such as ".fuseloop".');
  const root = resolve(directory);
  if (existsSync(root) && !statSync(root).isDirectory())
    throw misuse(`fileStore needs a directory, but ${root} is a file.`);
  return createStore(fileBackend(root));
}

function fileBackend(root: string): StoreBackend {
  const base = (id: string): string => join(root, fileName(id));
  const labelsLock = join(root, LABELS_LOCK);
  const logs = watchLogs(root);
  const stops = new Poller("stops", { look: (paths) => paths.filter(existsSync).map((path) => [path, "stop"]) });

  async function update(id: string, change: Partial<SessionLabels>): Promise<void> {
    if (!existsSync(base(id) + LOG)) return;
    keepOutOfGit(root, GIT_PATTERNS);
    await whileLocked(labelsLock, async () => {
      // It may have been deleted while we waited.
      if (await readLast(base(id)))
        await writeLabels(base(id), { id, tags: [], ...(await readLabels(base(id))), ...change });
    });
  }

  async function ensureLabels(id: string, isNew: boolean): Promise<void> {
    if (isNew) await writeLabels(base(id), { id, tags: [] });
    else if (!existsSync(base(id) + LABELS)) await update(id, {});
  }

  return {
    async open(id) {
      await mkdir(root, { recursive: true, mode: 0o700 });
      keepOutOfGit(root, GIT_PATTERNS);
      const [path, stop] = [LOG, STOP].map((suffix) => base(id) + suffix) as [string, string];
      const tidy = async (): Promise<void> => (existsSync(stop) ? rm(stop, { force: true }) : undefined);
      // A request from before the lock was for an earlier writer. One from just after it is for this one.
      const hasOldStop = existsSync(stop);
      const handle = await lockFile(path);
      if (!handle) throw busy(id);
      const writer = new FileWriter({ id, path, handle, tidy, prepare: (isNew) => ensureLabels(id, isNew) });
      if (hasOldStop) await tidy().catch((error: unknown) => writer.close().then(() => Promise.reject(error)));
      return writer;
    },
    async *read(id, from) {
      const handle = await unlessMissing(open(base(id) + LOG));
      try {
        if (handle) yield* new LogFile(handle, base(id) + LOG).entries(from);
      } finally {
        await handle?.close();
      }
    },
    async get(id) {
      const last = await readLast(base(id));
      return last && { id, tags: [], ...(await readLabels(base(id))), last };
    },
    list: (query, skip) => listSessions(root, query, skip),
    update,
    delete: (id) =>
      whileLocked(labelsLock, async () => {
        // Without its labels, a part of a fork would pass for a whole one.
        const labels = await readLabels(base(id)).catch(() => undefined);
        if (labels?.tags.includes(UNFINISHED_FORK)) await truncate(base(id) + LOG);
        // A process that was killed while it wrote the labels leaves a numbered copy.
        const copy = `${fileName(id)}${LABELS}.`;
        for (const name of await readdir(root)) if (name.startsWith(copy)) await rm(join(root, name), { force: true });
        // The log goes last, because its lock is what keeps a new session of this id away.
        for (const suffix of [LABELS, LOG]) await rm(base(id) + suffix, { force: true });
      }),
    watch: (id, onChange) => logs.add(fileName(id) + LOG, onChange),
    isLive: (id) => isLocked(base(id) + LOG),
    async requestStop(id) {
      if (!(await isLocked(base(id) + LOG))) return false;
      await writeFile(base(id) + STOP, "", { mode: OWNER_ONLY });
      return true;
    },
    watchStop: (id, onStop) => stops.add(base(id) + STOP, onStop),
  };
}

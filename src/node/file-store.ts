import { createHash } from "node:crypto";
import { mkdir, open, readdir, readFile, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import writeFileAtomic from "write-file-atomic";
import { selectSessions, type SessionLabels, type StoredSession } from "../log/backend.js";
import { AgentError, misuse } from "../log/errors.js";
import { createStore, type Store } from "../log/store.js";
import { lockFile, openWriter, OWNER_ONLY } from "./file-writer.js";
import { LogFile } from "./log-file.js";
import { unlessMissing } from "./missing.js";

const LABELS_SUFFIX = ".labels.json";
const LABEL_LOCK_POLL_MS = 5;

type Labels = SessionLabels & { id: string };

/** Sessions as JSON Lines files in `directory`, which only their owner can read. */
export function fileStore(directory: string): Store {
  if (typeof directory !== "string" || !directory) throw misuse('fileStore needs a directory, such as ".fuseloop".');
  const root = resolve(directory);
  const logPath = (id: string): string => join(root, `${fileName(id)}.jsonl`);
  const labelsPath = (id: string): string => join(root, fileName(id) + LABELS_SUFFIX);
  const writeLabels = (labels: Labels): Promise<void> =>
    writeFileAtomic(labelsPath(labels.id), `${JSON.stringify(labels)}\n`, { mode: OWNER_ONLY });

  async function withLast(labels: Labels): Promise<StoredSession | undefined> {
    const path = logPath(labels.id);
    const handle = await unlessMissing(open(path));
    const last = await (handle && new LogFile(handle, path).last().finally(() => handle.close()));
    return last && { ...labels, last: last.entry };
  }

  return createStore({
    async open(id) {
      await mkdir(root, { recursive: true, mode: 0o700 });
      return openWriter(id, logPath(id), () => writeLabels({ id, tags: [] }));
    },
    async *read(id, from) {
      const handle = await unlessMissing(open(logPath(id)));
      try {
        if (handle) yield* new LogFile(handle, logPath(id)).entries(from);
      } finally {
        await handle?.close();
      }
    },
    get: async (id) => withLast((await readLabels(labelsPath(id))) ?? { id, tags: [] }),
    async list(query) {
      const sessions: StoredSession[] = [];
      for (const name of (await unlessMissing(readdir(root))) ?? []) {
        const labels = name.endsWith(LABELS_SUFFIX) ? await readLabels(join(root, name)) : undefined;
        const session = labels?.id.startsWith(query.prefix) && (await withLast(labels));
        if (session) sessions.push(session);
      }
      return selectSessions(sessions, query);
    },
    async label(id, change) {
      // The session's own lock may be held by a run, so changes of labels share one of their own.
      let lock;
      while (!(lock = await lockFile(join(root, ".labels.lock")))) await setTimeout(LABEL_LOCK_POLL_MS);
      try {
        await writeLabels({ id, tags: [], ...(await readLabels(labelsPath(id))), ...change });
      } finally {
        await lock.close();
      }
    },
    async remove(id) {
      // The log goes last, because its lock is what keeps a new session of this id away.
      await rm(labelsPath(id), { force: true });
      await rm(logPath(id), { force: true });
    },
  });
}

/** Readable at its start, and unique by its hash, also where the file system ignores case. */
function fileName(id: string): string {
  const readable = id
    .slice(0, 60)
    .toLowerCase()
    .replaceAll(/[^a-z0-9]+/g, "-");
  return `${readable.replace(/^-/, "")}_${createHash("sha256").update(id, "utf16le").digest("hex").slice(0, 32)}`;
}

async function readLabels(path: string): Promise<Labels | undefined> {
  const text = await unlessMissing(readFile(path, "utf8"));
  if (text === undefined) return undefined;
  try {
    const labels = JSON.parse(text.trim()) as Labels;
    if (typeof labels.id === "string" && Array.isArray(labels.tags)) return labels;
    throw new Error('it needs "id" and "tags"');
  } catch (cause) {
    throw new AgentError("corrupt", `${path} cannot be read: ${(cause as Error).message}.`, { cause });
  }
}

import { constants, open, rm, type FileHandle } from "node:fs/promises";
import { dirname } from "node:path";
import type { LogWriter } from "../log/backend.js";
import { busy } from "../log/session.js";
import { LogFile } from "./log-file.js";

export const OWNER_ONLY = 0o600;
// Windows keeps readers out of locked bytes, so the lock is on one that no log will reach.
const LOCKED_BYTE = 2 ** 52;

/** The lock is the operating system's, so it ends the moment that its process does, and never before. */
export async function lockFile(path: string): Promise<FileHandle | undefined> {
  const { tryLock } = await import("fs-native-extensions");
  for (;;) {
    const handle = await open(path, constants.O_RDWR | constants.O_CREAT, OWNER_ONLY);
    let held = false;
    try {
      if (!(process.platform === "darwin" ? tryLock(handle.fd) : tryLock(handle.fd, LOCKED_BYTE, 1))) return undefined;
      // The previous holder may have deleted the file between our opening and locking it.
      held = (await handle.stat()).nlink > 0;
      if (held) return handle;
    } finally {
      if (!held) await handle.close();
    }
  }
}

export async function openWriter(id: string, path: string, beforeFirstEntry: () => Promise<void>): Promise<LogWriter> {
  const handle = await lockFile(path);
  if (!handle) throw busy(id);
  let end: { bytes: number; seq: number } | undefined;
  let closed = false;

  // Not done on opening, so that a log that turns out to be damaged is left as it was.
  const repairTail = async (): Promise<{ bytes: number; seq: number }> => {
    const last = await new LogFile(handle, path).last();
    if (!last) await beforeFirstEntry().then(() => syncDirectory(dirname(path)));
    const bytes = last?.line.end ?? 0;
    await handle.truncate(bytes);
    if (last && !last.line.hasNewline) await handle.write("\n", bytes);
    return { bytes: bytes + (last && !last.line.hasNewline ? 1 : 0), seq: last ? last.entry.seq + 1 : 0 };
  };

  return {
    async append(entries) {
      if (closed) throw busy(id);
      const { bytes, seq } = (end ??= await repairTail());
      if (entries[0]?.seq !== seq) throw busy(id);
      const data = Buffer.concat(entries.map((entry) => Buffer.from(`${JSON.stringify(entry)}\n`)));
      try {
        for (let done = 0; done < data.length;)
          done += (await handle.write(data, done, data.length - done, bytes + done)).bytesWritten;
        await handle.datasync();
      } catch (error) {
        await handle.truncate(bytes).catch(() => {});
        throw error;
      }
      end = { bytes: bytes + data.length, seq: seq + entries.length };
    },
    async close() {
      if (closed) return;
      closed = true;
      try {
        const { size, nlink } = await handle.stat();
        if (size === 0 && nlink > 0) await rm(path, { force: true });
      } finally {
        await handle.close();
      }
    },
  };
}

/** A new file survives a power cut only if its directory does. Windows cannot sync a directory, and need not. */
async function syncDirectory(path: string): Promise<void> {
  if (process.platform === "win32") return;
  const directory = await open(path, "r");
  await directory.sync().finally(() => directory.close());
}

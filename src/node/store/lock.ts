// File locks, which give a session one writer across processes.
import { constants, open, type FileHandle } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { AgentError } from "../../util/errors.js";
import { OWNER_ONLY, unlessMissing } from "../files.js";
import { inTurn } from "../queue.js";

type Locks = typeof import("fs-native-extensions");

// Windows keeps readers out of locked bytes, so the lock is on one that no log will reach.
const RANGE: [offset: number, length: number] = process.platform === "darwin" ? [0, 0] : [2 ** 52, 1];
const POLL_MS = 5;
/** A process that asks holds its shared lock for an instant, unless it is frozen just then. */
const MAX_WAITS_FOR_ASKERS = 1000;

/** The lock is the operating system's, so it ends the moment that its process does, and never before. */
export async function lockFile(path: string): Promise<FileHandle | undefined> {
  const locks = await loadLocks();
  for (;;) {
    const handle = await open(path, constants.O_RDWR | constants.O_CREAT, OWNER_ONLY);
    let held = false;
    try {
      for (let waits = 0; !locks.tryLock(handle.fd, ...RANGE); waits++) {
        if (hasHolder(locks, handle) || waits === MAX_WAITS_FOR_ASKERS) return undefined;
        await setTimeout(POLL_MS * Math.random());
      }
      // The previous holder may have deleted the file between our opening and locking it.
      held = (await handle.stat()).nlink > 0;
      if (held) return handle;
    } finally {
      if (!held) await handle.close();
    }
  }
}

export async function isLocked(path: string): Promise<boolean> {
  const locks = await loadLocks();
  const handle = await unlessMissing(open(path));
  try {
    return handle !== undefined && hasHolder(locks, handle);
  } finally {
    await handle?.close();
  }
}

/** It asks with a shared lock, which only a holder refuses. So `lockFile` can tell one who asks from one who holds. */
function hasHolder({ tryLock, unlock }: Locks, { fd }: FileHandle): boolean {
  if (!tryLock(fd, ...RANGE, { shared: true })) return true;
  unlock(fd, ...RANGE);
  return false;
}

/** Closing is not enough: a child process that is just starting shares the file, and would hold its lock meanwhile. */
export async function unlockFile(handle: FileHandle): Promise<void> {
  try {
    (await loadLocks()).unlock(handle.fd, ...RANGE);
  } finally {
    await handle.close();
  }
}

/**
 * Waits for a lock that is only ever held briefly. It polls, because a blocking wait would use up Node's I/O threads.
 * The callers of one process queue, so that only the first of them polls.
 */
export function whileLocked<T>(path: string, work: () => Promise<T>): Promise<T> {
  return inTurn(path, async () => {
    let lock;
    while (!(lock = await lockFile(path))) await setTimeout(POLL_MS);
    try {
      return await work();
    } finally {
      await unlockFile(lock);
    }
  });
}

async function loadLocks(): Promise<Locks> {
  // There, the addon ends the process with no error to catch.
  if (process.versions.deno) throw cannotLock("does not work in Deno.");
  return import("fs-native-extensions").catch((cause: unknown) => {
    throw cannotLock("did not load. It has no build for musl (Alpine), and a bundler must leave it external.", {
      cause,
    });
  });
}

function cannotLock(problem: string, options?: { cause: unknown }): AgentError {
  const remedy = "sqliteStore, in fuseloop/sqlite, needs no addon.";
  return new AgentError("store", `fileStore locks with fs-native-extensions, which ${problem} ${remedy}`, options);
}

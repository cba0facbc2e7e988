// Keeps the processes that share a git directory out of each other's way.
import { randomUUID } from "node:crypto";
import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../files.js";
import { isLocked, lockFile, unlockFile, whileLocked } from "../store/lock.js";

/** Checkpoints also work where the addon for locks does not, as on Alpine. Only a drop cannot do without it. */
const canLock = (path: string): Promise<boolean> =>
  isLocked(path).then(
    () => true,
    () => false,
  );

export async function whileLockedIfAble<T>(path: string, work: () => Promise<T>): Promise<T> {
  return (await canLock(path)) ? whileLocked(path, work) : work();
}

/** A drop must not remove an object that a snapshot has stored, and has yet to name in its journal. */
export const whileNoDrop = <T>(gitDir: string, work: () => Promise<T>): Promise<T> =>
  whileLockedIfAble(join(gitDir, "lock"), work);

export const whileAlone = (gitDir: string, work: () => Promise<void>): Promise<void> =>
  whileLocked(join(gitDir, "lock"), work);

/** Shows in `folder` that a run is at work, until the function that it gives is called or the process ends. */
export async function announceRun(folder: string): Promise<() => Promise<void>> {
  const path = join(folder, randomUUID());
  await mkdir(folder, { recursive: true });
  const lock = (await canLock(path)) && (await lockFile(path));
  return async () => void (lock && (await rm(path, { force: true }).finally(() => unlockFile(lock))));
}

export async function hasRun(folder: string): Promise<boolean> {
  const names = (await unlessMissing(readdir(folder))) ?? [];
  return (await Promise.all(names.map((name) => isLocked(join(folder, name))))).includes(true);
}

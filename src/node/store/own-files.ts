// Recognises the files of our stores, whichever process or release made them, so that tools and checkpoints pass over them.
// It goes by names and never opens a file: closing a descriptor of a SQLite database ends this process's locks on it.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** A session's log, stop request or labels (numbered while they are written), or the labels' lock. */
const OF_FILE_STORE = /^([a-z0-9-]*_[0-9a-f]{32}\.(jsonl|stop|labels\.json(\.\d+)?)|\.labels\.lock)$/i;
const SQLITE_SUFFIX = /-(wal|shm|journal|lock-\d+)$/i;
/** Every database of ours has a file with this suffix beside it. */
export const FIRST_SLOT = "-lock-0";
/** The folder for journals. Its presence also shows that a git directory was made by `checkpoints`. */
export const JOURNALS = "fuseloop-journals";

/**
 * Whether this is a file of a file store or a SQLite store, or is or lies in the `gitDir` of checkpoints. It need not
 * exist. Resolve links first. A store's folder is not its own, since the user's files may share it.
 */
export function isStoreFile(absolutePath: string): boolean {
  const folder = dirname(absolutePath);
  if (isStoreName(basename(absolutePath), (name) => existsSync(join(folder, name)))) return true;
  for (let path = absolutePath; path !== dirname(path); path = dirname(path))
    if (existsSync(join(path, JOURNALS))) return true;
  return false;
}

/** The same for a walk, with no look at the disk: those of one folder's `names` that are a store's. In a `gitDir`, all are. */
export function storeFilesAmong(names: readonly string[]): Set<string> {
  const all = new Set(names);
  return all.has(JOURNALS) ? all : new Set(names.filter((name) => isStoreName(name, (other) => all.has(other))));
}

const isStoreName = (name: string, isBeside: (name: string) => boolean): boolean =>
  OF_FILE_STORE.test(name) ||
  isBeside(name + FIRST_SLOT) ||
  (SQLITE_SUFFIX.test(name) && isBeside(name.replace(SQLITE_SUFFIX, FIRST_SLOT)));

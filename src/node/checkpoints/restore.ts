// Changes a directory on disk so that it matches a snapshot.
import { chmod, mkdir, rmdir, symlink, unlink, writeFile } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { OWNER_ONLY } from "../files.js";
import { isStoreFile, storeFilesAmong } from "../store/own-files.js";
import { bytes, locate, readable } from "./byte-paths.js";
import type { ShadowGit } from "./shadow-git.js";
import { pathAndParents, unreadableIn, type Item, type Snapshot, type Taken } from "./snapshot.js";

const OWNER_ALL = 0o700;

/** Turns the directory from `now` into `target`, and returns the paths that changed. It removes only what `now` saved. */
export async function restore(git: ShadowGit, present: Taken, target: Taken): Promise<string[]> {
  const now = present.items;
  // A snapshot of an earlier release may hold a store's files.
  const ofStores = storeFilesAmong([...now.keys(), ...target.items.keys()]);
  const isRestored = ([path, item]: [string, Item]): boolean =>
    item.kind === "skipped" ||
    isDeepStrictEqual(item, now.get(path)) ||
    !(ofStores.has(path) || isStoreFile(`${git.directory}/${readable(path)}`));
  const goal = withSkippedPaths(now, new Map([...target.items].filter(isRestored)));
  keepOnlyCopies(goal, present, target);
  const differs = (path: string): boolean => !isDeepStrictEqual(now.get(path), goal.get(path));
  const staysDirectory = (path: string): boolean => [now, goal].every((side) => side.get(path)?.kind === "directory");
  const replaced = ([path]: [string, Item]): boolean => differs(path) && !staysDirectory(path);
  const create = [...goal].filter(replaced);
  const contents = await git.load(create.flatMap(([, item]) => (item.kind === "file" ? [item.id] : [])));
  const at = (path: string): Buffer => locate(git.directory, path);

  // A read-only directory is opened for the work, and gets its mode last. Others may not be ours to open.
  const touched = new Set([...now, ...goal].filter(replaced).flatMap(([path]) => pathAndParents(path)));
  const closed = new Set<string>();
  for (const [path, item] of now) {
    if (item.kind !== "directory" || (item.mode & OWNER_ALL) === OWNER_ALL || !touched.has(path)) continue;
    await chmod(at(path), item.mode | OWNER_ALL);
    closed.add(path);
  }
  // Removing first means that nothing is written through a link.
  for (const [path, item] of [...now].filter(replaced).reverse())
    await (item.kind === "directory" ? rmdir : unlink)(at(path));
  for (const [path, item] of create) {
    if (item.kind === "directory") await mkdir(at(path), OWNER_ALL);
    if (item.kind === "link") await symlink(bytes(item.target), at(path));
    if (item.kind === "file")
      await writeFile(at(path), (await contents.next()).value!, { flag: "wx", mode: OWNER_ONLY });
    if (item.kind === "file") await chmod(at(path), item.mode);
  }
  for (const [path, item] of [...goal].reverse())
    if (item.kind === "directory" && (differs(path) || closed.has(path))) await chmod(at(path), item.mode);

  return [...new Set([...now.keys(), ...goal.keys()])].filter(differs).map(readable).sort();
}

/** The target, plus what either side skipped and the directories that hold it. */
function withSkippedPaths(now: Snapshot, target: Snapshot): Map<string, Item> {
  // What cannot be read now cannot be saved first, so it stays as it is.
  const unreadable = new Set(unreadableIn(now));
  const isReadable = (path: string): boolean => !pathAndParents(path).some((step) => unreadable.has(step));
  const goal = new Map([...target].filter(([path, item]) => item.kind !== "skipped" && isReadable(path)));
  for (const [path, item] of now) {
    const steps = pathAndParents(path);
    if (item.kind !== "skipped" && !steps.some((step) => target.get(step)?.kind === "skipped")) continue;
    for (const step of steps) {
      const present = now.get(step)!;
      if (!goal.has(step)) goal.set(step, present);
      else if (goal.get(step)!.kind !== present.kind) throw inTheWay(path);
    }
  }
  return goal;
}

/**
 * Adds to `goal` what was there at the time of `target` without being saved, and has since come to a path that is saved.
 * It goes back to its old path if that is known and free, and otherwise stays.
 */
function keepOnlyCopies(goal: Map<string, Item>, now: Taken, target: Taken): void {
  const isSkipped = (path: string): boolean => target.items.get(path)?.kind === "skipped";
  const oldPaths = new Map([...target.identities].map(([path, [inode]]) => [inode, path]));
  const isOld = (path: string): boolean => now.identities.get(path)![1] <= target.takenAt;
  const oldPathOf = (path: string): string | undefined =>
    isOld(path) ? oldPaths.get(now.identities.get(path)![0]) : undefined;
  // A copy is a new file, so only its size ties it to a skipped file that is gone.
  const stillThere = new Set([...now.items.keys()].map(oldPathOf));
  const lostSizes = new Set(
    [...target.identities].flatMap(([path, [, , size]]) =>
      size && isSkipped(path) && !stillThere.has(path) ? size : [],
    ),
  );
  const savedLinks = new Map<number, number>();
  for (const [path, [inode]] of now.identities)
    if (now.items.get(path)!.kind !== "skipped") savedLinks.set(inode, (savedLinks.get(inode) ?? 0) + 1);
  const savedContent = new Set([...target.items.values()].map((item) => item.kind === "file" && item.id));

  /** Puts the item at `to`, in folders that have the modes of those that now hold it. False if there is no room. */
  function place(path: string, to: string): boolean {
    const folders = pathAndParents(to).slice(0, -1);
    if (goal.has(to) || folders.some((step) => (goal.get(step)?.kind ?? "directory") !== "directory")) return false;
    const holders = pathAndParents(path).slice(0, -1);
    for (const [index, step] of folders.entries())
      if (!goal.has(step))
        goal.set(step, now.items.get(holders.at(index - folders.length)!) ?? { kind: "directory", mode: OWNER_ALL });
    goal.set(to, now.items.get(path)!);
    return true;
  }

  for (const [path, item] of now.items) {
    if (item.kind === "directory" || item.kind === "skipped" || isDeepStrictEqual(item, goal.get(path))) continue;
    // A call whose work outlasts the rewind put it there.
    if (goal.has(path) && !target.identities.has(path) && target.items.has(path)) continue;
    const [inode, , size, links] = now.identities.get(path)!;
    // It has a hard link that the rewind cannot reach.
    if (links > savedLinks.get(inode)!) continue;
    // The first stored form has no identities, so there only its content shows that a moved file was saved.
    if (target.identities.size === 0 && item.kind === "file" && savedContent.has(item.id)) continue;
    const oldPath = oldPathOf(path);
    const isCopy = item.kind === "file" && !savedContent.has(item.id) && lostSizes.has(size);
    if (!isCopy && (!isOld(path) || (oldPath !== undefined && !isSkipped(oldPath)))) continue;
    const moved = pathAndParents(path).find((step) => isSkipped(oldPathOf(step) ?? ""));
    if (moved !== undefined && place(path, oldPathOf(moved) + path.slice(moved.length))) continue;
    if (!place(path, path)) throw inTheWay(path);
  }
}

const inTheWay = (path: string): Error =>
  new Error(`"${readable(path)}" is in the way, and checkpoints do not cover it. Move it first.`);

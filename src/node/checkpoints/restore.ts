// Changes a directory on disk so that it matches a snapshot.
import { chmod, mkdir, rmdir, symlink, unlink, writeFile } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { OWNER_ONLY } from "../files.js";
import { bytes, locate, readable } from "./byte-paths.js";
import type { ShadowGit } from "./shadow-git.js";
import { pathAndParents, unreadableIn, type Item, type Snapshot } from "./snapshot.js";

const OWNER_ALL = 0o700;

/** Turns the directory from `now` into `target`, and returns the paths that changed. It removes only what `now` saved. */
export async function restore(git: ShadowGit, now: Snapshot, target: Snapshot): Promise<string[]> {
  const goal = withSkippedPaths(now, target);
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
function withSkippedPaths(now: Snapshot, target: Snapshot): Snapshot {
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
      else if (goal.get(step)!.kind !== present.kind)
        throw new Error(`"${readable(path)}" is in the way, and checkpoints do not cover it. Move it first.`);
    }
  }
  return goal;
}

// Saves and reads snapshots of a directory.
// A snapshot lists every path of a directory. It is not a git tree, which would lose permissions, empty directories,
// the files of nested repositories, and which paths were ignored.
import type { Stats } from "node:fs";
import { access, constants, lstat, readdir, readlink, stat } from "node:fs/promises";
import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { unlessMissing } from "../files.js";
import { isStoreFile } from "../store/session-files.js";
import { locate } from "./byte-paths.js";
import type { ShadowGit } from "./shadow-git.js";

export type Item =
  | { kind: "file"; mode: number; id: string }
  | { kind: "directory"; mode: number }
  | { kind: "link"; target: string }
  /** It was there, but neither it nor anything in it was saved. */
  | { kind: "skipped"; unreadable?: true };

/** By path. A directory comes before what it holds. */
export type Snapshot = ReadonlyMap<string, Item>;

/** What differs between two snapshots, by their ids. */
export type Change = [from: string, to: string];

/** "a/b" gives "a" and "a/b". */
export const pathAndParents = (path: string): string[] =>
  path.split("/").map((_, index, names) => names.slice(0, index + 1).join("/"));

export const unreadableIn = (snapshot: Snapshot): string[] =>
  [...snapshot].flatMap(([path, item]) => (item.kind === "skipped" && item.unreadable ? path : []));

/** File times are coarse, so a file this fresh could change again and look the same. */
const SETTLED_MS = 3000;
const ATTEMPTS = 3;

export class Snapshots {
  readonly #git: ShadowGit;
  /** The content id of each file older than `SETTLED_MS`, by `fingerprint`, so that it is not read again. */
  #known = new Map<string, string>();

  constructor(git: ShadowGit) {
    this.#git = git;
  }

  /** Saves the directory. What `alsoSave` saved is saved even if it is ignored now. */
  async take(alsoSave?: Snapshot): Promise<{ id: string; items: Snapshot }> {
    if (await this.#git.prepare()) this.#known.clear();
    for (let attempt = 1; ; attempt++) {
      try {
        const items = await this.#save(alsoSave);
        return { id: await this.#git.storeText(JSON.stringify([...items])), items };
      } catch (error) {
        // A parallel call may have removed a file that was being read.
        if (attempt === ATTEMPTS) throw error;
      }
    }
  }

  async read(id: string, changes: readonly Change[] = []): Promise<Snapshot> {
    const { value } = await (await this.#git.load([id])).next();
    let snapshot: Snapshot = new Map(JSON.parse(value!.toString("latin1")) as [string, Item][]);
    for (const [from, to] of changes)
      if (from !== to) snapshot = withChange(snapshot, await this.read(from), await this.read(to));
    return snapshot;
  }

  async #save(alsoSave: Snapshot | undefined): Promise<Snapshot> {
    const settledBy = Date.now() - SETTLED_MS;
    const isKnown = (path: string, stats: Stats): boolean => this.#known.has(fingerprint(path, stats));
    const { found, unreadable } = await walk(this.#git, alsoSave, isKnown);
    const unread = [...found].filter(([path, stats]) => stats?.isFile() && !isKnown(path, stats));
    const ids = await this.#git.storeFiles(unread.map(([path]) => path));
    const fresh = new Map(unread.map(([path], index) => [path, ids[index]]));
    const known = new Map<string, string>();
    const snapshot = new Map<string, Item>();
    for (const [path, stats] of found) {
      const mode = (stats?.mode ?? 0) & 0o7777;
      if (unreadable.has(path)) snapshot.set(path, { kind: "skipped", unreadable: true });
      else if (stats?.isFile()) {
        const id = fresh.get(path) ?? this.#known.get(fingerprint(path, stats))!;
        if (stats.ctimeMs < settledBy) known.set(fingerprint(path, stats), id);
        snapshot.set(path, { kind: "file", mode, id });
      } else if (stats?.isSymbolicLink()) {
        snapshot.set(path, { kind: "link", target: await readlink(locate(this.#git.directory, path), "latin1") });
      } else snapshot.set(path, stats?.isDirectory() ? { kind: "directory", mode } : { kind: "skipped" });
    }
    this.#known = known;
    return snapshot;
  }
}

/** `base`, except that each path in which `from` and `to` differ is as `to` has it. */
function withChange(base: Snapshot, from: Snapshot, to: Snapshot): Snapshot {
  const merged = new Map(base);
  for (const path of from.keys()) if (!to.has(path)) merged.delete(path);
  for (const [path, item] of to) {
    if (isDeepStrictEqual(item, from.get(path))) continue;
    for (const step of pathAndParents(path))
      if (step === path || merged.get(step)?.kind !== "directory") merged.set(step, to.get(step)!);
  }
  const hasFolder = (path: string): boolean =>
    pathAndParents(path).every((step) => step === path || merged.get(step)?.kind === "directory");
  return new Map([...merged].filter(([path]) => hasFolder(path)).sort(([a], [b]) => a.length - b.length));
}

const fingerprint = (path: string, { ino, size, mtimeMs, ctimeMs }: Stats): string =>
  `${ino} ${size} ${mtimeMs} ${ctimeMs} ${path}`;

/** A repository's own data, and the files of any `fileStore`. */
const isNeverSaved = (name: string): boolean => name === ".git" || isStoreFile(name);

/** Every path, without stats if it is to be skipped. It goes level by level, to ask git once for each. */
async function walk(
  git: ShadowGit,
  alsoSave: Snapshot | undefined,
  isKnown: (path: string, stats: Stats) => boolean,
): Promise<{ found: Map<string, Stats | undefined>; unreadable: Set<string> }> {
  const own = await stat(git.gitDir);
  const found = new Map<string, Stats | undefined>();
  const unreadable = new Set<string>();
  const list = async (folder: string): Promise<string[]> =>
    (await readdir(locate(git.directory, folder), "latin1")).sort().map((name) => folder + name);

  for (let folders = [""]; folders.length > 0;) {
    const paths = (await Promise.all(folders.map(list))).flat();
    const [ignored, allStats] = await Promise.all([
      git.ignored(paths),
      Promise.all(paths.map((path) => unlessMissing(lstat(locate(git.directory, path))))),
    ]);
    const wanted = new Map<string, Stats>();
    for (const [index, path] of paths.entries()) {
      const stats = allStats[index];
      if (!stats) continue;
      const skip =
        isNeverSaved(posix.basename(path)) ||
        (stats.dev === own.dev && stats.ino === own.ino) ||
        (ignored.has(path) && (alsoSave?.get(path)?.kind ?? "skipped") === "skipped");
      found.set(path, undefined);
      if (!skip) wanted.set(path, stats);
    }
    await Promise.all(
      [...wanted].map(async ([path, stats]) => {
        if (isKnown(path, stats) || (await canRead(locate(git.directory, path), stats))) found.set(path, stats);
        else unreadable.add(path);
      }),
    );
    folders = paths.flatMap((path) => (found.get(path)?.isDirectory() ? `${path}/` : []));
  }
  return { found, unreadable };
}

async function canRead(path: Buffer, stats: Stats): Promise<boolean> {
  if (!stats.isFile() && !stats.isDirectory()) return true;
  return access(path, constants.R_OK | (stats.isDirectory() ? constants.X_OK : 0)).then(
    () => true,
    (error: NodeJS.ErrnoException) => (["EACCES", "EPERM"].includes(error.code!) ? false : Promise.reject(error)),
  );
}

// Saves and reads snapshots of a directory.
// A snapshot lists every path of a directory. It is not a git tree, which would lose permissions, empty directories,
// the files of nested repositories, and which paths were ignored.
import type { Stats } from "node:fs";
import { access, constants, lstat, readdir, readlink } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { unlessMissing } from "../files.js";
import { storeFilesAmong } from "../store/own-files.js";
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

/** Which file was at a path, whether saved or skipped. By this a rewind knows a file that was moved. */
export type Identity = [inode: number, bornAt: number, size: number, links: number];

/** A snapshot with all that is stored beside its items. The first stored form was the list of items alone. */
export interface Taken {
  items: Snapshot;
  identities: ReadonlyMap<string, Identity>;
  /** By the clock of the file system. */
  takenAt: number;
}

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
  #last: string | undefined;

  constructor(git: ShadowGit) {
    this.#git = git;
  }

  /** Saves the directory. What `alsoSave` saved is saved even if it is ignored now. */
  async take(alsoSave?: Snapshot): Promise<Taken & { id: string }> {
    // The content that is known is that of the last snapshot, and a drop may have removed both.
    if (this.#last && (await this.#git.storedAt(this.#last)) === undefined) this.#known.clear();
    for (let attempt = 1; ; attempt++) {
      try {
        const takenAt = await this.#git.now();
        const { items, identities } = await this.#save(alsoSave);
        const text = JSON.stringify({ takenAt, items: [...items], identities: [...identities] });
        return { id: (this.#last = await this.#git.storeText(text)), items, identities, takenAt };
      } catch (error) {
        // A parallel call may have removed a file that was being read.
        if (attempt === ATTEMPTS) throw error;
      }
    }
  }

  async read(id: string, changes: readonly Change[] = []): Promise<Taken> {
    const taken = (await this.readEach([id]).next()).value!;
    for (const [from, to] of changes)
      taken.items = withChange(taken.items, (await this.read(from)).items, (await this.read(to)).items);
    return taken;
  }

  async *readEach(ids: readonly string[]): AsyncGenerator<Taken, undefined> {
    const contents = await this.#git.load(ids);
    for (const id of ids) {
      const parsed: unknown = JSON.parse((await contents.next()).value!.toString("latin1"));
      const stored = (Array.isArray(parsed) ? { items: parsed, identities: [] } : parsed) as Taken;
      const takenAt = stored.takenAt ?? (await this.#git.storedAt(id)) ?? -Infinity;
      yield { items: new Map(stored.items), identities: new Map(stored.identities), takenAt };
    }
  }

  /** `now`, in which a file that was there at the time `since` keeps its identity through the edits that replaced it. */
  async traced(now: Taken, since: number, between: readonly string[]): Promise<Taken> {
    let [byPath, byFile] = [new Map<string, Identity>(), new Map<string, Identity>()];
    const keyOf = ([inode, bornAt]: Identity): string => `${inode} ${bornAt}`;
    function advance({ items, identities }: Taken): void {
      const moved = new Set([...identities.values()].map((identity) => byFile.get(keyOf(identity))));
      const [paths, files] = [new Map<string, Identity>(), new Map<string, Identity>()];
      for (const [path, identity] of identities) {
        const replaced = moved.has(byPath.get(path)) ? undefined : byPath.get(path);
        const origin = byFile.get(keyOf(identity)) ?? (identity[1] <= since ? identity : replaced);
        if (!origin || items.get(path)!.kind !== "file") continue;
        paths.set(path, origin);
        files.set(keyOf(identity), origin);
      }
      [byPath, byFile] = [paths, files];
    }
    for await (const taken of this.readEach(between)) advance(taken);
    advance(now);
    const identities = new Map(now.identities);
    for (const [path, [inode, bornAt]] of byPath) {
      const [, , size, links] = identities.get(path)!;
      identities.set(path, [inode, bornAt, size, links]);
    }
    return { ...now, identities };
  }

  async #save(alsoSave: Snapshot | undefined): Promise<Omit<Taken, "takenAt">> {
    const settledBy = Date.now() - SETTLED_MS;
    const isKnown = (path: string, stats: Stats): boolean => this.#known.has(fingerprint(path, stats));
    const { found, unreadable, identities } = await walk(this.#git, alsoSave, isKnown);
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
    return { items: snapshot, identities };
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

/** Every path, without stats if it is to be skipped. It goes level by level, to ask git once for each. */
async function walk(
  git: ShadowGit,
  alsoSave: Snapshot | undefined,
  isKnown: (path: string, stats: Stats) => boolean,
): Promise<{ found: Map<string, Stats | undefined>; unreadable: Set<string>; identities: Map<string, Identity> }> {
  const top = await git.topOfRules();
  const found = new Map<string, Stats | undefined>();
  const unreadable = new Set<string>();
  const identities = new Map<string, Identity>();
  // A repository's own data, and the files of our stores.
  const neverSaved = new Set<string>();
  async function list(folder: string): Promise<string[]> {
    const names = (await readdir(locate(git.directory, folder), "latin1")).sort();
    for (const name of [".git", ...storeFilesAmong(names)]) neverSaved.add(folder + name);
    return names.map((name) => folder + name);
  }

  for (let folders = [""]; folders.length > 0;) {
    const paths = (await Promise.all(folders.map(list))).flat();
    const [ignored, allStats] = await Promise.all([
      git.ignored(paths, top),
      Promise.all(paths.map((path) => unlessMissing(lstat(locate(git.directory, path))))),
    ]);
    const wanted = new Map<string, Stats>();
    for (const [index, path] of paths.entries()) {
      const stats = allStats[index];
      if (!stats) continue;
      const skip =
        neverSaved.has(path) || (ignored.has(path) && (alsoSave?.get(path)?.kind ?? "skipped") === "skipped");
      found.set(path, undefined);
      identities.set(path, [
        stats.ino,
        stats.birthtimeMs || stats.mtimeMs,
        stats.isFile() ? stats.size : 0,
        stats.nlink,
      ]);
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
  return { found, unreadable, identities };
}

async function canRead(path: Buffer, stats: Stats): Promise<boolean> {
  if (!stats.isFile() && !stats.isDirectory()) return true;
  return access(path, constants.R_OK | (stats.isDirectory() ? constants.X_OK : 0)).then(
    () => true,
    (error: NodeJS.ErrnoException) => (["EACCES", "EPERM"].includes(error.code!) ? false : Promise.reject(error)),
  );
}

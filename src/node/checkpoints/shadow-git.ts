// Runs git on a private repository that holds the snapshots.
// Git as an object store and a reader of .gitignore files. It has no index and checks nothing out, so no attribute,
// filter or hook ever applies, and a crash leaves no lock behind.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { chmod, mkdir, readdir, realpath, rm, stat, writeFile } from "node:fs/promises";
import { delimiter, isAbsolute, join } from "node:path";
import { misuse } from "../../util/errors.js";
import { replaceFile, topOfRepository, unlessMissing } from "../files.js";
import { JOURNALS } from "../store/own-files.js";
import { bytes } from "./byte-paths.js";

/** No ref reaches a snapshot, so without this `git gc` and `git prune` would discard them. */
const CONFIG = "[core]\nrepositoryformatversion = 1\n[extensions]\npreciousObjects = true\n";
const BATCH_BYTES = 32 * 1024 * 1024;

export class ShadowGit {
  constructor(
    readonly directory: string,
    readonly gitDir: string,
  ) {}

  /** Creates the repository. Unlike `git init`, two processes may do it at once. */
  async prepare(): Promise<void> {
    await mkdir(this.gitDir, { recursive: true, mode: 0o700 });
    const names = await readdir(this.gitDir);
    if (names.length > 0 && !names.includes(JOURNALS))
      throw misuse(`checkpoints: ${this.gitDir} holds other files. Give \`gitDir\` a new or empty directory.`);
    if (names.includes("HEAD") && names.includes("config")) return;
    await chmod(this.gitDir, 0o700);
    for (const name of [JOURNALS, "objects", "refs"])
      await mkdir(join(this.gitDir, name), { recursive: true, mode: 0o700 });
    // Keeps it out of a repository around it.
    await writeFile(join(this.gitDir, ".gitignore"), "*\n");
    await replaceFile(join(this.gitDir, "config"), CONFIG);
    await replaceFile(join(this.gitDir, "HEAD"), "ref: refs/heads/main\n");
  }

  /** The time by the clock that stamps files, which lags behind `Date.now()`. */
  async now(): Promise<number> {
    const path = join(this.gitDir, "clock");
    await writeFile(path, "\n");
    return (await stat(path)).mtimeMs;
  }

  /** The top of the repository around the directory, whose ignore rules count too, unless they cover all that is in it. */
  async topOfRules(): Promise<string | undefined> {
    const top = topOfRepository(await realpath(this.directory));
    if (!top) return undefined;
    const anyName = "fuseloop-any-name";
    return (await this.ignored([anyName], top)).has(anyName) ? undefined : top;
  }

  /** Only the rules of the repository at `top` are read. Its config, which can name programs to run, is not. */
  async ignored(paths: readonly string[], top?: string): Promise<Set<string>> {
    // Without "./", a name that starts with a colon would be read as pathspec magic.
    const input = paths.map((path) => `./${path}\0`).join("");
    const output = await this.#run(["check-ignore", "--no-index", "-z", "--stdin"], input, top);
    const found = output.toString("latin1").split("\0");
    return new Set(found.map((path) => path.slice("./".length)));
  }

  /** The id of each file's content. */
  async storeFiles(paths: readonly string[]): Promise<string[]> {
    if (paths.length === 0) return [];
    return lines(await this.#run(["hash-object", "-w", "--no-filters", "--stdin-paths"], paths.map(quote).join("\n")));
  }

  async storeText(text: string): Promise<string> {
    return lines(await this.#run(["hash-object", "-w", "--no-filters", "--stdin"], text))[0]!;
  }

  /** Undefined if there is no such object. */
  async storedAt(id: string): Promise<number | undefined> {
    return (await unlessMissing(stat(join(this.gitDir, "objects", id.slice(0, 2), id.slice(2)))))?.mtimeMs;
  }

  /** Rejects at once if any is missing. The contents then come in order, a few in memory at a time. */
  async load(ids: readonly string[]): Promise<AsyncGenerator<Buffer, undefined>> {
    const found = lines(await this.#run(["cat-file", "--batch-check=%(objectsize)"], ids.join("\n")));
    const missing = found.findIndex((line) => !/^\d+$/.test(line));
    if (missing >= 0) throw new Error(`${this.gitDir} has no object ${ids[missing]}.`);
    return this.#contents(ids, found.map(Number));
  }

  async *#contents(ids: readonly string[], sizes: readonly number[]): AsyncGenerator<Buffer, undefined> {
    for (let start = 0, end = 0; start < ids.length; start = end) {
      for (let total = 0; end < ids.length && total < BATCH_BYTES; end++) total += sizes[end]!;
      let rest = await this.#run(["cat-file", "--batch"], ids.slice(start, end).join("\n"));
      for (const size of sizes.slice(start, end)) {
        const header = rest.indexOf("\n") + 1;
        yield rest.subarray(header, header + size);
        rest = rest.subarray(header + size + 1);
      }
    }
  }

  /** Removes every other object from the disk, and whatever a killed git left half written. */
  async keepOnly(ids: ReadonlySet<string>): Promise<void> {
    const objects = join(this.gitDir, "objects");
    for (const folder of await readdir(objects)) {
      if (folder.startsWith("tmp_")) await rm(join(objects, folder), { recursive: true });
      if (folder.length !== 2) continue;
      for (const name of await readdir(join(objects, folder)))
        if (!ids.has(folder + name)) await rm(join(objects, folder, name));
    }
    // Git puts a very large file in a pack of its own.
    const packs = join(objects, "pack");
    for (const name of (await unlessMissing(readdir(packs))) ?? []) {
      if (name.startsWith("tmp_")) await rm(join(packs, name));
      if (!name.endsWith(".idx")) continue;
      const held = String(await this.#run(["verify-pack", "-v", join(packs, name)], "")).match(/^[0-9a-f]{40}/gm) ?? [];
      if (held.every((id) => ids.has(id))) continue;
      if (held.some((id) => ids.has(id))) throw new Error(`${name} packs them with others. Unpack it first.`);
      for (const end of ["pack", "idx"]) await rm(join(packs, name.replace(/idx$/, end)), { force: true });
    }
  }

  #run(args: string[], input: string, top?: string): Promise<Buffer> {
    const env = {
      // A relative entry would find a "git" that the agent wrote.
      PATH: process.env.PATH?.split(delimiter).filter(isAbsolute).join(delimiter) || this.gitDir,
      GIT_DIR: this.gitDir,
      GIT_WORK_TREE: top ?? this.directory,
      // With no HOME either, git finds no config but the defaults.
      GIT_CONFIG_NOSYSTEM: "1",
      GIT_CONFIG_GLOBAL: "/dev/null",
    };
    const excludes = top && join(top, ".git/info/exclude");
    const config = excludes && existsSync(excludes) ? ["-c", `core.excludesFile=${excludes}`] : [];
    // A drop reads objects, also once the directory is gone.
    const cwd = ["cat-file", "verify-pack"].includes(args[0]!) ? this.gitDir : this.directory;
    const options = { cwd, env, encoding: "buffer", maxBuffer: Infinity, windowsHide: true } as const;
    return new Promise((resolve, reject) => {
      const child = execFile("git", [...config, ...args], options, (cause, stdout, stderr) => {
        if (!cause || (args[0] === "check-ignore" && cause.code === 1)) resolve(stdout);
        else if (cause.code === "ENOENT") reject(new Error("git was not found. Put it on the PATH.", { cause }));
        else reject(new Error(`git ${args[0]}: ${stderr.toString().trim() || cause.message}`, { cause }));
      });
      // If git ends before it has read everything, its exit says why.
      child.stdin?.on("error", () => {}).end(bytes(input));
    });
  }
}

const lines = (output: Buffer): string[] => output.toString().split("\n").slice(0, -1);

/** Git's own quoting, so that a name may hold a newline. */
const quote = (path: string): string =>
  `"${path.replaceAll(/[^\w./-]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`)}"`;

// Runs ripgrep so that its answer depends on the workspace alone: on no setting of the machine, and no file above the root.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdir } from "node:fs/promises";
import { join, posix, sep } from "node:path";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { ToolError } from "../../tools/tool.js";
import type { Target } from "./off-limits.js";

const ALWAYS = ["--no-config", "--no-mmap", "--null", "--path-separator=/"];
const IGNORING = ["parent", "global", "exclude", "dot", "messages"].map((source) => `--no-ignore-${source}`);
const WALK = ["--hidden", "--no-require-git", "--glob=!.git", ...IGNORING];
export const LEFT_OUT = ["ignored", "links", "unreadable"] as const;
/** Only `--debug` tells what a walk passed over. Its wording is why the package's version is pinned. */
const PASSED_OVER = {
  ignored: /^rg: DEBUG\|.*?: ignoring (?:\.[/\\])?(.+): Ignore\(IgnoreMatch\(Gitignore/gm,
  links: /^rg: DEBUG\|.*?: ignoring (?:\.[/\\])?(.+): failed to pass haystack filter.*is_symlink: true/gm,
  unreadable: /^rg: (?!DEBUG\|)(?:\.[/\\])?(.+): .*\(os error \d+\)$/gm,
};
/** This many paths fit a command line on any system. */
const MAX_PATHS = process.platform === "win32" ? 100 : 1000;

export type PassedOver = Record<keyof typeof PASSED_OVER, string[]>;

/** Yields ripgrep's output as it comes, and adds to `passedOver` at its end. Leaving the loop early stops the process. */
export async function* ripgrep(
  root: string,
  args: string[],
  signal: AbortSignal,
  passedOver: PassedOver,
): AsyncGenerator<string> {
  if (args.some((word) => word.includes("\0"))) throw new ToolError("A search cannot contain a NUL character.");
  const { rgPath } = await import("@vscode/ripgrep");
  const child = spawn(rgPath, [...ALWAYS, ...args], { cwd: root, env: {}, signal, stdio: ["ignore", "pipe", "pipe"] });
  const closed = once(child, "close");
  closed.catch(() => {});
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (log += text));
  try {
    yield* child.stdout.setEncoding("utf8");
    const [code] = (await closed) as [number | null];
    for (const kind of LEFT_OUT)
      for (const [, path] of log.matchAll(PASSED_OVER[kind])) passedOver[kind].push(path!.replaceAll(sep, "/"));
    if (code === 0 || code === 1 || (code === 2 && passedOver.unreadable.length > 0)) return;
    const reason = log.slice(Math.max(0, log.search(/^rg: (?!DEBUG\|)/m))).replaceAll(/^rg: (DEBUG\|.*\n)?/gm, "");
    // Of a pattern that neither engine takes, the first one's error is the clearer. Advice on flags is left out.
    const cause = (/regex parse error:[^]*?\nerror: .*/.exec(reason)?.[0] ?? reason.split("\n\n")[0]!)
      .trim()
      .slice(0, 1000);
    const hint = /multiline/.test(reason) ? "\nSet multiline to match across lines." : "";
    throw new ToolError(`The search failed: ${code === null ? "ripgrep was killed." : cause}${hint}`);
  } finally {
    child.kill();
  }
}

/** The paths that ripgrep prints. They are sifted as they come, while it walks on. */
async function pathsFrom(output: AsyncIterable<string>, isWanted: (path: string) => boolean): Promise<string[]> {
  const paths: string[] = [];
  let rest = "";
  for await (const piece of output) {
    const printed = (rest + piece).split("\0");
    rest = printed.pop()!;
    for (const one of printed) {
      const path = one.slice("./".length);
      if (isWanted(path)) paths.push(path);
    }
  }
  return paths;
}

/** Ripgrep passes over a link to a folder without a word, so finding those takes a walk of our own. */
export async function linksBelow({ root, name }: Target, ignored: string[], signal: AbortSignal): Promise<string[]> {
  const [skipped, links] = [new Set(ignored), [] as string[]];
  async function visit(folder: string): Promise<void> {
    signal.throwIfAborted();
    const folders: string[] = [];
    for (const entry of await readdir(join(root, folder), { withFileTypes: true }).catch(() => [])) {
      if (entry.isFile() || entry.name === ".git") continue;
      const path = posix.join(folder, entry.name);
      if (!skipped.has(path)) (entry.isSymbolicLink() ? links : entry.isDirectory() ? folders : []).push(path);
    }
    await Promise.all(folders.map(visit));
  }
  await visit(name);
  return links;
}

/** The files at or below `target` that ripgrep lists with these arguments, unsorted: sorting would cost it its threads. */
export async function walk(
  target: Target,
  args: string[],
  isWanted: (path: string) => boolean,
  signal: AbortSignal,
  passedOver: PassedOver,
): Promise<string[]> {
  const { root, name, stats } = target;
  async function from(start: string, fences: string[] = []): Promise<string[]> {
    const run = (flags: string[], notes = passedOver): AsyncGenerator<string> =>
      ripgrep(root, [...WALK, ...fences, ...flags, "--", `./${start}`], signal, notes);
    if (!args.some((flag) => flag.startsWith("--type="))) return pathsFrom(run([...args, "--debug"]), isWanted);
    // `--debug` would log each file of another type, which takes far longer than a second walk.
    // That walk costs the least on one thread, where it words errors otherwise, so the first one names the unreadable.
    const [paths] = await Promise.all([
      pathsFrom(run(args), isWanted),
      finished(Readable.from(run(["--files", "--debug", "--threads=1"], { ...passedOver, unreadable: [] })).resume()),
    ]);
    return paths;
  }
  if (!name || stats?.isFile() || name.split("/").includes(".git")) return from(name);

  // The walk starts at the root, to meet each .gitignore on the way down, and is kept from turning off that way.
  const steps = name.split("/");
  const turnings: string[] = [];
  for (const [depth, step] of steps.entries())
    for (const other of await readdir(join(root, ...steps.slice(0, depth))))
      if (other !== step) turnings.push([...steps.slice(0, depth), other].join("/"));
  const fences = turnings
    .slice(0, MAX_PATHS)
    .map((path) => `--glob=!/${path.replaceAll(/[^\w/.\x80-\uffff]/g, "\\$&")}`);
  const found = await from("", fences);
  if (!passedOver.ignored.some((path) => `${name}/`.startsWith(`${path}/`)))
    return found.filter((path) => path.startsWith(`${name}/`));
  // An ignored folder is searched when it is asked for by name.
  return from(name);
}

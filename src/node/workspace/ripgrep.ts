// Runs ripgrep so that its answer depends on the workspace alone: on no setting of the machine, and no file above the root.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdir } from "node:fs/promises";
import { join, sep } from "node:path";
import { ToolError } from "../../tools/tool.js";
import type { PassedOver } from "./listing.js";
import type { Target } from "./off-limits.js";

const ALWAYS = ["--no-config", "--no-mmap", "--null", "--path-separator=/"];
const IGNORING = ["parent", "global", "exclude", "dot", "messages"].map((source) => `--no-ignore-${source}`);
const WALK = ["--hidden", "--no-require-git", "--glob=!.git", ...IGNORING];
const UNREADABLE = /^rg: (?:\.[/\\])?(.+): .*\(os error \d+\)$/gm;
/** This many paths fit a command line on any system. */
export const MAX_PATHS = process.platform === "win32" ? 100 : 1000;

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
    for (const [, path] of log.matchAll(UNREADABLE)) passedOver.unreadable.push(path!.replaceAll(sep, "/"));
    if (code === 0 || code === 1 || (code === 2 && log.search(UNREADABLE) >= 0)) return;
    const reason = log.replaceAll(/^rg: /gm, "");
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

/** The arguments that make ripgrep walk the folder `target`. It starts at the root, to meet each .gitignore on the way. */
export async function walkOf({ root, name }: Target): Promise<string[]> {
  const steps = name ? name.split("/") : [];
  const turnings: string[] = [];
  for (const [depth, step] of steps.entries())
    for (const other of await readdir(join(root, ...steps.slice(0, depth))))
      if (other !== step) turnings.push([...steps.slice(0, depth), other].join("/"));
  const fences = turnings
    .slice(0, MAX_PATHS)
    .map((path) => `--glob=!/${path.replaceAll(/[^\w/.\x80-\uffff]/g, "\\$&")}`);
  return [...WALK, ...fences];
}

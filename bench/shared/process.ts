// A measured program runs in a fresh process, as plain JavaScript, so that no loader's cost is counted.
import { execFile } from "node:child_process";
import { mkdir, mkdtemp, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { ROOT } from "./paths.js";

/** Dependencies stay outside the bundle, so that loading one lazily counts. */
export const BUNDLE = { bundle: true, platform: "node", format: "esm", packages: "external" } as const;

export const NO_TELEMETRY = { DO_NOT_TRACK: "1", PI_TELEMETRY: "0" };

export async function inTempFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "fuseloop-bench-"));
  try {
    return await work(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Bundles `source` and fuseloop's own sources into `folder`, and returns the program's path. Packages come from `home`. */
export async function compileProgram(source: string, folder: string, home = ROOT): Promise<string> {
  const outfile = join(folder, "child.mjs");
  await mkdir(folder, { recursive: true });
  await symlink(join(home, "node_modules"), join(folder, "node_modules"), "junction");
  await build({ ...BUNDLE, entryPoints: [source], tsconfig: join(ROOT, "tsconfig.json"), outfile });
  return outfile;
}

/** Runs Node, and parses the JSON that it prints. Nothing is inherited, so no key, proxy or NODE_OPTIONS reaches it. */
export async function runNode<Report>(args: string[], { timeout }: { timeout?: number } = {}): Promise<Report> {
  const { stdout } = await promisify(execFile)(process.execPath, args, { env: NO_TELEMETRY, timeout });
  return JSON.parse(stdout) as Report;
}

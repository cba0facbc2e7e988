import { execFile } from "node:child_process";
import { mkdtemp, rm, symlink, truncate } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { writeLog } from "./write-log.js";

export interface Sample {
  ms: number;
  /** Bytes of peak RSS and of retained heap, over the moment before `runAgent`. */
  rss: number;
  heap: number;
  /** In the first request. */
  messages: number;
}

/** The figures of `Sample` are medians. */
export interface Figures extends Sample {
  turns: number;
  bytes: number;
  entries: number;
  compactions: number;
  slowestMs: number;
}

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)]!;

export async function measure(turns: number, repeats: number): Promise<Figures> {
  const folder = await mkdtemp(join(tmpdir(), "fuseloop-bench-"));
  try {
    const program = await compileResume(folder);
    const store = join(folder, "store");
    const { path, ...log } = await writeLog(store, turns);
    const samples: Sample[] = [];
    while (samples.length < repeats) {
      const { stdout } = await promisify(execFile)(process.execPath, ["--expose-gc", program, store], { env: {} });
      samples.push(JSON.parse(stdout) as Sample);
      // Takes back what the resumed run appended.
      await truncate(path, log.bytes);
    }
    const typical = (key: keyof Sample): number => median(samples.map((sample) => sample[key]));
    const medians = { ms: typical("ms"), rss: typical("rss"), heap: typical("heap"), messages: typical("messages") };
    return { turns, ...log, ...medians, slowestMs: Math.max(...samples.map(({ ms }) => ms)) };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Keeps tsx out of the measured process. Dependencies stay outside, so that loading one lazily counts. */
async function compileResume(folder: string): Promise<string> {
  const outfile = join(folder, "resume.mjs");
  await symlink(join(import.meta.dirname, "../../node_modules"), join(folder, "node_modules"), "junction");
  await build({
    entryPoints: [join(import.meta.dirname, "resume.ts")],
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    packages: "external",
  });
  return outfile;
}

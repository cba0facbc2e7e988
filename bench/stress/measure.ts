import { execFile } from "node:child_process";
import { mkdtemp, rm, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { serve } from "./server.js";
import { WORKLOADS } from "./workloads.js";

export interface Job {
  name: string;
  size: number;
  /** The compactor's trigger, if not the default. */
  maxTokens?: number;
}

export interface Sample {
  cpuMs: number;
  blockedMs: number;
  /** CPU time so far, as each turn's tool starts. */
  cpuAtTurn: number[];
  /** Retained heap, after a garbage collection. */
  heaps: { turn: number; bytes: number }[];
  compactions: number;
}

export interface Measured extends Sample {
  uploads: number[];
}

/** Keeps tsx out of the measured process. Dependencies stay outside, so that loading one lazily counts. */
export async function compile(folder: string): Promise<string> {
  const outfile = join(folder, "child.mjs");
  await symlink(join(import.meta.dirname, "../../node_modules"), join(folder, "node_modules"), "junction");
  await build({
    entryPoints: [join(import.meta.dirname, "child.ts")],
    tsconfig: join(import.meta.dirname, "../../tsconfig.json"),
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    packages: "external",
  });
  return outfile;
}

/** This process serves, and a fresh one runs the agent. */
export async function measure(program: string, job: Job, nodeFlags: string[] = []): Promise<Measured> {
  const store = await mkdtemp(join(dirname(program), "store-"));
  const { url, uploads, close } = await serve(WORKLOADS[job.name]!.script(job.size));
  try {
    const args = ["--expose-gc", ...nodeFlags, program, JSON.stringify({ ...job, url, store })];
    const { stdout } = await promisify(execFile)(process.execPath, args, { env: {} });
    return { ...(JSON.parse(stdout) as Sample), uploads };
  } finally {
    close();
    await rm(store, { recursive: true, force: true });
  }
}

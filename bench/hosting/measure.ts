import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { symlink } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { ROOT } from "../speed/compile.js";
import { serving } from "../speed/server.js";

const GIVE_UP_MS = 120_000;

export interface Job {
  store: "memory" | "files" | "PostgreSQL";
  connections?: number;
  /** In all, `live` at a time. */
  sessions: number;
  live: number;
  turns: number;
}

export interface Places {
  folder: string;
  url: string;
  postgresPid: number;
}

export interface Sample {
  /** Time passed, time for which the event loop was busy, and the CPU time of each party. */
  ms: Record<"wall" | "busy" | "node" | "model" | "postgres", number>;
  bytesALiveRun: number;
  peakBytes: number;
  /** The waits for a connection. */
  pooled: { queries: number; medianMs: number; longestMs: number };
}

export type Measured = Job & Sample;

/** Keeps tsx out of the measured process. */
export async function compile(folder: string): Promise<void> {
  await symlink(join(ROOT, "node_modules"), join(folder, "node_modules"));
  await build({
    entryPoints: [join(import.meta.dirname, "child.ts")],
    tsconfig: join(ROOT, "tsconfig.json"),
    outfile: join(folder, "child.mjs"),
    bundle: true,
    platform: "node",
    format: "esm",
    packages: "external",
  });
}

/** This process is the scripted model, and checks each request. A fresh one runs the agents. */
export function measure(job: Job, places: Places): Promise<Measured> {
  const script = { runs: job.sessions, turns: job.turns, toolMs: [0], streamMs: 0, cold: false };
  return serving(script, false, async (baseURL) => {
    const input = JSON.stringify({ ...job, ...places, baseURL, name: randomUUID() });
    const args = ["--expose-gc", join(places.folder, "child.mjs"), input];
    const { stdout } = await promisify(execFile)(process.execPath, args, { env: {}, timeout: GIVE_UP_MS });
    return { ...job, ...(JSON.parse(stdout) as Sample) };
  });
}

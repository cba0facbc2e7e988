import { mkdtemp, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { runNode } from "../shared/process.js";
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

/** This process serves, and a fresh one runs the agent. */
export async function measure(program: string, job: Job): Promise<Measured> {
  const store = await mkdtemp(join(dirname(program), "store-"));
  const { url, uploads, close } = await serve(WORKLOADS[job.name]!.script(job.size));
  try {
    const args = ["--expose-gc", program, JSON.stringify({ ...job, url, store })];
    return { ...(await runNode<Sample>(args)), uploads };
  } finally {
    close();
    await rm(store, { recursive: true, force: true });
  }
}

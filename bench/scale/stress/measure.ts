import { inTempFolder, runNode } from "../../shared/process.js";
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
export const measure = (program: string, job: Job): Promise<Measured> =>
  inTempFolder((store) =>
    serve(WORKLOADS[job.name]!.script(job.size), (url) =>
      runNode<Sample>(["--expose-gc", program, JSON.stringify({ ...job, url, store })]),
    ),
  );

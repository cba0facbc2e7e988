import { randomUUID } from "node:crypto";
import { runNode } from "../../shared/process.js";
import { serving } from "../../shared/model/server.js";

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

/** This process is the scripted model, and checks each request. A fresh one runs the agents. */
export function measure(program: string, job: Job, places: Places): Promise<Measured> {
  const script = { runs: job.sessions, turns: job.turns, toolMs: [0], streamMs: 0, cold: false };
  return serving(script, false, async (baseURL) => {
    const input = JSON.stringify({ ...job, ...places, baseURL, name: randomUUID() });
    return { ...job, ...(await runNode<Sample>(["--expose-gc", program, input], { timeout: GIVE_UP_MS })) };
  });
}

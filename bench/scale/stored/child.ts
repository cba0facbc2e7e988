// The measured process of either library: it opens a store, holds its conversations, and prints a `Sample`.
import assert from "node:assert/strict";
import { ANSWER, promptOf, WARM_UP } from "../../shared/model/script.js";

export interface Job {
  store: "files" | "SQLite";
  folder: string;
  baseURL: string;
  /** All at once. */
  sessions: number;
  /** One short conversation comes before the clock starts. Unless it is on the same store, opening the store counts. */
  warmUp?: { folder: string; baseURL: string };
  /** The context's size at which to compact, in place of the library's default. */
  compactAt?: number;
}

export interface Sample {
  cpuMs: number;
  wallMs: number;
}

export interface Opened {
  /** Session 1 is the same one in every process on a store. */
  converse(session: number, prompt: string): Promise<string>;
  close?(): Promise<void>;
}

export const MAX_TURNS = 10_000;
export const DESCRIPTION = "Reads one part of the project.";

export async function measureWith(open: (job: Job) => Promise<Opened>): Promise<void> {
  const job = JSON.parse(process.argv[2]!) as Job;
  const warm = job.warmUp && (await open({ ...job, ...job.warmUp }));
  await warm?.converse(WARM_UP, promptOf(WARM_UP));
  const isSameStore = job.warmUp?.folder === job.folder;
  if (!isSameStore) await warm?.close?.();

  const [cpuBefore, start] = [process.cpuUsage(), performance.now()];
  const { converse, close } = isSameStore ? warm! : await open(job);
  const answers = await Promise.all(Array.from({ length: job.sessions }, (_, n) => converse(n + 1, promptOf(n + 1))));
  const wallMs = performance.now() - start;
  const { user, system } = process.cpuUsage(cpuBefore);

  for (const answer of answers) assert.equal(answer, ANSWER);
  await close?.();
  console.log(JSON.stringify({ cpuMs: (user + system) / 1000, wallMs } satisfies Sample));
}

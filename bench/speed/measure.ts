import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { runNode } from "../shared/process.js";
import type { ChildJob, ChildReport } from "./child.js";
import { FIELD, type RunnerName } from "./field.js";
import { serving, type Traffic } from "../shared/model/server.js";
import type { Workload } from "./workloads.js";

const TIMEOUT_MS = 300_000;

export type Sample = ChildReport & Traffic;

export interface Measured {
  workload: Workload;
  samples: Map<RunnerName, Sample[]>;
}

/** `folder` is what `compile` filled. */
export async function sample(
  folder: string,
  { name, script }: Workload,
  runner: RunnerName,
  nodeFlags: string[] = [],
): Promise<Sample> {
  const { home, file, threads = false } = FIELD[runner];
  const module = pathToFileURL(join(folder, home, `${file}.mjs`)).href;
  try {
    return await serving(script, threads, async (baseURL) => {
      const job: ChildJob = { module, baseURL, threads, script };
      const args = [...nodeFlags, join(folder, home, "child.mjs"), JSON.stringify(job)];
      return runNode<ChildReport>(args, { timeout: TIMEOUT_MS });
    });
  } catch (cause) {
    throw new Error(`${runner} failed on ${name}.`, { cause });
  }
}

/** Runners take turns, each round starting one further on, so that a slow spell of the machine hits them alike. */
export async function measure(folder: string, workload: Workload, repeats: number): Promise<Measured> {
  const { runners, weight = 1 } = workload;
  const samples = new Map(runners.map((runner): [RunnerName, Sample[]] => [runner, []]));
  for (let round = 0; round < repeats * weight; round++) {
    for (const index of runners.keys()) {
      const runner = runners[(index + round) % runners.length]!;
      samples.get(runner)!.push(await sample(folder, workload, runner));
    }
  }
  return { workload, samples };
}

import { readFile } from "node:fs/promises";
import type { Profiler } from "node:inspector";
import { join } from "node:path";
import { ROOT } from "../shared/paths.js";
import type { RunnerName } from "./field.js";
import { sample } from "./measure.js";
import type { Workload } from "./workloads.js";

const DIRECTORY = join(ROOT, ".tools/profiles");
const LINES = 25;

/** Saves a CPU profile of the whole process, imports included, and lists the functions with the most self time. */
export async function profile(folder: string, workload: Workload, runner: RunnerName): Promise<string> {
  const name = `${workload.name}-${runner}.cpuprofile`;
  await sample(folder, workload, runner, ["--cpu-prof", `--cpu-prof-dir=${DIRECTORY}`, `--cpu-prof-name=${name}`]);
  const path = join(DIRECTORY, name);
  const { nodes, samples = [], timeDeltas = [] } = JSON.parse(await readFile(path, "utf8")) as Profiler.Profile;

  const places = new Map(nodes.map(({ id, callFrame }) => [id, placeOf(callFrame)]));
  const selfMs = new Map<string, number>();
  for (const [index, id] of samples.entries()) {
    const place = places.get(id)!;
    selfMs.set(place, (selfMs.get(place) ?? 0) + timeDeltas[index]! / 1000);
  }
  const top = [...selfMs].sort((a, b) => b[1] - a[1]).slice(0, LINES);
  return [path, ...top.map(([place, ms]) => `${ms.toFixed(1).padStart(9)} ms  ${place}`)].join("\n");
}

function placeOf({ functionName, url, lineNumber }: Profiler.ProfileNode["callFrame"]): string {
  const file = url.replace(/^file:.*\/(?:node_modules|root|bench)\//, "");
  return `${functionName || "(anonymous)"}${file && `  ${file}:${lineNumber + 1}`}`;
}

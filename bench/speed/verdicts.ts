import { median } from "../shared/figures.js";
import { FIELD, type RunnerName } from "./field.js";
import type { Measured } from "./measure.js";
import { idealMs, type Metric, type Reference, type Target } from "./workloads.js";

export interface Verdict extends Target {
  /** The label of what `of` stood for. */
  against: string;
  ratio: number;
  met: boolean;
}

export interface Spread {
  median: number;
  least: number;
  most: number;
}

export function spread({ samples }: Measured, runner: RunnerName, metric: Metric): Spread | undefined {
  const values = samples.get(runner)?.map((sample) => sample[metric]);
  return values && { median: median(values), least: Math.min(...values), most: Math.max(...values) };
}

/** Undefined if `--runners` left it out. */
export function reference(
  measured: Measured,
  of: Reference,
  metric: Metric,
): { label: string; value: number } | undefined {
  const { script, runners } = measured.workload;
  if (of === "ideal") return { label: "the ideal", value: idealMs(script) };
  return runners
    .filter((runner) => (of === "framework" ? FIELD[runner].kind === of : runner === of))
    .map((runner) => ({ label: FIELD[runner].label, value: spread(measured, runner, metric)!.median }))
    .sort((a, b) => a.value - b.value)[0];
}

export function verdicts(measured: Measured): Verdict[] {
  const { subject, targets } = measured.workload;
  return targets.flatMap((target) => {
    const ours = spread(measured, subject, target.metric);
    const theirs = reference(measured, target.of, target.metric);
    if (!ours || !theirs) return [];
    const ratio = ours.median / theirs.value;
    const against = target.of === "framework" ? `the best framework (${theirs.label})` : theirs.label;
    return { ...target, against, ratio, met: ratio <= target.atMost };
  });
}

/** Undefined unless fuseloop's imports were recorded. */
export function loadsTokenizer({ workload, samples }: Measured): boolean | undefined {
  if (!workload.script.cold) return undefined;
  return samples.get(workload.subject)?.some(({ loaded }) => {
    if (!loaded.some((url) => url.includes("/dist/"))) throw new Error("The list of loaded scripts lacks fuseloop.");
    return loaded.some((url) => url.includes("/tiktoken/"));
  });
}

import { availableParallelism, cpus, totalmem } from "node:os";
import { HOMES } from "../shared/paths.js";
import { table } from "../shared/table.js";
import { installed } from "../shared/versions.js";
import { FIELD } from "./field.js";
import type { Measured } from "./measure.js";
import { loadsTokenizer, reference, spread, verdicts } from "./verdicts.js";
import { METRICS, type Metric } from "./workloads.js";

export const figure = (value: number, metric: Metric): string => {
  const { digits } = METRICS[metric];
  return value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
};

export function workloadTable(measured: Measured): string {
  const { title, runners, metrics, base } = measured.workload;
  const unit = reference(measured, base, metrics[0]);
  // The script fixes the upload, so it has no spread.
  const varies = (metric: Metric): boolean => metric !== "uploadMB";
  const headings = metrics.flatMap((metric) => {
    const heading = `${METRICS[metric].label}, ${METRICS[metric].unit}`;
    return varies(metric) ? [heading, "Range", "Ratio"] : [heading];
  });
  const rows = runners.map((runner) => [
    FIELD[runner].label,
    ...metrics.flatMap((metric) => {
      const { median, least, most } = spread(measured, runner, metric)!;
      if (!varies(metric)) return [figure(median, metric)];
      const divisor = reference(measured, base, metric)?.value;
      const range = `${figure(least, metric)}–${figure(most, metric)}`;
      return [figure(median, metric), range, divisor ? (median / divisor).toFixed(2) : ""];
    }),
  ]);
  const count = measured.samples.get(runners[0]!)!.length;
  const note = `Medians of ${count}.${unit ? ` Ratios are to: ${unit.label}.` : ""}`;
  return `### ${title}\n\n${note}\n\n${table([["Runner", ...headings], ...rows])}`;
}

export function targetTable(all: Measured[]): string {
  const word = (met: boolean): string => (met ? "met" : "**missed**");
  const rows = all.flatMap((measured) => {
    const { title } = measured.workload;
    const loads = loadsTokenizer(measured);
    const ratios = verdicts(measured).map(({ level, metric, atMost, against, ratio, met }) => [
      title,
      `${level}: ${METRICS[metric].label} ≤ ${atMost} × ${against}`,
      word(met),
      ratio.toFixed(3),
    ]);
    return loads === undefined ? ratios : [...ratios, [title, "must: tiktoken is not loaded", word(!loads), ""]];
  });
  return table([["Workload", "Target", "Verdict", "Ratio"], ...rows], 3);
}

export function versions(): string {
  const { root, bench } = HOMES;
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return [
    `- Node ${process.versions.node} on ${process.platform} ${process.arch}, ${machine}.`,
    `- The bare loop, fuseloop and toolRunner: ${installed(root, "@anthropic-ai/sdk")}, ${installed(root, "zod")}.`,
    `- Vercel: ${installed(bench, "ai")}, ${installed(bench, "@ai-sdk/anthropic")}, ${installed(bench, "zod")}.`,
    `- pi: ${installed(bench, "@earendil-works/pi-agent-core")}, with its own ${installed(bench, "@anthropic-ai/sdk")}.`,
  ].join("\n");
}

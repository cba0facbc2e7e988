import { FIELD, RUNNER_NAMES, type RunnerName } from "./field.js";
import type { Script } from "../shared/model/script.js";

export const METRICS = {
  cpuMs: { label: "CPU", unit: "ms", digits: 0 },
  wallMs: { label: "Time", unit: "ms", digits: 0 },
  spanMs: { label: "Wait", unit: "ms", digits: 0 },
  peakMB: { label: "Peak memory", unit: "MB", digits: 0 },
  uploadMB: { label: "Upload", unit: "MB", digits: 3 },
} as const;

export type Metric = keyof typeof METRICS;

/** "framework" is whichever framework did best on the metric. */
export type Reference = RunnerName | "framework" | "ideal";

export interface Target {
  level: "must" | "aim";
  metric: Metric;
  atMost: number;
  of: Reference;
}

export interface Workload {
  name: string;
  title: string;
  script: Script;
  runners: RunnerName[];
  /** The runner that the targets are for. */
  subject: RunnerName;
  /** The first is charted, and given as a ratio to `base`. */
  metrics: [Metric, ...Metric[]];
  base: RunnerName | "ideal";
  targets: Target[];
  /** Short samples are noisy and cheap, so they get this many times the repeats. */
  weight?: number;
}

const QUICK: Script = { runs: 1, turns: 1, toolMs: [0], streamMs: 0, cold: false };
const FULL_HISTORY = RUNNER_NAMES.filter((name) => !FIELD[name].threads);

const must = (metric: Metric, atMost: number, of: Reference): Target => ({ level: "must", metric, atMost, of });
const aim = (metric: Metric, atMost: number, of: Reference): Target => ({ level: "aim", metric, atMost, of });

const longRun = (turns: number): Workload => ({
  name: `turns${turns}`,
  title: `${turns} turns, full history`,
  script: { ...QUICK, turns },
  runners: FULL_HISTORY,
  subject: "fuseloop",
  metrics: ["cpuMs", "uploadMB"],
  base: "bare",
  targets: [must("cpuMs", 0.9, "framework"), aim("cpuMs", 1.05, "bare")],
});

export const WORKLOADS: Workload[] = [
  longRun(100),
  longRun(500),
  {
    name: "concurrent",
    title: "200 runs of 10 turns at once",
    script: { ...QUICK, runs: 200, turns: 10 },
    runners: RUNNER_NAMES,
    subject: "fuseloop",
    metrics: ["cpuMs", "peakMB"],
    base: "bare",
    targets: [
      must("cpuMs", 0.9, "framework"),
      must("peakMB", 1, "framework"),
      aim("cpuMs", 1.05, "bare"),
      aim("peakMB", 1, "bare"),
    ],
  },
  {
    name: "slow-tools",
    title: "Four slow tools",
    script: { ...QUICK, turns: 2, toolMs: [800, 600, 400, 200], streamMs: 200 },
    runners: FULL_HISTORY.filter((name) => name !== "floor"),
    subject: "fuseloop",
    metrics: ["spanMs"],
    base: "ideal",
    targets: [must("spanMs", 1.05, "ideal"), aim("spanMs", 1.01, "ideal")],
  },
  {
    name: "startup",
    title: "Import and first request",
    script: { ...QUICK, cold: true },
    runners: FULL_HISTORY,
    subject: "fuseloop",
    metrics: ["wallMs", "cpuMs"],
    base: "bare",
    targets: [must("wallMs", 1.1, "bare"), aim("wallMs", 1.05, "bare")],
    weight: 3,
  },
  {
    name: "threads",
    title: "500 turns, threads",
    script: { ...QUICK, turns: 500 },
    runners: ["fuseloop-threads", "toolrunner-threads"],
    subject: "fuseloop-threads",
    metrics: ["cpuMs", "uploadMB"],
    base: "toolrunner-threads",
    targets: [
      must("cpuMs", 1, "toolrunner-threads"),
      must("uploadMB", 1, "toolrunner-threads"),
      aim("cpuMs", 0.8, "toolrunner-threads"),
    ],
  },
];

/** The wait if each tool starts the moment that its call has streamed. */
export function idealMs({ toolMs, streamMs }: Script): number {
  return Math.max(...toolMs.map((ms, index) => (index + 1) * streamMs + ms));
}

/** The same paths through every runner, at a size that measures nothing. */
export function shrink(workload: Workload): Workload {
  const { runs, turns, toolMs, streamMs, cold } = workload.script;
  const small = { runs: Math.min(runs, 3), turns: Math.min(turns, 3), streamMs: streamMs / 20 };
  return { ...workload, weight: 1, script: { ...small, toolMs: toolMs.map((ms) => ms / 20), cold } };
}

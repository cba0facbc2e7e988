import { table } from "../stress/report.js";
import type { Measured } from "./measure.js";

type Columns = Record<string, (one: Measured) => string>;

const grouped = (count: number): string => Math.round(count).toLocaleString("en-US");
const turnsOf = ({ sessions, turns }: Measured): number => sessions * turns;
const cpuATurn = (party: keyof Measured["ms"]) => (one: Measured) => `${(one.ms[party] / turnsOf(one)).toFixed(2)} ms`;
const ifPooled = (cell: Columns[string]) => (one: Measured) => (one.connections ? cell(one) : "");

const WHICH: Columns = {
  Store: ({ store, connections }) => (connections ? `${store}, pool of ${connections}` : store),
  "Live runs": ({ live }) => grouped(live),
};

const CAPACITY: Columns = {
  "Turns a second": (one) => grouped((turnsOf(one) * 1000) / one.ms.wall),
  "Memory a live run": ({ bytesALiveRun }) => `${grouped(bytesALiveRun / 1e3)} kB`,
  "Peak of the process": ({ peakBytes }) => `${grouped(peakBytes / 1e6)} MB`,
};

const COSTS: Columns = {
  "Event loop busy": ({ ms }) => `${grouped((100 * ms.busy) / ms.wall)}%`,
  "Node CPU": cpuATurn("node"),
  "PostgreSQL CPU": ifPooled(cpuATurn("postgres")),
  "Script CPU": cpuATurn("model"),
  Queries: ifPooled((one) => (one.pooled.queries / turnsOf(one)).toFixed(1)),
  "Median wait": ifPooled(({ pooled }) => `${grouped(pooled.medianMs)} ms`),
  "Longest wait": ifPooled(({ pooled }) => `${grouped(pooled.longestMs)} ms`),
};

export function tables(all: Measured[]): Record<string, string> {
  const of = (columns: Columns): string =>
    table([Object.keys(columns), ...all.map((one) => Object.values(columns).map((cell) => cell(one)))]);
  return { capacity: of({ ...WHICH, ...CAPACITY }), costs: of({ ...WHICH, ...COSTS }) };
}

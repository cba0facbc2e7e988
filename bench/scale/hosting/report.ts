import { grouped } from "../../shared/figures.js";
import { tableOf, type Columns } from "../../shared/table.js";
import type { Measured } from "./measure.js";

const turnsOf = ({ sessions, turns }: Measured): number => sessions * turns;
const cpuATurn = (party: keyof Measured["ms"]) => (one: Measured) => `${(one.ms[party] / turnsOf(one)).toFixed(2)} ms`;
const ifPooled = (cell: Columns<Measured>[string]) => (one: Measured) => (one.connections ? cell(one) : "");

const WHICH: Columns<Measured> = {
  Store: ({ store, connections }) => (connections ? `${store}, pool of ${connections}` : store),
  "Live runs": ({ live }) => grouped(live),
};

const CAPACITY: Columns<Measured> = {
  "Turns a second": (one) => grouped((turnsOf(one) * 1000) / one.ms.wall),
  "Memory a live run": ({ bytesALiveRun }) => `${grouped(bytesALiveRun / 1e3)} kB`,
  "Peak of the process": ({ peakBytes }) => `${grouped(peakBytes / 1e6)} MB`,
};

const COSTS: Columns<Measured> = {
  "Event loop busy": ({ ms }) => `${grouped((100 * ms.busy) / ms.wall)}%`,
  "Node CPU": cpuATurn("node"),
  "PostgreSQL CPU": ifPooled(cpuATurn("postgres")),
  "Script CPU": cpuATurn("model"),
  Queries: ifPooled((one) => (one.pooled.queries / turnsOf(one)).toFixed(1)),
  "Median wait": ifPooled(({ pooled }) => `${grouped(pooled.medianMs)} ms`),
  "Longest wait": ifPooled(({ pooled }) => `${grouped(pooled.longestMs)} ms`),
};

export function tables(all: Measured[]): Record<string, string> {
  return { capacity: tableOf({ ...WHICH, ...CAPACITY }, all), costs: tableOf({ ...WHICH, ...COSTS }, all) };
}

import { grouped, megabytes } from "../shared/figures.js";
import { tableOf, type Columns } from "../shared/table.js";
import type { Figures } from "./measure.js";

const MOST_MS = 1000;
const GROWING = { ms: "Time", rss: "Peak RSS", heap: "Retained heap" } as const;

const COLUMNS: Columns<Figures> = {
  Turns: ({ turns }) => grouped(turns),
  Entries: ({ entries }) => grouped(entries),
  Compactions: ({ compactions }) => grouped(compactions),
  Log: ({ bytes }) => megabytes(bytes),
  "Messages sent": ({ messages }) => grouped(messages),
  Resume: ({ ms }) => `${grouped(ms)} ms`,
  Slowest: ({ slowestMs }) => `${grouped(slowestMs)} ms`,
  "Peak RSS": ({ rss }) => megabytes(rss),
  "Retained heap": ({ heap }) => megabytes(heap),
};

export const table = (rows: Figures[]): string => tableOf(COLUMNS, rows, 0);

export function verdicts(small: Figures, large: Figures): { claim: string; met: boolean }[] {
  const logGrowth = large.bytes / small.bytes;
  const growths = (Object.keys(GROWING) as (keyof typeof GROWING)[]).map((key) => {
    const growth = large[key] / small[key];
    const claim = `${GROWING[key]} grows no faster than the log (${growth.toFixed(1)}x against ${logGrowth.toFixed(1)}x)`;
    return { claim, met: growth <= logGrowth };
  });
  const claim = `${grouped(large.turns)} turns resume in under ${grouped(MOST_MS)} ms (${grouped(large.ms)} ms)`;
  return [...growths, { claim, met: large.ms < MOST_MS }];
}

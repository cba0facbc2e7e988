import type { Figures } from "./measure.js";

const MOST_MS = 1000;
const GROWING = { ms: "Time", rss: "Peak RSS", heap: "Retained heap" } as const;

const grouped = (count: number): string => Math.round(count).toLocaleString("en-US");
const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;

const COLUMNS: Record<string, (figures: Figures) => string> = {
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

export function table(rows: Figures[]): string {
  const columns = Object.entries(COLUMNS).map(([heading, cell]) => [heading, ...rows.map(cell)]);
  const padded = columns.map((cells) => cells.map((cell) => cell.padStart(Math.max(...cells.map((c) => c.length)))));
  return padded[0]!.map((_, row) => padded.map((cells) => cells[row]).join("   ")).join("\n");
}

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

// The gauge's errors as tables.
import { grouped, median } from "../../shared/figures.js";
import { table, tableOf } from "../../shared/table.js";
import type { Reading } from "./measure.js";
import { KINDS } from "./samples.js";

const COUNTERS = { rough: "characters", tiktoken: "tiktoken" } as const;

const signed = (number: number): string => (Math.round(number) > 0 ? "+" : "") + grouped(Math.round(number) || 0);
const percent = (share: number): string => `${signed(share * 100)}%`;
const range = (values: number[], show: (value: number) => string): string =>
  `${show(Math.min(...values))} to ${show(Math.max(...values))}`;

export function summary(readings: Reading[]): string {
  const rows = Object.entries(KINDS).flatMap(([kind, label]) => {
    const group = readings.filter((reading) => reading.kind === kind);
    if (group.length === 0) return [];
    const actual = group.map((reading) => reading.actual);
    return Object.entries(COUNTERS).map(([key, counter]) => {
      const misses = group.map((reading) => reading[key as keyof typeof COUNTERS] - reading.actual);
      const shares = misses.map((miss, at) => miss / actual[at]!);
      // A context that shrank has no error as a share.
      const relative = Math.min(...actual) > 0 ? [percent(median(shares)), range(shares, percent)] : ["", ""];
      return [label, counter, String(group.length), range(actual, grouped), ...relative, range(misses, signed)];
    });
  });
  return table([["What", "From", "Samples", "True tokens", "Median error", "Range", "Range in tokens"], ...rows], 2);
}

export function details(readings: Reading[]): string {
  return tableOf<Reading>(
    {
      Request: ({ name }) => name,
      What: ({ kind }) => KINDS[kind],
      True: ({ actual }) => grouped(actual),
      Characters: ({ rough }) => grouped(rough),
      tiktoken: ({ tiktoken }) => grouped(tiktoken),
    },
    readings,
    2,
  );
}

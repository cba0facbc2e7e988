import { grouped, median, megabytes } from "../../shared/figures.js";
import { table } from "../../shared/table.js";
import type { Measured } from "./measure.js";

const MOST_SLOWDOWN = 1.2;
/** A quarter of what one turn's result would take if it stayed. */
const MOST_BYTES_A_TURN = 500;
const MOST_BLOCKED_MS = 100;
/** Linear is 10 and quadratic 100. The margin is for noise and the garbage collector. */
const MOST_GROWTH = 15;
const MOST_SHARE_RETAINED = 0.1;
const WINDOWS = 10;

export interface Verdict {
  claim: string;
  met: boolean;
}

export interface Section {
  rows: string[][];
  verdicts: Verdict[];
}

export interface Payload {
  name: string;
  size: number;
  samples: Measured[];
  tenfold?: Measured;
  mustRelease: boolean;
}

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
const ms = (time: number): string => `${grouped(time)} ms`;

/** Bytes a turn, by least squares. */
function slope(heaps: Measured["heaps"]): number {
  const middle = sum(heaps.map(({ turn }) => turn)) / heaps.length;
  const spread = sum(heaps.map(({ turn }) => (turn - middle) ** 2));
  return sum(heaps.map(({ turn, bytes }) => (turn - middle) * bytes)) / spread;
}

export function longRun({ cpuAtTurn, uploads, heaps }: Measured): Section {
  const turns = cpuAtTurn.length / WINDOWS;
  const windows = Array.from({ length: WINDOWS }, (_, n) => {
    const [from, to] = [n * turns, (n + 1) * turns];
    const cpuMs = cpuAtTurn[to - 1]! - (cpuAtTurn[from - 1] ?? 0);
    const heap = heaps.findLast(({ turn }) => turn > from && turn <= to);
    return { label: `${grouped(from + 1)} to ${grouped(to)}`, cpuMs, uploaded: sum(uploads.slice(from, to)), heap };
  });
  const [early, late] = [windows[1]!, windows.at(-1)!];
  const slowdown = late.cpuMs / early.cpuMs;
  // A turn costs more late in a compaction cycle, so a window that uploads less must not pass for faster.
  const byUpload = slowdown / (late.uploaded / early.uploaded);
  // Until then the engine is still compiling, and the backlog of events is still filling.
  const growth = slope(heaps.filter(({ turn }) => turn > 2 * turns));
  return {
    rows: [
      ["Turns", "CPU a turn", "Uploaded", "CPU a MB", "Heap after a compaction"],
      ...windows.map(({ label, cpuMs, uploaded, heap }) => [
        label,
        `${(cpuMs / turns).toFixed(2)} ms`,
        megabytes(uploaded),
        `${((cpuMs * 1e6) / uploaded).toFixed(1)} ms`,
        heap ? megabytes(heap.bytes) : "",
      ]),
    ],
    verdicts: [
      {
        claim: `Turns ${late.label} cost at most ${MOST_SLOWDOWN} of turns ${early.label} (${slowdown.toFixed(2)}, and ${byUpload.toFixed(2)} for each byte uploaded)`,
        met: Math.max(slowdown, byUpload) <= MOST_SLOWDOWN,
      },
      {
        claim: `The heap grows by at most ${MOST_BYTES_A_TURN} bytes a turn (${grouped(growth)})`,
        met: growth <= MOST_BYTES_A_TURN,
      },
    ],
  };
}

export function payloads(measured: Payload[]): Section {
  const all = measured.map(({ samples, ...payload }) => {
    const cpuMs = median(samples.map((sample) => sample.cpuMs));
    const blocks = samples.map(({ blockedMs }) => blockedMs);
    const retained = samples[0]!.heaps.length > 1 ? median(samples.map(({ heaps }) => slope(heaps))) : undefined;
    return { ...payload, cpuMs, blocks, retained, growth: payload.tenfold && payload.tenfold.cpuMs / cpuMs };
  });
  function verdict(claim: string, misses: (one: (typeof all)[number]) => boolean): Verdict {
    const names = all.filter(misses).map(({ name }) => name);
    return { claim: names.length > 0 ? `${claim} (not so for: ${names.join("; ")})` : claim, met: names.length === 0 };
  }
  return {
    rows: [
      ["Workload", "Characters", "CPU", "Longest block", "Worst", "Heap a value", "CPU at 10x", "Block at 10x"],
      ...all.map(({ name, size, cpuMs, blocks, retained, growth, tenfold }) => [
        name,
        grouped(size),
        ms(cpuMs),
        ms(median(blocks)),
        ms(Math.max(...blocks)),
        retained === undefined ? "" : megabytes(retained),
        growth === undefined ? "" : `${growth.toFixed(1)}x`,
        tenfold ? ms(tenfold.blockedMs) : "",
      ]),
    ],
    verdicts: [
      verdict(
        `Ten times the size takes at most ${MOST_GROWTH} times the CPU`,
        ({ growth = 0 }) => growth > MOST_GROWTH,
      ),
      verdict(
        `The event loop is never blocked for ${MOST_BLOCKED_MS} ms`,
        ({ blocks }) => Math.max(...blocks) >= MOST_BLOCKED_MS,
      ),
      verdict(
        `With a session, at most ${MOST_SHARE_RETAINED * 100}% of a large result stays on the heap`,
        ({ mustRelease, retained = 0, size }) => mustRelease && retained > size * MOST_SHARE_RETAINED,
      ),
    ],
  };
}

export const markdown = ({ rows, verdicts }: Section): string =>
  `${table(rows)}\n\n${verdicts.map(({ claim, met }) => `- ${claim}: ${met ? "met" : "**missed**"}.`).join("\n")}`;

import { compactor } from "fuseloop";
import { grouped } from "../shared/figures.js";
import { lastRound } from "./baseline.js";
import { measure, type Figures, type Policy } from "./measure.js";
import { ours } from "./ours.js";
import type { Shape } from "./shape.js";

/** Our billed cost over the baseline's. */
export const MOST_RATIO = 1.1;
const AIM = 0.9;
/** The default of `limits.resultChars`. */
const CLIP_CHARS = 30_000;
const UNCLIPPED = { limits: { resultChars: Infinity } };

const HEADINGS = ["Policy", "Billed", "Cache reads", "Peak", "Compactions", "Replies kept", "User messages"];
const WIDTHS = [40, 8, 13, 9, 13, 14, 15];

const line = (cells: string[]): string =>
  cells.map((cell, index) => cell[index === 0 ? "padEnd" : "padStart"](WIDTHS[index] ?? 0)).join("");

const cellsOf = (figures: Figures): string[] => [
  `$${figures.billed.toFixed(2)}`,
  `${(figures.cacheReadShare * 100).toFixed(1)}%`,
  grouped(figures.peakTokens),
  String(figures.compactions),
  figures.repliesKept?.toFixed(1) ?? "-",
  `${figures.userMessagesKept} of ${figures.userMessages}`,
];

/** Prints each row as it is measured. Returns our billed cost over the baseline's. */
export async function report(shape: Shape, ceiling: number, print: (line: string) => void): Promise<number> {
  async function row(name: string, policy: Policy): Promise<number> {
    const figures = await measure(shape, policy);
    print(line([name, ...cellsOf(figures)]));
    return figures.billed;
  }
  const at = `at ${grouped(ceiling)}`;
  const capped = { compactor: compactor({ maxTokens: ceiling }) };

  print(`Scripted replay of ${shape.source}. It measures cost and what is retained, not task success.\n`);
  print(line(HEADINGS));
  await row("No cache", ours({ ...UNCLIPPED, compactor: false, request: { cache_control: null } }));
  await row("Cache alone", ours({ ...UNCLIPPED, compactor: false }));
  await row("Cache and clipping", ours({ compactor: false }));
  await row("fuseloop at its default", ours({}));
  const clipped = await row(`fuseloop ${at}`, ours(capped));
  const unclipped = await row(`fuseloop ${at}, no clipping`, ours({ ...UNCLIPPED, ...capped }));
  const baseline = await row(`Last round ${at}`, lastRound({ ceiling }));
  const clippedBaseline = await row(`Last round ${at}, with clipping`, lastRound({ ceiling, resultChars: CLIP_CHARS }));

  const ratio = clipped / baseline;
  const verdict = `limit ${MOST_RATIO}: ${ratio <= MOST_RATIO ? "met" : "MISSED"}; aim ${AIM}: ${ratio <= AIM ? "met" : "missed"}`;
  print(`\nfuseloop over last round ${at}: ${ratio.toFixed(3)} (${verdict})`);
  print(`  if neither clips: ${(unclipped / baseline).toFixed(3)}`);
  print(`  if both clip: ${(clipped / clippedBaseline).toFixed(3)}`);
  return ratio;
}

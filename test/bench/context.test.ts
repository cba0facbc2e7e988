import { compactor } from "fuseloop";
import { expect, test } from "vitest";
import { lastRound } from "../../bench/context/baseline.js";
import { measure } from "../../bench/context/measure.js";
import { ours } from "../../bench/context/ours.js";
import { report } from "../../bench/context/report.js";
import { generatedShape } from "../../bench/context/shape.js";

const shape = generatedShape(50);
const ceiling = 20_000;

test("until one of them compacts, the baseline is billed exactly what our loop is", async () => {
  const plain = await measure(shape, ours({ compactor: false, limits: { resultChars: Infinity } }));
  expect(await measure(shape, lastRound({ ceiling: Infinity }))).toEqual(plain);
});

test("both compact, and only ours keeps every message of the user's", async () => {
  const mine = await measure(shape, ours({ compactor: compactor({ maxTokens: ceiling }) }));
  const theirs = await measure(shape, lastRound({ ceiling }));
  expect(Math.min(mine.compactions, theirs.compactions)).toBeGreaterThan(0);
  expect(mine.userMessagesKept).toBe(mine.userMessages);
  expect(theirs.userMessagesKept).toBeLessThan(theirs.userMessages);
  expect(theirs.repliesKept).toBe(1);
});

test("the report prices every policy, and says that it is scripted", async () => {
  const lines = [];
  expect(await report(shape, ceiling, (line) => lines.push(line))).toBeGreaterThan(0);
  expect(lines[0]).toContain("Scripted");
  expect(lines.filter((line) => line.includes("$"))).toHaveLength(8);
});

import { expect, test } from "vitest";
import { measure } from "../../bench/sessions/measure.js";
import { table, verdicts } from "../../bench/sessions/report.js";

test("a fresh process resumes the whole of a short log", async () => {
  const figures = await measure(5, 2);
  expect(figures).toMatchObject({ turns: 5, messages: 11, compactions: 0 });
  expect(figures.bytes).toBeGreaterThan(5 * 2000);
  expect(table([figures])).not.toContain("NaN");
});

test("growing faster than the log is a miss, and so is taking a second", () => {
  const small = { turns: 1, bytes: 1, ms: 100, rss: 1, heap: 1 };
  const large = { turns: 10, bytes: 10, ms: 1000, rss: 11, heap: 2 };
  expect(verdicts(small, large).map(({ met }) => met)).toEqual([true, false, true, false]);
});

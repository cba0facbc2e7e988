import { expect, test } from "vitest";
import { longRun, payloads } from "../../bench/scale/stress/report.js";

function run({ lateCpu = 1, lateUpload = 1, bytesATurn = 100 }) {
  const turns = Array.from({ length: 100 }, (_, n) => n + 1);
  return {
    cpuAtTurn: turns.map((turn) => Math.min(turn, 90) + Math.max(turn - 90, 0) * lateCpu),
    uploads: turns.map((turn) => (turn > 90 ? lateUpload : 1)),
    heaps: turns.map((turn) => ({ turn, bytes: 1e7 + turn * bytesATurn })),
  };
}

test.each([
  ["a flat run", {}, [true, true]],
  ["slower late turns", { lateCpu: 1.3 }, [false, true]],
  ["late turns that only look as fast, because they upload less", { lateUpload: 0.5 }, [false, true]],
  ["results that stay on the heap", { bytesATurn: 2000 }, [true, false]],
])("the verdicts on %s", (_, shape, expected) => {
  expect(longRun(run(shape)).verdicts.map(({ met }) => met)).toEqual(expected);
});

test.each([
  ["nothing", {}, [true, true, true]],
  ["quadratic growth", { tenfoldMs: 1000 }, [false, true, true]],
  ["one long block", { blockedMs: 100 }, [true, false, true]],
  ["a retained result", { kept: 1000 }, [true, true, false]],
])("of large values, %s is a miss", (_, { tenfoldMs = 100, blockedMs = 5, kept = 0 }, expected) => {
  const sample = { cpuMs: 10, blockedMs: 5, heaps: [1, 2].map((turn) => ({ turn, bytes: turn * kept })) };
  const samples = [sample, sample, { ...sample, blockedMs }];
  const tenfold = { ...sample, cpuMs: tenfoldMs };
  const { verdicts } = payloads([{ name: "a", size: 1000, samples, tenfold, mustRelease: true }]);
  expect(verdicts.map(({ met }) => met)).toEqual(expected);
});

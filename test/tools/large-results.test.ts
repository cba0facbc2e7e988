import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { fileStore } from "fuseloop/node";
import { expect, test } from "vitest";
import { clip } from "../../src/tools/clip.js";
import { calls, start, tempFolder } from "../support.js";
import { returning } from "./call-once.js";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");

function heap() {
  collect();
  return process.memoryUsage().heapUsed;
}

test("an excerpt does not keep the whole result alive", () => {
  const before = heap();
  const excerpts = [1, 2, 3, 4, 5].map((n) => clip(String(n).repeat(5e6), 30_000, "id").content);
  // The engine may hold on to one, but not to all five.
  expect(heap() - before).toBeLessThan(1e7);
  expect(excerpts).toHaveLength(5);
});

test("a run does not keep a stored result alive, even to count repeats", async () => {
  // A spy would hold on to what it returned.
  const tools = [returning(({ n }) => String(n).repeat(5e6), { input: { type: "object" } })];
  const script = [...[1, 2, 3, 4, 5].map((n) => calls({ name: "probe", input: { n } })), "Done."];
  const heaps = [];
  const hooks = { beforeTurn: () => void heaps.push(heap()) };
  const { run } = start(script, { tools, hooks, session: fileStore(tempFolder()).session("s") });

  expect(JSON.stringify((await run).messages).match(/the result has 5000000 characters/g)).toHaveLength(5);
  expect(heaps[5] - heaps[0]).toBeLessThan(1e7);
});

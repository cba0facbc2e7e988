import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { RepeatDetector } from "../../src/guards/repeats.js";
import { clip } from "../../src/tools/clip.js";
import { render, toJson } from "../../src/tools/render.js";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");

function heap() {
  collect();
  return process.memoryUsage().heapUsed;
}

test("neither an excerpt nor the repeat detector keeps a whole result alive", () => {
  const detector = new RepeatDetector(3);
  const call = (n) => {
    const result = clip(String(n).repeat(5e6), 30_000, "id");
    detector.check([{ id: "id", name: "read", input: {}, result }], () => false);
    return result.content;
  };
  const before = heap();
  const excerpts = [1, 2, 3, 4, 5].map(call);
  // The engine may hold on to one, but not to all five.
  expect(heap() - before).toBeLessThan(1e7);
  expect([...excerpts, call(6)]).toHaveLength(6);
});

test("rendering leaves the value alone, and takes shared parts for no cycle", () => {
  const shared = { n: 1n };
  expect(render([shared, shared])).toBe('[{"n":"1"},{"n":"1"}]');
  expect(shared.n).toBe(1n);
});

test.each([
  ["a key named __proto__", JSON.parse('{"__proto__":{"a":1}}'), '{"__proto__":{"a":1}}'],
  ["a toJSON that reads its key", { a: { toJSON: (key) => key } }, '{"a":"a"}'],
  ["what JSON has no form for", { f() {}, list: [undefined, () => {}] }, '{"list":[null,null]}'],
  [
    "a toJSON that copies itself",
    {
      n: 1,
      toJSON() {
        return { ...this, n: this.n + 1 };
      },
    },
    '{"n":2}',
  ],
])("rendering %s", (_, value, expected) => {
  expect(render(value)).toBe(expected);
});

test("nesting without end is cut off", () => {
  const endless = () => ({ toJSON: () => [endless()] });
  expect(JSON.stringify(toJson(endless()))).toMatch(/^\[+"\[Array\]"\]+$/);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { EventQueue } from "../../src/log/events.js";

const MAX_EVENTS = 20;
const steps = fc.array(fc.constantFrom("text_streamed", "text_streamed", "tool_input_streamed", "read"), {
  maxLength: 300,
  size: "max",
});

test("a queue keeps its order and its bound, drops transient events first, and counts the others that it drops", () => {
  const property = fc.property(steps, (types) => {
    const queue = new EventQueue(MAX_EVENTS);
    const read = [];
    for (const [n, type] of types.entries()) {
      if (type !== "read") queue.push({ type, n });
      else if (queue.peek()) read.push(queue.shift());
    }
    const readBefore = read.length;
    while (queue.peek()) read.push(queue.shift());

    const order = read.map(({ n }) => n);
    expect(order).toEqual(order.toSorted((a, b) => a - b));
    expect(read.length - readBefore).toBeLessThanOrEqual(MAX_EVENTS + 1);
    expect(order.at(-1) ?? -1).toBe(types.findLastIndex((type) => type !== "read"));
    const texts = types.filter((type) => type === "text_streamed").length;
    expect(read.filter(({ type }) => type === "text_streamed").length + queue.dropped).toBe(texts);
    expect(queue.dropped).toBeLessThanOrEqual(Math.max(0, texts - MAX_EVENTS * 0.9));
  });
  fc.assert(property, { seed: 1 });
});

test("one huge piece of progress reaches a reader who keeps up, and pushes out nothing else", () => {
  const queue = new EventQueue(MAX_EVENTS);
  queue.push({ type: "tool_progress" }, 40_000_000);
  expect(queue.shift()).toEqual({ type: "tool_progress" });

  queue.push({ type: "tool_started" });
  queue.push({ type: "tool_progress" }, 40_000_000);
  queue.push({ type: "tool_finished" });
  expect([queue.shift(), queue.shift(), queue.dropped]).toEqual([
    { type: "tool_started" },
    { type: "tool_finished" },
    0,
  ]);
});

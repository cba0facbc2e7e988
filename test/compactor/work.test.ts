import { expect, onTestFinished, test, vi } from "vitest";
import { estimateMessages } from "../../src/compactor/gauge.js";
import { loadTokenizer } from "../../src/compactor/tokenizer.js";
import { clipToFit } from "../../src/compactor/trim.js";

test("an input that can never fit is not counted over and over", () => {
  const messages = [
    { role: "assistant", content: [{ type: "tool_use", id: "a", name: "write", input: { text: "x".repeat(1e6) } }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: "a", content: "Written." }] },
  ];
  const count = vi.fn((some) => estimateMessages(some));
  expect(clipToFit(messages, 75_000, count)).toBeUndefined();
  expect(count).toHaveBeenCalledTimes(2);
});

test("slow counting lets timers run, and comes to the same sum", async () => {
  const count = await loadTokenizer();
  const texts = ["some words ".repeat(200), "", "<|endoftext|>"];
  const expected = await count(texts);
  let now = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => (now += 1000));
  onTestFinished(() => clock.mockRestore());
  const timer = vi.fn();
  setTimeout(timer);
  expect(await count(texts)).toBe(expected);
  expect(timer).toHaveBeenCalled();
});

test("a very long text is sampled, and counts in proportion", async () => {
  const count = await loadTokenizer();
  expect(await count([" cat".repeat(250_000)])).toBe(250_000);
});

// The exact count of tokens, which a run makes when a rough one is close to the trigger.
import { compactor } from "fuseloop";
import { Tiktoken } from "tiktoken/lite";
import { expect, onTestFinished, test, vi } from "vitest";
import { ofType, play } from "../support.js";

async function tokensOf(prompt, maxTokens) {
  const options = { prompt, compactor: compactor({ maxTokens }), modelInfo: { window: 1_000_000 } };
  return ofType((await play(["Done."], options)).events, "turn_started")[0].contextTokens;
}

function spyOn(object, method) {
  const spy = vi.spyOn(object, method);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

test("slow counting lets timers run, and comes to the same sum", async () => {
  const prompt = `${"some words ".repeat(2000)}<|endoftext|>`;
  const expected = await tokensOf(prompt, 12_000);
  const { encode_ordinary: encode } = Tiktoken.prototype;
  const order = [];
  let now = performance.now();
  spyOn(performance, "now").mockImplementation(() => now);
  spyOn(Tiktoken.prototype, "encode_ordinary").mockImplementation(function (text) {
    if (order.push("count") === 1) setTimeout(() => order.push("timer"));
    now += 100;
    return encode.call(this, text);
  });

  expect(await tokensOf(prompt, 12_000)).toBe(expected);
  expect(order.slice(0, 3)).toEqual(["count", "timer", "count"]);
});

test("a very long text is sampled, and counts in proportion", async () => {
  const short = await tokensOf(" cat".repeat(10_000), 20_000);
  const encode = spyOn(Tiktoken.prototype, "encode_ordinary");
  const long = await tokensOf(" cat".repeat(250_000), 500_000);

  expect(encode.mock.calls.join("").length).toBeLessThan(250_000);
  // Each word is one token of tiktoken's, and 1.4 of this model's.
  expect(long - short).toBe(336_000);
});

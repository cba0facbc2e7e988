import { runAgent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, test } from "vitest";

const usage = {
  input_tokens: 1000,
  output_tokens: 2000,
  cache_read_input_tokens: 40_000,
  cache_creation_input_tokens: 8000,
  cache_creation: { ephemeral_5m_input_tokens: 6000, ephemeral_1h_input_tokens: 2000 },
};

async function ask(model, options = {}, reported = usage) {
  const api = fakeApi([{ text: "ok", usage: reported }]);
  const result = await runAgent({ model, prompt: "go", client: api.client, ...options });
  return { ...result, maxTokens: api.requests[0].max_tokens };
}

const usd = (billed, raw) => ({ billed: expect.closeTo(billed, 9), raw: expect.closeTo(raw, 9) });

test("billed prices each kind of token, and raw prices all input as uncached", async () => {
  const result = await ask("claude-sonnet-5-6");
  expect(result.usage).toEqual({
    inputTokens: 1000,
    outputTokens: 2000,
    cacheReadTokens: 40_000,
    cacheWriteTokens: 8000,
  });
  expect(result.cost).toEqual(usd(0.002 + 0.02 + 0.004 + 0.015 + 0.008, 0.098 + 0.02));
});

test.each([
  "claude-haiku-4-5",
  "claude-haiku-4-5-20251001",
  "claude-haiku-4-5@20251001",
  "anthropic.claude-haiku-4-5",
  "us.anthropic.claude-haiku-4-5-20251001-v1:0",
])("%s resolves", async (model) => {
  expect((await ask(model)).cost).toEqual(usd(0.001 + 0.01 + 0.004 + 0.0075 + 0.004, 0.059));
});

test.each(["claude-sonnet-5-9", "claude-opus-5-60", "local-model"])(
  "%s borrows no neighbour's prices",
  async (model) => {
    expect(await ask(model)).toMatchObject({ cost: undefined, maxTokens: 8192 });
  },
);

test("a long prompt multiplies Haiku 5.5's prices", async () => {
  const tokens = (input_tokens) => ({ input_tokens, output_tokens: 0, cache_creation_input_tokens: 0 });
  expect((await ask("claude-haiku-5-5", {}, tokens(100_000))).cost).toEqual(usd(0.01, 0.01));
  expect((await ask("claude-haiku-5-5", {}, tokens(200_000))).cost).toEqual(usd(0.1, 0.1));
});

test("modelInfo gives an unknown model prices and an output limit", async () => {
  const modelInfo = { maxOutput: 4000, prices: { input: 1, output: 5 } };
  expect(await ask("local-model", { modelInfo })).toMatchObject({ cost: usd(0.0265, 0.059), maxTokens: 4000 });
});

test("the default max_tokens leaves room beside a thinking budget", async () => {
  expect((await ask("claude-sonnet-5-6")).maxTokens).toBe(32_000);
  const request = { thinking: { type: "enabled", budget_tokens: 40_000 } };
  expect((await ask("claude-haiku-4-5", { request })).maxTokens).toBe(64_000);
});

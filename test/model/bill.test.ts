// Free refusals, regional prices, and what the default max_tokens must not cost.
import { runAgent, subagent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, test } from "vitest";
import { triggerTokensFor } from "../../src/compactor/gauge.js";
import { defaultMaxTokens, modelFacts } from "../../src/model/facts.js";
import { calls, fastForward, play, useFakeClock } from "../support.js";

const [SONNET, OPUS] = ["claude-sonnet-5-6", "claude-opus-5-5"];
const tokens = (input_tokens, output_tokens = 0) => ({
  input_tokens,
  output_tokens,
  cache_creation_input_tokens: 0,
  cache_read_input_tokens: 0,
});
const usage = tokens(100_000);

test.each([
  ["cyber", [], 0],
  [null, [], 0],
  ["bio", [], 0.2],
  ["frontier_llm", [], 0.2],
  ["reasoning_extraction", [], 0.2],
  ["cyber", [{ type: "text", text: "First," }], 0.2],
])("a refusal for %s after %j costs $%d", async (category, content, billed) => {
  const stopDetails = { type: "refusal", category, explanation: null };
  const { result } = await play([{ content, stopReason: "refusal", stopDetails, usage }], { model: SONNET });
  expect(result.cost.billed).toBeCloseTo(billed, 9);
  expect(result.usage.inputTokens).toBe(100_000);
});

test.each([
  ["cyber", 0, 0.4],
  ["bio", 0, 0.6],
  ["cyber", 1000, 0.61],
])("a fallback for %s after %d tokens of output costs $%d", async (category, output, billed) => {
  const content = [
    { type: "fallback", from: { model: SONNET }, to: { model: OPUS }, trigger: { type: "refusal", category } },
    { type: "text", text: "Done." },
  ];
  const iterations = [
    { type: "message", model: SONNET, ...tokens(100_000, output) },
    { type: "fallback_message", model: OPUS, ...usage },
  ];
  const { result } = await play([{ content, usage: { ...usage, iterations } }], { model: SONNET });
  expect(result.cost.billed).toBeCloseTo(billed, 9);
});

const own = { prices: { input: 1, output: 1 } };
test.each([
  [`global.anthropic.${SONNET}`, undefined, undefined, 0.2],
  [`eu.anthropic.${SONNET}`, undefined, undefined, 0.22],
  [`arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.${SONNET}`, undefined, undefined, 0.22],
  [`us.anthropic.${SONNET}`, undefined, own, 0.1],
  [SONNET, "global", undefined, 0.2],
  [SONNET, "us-east5", undefined, 0.22],
  [SONNET, "eu", own, 0.1],
])("%s in the region %s with %j costs $%d", async (model, region, modelInfo, billed) => {
  const client = Object.assign(fakeApi([{ text: "Done.", usage }]).client, { region });
  expect((await runAgent({ model, modelInfo, client, prompt: "Go." })).cost.billed).toBeCloseTo(billed, 9);
});

test.each([8000, 128_000, 200_000, 256_000, 1_000_000])(
  "a window of %d keeps room for a short reply only",
  (window) => {
    const facts = modelFacts(SONNET, { window });
    const trigger = Math.floor(window * 0.95 - Math.min(32_000, window / 4));
    expect(triggerTokensFor(facts, defaultMaxTokens(facts), Infinity)).toBe(trigger);
  },
);

/** Twelve subagents whose replies each take a second, and use all of their `max_tokens` if `isFull`. */
async function fanOut(model, usd, request, isFull = false) {
  useFakeClock();
  const starts = [];
  const tasks = Array.from({ length: 12 }, (_, n) => ({ name: "part", input: { prompt: `Part ${n}.` } }));
  const api = fakeApi(({ tools = [], messages, max_tokens }) => {
    if (tools.some(({ name }) => name === "part")) return messages.length === 1 ? calls(...tasks) : "Done.";
    starts.push(Date.now());
    return { text: "Read.", usage: tokens(10, isFull ? max_tokens : 10), pace: { headersMs: 1000 } };
  });
  const tools = [subagent({ name: "part", description: "Reads.", readOnly: true, request })];
  const result = await fastForward(runAgent({ model, client: api.client, prompt: "Go.", tools, limits: { usd } }));
  return { result, api, atOnce: starts.filter((at) => at < starts[0] + 1000).length };
}

test.each([SONNET, OPUS].flatMap((model) => [1, 2, 5].map((usd) => [model, usd])))(
  "subagents on %s overlap under $%d as with a max_tokens of 32,000, and pass it by one request at most",
  async (model, usd) => {
    const { atOnce, api } = await fanOut(model, usd);
    expect(api.requests[0].max_tokens).toBe(64_000);
    expect(atOnce).toBeGreaterThan(1);
    expect(atOnce).toBe((await fanOut(model, usd, { max_tokens: 32_000 })).atOnce);
    const oneRequest = (32_010 * modelFacts(model).prices.output) / 1e6;
    expect((await fanOut(model, usd, undefined, true)).result.cost.billed).toBeLessThan(usd + oneRequest);
  },
);

test("a subagent's own max_tokens stands under a budget", async () => {
  const { api } = await fanOut(SONNET, 5, { max_tokens: 64_000 });
  expect(new Set(api.requests.map(({ max_tokens }) => max_tokens))).toEqual(new Set([64_000]));
});

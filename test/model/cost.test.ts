// What a run is billed, and the budgets that rest on it.
import { runAgent, subagent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, test } from "vitest";
import { modelFacts } from "../../src/model/facts.js";
import { newSession, resume } from "../sessions/support.js";
import {
  calls,
  fastForward,
  httpError,
  MODEL,
  ofType,
  play,
  playFast,
  spyTool,
  start,
  useFakeClock,
} from "../support.js";

const OPUS = "claude-opus-4-6";
const tokens = (input_tokens, output_tokens = 0) => ({
  input_tokens,
  output_tokens,
  cache_creation_input_tokens: 0,
  cache_read_input_tokens: 0,
});
const usd = (model, input, output = 0) =>
  (input * modelFacts(model).prices.input + output * modelFacts(model).prices.output) / 1e6;
const usage = tokens(1000, 100);
const plain = usd(MODEL, 1000, 100);

describe("prices", () => {
  const mixed = {
    input_tokens: 1000,
    output_tokens: 2000,
    cache_read_input_tokens: 40_000,
    cache_creation_input_tokens: 8000,
    cache_creation: { ephemeral_5m_input_tokens: 6000, ephemeral_1h_input_tokens: 2000 },
  };

  async function ask(model, options = {}, reported = mixed) {
    const api = fakeApi([{ text: "ok", usage: reported }]);
    const result = await runAgent({ model, prompt: "go", client: api.client, ...options });
    return { ...result, maxTokens: api.requests[0].max_tokens };
  }

  const costOf = (billed, raw) => ({ billed: expect.closeTo(billed, 9), raw: expect.closeTo(raw, 9) });

  test("billed prices each kind of token, and raw prices all input as uncached", async () => {
    const result = await ask("claude-sonnet-5-6");
    expect(result.usage).toEqual({
      inputTokens: 1000,
      outputTokens: 2000,
      cacheReadTokens: 40_000,
      cacheWriteTokens: 8000,
    });
    expect(result.cost).toEqual(costOf(0.002 + 0.02 + 0.004 + 0.015 + 0.008, 0.098 + 0.02));
  });

  test.each([
    "claude-haiku-4-5",
    "claude-haiku-4-5-20251001",
    "claude-haiku-4-5@20251001",
    "anthropic.claude-haiku-4-5",
    "global.anthropic.claude-haiku-4-5-20251001-v1:0",
  ])("%s resolves", async (model) => {
    expect((await ask(model)).cost).toEqual(costOf(0.001 + 0.01 + 0.004 + 0.0075 + 0.004, 0.059));
  });

  test.each(["claude-sonnet-5-9", "claude-opus-5-60", "local-model"])(
    "%s borrows no neighbour's prices",
    async (model) => {
      expect(await ask(model)).toMatchObject({ cost: undefined, maxTokens: 8192 });
    },
  );

  test("a long prompt multiplies Haiku 5.5's prices", async () => {
    const tokens = (input_tokens) => ({ input_tokens, output_tokens: 0, cache_creation_input_tokens: 0 });
    expect((await ask("claude-haiku-5-5", {}, tokens(100_000))).cost).toEqual(costOf(0.01, 0.01));
    expect((await ask("claude-haiku-5-5", {}, tokens(200_000))).cost).toEqual(costOf(0.1, 0.1));
  });

  test("modelInfo gives an unknown model prices and an output limit", async () => {
    const modelInfo = { maxOutput: 4000, prices: { input: 1, output: 5 } };
    expect(await ask("local-model", { modelInfo })).toMatchObject({ cost: costOf(0.0265, 0.059), maxTokens: 4000 });
  });

  test("the default max_tokens leaves room beside a thinking budget", async () => {
    expect((await ask("claude-sonnet-5-6")).maxTokens).toBe(64_000);
    const request = { thinking: { type: "enabled", budget_tokens: 40_000 } };
    expect((await ask("claude-haiku-4-5", { request })).maxTokens).toBe(64_000);
  });
});

describe("the bill", () => {
  /** A client whose responses name `model`, whatever was asked for. */
  function servedBy(model, script) {
    const { client } = fakeApi(script);
    return {
      beta: { messages: { create: (request, options) => client.beta.messages.create({ ...request, model }, options) } },
    };
  }

  const declined = [
    { type: "message", model: MODEL, ...tokens(1000, 10) },
    { type: "fallback_message", model: OPUS, ...usage },
  ];

  test.each([
    ["searches", { server_tool_use: { web_search_requests: 3 } }, {}, plain + 0.03],
    ["speed", { speed: "fast" }, {}, plain * 2],
    ["a region", { inference_geo: "us" }, {}, plain * 1.1],
    ["a region that only the request names", {}, { inference_geo: "us" }, plain * 1.1],
    [
      "all three",
      { speed: "fast", inference_geo: "us", server_tool_use: { web_search_requests: 1 } },
      {},
      plain * 2.2 + 0.01,
    ],
    ["a declined attempt", { iterations: declined }, {}, usd(MODEL, 1000, 10) + usd(OPUS, 1000, 100)],
  ])("the bill is right with %s", async (_, reported, request, billed) => {
    const { result } = await play([{ text: "Done.", usage: { ...usage, ...reported } }], { request });
    expect(result.cost.billed).toBeCloseTo(billed, 9);
  });

  test("speed that was asked for and not given costs nothing more", async () => {
    const script = [{ text: "Done.", usage: { ...usage, speed: "standard" } }];
    const { result } = await play(script, { model: "claude-opus-5-5", request: { speed: "fast" } });
    expect(result.cost.billed).toBeCloseTo(0.006, 9);
  });

  test.each([
    ["another model", { model: MODEL }, usd(OPUS, 1000, 100)],
    ["what an alias resolves to", { model: "smart" }, usd(OPUS, 1000, 100)],
    ["an alias with prices of its own", { model: "smart", modelInfo: { prices: { input: 1, output: 10 } } }, 0.002],
  ])("a response that names %s is priced accordingly", async (_, options, billed) => {
    const { result, events } = await play([], { ...options, client: servedBy(OPUS, [{ text: "Done.", usage }]) });
    expect(result.cost.billed).toBeCloseTo(billed, 9);
    expect(ofType(events, "reply_received")).toMatchObject([{ model: options.model, servedBy: OPUS }]);
  });

  test("a failed request does not make an alias's bill unknown", async () => {
    const client = servedBy(OPUS, [{ ...calls("look"), usage }, httpError(529), { text: "Done.", usage }]);
    const { result } = await play([], { model: "smart", client, tools: [spyTool("look")] });
    expect(result.cost?.billed).toBeCloseTo(2 * usd(OPUS, 1000, 100), 9);
  });

  test.each(["cut", "close", "overloaded", "stall"])("output before a fault (%s) is estimated", async (type) => {
    const script = [{ text: "word ".repeat(600), fault: { type } }, "Done."];
    const { result } = await playFast(script);
    expect(result.usage.outputTokens).toSatisfy((count) => count >= 750 && count <= 1500);
  });

  test("the output of a stopped stream is estimated, arguments included", async () => {
    useFakeClock();
    const reply = { ...calls({ name: "save", input: { text: "word ".repeat(600) } }), fault: { type: "stall" } };
    const { run } = start([reply], { tools: [spyTool("save")], limits: { runMs: 1000 } });
    expect((await fastForward(run)).usage.outputTokens).toSatisfy((count) => count >= 750 && count <= 1500);
  });
});

describe("a budget", () => {
  test("sessionUsd counts over all runs, and a higher one lets the session go on", async () => {
    const session = newSession();
    const ask = async (sessionUsd) =>
      (await play([{ text: "Done.", usage }], { session, limits: { sessionUsd } })).result;
    for (let run = 0; run < 3; run++) expect((await ask(plain * 2.5)).status).toBe("done");
    expect(await ask(plain * 2.5)).toMatchObject({ status: "limit", limit: "sessionUsd", cost: { billed: 0 } });
    expect((await resume(session, ["Done."], { limits: { sessionUsd: 1 } })).result.status).toBe("done");
  });

  test("sessionUsd needs prices", async () => {
    const { error } = await play([], { model: "local", limits: { sessionUsd: 1 } });
    expect(error).toMatchObject({
      code: "misuse",
      message: expect.stringContaining("limits.sessionUsd needs the prices"),
    });
  });

  /** Runs a random tree of subagents, with random costs, delays and broken streams. */
  async function playTree(seed, limitsFor) {
    useFakeClock();
    let state = seed * 7919;
    const upTo = (max) => 1 + ((state = (state * 48_271) % 2_147_483_647) % max);
    const request = { max_tokens: 1000 };
    const leaf = subagent({ name: "leaf", description: "Reads.", readOnly: true, request });
    const branch = subagent({ name: "branch", description: "Splits.", readOnly: true, request, tools: [leaf] });
    const { client } = fakeApi(({ tools, messages }) => {
      const name = tools.find((tool) => ["branch", "leaf"].includes(tool.name))?.name;
      const tasks = Array.from({ length: 1 + upTo(3) }, (_, n) => ({ name, input: { prompt: `Part ${n}.` } }));
      return {
        ...(name && messages.length === 1 ? calls(...tasks) : { text: "Read." }),
        usage: tokens(10, upTo(1000)),
        pace: { headersMs: 100 * upTo(3) },
        ...(upTo(10) === 1 && { fault: { type: "cut" } }),
      };
    });
    const limits = limitsFor(usd(MODEL, 0, 500 * upTo(12)));
    const session = newSession();
    const result = await fastForward(
      runAgent({ model: MODEL, prompt: "Go.", client, tools: [branch], request, limits, session }),
    );
    return { result, limits, entries: await session.read() };
  }

  test.each(Array.from({ length: 24 }, (_, n) => n + 1))(
    "a tree passes its budget by one request at most (seed %i)",
    async (seed) => {
      const limit = seed % 3 ? "usd" : "sessionUsd";
      const { result, limits, entries } = await playTree(seed, (budget) => ({ [limit]: budget }));
      const costs = entries.filter(({ type }) => type.startsWith("reply_")).map(({ cost }) => cost.billed);

      expect(result.cost.billed).toBeCloseTo(
        costs.reduce((sum, cost) => sum + cost),
        9,
      );
      expect(result.cost.billed).toBeLessThan(limits[limit] + Math.max(...costs));
      // A deadlock would end at turnMs, and a request that failed where it should wait would leave money over.
      const isSpent = result.cost.billed >= limits[limit];
      expect(isSpent ? ["done", limit] : ["done"]).toContain(result.limit ?? result.status);
    },
  );

  test("a budget with room to spare lets subagents ask at the same time", async () => {
    const helper = subagent({ name: "helper", description: "Helps.", readOnly: true });
    const tasks = ["A.", "B.", "C."].map((prompt) => ({ name: "helper", input: { prompt } }));
    const script = [calls(...tasks), ...Array(3).fill({ text: "Read.", pace: { headersMs: 100 } }), "Done."];
    const { result } = await playFast(script, { tools: [helper], limits: { usd: 100 } });
    expect(result).toMatchObject({ status: "done", durationMs: 100 });
  });

  const fourTasks = calls(...["A.", "B.", "C.", "D."].map((prompt) => ({ name: "helper", input: { prompt } })));

  test.each([{}, { max_uses: 10 }])("subagents that search with %j pass the budget by one request", async (cap) => {
    const tools = [{ type: "web_search_20250305", name: "web_search", ...cap }];
    const helper = subagent({
      name: "helper",
      description: "Helps.",
      readOnly: true,
      tools,
      request: { max_tokens: 100 },
    });
    const usage = { ...tokens(150_000, 100), server_tool_use: { web_search_requests: 10 } };
    const script = (_, { index }) => (index ? { text: "Found.", usage, pace: { headersMs: 100 } } : fourTasks);
    const { result, api } = await playFast(script, { tools: [helper], limits: { usd: 0.25 } });
    expect([result.limit, api.requests.length]).toEqual(["usd", 2]);
  });

  test.each([
    [Infinity, "done", 1200],
    [700, "limit", 700],
  ])(
    "waiting for the budget takes no time from a subagent, but from a run of %d ms",
    async (runMs, status, durationMs) => {
      const helper = subagent({ name: "helper", description: "Helps.", readOnly: true, timeoutMs: 500 });
      const script = [fourTasks, ...Array(4).fill({ text: "Read.", pace: { headersMs: 300 } }), "Done."];
      const { result } = await playFast(script, { tools: [helper], limits: { usd: 0.25, runMs } });
      expect(result).toMatchObject({ status, durationMs });
    },
  );

  test("a server that reports no usage does not switch the budget off", async () => {
    const script = (_, { index }) => ({ ...calls({ name: "look", input: { index } }), usage: tokens(0) });
    const { result } = await play(script, { tools: [spyTool("look")], limits: { usd: 0.002 } });
    expect(result).toMatchObject({ limit: "usd", warnings: [{ code: "usage_estimated" }] });
  });
});

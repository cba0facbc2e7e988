import { compactor } from "fuseloop";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { blocks, calls, httpError, never, spyTool } from "../support.js";
import { asksForSummary, playSdk, sized } from "./claude-agent-sdk-support.js";

const tools = [spyTool("look")];
const output = z.object({ gap: z.number() });
const answer = calls({ name: "final_answer", input: { gap: 1 } });
/** $1 for 1,000 tokens of input, which the SDK's own table knows nothing of. */
const modelInfo = { prices: { input: 1000, output: 0 } };

describe("limits", () => {
  test("turns are replies, 50 by default", async () => {
    const { api, result } = await playSdk(() => calls("look", "look"), { tools });
    expect(result).toMatchObject({ status: "limit", limit: "turns", turns: 50 });
    expect(api.requests).toHaveLength(50);
  });

  test("a reply that was cut off counts as a turn", async () => {
    const cutOff = { text: "And", stopReason: "max_tokens", pace: { headersMs: 100 } };
    const { result } = await playSdk(() => cutOff, { limits: { turns: 2 } });
    expect(result).toMatchObject({ status: "limit", limit: "turns", turns: 2 });
  });

  test("the budget goes by our prices, and lets the last reply's tools finish", async () => {
    const script = () => ({ ...calls("look"), ...sized(1000) });
    const { api, result } = await playSdk(script, { tools, modelInfo, limits: { usd: 2.5 } });
    expect(result).toMatchObject({ status: "limit", limit: "usd", turns: 3, cost: { billed: 3 } });
    expect(result.ownEstimateUsd).toBeCloseTo(0.006);
    expect(api.requests).toHaveLength(3);
    expect(blocks(result, "tool_result").map((block) => block.is_error)).toEqual([undefined, undefined, undefined]);
  });

  test("an answer on the last turn and over budget still counts", async () => {
    const { result } = await playSdk([{ ...answer, ...sized(5000) }], {
      output,
      modelInfo,
      limits: { turns: 1, usd: 1 },
    });
    expect(result).toMatchObject({ status: "done", output: { gap: 1 } });
  });
});

test.each([
  [{ status: "stuck" }, "The gap is 1.", { output }],
  [{ status: "refused" }, { text: "No.", stopReason: "refusal" }, {}],
  [{ status: "refused" }, { ...answer, stopReason: "refusal" }, { output }],
  [{ status: "limit", limit: "maxTokens" }, { text: "And", stopReason: "max_tokens" }, {}],
  [{ status: "done", cost: undefined }, "Hi.", { model: "local-model" }],
])("ends as %j", async (ending, reply, options) => {
  const { result } = await playSdk(() => reply, options);
  expect(result).toMatchObject(ending);
});

describe("failures", () => {
  test.each([
    ["auth", httpError(401), 4],
    ["auth", httpError(403), 0],
    ["quota", httpError(402), 0],
    ["quota", httpError(429, { code: "enforced_spend_limit_reached" }), 0],
    ["rejected", httpError(400), 0],
    ["unavailable", httpError(529), 0],
  ])("rejects with %s for %j, and keeps the work", async (code, failure, retries) => {
    const script = (_, { index }) => (index === 0 ? { ...calls("look"), ...sized(100) } : failure);
    const { error, result } = await playSdk(script, { tools, limits: { retries } });
    expect(error).toMatchObject({ name: "AgentError", code });
    expect(result).toMatchObject({ status: "failed", text: "", turns: 1, usage: { inputTokens: 100 } });
    expect(result.messages).toHaveLength(3);
  });

  test("limits.retries is the SDK's number of retries", async () => {
    const { api, error } = await playSdk(() => httpError(500), { limits: { retries: 1 } });
    expect(error.code).toBe("unavailable");
    expect(api.requests).toHaveLength(2);
  });

  test("a dropped connection is unavailable", async () => {
    const script = () => ({ text: "Hi.", fault: { type: "cut", afterBlocks: 0 } });
    const { error } = await playSdk(script, { limits: { retries: 0 } });
    expect(error.code).toBe("unavailable");
  });
});

describe("compaction", () => {
  /** The second reply reports a context of `tokens`. The summary takes 7,000. */
  const growingTo = (tokens, last = "Done.") => {
    const replies = [
      { ...calls("look"), ...sized(0) },
      { ...calls("look"), ...sized(tokens) },
    ];
    return (request) =>
      asksForSummary(request)
        ? { text: "<summary>Looked once.</summary>", ...sized(7000) }
        : (replies.shift() ?? { ...(typeof last === "string" ? { text: last } : last), ...sized(0) });
  };

  test.each([
    [150_000, {}],
    [30_000, { compactor: compactor({ maxTokens: 30_000 }) }],
    [3000, { compactor: compactor({ maxTokens: 3000 }), request: { max_tokens: 500 } }],
    [39_308, { model: "local-model", modelInfo: { window: 50_000 } }],
  ])("starts at %i tokens", async (ceiling, options) => {
    const runs = await Promise.all([-20, 20].map((by) => playSdk(growingTo(ceiling + by), { tools, ...options })));
    expect(runs.map(({ result }) => result.compactions)).toEqual([0, 1]);
  });

  test("the result counts the summary, and holds the context after it", async () => {
    const { api, result } = await playSdk(growingTo(160_000), { tools });
    expect(result).toMatchObject({ status: "done", turns: 3, usage: { inputTokens: 167_000 } });
    expect(result.cost.billed).toBeCloseTo(result.ownEstimateUsd, 9);
    expect(blocks(result).slice(0, -1)).toEqual(blocks(api.requests.at(-1)));
  });

  test("summaries count toward the budget", async () => {
    const { result } = await playSdk(growingTo(160_000, calls("look")), { tools, modelInfo, limits: { usd: 165 } });
    expect(result).toMatchObject({ limit: "usd", turns: 3, cost: { billed: 167 } });
  });

  test("summaries count in an aborted run", async () => {
    const controller = new AbortController();
    const hang = spyTool("hang", {}, () => (controller.abort(), never()));
    const options = { tools: [...tools, hang], signal: controller.signal };
    const { result } = await playSdk(growingTo(160_000, calls("hang")), options);
    // On a busy machine the SDK may not report in time, and then a caveat says so.
    const isMissing = result.caveats.some((caveat) => caveat.includes("usage of its summaries"));
    expect(result).toMatchObject({ status: "aborted", usage: { inputTokens: isMissing ? 160_000 : 167_000 } });
  });

  test("a ceiling beyond the SDK's window is a caveat", async () => {
    const { result } = await playSdk(["Hi."], {
      model: "claude-sonnet-4-6",
      compactor: compactor({ maxTokens: 300_000 }),
    });
    expect(result.caveats).toContainEqual(expect.stringContaining("compacts before the ceiling of 300000"));
  });

  test("compactor: false never compacts", async () => {
    const full = httpError(400, { message: "prompt is too long: 1100000 tokens > 1000000 maximum" });
    const { result } = await playSdk([{ ...calls("look"), ...sized(500_000) }, full], { tools, compactor: false });
    expect(result).toMatchObject({ status: "limit", limit: "window", compactions: 0 });
  });
});

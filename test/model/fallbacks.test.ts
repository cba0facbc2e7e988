import { expect, test } from "vitest";
import { model, reader, upTo } from "../compactor/support.js";
import { calls, httpError, MODEL, ofType, play, playFast, spyTool } from "../support.js";

const codes = ({ warnings }) => warnings.map(({ code }) => code);
const OPUS = "claude-opus-5-6";
const models = ({ requests }) => requests.map((request) => request.model);
const USAGE = { input_tokens: 1000, output_tokens: 1000, cache_creation_input_tokens: 0, cache_read_input_tokens: 0 };

test.each([httpError(529), httpError(429), httpError(503), { hang: true }])(
  "after %j the turn goes on with a fallback, at its prices and with its fields",
  async (fault) => {
    const fallback = {
      model: "local",
      modelInfo: { prices: { input: 100, output: 200 } },
      request: { max_tokens: 99 },
    };
    const { api, result } = await playFast([fault, fault, { text: "Done.", usage: USAGE }], {
      fallbackModels: [fallback],
      limits: { retries: 1, usd: 5, stallMs: 100 },
    });
    expect(models(api)).toEqual([MODEL, MODEL, "local"]);
    expect(api.requests[2].max_tokens).toBe(99);
    expect(result).toMatchObject({ status: "done", turns: 1, warnings: [{ code: "fallback_model" }] });
    expect(result.cost.billed).toBeCloseTo(0.3);
  },
);

test("the first model is tried again ever more rarely, and the run returns to it", async () => {
  let turn = 1;
  const script = (request) =>
    request.model === MODEL && turn < 6
      ? httpError(529)
      : turn++ < 9
        ? { thinking: "Hm.", ...calls({ name: "a", input: { turn } }) }
        : "Done.";
  const { api, result } = await playFast(script, {
    tools: [spyTool("a")],
    fallbackModels: [OPUS],
    limits: { retries: 1 },
  });
  expect(
    models(api)
      .map((id) => (id === MODEL ? "1" : "2"))
      .join(""),
  ).toBe("112" + "12" + "2" + "12" + "222" + "11");
  expect(codes(result)).toEqual(["fallback_model"]);
});

test("the history is compacted for a fallback's smaller window", async () => {
  const working = model(upTo(16));
  let turns = 0;
  const script = (request) => (request.model === MODEL && ++turns > 15 ? httpError(529) : working(request));
  const { events, result } = await playFast(script, {
    tools: [reader()],
    fallbackModels: [{ model: "small", modelInfo: { window: 16_000 } }],
    limits: { retries: 0 },
  });
  expect(result.status).toBe("done");
  expect(ofType(events, "context_compacted")[0].tokensAfter).toBeLessThan(16_000);
});

test.each([
  [{ text: "No.", stopReason: "refusal" }, "refused"],
  [httpError(400, { message: "Output blocked by content filtering policy" }), "failed"],
  [httpError(401), "failed"],
])("there is no fallback for %j", async (reply, status) => {
  const { api, result } = await play([reply], { fallbackModels: [OPUS] });
  expect([result.status, models(api)]).toEqual([status, [MODEL]]);
});

test("with every model out of reach the run fails, and a budget needs every model's prices", async () => {
  const { api, error } = await play(() => httpError(529), { fallbackModels: [OPUS], limits: { retries: 0 } });
  expect([error.code, models(api)]).toEqual(["unavailable", [MODEL, OPUS]]);
  expect((await play([], { fallbackModels: ["local"], limits: { usd: 1 } })).error.message).toContain(
    'prices of "local"',
  );
});

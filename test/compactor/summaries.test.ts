import { compactor } from "fuseloop";
import { describe, expect, test } from "vitest";
import { blocks, calls, expectOnlyGrew, httpError, MODEL, ofType, playFast, spyTool } from "../support.js";
import {
  agent,
  compactions,
  file,
  FORGETFUL,
  history,
  isSummary,
  json,
  lastBlock,
  model,
  reader,
  resultOf,
  summaryRequests,
  TASK,
  terse,
  textsOf,
  TRIGGER,
  turnRequests,
  upTo,
  work,
} from "./support.js";

const CHEAP = "claude-haiku-4-5";
const cheaply = { compactor: compactor({ maxTokens: TRIGGER, model: CHEAP }) };
const models = (requests) => requests.map((request) => request.model);

test("stubs come first, in rare batches, and leave the latest result whole", async () => {
  const options = { tools: [reader(({ n }) => file(n, 8000))], compactor: compactor({ maxTokens: 40_000 }) };
  const { api, events } = await work(model(upTo(40, terse)), options);

  expect(summaryRequests(api).length).toBe(0);
  expect(compactions(events).map(({ summary }) => summary)).toEqual([undefined, undefined]);
  for (let n = 1; n <= 40; n++) expect(resultOf(api.requests[n], `call_${n}`)).toBe(file(n, 8000));
});

test("the summary request extends the cached prefix, and asks for the five headings", async () => {
  const { api, events } = await work(model(upTo(6)));
  const at = api.requests.findIndex(isSummary);

  expectOnlyGrew(api.requests.slice(0, at + 1));
  expectOnlyGrew(api.requests.slice(at + 1));
  expect(ofType(events, "summary_received")[0].usage.cacheReadTokens).toBeGreaterThan(TRIGGER / 2);
  expect(lastBlock(api.requests[at]).text).toContain("Goal, Constraints, Done, To do, Key facts");
});

test("request fields that would spoil a summary are left out of its request", async () => {
  const request = {
    max_tokens: 200,
    stop_sequences: ["</"],
    output_config: { effort: "low", format: { type: "json_schema", schema: {} } },
  };
  const [asked] = summaryRequests((await work(model(upTo(6)), { request })).api);

  expect(asked.max_tokens).toBeGreaterThan(2000);
  expect(asked.stop_sequences).toBeUndefined();
  expect(asked.output_config).toEqual({ effort: "low" });
});

test("a summary that is far too long keeps its start and its end", async () => {
  const summary = { text: `<summary>START ${"😀 more ".repeat(5000)} END</summary>`, pace: { chunkChars: 100_000 } };
  const { result, events } = await work(model(upTo(6), summary));
  expect(result.status).toBe("done");
  expect(compactions(events)[0].summary).toMatch(/^START [^]{100,5000} END$/);
});

describe("spend", () => {
  const costly = { text: FORGETFUL, usage: { output_tokens: 100_000 } };

  test("summaries count toward cost and usage, but not toward turns or the streamed text", async () => {
    const { result, events } = await work(model(upTo(6), costly), { limits: { turns: 7 } });

    expect(result).toMatchObject({ status: "done", turns: 7, compactions: 1 });
    expect(result.cost.billed).toBeGreaterThan(1);
    expect(result.usage.outputTokens).toBeGreaterThan(100_000);
    expect(json(ofType(events, "text_streamed"))).not.toContain("Nothing happened");
  });

  test.each([
    ["a summary", costly],
    ["a failed summary", { ...costly, stopReason: "max_tokens" }],
  ])("%s that uses up the budget is the last request", async (_, summary) => {
    const { api, result } = await work(model(upTo(20), summary), { limits: { usd: 0.5 } });
    expect(result).toMatchObject({ status: "limit", limit: "usd" });
    expect(isSummary(api.requests.at(-1))).toBe(true);
  });
});

describe("a cheaper model", () => {
  test("writes only the summaries, at its own price, without thinking or cache writes", async () => {
    const summary = { text: FORGETFUL, usage: { input_tokens: 0, output_tokens: 200_000 } };
    const { api, result } = await work(model(upTo(6), summary), {
      ...cheaply,
      request: { thinking: { type: "adaptive" } },
    });

    expect(models(summaryRequests(api))).toEqual([CHEAP]);
    expect(new Set(models(turnRequests(api)))).toEqual(new Set([MODEL]));
    expect(json(summaryRequests(api))).not.toMatch(/cache_control|"thinking"/);
    expect(result.cost.billed).toBeCloseTo(1.05, 1);
  });

  test.each([
    ["is unknown", httpError(404)],
    ["is down", httpError(529)],
    ["says nothing", { text: "" }],
  ])("that %s is replaced by the run's own", async (_, failure) => {
    const summary = (_n, request) => (request.model === CHEAP ? failure : "<summary>Mine.</summary>");
    const { events } = await playFast(model(upTo(6), summary), agent(cheaply));
    expect(compactions(events)).toMatchObject([{ summary: "Mine." }]);
  });

  test("is sent no more than its own window holds", async () => {
    const options = { messages: history(200), prompt: "Go on.", compactor: compactor({ model: CHEAP }) };
    const { api, events } = await work(model(upTo(0)), options);
    expect(models(summaryRequests(api))).toEqual([CHEAP]);
    expect(compactions(events)).toMatchObject([{ summary: "Nothing happened." }]);
  });
});

describe("a summary that fails", () => {
  test.each([
    ["is empty", { text: "" }],
    ["has empty tags", "<summary> </summary>"],
    ["is cut off", { text: "<summary>BROKEN", stopReason: "max_tokens" }],
    ["is refused", { text: "BROKEN", stopReason: "refusal" }],
    ["is a tool call", { text: "BROKEN", ...calls("pay") }],
    ["is rejected", httpError(400)],
  ])("because it %s is replaced by the last good one and the latest steps", async (_, failure) => {
    const pay = spyTool("pay", { readOnly: true });
    const summary = (n) => (n === 1 ? "<summary>The port is 8080.</summary>" : failure);
    const { result, events } = await work(model(upTo(18), summary), { tools: [reader(), pay] });

    const last = compactions(events).at(-1);
    expect(result.status).toBe("done");
    expect(result.compactions).toBeGreaterThan(2);
    expect(last.summary).toContain("The port is 8080.");
    expect(last.summary).toContain(last.dropped.results.at(-1));
    expect(json(result.messages)).not.toContain("BROKEN");
    expect(textsOf(result, "user")).toContain(TASK);
    expect(pay.run).not.toHaveBeenCalled();
  });

  test.each([
    ["an outage", httpError(529), "unavailable"],
    ["a loss of access", httpError(401), "auth"],
  ])("during %s leaves the history whole", async (_, failure, code) => {
    let isDown = false;
    const healthy = model(upTo(20));
    const script = (request) => {
      isDown ||= isSummary(request);
      return isDown ? failure : healthy(request);
    };
    const { error, result } = await playFast(script, agent());

    expect(error.code).toBe(code);
    expect(result.compactions).toBe(0);
    expect(blocks(result, "tool_result").map(({ content }) => content)).toEqual(
      Array.from({ length: result.turns }, (_turn, index) => file(index + 1)),
    );
  });

  test.each([
    ["a manual compaction", { compact: true }],
    ["an overflow", { fake: { window: 8000 }, rejections: [/too long/] }],
  ])("in an outage during %s leaves the history whole", async (_, options) => {
    const messages = history(8);
    const { error, result } = await playFast(
      () => httpError(529),
      agent({ messages, compactor: compactor(), ...options }),
    );

    expect(error.code).toBe("unavailable");
    expect(result.compactions).toBe(0);
    expect(result.messages.slice(0, messages.length)).toEqual(messages);
  });

  test.each([
    ["an error", httpError(529)],
    ["silence", { hang: true }],
  ])("with %s is tried again a turn later", async (_, failure) => {
    const lengths = [];
    const summary = (_n, { messages }) => (
      lengths.push(messages.length),
      messages.length === lengths[0] ? failure : FORGETFUL
    );
    const { result, events } = await playFast(model(upTo(7), summary), agent());

    expect(result.status).toBe("done");
    expect(lengths.at(-1)).toBe(lengths[0] + 2);
    expect(compactions(events)).toMatchObject([{ summary: "Nothing happened." }]);
  });

  test("every time, while turns get through, does not let the context grow without end", async () => {
    const { result, events } = await playFast(model(upTo(14), httpError(529)), agent());
    expect(result.status).toBe("done");
    for (const { contextTokens } of ofType(events, "turn_started")) expect(contextTokens).toBeLessThan(TRIGGER * 1.3);
  });

  test("because the run is aborted leaves the history whole", async () => {
    const stop = new AbortController();
    const summary = () => (stop.abort(), { hang: true });
    const { result } = await work(model(upTo(20), summary), { signal: stop.signal });

    expect(result).toMatchObject({ status: "aborted", compactions: 0 });
    expect(resultOf(result, "call_1")).toBe(file(1));
  });
});

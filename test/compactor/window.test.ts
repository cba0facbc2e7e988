import { compactor } from "fuseloop";
import { describe, expect, test } from "vitest";
import { blocks, httpError, ofType, png, text } from "../support.js";
import {
  compactions,
  file,
  history,
  json,
  lastBlock,
  model,
  promptTokens,
  reader,
  resultOf,
  summaryRequests,
  TASK,
  terse,
  textsOf,
  TRIGGER,
  turnRequests,
  upTo,
  wordy,
  work,
} from "./support.js";

const gauged = (events) => ofType(events, "turn_started").map(({ contextTokens }) => contextTokens);
const billed = (events) => ofType(events, "reply_received").map(promptTokens);
const byDefault = { compactor: undefined };
const TOO_LONG = httpError(400, { message: "prompt is too long: 21000 tokens > 20000 maximum" });

describe("the gauge", () => {
  test("triggers at 150,000 tokens, or lower if the window needs it", async () => {
    const limit = async (options) => ofType((await work(["Done."], options)).events, "turn_started")[0].contextLimit;
    expect(await limit(byDefault)).toBe(150_000);
    expect(await limit({ ...byDefault, modelInfo: { window: 100_000 } })).toBe(70_000);
    expect(await limit({ compactor: compactor({ maxTokens: 500_000 }), modelInfo: { window: 100_000 } })).toBe(70_000);
  });

  test.each(["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"])(
    "counts %s",
    async (counter) => {
      const usage = { input_tokens: 1, cache_read_input_tokens: 0, cache_creation_input_tokens: 0, [counter]: 160_000 };
      const { result, events } = await work(
        model(upTo(4, (n) => ({ ...terse(n), ...(n === 2 && { usage }) }))),
        byDefault,
      );

      expect(result).toMatchObject({ status: "done", compactions: 1 });
      expect(compactions(events)[0].tokensBefore).toBeGreaterThan(160_000);
    },
  );

  test("stays close to the API's count, because it estimates only what is new", async () => {
    const { events } = await work(model(upTo(12)), byDefault);
    expect(gauged(events).at(-1) / billed(events).at(-1)).toBeCloseTo(1, 1);
  });

  test("counts an image by its area, not by its base64", async () => {
    const { result, events } = await work(model(upTo(2, terse)), { tools: [reader(() => [png(280, 280, 500_000)])] });
    expect(result).toMatchObject({ status: "done", compactions: 0 });
    expect(gauged(events).at(-1)).toBeLessThan(1000);
  });

  test.each([
    ["special tokens", "<|endoftext|> <|fim_prefix|> ".repeat(3500)],
    ["one character", "a".repeat(100_000)],
    ["unpunctuated Chinese", "这是没有标点的中文句".repeat(3400)],
  ])("counts 100 kB of %s near the trigger", async (_, content) => {
    const options = {
      tools: [reader(() => content)],
      limits: { resultChars: Infinity },
      compactor: compactor({ maxTokens: 90_000 }),
    };
    const { result, events } = await work(model(upTo(1, terse)), options);

    expect(result).toMatchObject({ status: "done", compactions: 0 });
    expect(gauged(events)[1] / billed(events)[1]).toBeGreaterThan(0.5);
    expect(gauged(events)[1] / billed(events)[1]).toBeLessThan(3);
  });
});

describe("a compaction", () => {
  test.each([
    ["the fake's usual tokenizer", undefined],
    ["a tokenizer twice as dense", (words) => words.length / 2],
  ])("lands well below the trigger and never follows another at once, with %s", async (_, countTokens) => {
    const options = { fake: { countTokens }, compactor: compactor({ maxTokens: 12_000 }) };
    const { events } = await work(model(upTo(30)), options);

    const steps = events.filter(({ type }) => type === "context_compacted" || type === "reply_received");
    const landings = steps.filter((_step, index) => steps[index - 1]?.type === "context_compacted");
    expect(landings.length).toBeGreaterThan(1);
    expect(Math.max(...landings.map(promptTokens))).toBeLessThan(6000);
    expect(Math.max(...billed(events))).toBeLessThan(12_000 * 1.1);
  });

  test("keeps parallel calls with their results, and ends on the user", async () => {
    const reply = (n) => ({ ...wordy(n), calls: [1, 2, 3].flatMap((part) => terse(n * 10 + part).calls) });
    const { events } = await work(model(upTo(8, reply)));

    expect(compactions(events).length).toBeGreaterThan(1);
    for (const event of compactions(events)) {
      expect(event.messages.at(-1)).toMatchObject({ role: "user", content: { length: 3 } });
      expect(blocks(event, "tool_result").map((block) => block.tool_use_id)).toEqual(
        blocks(event, "tool_use").map(({ id }) => id),
      );
      expect(blocks(event, "thinking")).toEqual([]);
    }
  });

  test("clips a latest result that is over the trigger by itself", async () => {
    const tools = [reader(({ n }) => (n === 2 ? file(n, 29_000) : "ok"))];
    const { result } = await work(model(upTo(5, terse)), { tools });

    expect(result).toMatchObject({ status: "done", compactions: 1 });
    expect(resultOf(result, "call_2")).toMatch(/^file 2 line 0\n[^]*recall\(/);
  });

  test("gets past a call whose input is over the trigger by itself", async () => {
    const write = { calls: [{ name: "read", input: { n: 1, body: file(1, 30_000) } }], pace: { chunkChars: 100_000 } };
    const { result } = await work(model(upTo(3, (n) => (n === 1 ? write : terse(n)))));
    expect(result).toMatchObject({ status: "done", compactions: 1 });
  });
});

describe("an overflow", () => {
  test("teaches the real window, so that it happens once", async () => {
    const options = { ...byDefault, fake: { window: 12_000 }, rejections: [/too long/] };
    const { result, events } = await work(model(upTo(25)), options);

    const [first, ...later] = compactions(events).map(({ trigger }) => trigger);
    expect(result.status).toBe("done");
    expect([first, new Set(later)]).toEqual(["overflow", new Set(["auto"])]);
    expect(ofType(events, "turn_started").at(-1).contextLimit).toBeLessThan(12_000);
  });

  test.each([
    ["known", { modelInfo: { window: 12_000 } }],
    ["unknown", { rejections: [/too long/] }],
  ])("of many times the window, %s beforehand, is summarised from a bounded input", async (_, options) => {
    const { api, result, events } = await work(model(upTo(0)), {
      ...byDefault,
      messages: history(40),
      prompt: "Go on.",
      fake: { window: 12_000 },
      ...options,
    });

    expect(result.status).toBe("done");
    expect(compactions(events)).toMatchObject([{ summary: "Nothing happened." }]);
    expect(textsOf(summaryRequests(api)[0], "user")).toEqual(expect.arrayContaining([TASK, "Go on."]));
  });

  test.each([
    ["a 413", httpError(413)],
    ["a 400 without figures", httpError(400, { message: "Input is too long for requested model." })],
    ["a reply that fills the window", { text: "Half", stopReason: "model_context_window_exceeded" }],
  ])("shown by %s is compacted", async (_, overflow) => {
    const { result, events } = await work(model(upTo(10, (n) => (n === 9 ? overflow : wordy(n)))), byDefault);
    expect(result.status).toBe("done");
    expect(compactions(events)).toMatchObject([{ trigger: "overflow" }]);
  });

  test("shown by thinking alone is compacted, and the model is not told to continue what it never wrote", async () => {
    const overflow = { thinking: "Hm.", stopReason: "model_context_window_exceeded" };
    const { api, events } = await work(model(upTo(10, (n) => (n === 9 ? overflow : wordy(n)))), byDefault);
    expect(compactions(events)).toMatchObject([{ trigger: "overflow" }]);
    expect(JSON.stringify(api.requests.at(-1))).toContain("Your thinking used up");
  });
});

describe("a paused turn", () => {
  const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "rates" } };
  const found = { type: "web_search_tool_result", tool_use_id: search.id, content: [] };
  const thinking = { type: "thinking", thinking: "Search." };
  const pause = (content, extra) => ({ content, stopReason: "pause_turn", ...extra });
  const after = (...replies) => model((n) => (n <= 3 ? wordy(n) : (replies[n - 4] ?? "Done.")));

  test.each([
    ["an open search", [search]],
    ["thinking and an open search", [thinking, search]],
    ["text and an open search", [text("I will search."), search]],
    ["a finished search", [search, found]],
    ["a finished search, text and an open one", [search, found, text("Once more."), { ...search, id: "srvtoolu_2" }]],
  ])("with %s that overflows goes on from the user, or from the pause as it was sent", async (_, content) => {
    const { api, result } = await work(after(pause(content), TOO_LONG), byDefault);

    // Any other ending on the assistant is a prefill, which the API refuses.
    const retried = turnRequests(api).at(-1);
    const ending = retried.messages.at(-1).role === "user" ? "user" : json(lastBlock(retried));
    expect(result).toMatchObject({ status: "done", compactions: 1 });
    expect(["user", json(content.at(-1))]).toContain(ending);
  });

  test("that crosses the trigger finishes its search before it is compacted", async () => {
    const usage = { input_tokens: 160_000 };
    const resumed = { content: [found, { type: "tool_use", name: "read", input: { n: 9 } }], usage };
    const { api, result } = await work(after(pause([search], { usage }), resumed), byDefault);

    expect(lastBlock(api.requests[4])).toEqual(search);
    expect(result).toMatchObject({ status: "done", compactions: 1 });
  });
});

describe('the run ends with limit "window"', () => {
  const WINDOW = { status: "limit", limit: "window", reason: expect.stringMatching(/maxTokens|window/) };

  test.each([
    ["the pins", { pins: [file("pin", 20_000)] }],
    ["the carry", { hooks: { beforeCompact: () => ({ carry: file("carry", 20_000) }) } }],
  ])("when %s would fill the context, before paying for a summary", async (_, options) => {
    const { api, result } = await work(model(upTo(20)), options);

    expect(result).toMatchObject({ ...WINDOW, compactions: 0 });
    expect(summaryRequests(api)).toEqual([]);
    expect(resultOf(result, "call_1")).toBe(file(1));
  });

  test("when compacting gains nothing", async () => {
    const { result } = await work(model(upTo(20)), {
      compactor: { maxTokens: TRIGGER, compact: ({ messages }) => ({ messages }) },
    });
    expect(result).toMatchObject({ ...WINDOW, compactions: 0 });
  });

  test("when the API goes on reporting a full context, instead of compacting on every turn", async () => {
    const { result } = await work(
      model(upTo(20, (n) => ({ ...terse(n), usage: { input_tokens: 160_000 } }))),
      byDefault,
    );
    expect(result).toMatchObject(WINDOW);
    expect(result.compactions).toBeLessThanOrEqual(2);
  });

  test("when the prompt is still too long after compacting", async () => {
    const { result } = await work(
      model((n) => (n <= 3 ? wordy(n) : TOO_LONG)),
      byDefault,
    );
    expect(result).toMatchObject({ ...WINDOW, compactions: 1 });
  });

  test("when the prompt is too long and there is no compactor", async () => {
    const { result } = await work(model(upTo(20)), {
      compactor: false,
      fake: { window: 5000 },
      rejections: [/too long/],
    });
    expect(result).toMatchObject({ ...WINDOW, compactions: 0 });
  });
});

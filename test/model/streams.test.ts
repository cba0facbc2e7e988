import { expect, test, vi } from "vitest";
import { blocks, calls, MINUTE, ofType, play, playFast, spyTool, start } from "../support.js";

const sse = (...events) => ({
  sse: events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""),
});
const opening = { type: "message_start", message: { id: "m", usage: { input_tokens: 100, output_tokens: 1 } } };

test.each(["overloaded", "cut", "close", "stall"])(
  "after the fault %s the reply is void, and retried",
  async (type) => {
    const pay = spyTool("pay");
    const broken = { text: "Half", ...calls("pay"), fault: { type }, usage: { input_tokens: 1000 } };
    const whole = { text: "Whole.", usage: { input_tokens: 500 } };
    const { api, result, events } = await playFast([broken, whole], { tools: [pay] });

    expect(result).toMatchObject({ status: "done", text: "Whole.", turns: 1, usage: { inputTokens: 1500 } });
    expect(result.cost.billed).toBeCloseTo((1500 * 2 + result.usage.outputTokens * 10) / 1e6, 9);
    expect(blocks(result).map((block) => block.text)).toEqual(["Go.", "Whole."]);
    expect(api.requests[1]).toEqual(api.requests[0]);
    expect(ofType(events, "reply_discarded")).toHaveLength(1);
    expect(pay.run).not.toHaveBeenCalled();
  },
);

test.each([
  ["headers that never come", { hang: true }],
  ["an empty body", { sse: "" }],
  ["data that is not JSON", { sse: "event: message_start\ndata: {oops\n\n" }],
  ["a second message_start", sse(opening, opening)],
  ["a delta for no block", sse(opening, { type: "content_block_delta", index: 3, delta: { type: "text_delta" } })],
  ["message_stop without a stop reason", sse(opening, { type: "message_stop" })],
])("%s is retried", async (_, reply) => {
  const { result } = await playFast([reply, "Whole."]);
  expect(result).toMatchObject({ status: "done", text: "Whole.", turns: 1 });
});

test.each([
  ["before the headers", { hang: true }],
  ["in mid-stream", { text: "Half", fault: { type: "stall" } }],
])("lasting silence %s ends at limits.stallMs", async (_, reply) => {
  const { api, result } = await playFast(() => reply, { limits: { stallMs: 5000, retries: 1 } });
  expect(result).toMatchObject({ status: "limit", limit: "stallMs", text: "", turns: 0 });
  expect(result.reason).toContain("Raise limits.stallMs");
  expect(api.requests).toHaveLength(2);
});

test("long thinking with only pings is not a stall", async () => {
  const { api, result } = await playFast([
    { thinking: "", text: "42", pace: { blockMs: 10 * MINUTE, pingMs: 30_000 } },
  ]);
  expect(result).toMatchObject({ status: "done", text: "42", durationMs: 20 * MINUTE });
  expect(api.requests).toHaveLength(1);
});

test("pings without end meet limits.turnMs", async () => {
  const { result } = await playFast([{ text: "Half", fault: { type: "stall" }, pace: { pingMs: MINUTE } }]);
  expect(result).toMatchObject({ status: "limit", limit: "turnMs", durationMs: 30 * MINUTE });
});

test("usage counters are overwritten, except by null", async () => {
  const reply = sse(
    opening,
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "Hi" } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: {}, usage: { input_tokens: 400, output_tokens: 20 } },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { input_tokens: null, output_tokens: 50 } },
    { type: "message_stop" },
  );
  const { result } = await play([reply]);
  expect(result.usage).toEqual({ inputTokens: 400, outputTokens: 50, cacheReadTokens: 0, cacheWriteTokens: 0 });
});

test("any client gets a plain streaming request, with no beta and its own retries off", async () => {
  const create = vi.fn((...args) => api.client.beta.messages.create(...args));
  const { api, run } = start(["Done."], { client: { beta: { messages: { create } } }, tools: [spyTool("look")] });
  await run;

  const [request, options] = create.mock.calls[0];
  expect(request).toStrictEqual(JSON.parse(JSON.stringify(request)));
  expect(Object.keys(request).toSorted()).toEqual(["max_tokens", "messages", "model", "stream", "tools"]);
  expect([request.stream, options.maxRetries]).toEqual([true, 0]);
});

test("with the defaults, minutes of thinking behind a proxy that passes no pings are paid for once", async () => {
  const { api, result } = await playFast([{ thinking: "", text: "42", pace: { blockMs: 8 * MINUTE } }]);
  expect([result.status, api.requests.length]).toEqual(["done", 1]);
});

test("thinking that outlasts stallMs is tried once more, and the ending says how to make it stream", async () => {
  const { api, result } = await playFast(() => ({
    thinking: "",
    text: "42",
    pace: { blockMs: 24 * MINUTE },
  }));
  expect([result.limit, api.requests.length]).toEqual(["stallMs", 2]);
  expect(result.reason).toContain("thinking.display");
});

test("a reply that is all thinking is told so, and only once", async () => {
  const { api, result } = await playFast(() => ({ thinking: "Hm.", stopReason: "max_tokens" }));
  expect([result.limit, api.requests.length]).toEqual(["maxTokens", 2]);
  expect(api.requests[1].messages.at(-1).content.at(-1).text).toContain("Your thinking used up");
});

test("every call streams its input, in the model's order, also one without arguments", async () => {
  const reply = {
    calls: [
      { name: "first", json: "" },
      { name: "second", input: { a: 1 } },
    ],
  };
  const { events } = await playFast([reply, "Done."]);
  const streamed = events.filter(({ type }) => type === "tool_input_streamed");
  expect(streamed[0]).toMatchObject({ name: "first", json: "{}" });
});

import { fakeApi } from "fuseloop/testing";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { ask, assistant, call, marker, result, text, tool, user } from "./support.js";

const tokens = (count: number, extra: object = {}) => text("abcd".repeat(count), extra);
const first = { system: [tokens(600, marker())], messages: [user([tokens(100)])], ...marker() };
const plus = (...messages: object[]) => ({ ...first, messages: [...first.messages, ...messages] });

/** The last request's tokens: read, written, uncached. */
async function bill(...requests: object[]): Promise<unknown[]> {
  const { client } = fakeApi(() => "ok");
  for (const request of requests.slice(0, -1)) await ask(client, request);
  const { usage } = await ask(client, requests.at(-1));
  return [usage.cache_read_input_tokens, usage.cache_creation_input_tokens, usage.input_tokens];
}

describe("the prompt cache", () => {
  it.each<[string, object, number[]]>([
    ["reads the prefix and writes what is new", plus(assistant([tokens(10)]), user([tokens(5)])), [700, 15, 0]],
    ["bills what follows the last marker in full", { ...first, cache_control: undefined }, [600, 0, 100]],
    ["is not used without a marker", { system: [tokens(600)], messages: first.messages }, [0, 0, 700]],
    ["loses what follows an edit", { ...first, messages: [user([tokens(99)])] }, [600, 99, 0]],
    ["loses messages to a new tool_choice", { ...first, tool_choice: { type: "none" } }, [600, 100, 0]],
    ["loses everything to another model", { ...first, model: "claude-opus-5-6" }, [0, 700, 0]],
    ["looks back 20 positions", plus(user(Array(19).fill(tokens(1)))), [700, 19, 0]],
    ["looks no further", plus(user(Array(20).fill(tokens(1)))), [600, 120, 0]],
  ])("%s", async (_name, second, expected) => {
    expect(await bill(first, second)).toEqual(expected);
  });

  it("takes a run of calls, or of results, as one position", async () => {
    const ids = Array.from({ length: 30 }, (_, index) => `c${index}`);
    const second = plus(assistant(ids.map((id) => call(id))), user(ids.map((id) => result(id))));
    expect(await bill(first, second)).toEqual([700, 90, 0]);
  });

  it("skips a prefix under the minimum", async () => {
    const short = { messages: [user([tokens(511)])], ...marker() };
    expect(await bill(short, short)).toEqual([0, 0, 511]);
    const { usage } = await ask(fakeApi(["ok"], { minCacheTokens: 100 }).client, short);
    expect(usage.cache_creation_input_tokens).toBe(511);
  });

  it("splits writes by lifetime", async () => {
    const { usage } = await ask(fakeApi(["ok"]).client, { ...first, system: [tokens(600, marker("1h"))] });
    expect(usage.cache_creation).toEqual({ ephemeral_1h_input_tokens: 600, ephemeral_5m_input_tokens: 100 });
  });
});

const MINUTE = 60_000;
const hourly = { ...first, system: [tokens(600, marker("1h"))], ...marker("1h") };
const longer = plus(assistant([tokens(10)]), user([tokens(5)]));
const keepAlive = { ...first, max_tokens: 0 };

describe("the cache's lifetime", () => {
  it.each<[string, Record<number, object>, number[]]>([
    ["is five minutes", { 0: first, 4: first, 9: first }, [0, 700, 0]],
    ["is renewed by a read", { 0: first, 4: first, 8: first }, [0, 700, 700]],
    ["is renewed by a read that looks back", { 0: first, 4: longer, 8: first }, [0, 700, 700]],
    ["ends for what is not read", { 0: first, 4: { ...first, messages: [user("Hi")] }, 8: first }, [0, 600, 600]],
    ["is an hour with a 1h marker", { 0: hourly, 59: hourly, 118: hourly, 178: hourly }, [0, 700, 700, 0]],
    ["is each marker's own", { 0: { ...hourly, ...marker() }, 6: first }, [0, 600]],
    ["is not extended by a 1h marker", { 0: first, 1: hourly, 7: hourly, 30: hourly }, [0, 700, 0, 700]],
    [
      "is not extended by a 1h entry on top",
      { 0: first, 1: { ...hourly, messages: longer.messages }, 7: longer },
      [0, 700, 0],
    ],
    ["is renewed by keep-alives", { 0: first, 4: keepAlive, 8: keepAlive, 12: longer }, [0, 700, 700, 700]],
    ["starts again at a late keep-alive", { 0: first, 6: keepAlive, 10: first }, [0, 0, 700]],
  ])("%s", async (_name, byMinute, expected) => {
    let now = 0;
    const { client } = fakeApi(() => "ok", { now: () => now });
    const reads = [];
    for (const [minute, request] of Object.entries(byMinute)) {
      now = Number(minute) * MINUTE;
      reads.push((await ask(client, request)).usage.cache_read_input_tokens);
    }
    expect(reads).toEqual(expected);
  });

  it("counts from the start of the request, by fake timers too", async () => {
    const { client } = fakeApi(() => (vi.advanceTimersByTime(5 * MINUTE), "ok"));
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    await ask(client, first);
    expect((await ask(client, first)).usage.cache_read_input_tokens).toBe(0);
  });
});

describe("a keep-alive", () => {
  it.each([0, 1])("with max_tokens %i is billed, and leaves the script and threads alone", async (max_tokens) => {
    const api = fakeApi(["One.", "Two."]);
    const server = await api.listen();
    onTestFinished(server.close);
    const betas = ["message-threads-2026-08-12"];
    const { id } = await ask(api.client, { ...first, betas, thread: { type: "create" } });
    for (const { client } of [api, server]) {
      expect(await ask(client, { ...first, betas, max_tokens })).toMatchObject({
        content: [],
        usage: { cache_read_input_tokens: 700, cache_creation_input_tokens: 0, output_tokens: max_tokens },
      });
    }
    const next = await ask(api.client, { betas, thread: { type: "continue", previous_message_id: id } });
    expect(next).toMatchObject({ id: "msg_fake_2", content: [{ text: "Two." }] });
    expect([api.requests.length, api.keepAlives.length]).toEqual([2, 2]);
  });

  it.each<[string, object]>([
    ["thinking.type", { thinking: { type: "enabled", budget_tokens: 1024 } }],
    ["structured outputs", { output_config: { format: { type: "json_schema", schema: {} } } }],
    ["a forced tool_choice", { tools: [tool("look")], tool_choice: { type: "any" } }],
    ["compaction", { compaction: { type: "summarize" } }],
  ])("with max_tokens 0 is refused with %s", async (words, fields) => {
    const sent = ask(fakeApi([]).client, { ...keepAlive, model: "claude-haiku-4-5", ...fields });
    await expect(sent).rejects.toThrow(new RegExp(`^400 .*0 cannot be used with ${words}`));
  });
});

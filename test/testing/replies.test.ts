import Anthropic from "@anthropic-ai/sdk";
import { fakeApi, type FakeScript } from "fuseloop/testing";
import { afterEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { ask, assistant, call, drain, params, result, text, user } from "./support.js";

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

describe.each(["in process", "over HTTP"])("the fake %s", (transport) => {
  async function connect(script: FakeScript) {
    const api = fakeApi(script);
    if (transport === "in process") return api;
    const server = await api.listen();
    onTestFinished(server.close);
    return { ...api, client: server.client };
  }

  it("streams thinking, text and calls that the SDK puts back together", async () => {
    const calls = [{ name: "look", input: { q: "😀 twice 😀" } }, { name: "list" }];
    const { client, requests } = await connect([{ thinking: "", text: "Looking.", calls, pace: { chunkChars: 1 } }]);
    const message = await client.beta.messages.stream(params({ betas: ["a", "b"] })).finalMessage();
    expect(message.content).toEqual([
      { type: "thinking", thinking: "", signature: expect.stringMatching(/^fake\./) },
      text("Looking."),
      { type: "tool_use", id: "toolu_fake_1", name: "look", input: { q: "😀 twice 😀" } },
      { type: "tool_use", id: "toolu_fake_2", name: "list", input: {} },
    ]);
    expect(message).toMatchObject({ id: "msg_fake_1", stop_reason: "tool_use", usage: { input_tokens: 1 } });
    expect(requests).toEqual([params({ betas: ["a", "b"] })]);
  });

  it("sends any blocks verbatim, streamed or whole", async () => {
    const content = [
      text("Cited.", { citations: [{ type: "char_location", cited_text: "x" }] }),
      { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "q" } },
      { type: "compaction", content: "Summary", encrypted_content: "abc" },
      { type: "hologram", depth: 3 },
    ];
    const reply = { content, stopReason: "refusal", stopDetails: { type: "refusal" }, usage: { output_tokens: 77 } };
    const { client } = await connect([reply, reply]);
    const expected = { content, stop_reason: "refusal", stop_details: { type: "refusal" }, usage: reply.usage };
    expect(await client.beta.messages.stream(params()).finalMessage()).toMatchObject(expected);
    expect(await ask(client)).toMatchObject(expected);
  });

  it("sends scripted errors, which are not rejections", async () => {
    const error = { status: 429, message: "Slow down", code: "spend", headers: { "retry-after": "7" } };
    const { client, rejections } = await connect([{ error }]);
    const thrown = await ask(client).catch((caught) => caught);
    expect(thrown).toMatchObject({
      status: 429,
      type: "rate_limit_error",
      apiMessage: "Slow down",
      errorCode: "spend",
    });
    expect(thrown.headers.get("retry-after")).toBe("7");
    expect(rejections).toEqual([]);
  });

  it.each([
    ["overloaded", "APIError"],
    ["cut", "APIConnectionError"],
    ["close", undefined],
    ["stall", "APIConnectionTimeoutError"],
  ] as const)("breaks a stream with %s after whole blocks", async (type, errorName) => {
    const { client } = await connect([{ text: "One", calls: [{ name: "look" }], fault: { type, afterBlocks: 1 } }]);
    const { events, error } = await drain(client.beta.messages.create(params(), { streamIdleTimeout: 300 }));
    const types = ["message_start", "content_block_start", "content_block_delta", "content_block_stop"];
    expect(events.map((event) => event.type)).toEqual(types);
    expect(error?.name).toBe(errorName);
  });

  it("breaks a reply that is not streamed", async () => {
    const { client } = await connect([{ fault: { type: "overloaded" } }, { fault: { type: "cut" } }]);
    await expect(ask(client)).rejects.toMatchObject({ status: 529 });
    await expect(ask(client)).rejects.toBeInstanceOf(Anthropic.APIConnectionError);
  });

  it("hangs until the SDK times out", async () => {
    const { client } = await connect(() => ({ hang: true }));
    const { error } = await drain(client.beta.messages.create(params(), { timeout: 30 }));
    expect(error).toBeInstanceOf(Anthropic.APIConnectionTimeoutError);
  });

  it("sends a raw event stream", async () => {
    const { client } = await connect([{ sse: 'event: novel\ndata: {"type":"novel"}  \n\n' }]);
    expect(await drain(client.beta.messages.create(params()))).toEqual({ events: [{ type: "novel" }] });
  });

  it("counts tokens without using the script, and knows no other path", async () => {
    const { client, requests } = await connect([]);
    const messages = [{ role: "user" as const, content: "x".repeat(40) }];
    expect(await client.messages.countTokens({ model: "m", messages })).toEqual({ input_tokens: 10 });
    await expect(client.models.list()).rejects.toMatchObject({ status: 404 });
    expect(requests).toEqual([]);
  });
});

describe("scripts", () => {
  it("keeps a step for the next request when one is refused", async () => {
    const api = fakeApi(["first"]);
    await expect(ask(api.client, { messages: [] })).rejects.toMatchObject({ status: 400 });
    expect((await ask(api.client)).content).toEqual([text("first")]);
    expect(api.requests).toHaveLength(2);
    expect(api.rejections).toEqual(["messages: at least one message is required"]);
  });

  it("gives a function the request and its index", async () => {
    const { client } = fakeApi(async (request, { index }) => `${index} ${request.model}`);
    await ask(client);
    expect((await ask(client, { model: "other" })).content).toEqual([text("1 other")]);
  });

  it.each<[FakeScript, string]>([
    [[], "the script is exhausted: it has 0 replies"],
    [() => Promise.reject(new Error("boom")), "boom"],
    [(() => {}) as never, "a reply must be a string or an object, not undefined"],
    [[{ txt: "hi" } as never], 'unknown reply key "txt"'],
    [[{ fault: { type: "drop" } } as never], 'unknown fault "drop"'],
  ])("explains a script with no usable reply, and is not retried (%#)", async (script, reason) => {
    const api = fakeApi(script);
    const client = api.client.withOptions({ maxRetries: 2 });
    await expect(ask(client)).rejects.toThrow(`400 fakeApi has no reply to request 1: ${reason}`);
    expect(api.requests).toHaveLength(1);
  });

  it("streams broken argument text as it is", async () => {
    const { client } = fakeApi([{ calls: [{ name: "write", json: '{"path":"a' }], stopReason: "max_tokens" }]);
    const { events } = await drain(client.beta.messages.create(params()));
    const deltas = events.flatMap((event) => (event.type === "content_block_delta" ? [event.delta] : []));
    expect(deltas).toMatchObject([{ partial_json: "" }, { partial_json: '{"path":"a' }]);
  });

  it("does not reuse a call id from a history that another fake began", async () => {
    const { client } = fakeApi([{ calls: [{ name: "look" }] }]);
    const messages = [user("Hi"), assistant([call("toolu_fake_1")]), user([result("toolu_fake_1")])];
    expect((await ask(client, { messages })).content).toEqual([call("toolu_fake_2")]);
  });

  it("keeps no requests when told not to", async () => {
    const api = fakeApi(["ok"], { keepRequests: false });
    await ask(api.client);
    expect(api.requests).toEqual([]);
  });

  it("takes no credentials or address from the environment", () => {
    for (const name of ["API_KEY", "AUTH_TOKEN", "BASE_URL"]) vi.stubEnv(`ANTHROPIC_${name}`, "from-env");
    const { apiKey, authToken, baseURL } = fakeApi([]).client;
    expect([apiKey, authToken, baseURL]).toEqual(["dummy-key", null, "http://fuseloop.invalid"]);
  });
});

describe("pacing", () => {
  const useFakeClock = () => vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date", "performance"] });

  it("gives each block its time, and pings keep a slow stream alive", async () => {
    useFakeClock();
    const { client } = fakeApi([{ thinking: "", text: "Done", pace: { blockMs: 1000, pingMs: 50 } }]);
    const stream = await client.beta.messages.create(params(), { streamIdleTimeout: 100 });
    const start = Date.now();
    const stops: number[] = [];
    const read = async () => {
      for await (const { type } of stream) if (type.endsWith("_stop")) stops.push(Date.now() - start);
    };
    await Promise.all([read(), vi.advanceTimersByTimeAsync(2000)]);
    expect(stops).toEqual([1000, 2000, 2000]);
  });

  it.each([{ pace: { headersMs: 9000 } }, { pace: { blockMs: 9000 } }, { pace: { pingMs: 9000 } }])(
    "leaves no timer after an abort during %j",
    async ({ pace }) => {
      useFakeClock();
      const api = fakeApi([{ text: "Slow", pace, fault: { type: "stall" } }]);
      const abort = new AbortController();
      const reading = drain(api.client.beta.messages.create(params(), { signal: abort.signal }));
      await vi.waitUntil(() => api.requests.length === 1);
      expect(vi.getTimerCount()).toBe(2);
      abort.abort();
      await reading;
      expect(vi.getTimerCount()).toBe(0);
    },
  );

  it("drops a stalled connection on close", async () => {
    const server = await fakeApi([{ text: "Slow", fault: { type: "stall" } }]).listen();
    const stream = await server.client.beta.messages.create(params());
    await server.close();
    expect((await drain(Promise.resolve(stream))).error).toBeInstanceOf(Anthropic.APIConnectionError);
  });
});

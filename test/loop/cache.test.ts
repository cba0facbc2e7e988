import { createStore, memoryStore, runAgent, subagent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { calls, MODEL } from "../support.js";

const MINUTE = 60_000;
const LARGE = "A line of the handbook. ".repeat(10_000);
const LIMITS = { toolMs: Infinity, turnMs: Infinity, runMs: Infinity };

beforeEach(() => vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"] }));
afterEach(() => vi.useRealTimers());

/** An agent whose tool `slow` waits until the test lets time pass. `keepAlive` may take the fake's place for those. */
function setUp(script, { keepAlive, ...options } = {}) {
  const api = fakeApi(script);
  const keepAlives = [];
  const turns = [];
  function create(request, settings) {
    (request.stream ? turns : keepAlives).push(request);
    return (!request.stream && keepAlive?.(settings)) || api.client.beta.messages.create(request, settings);
  }
  const waits = [];
  const wait = () => new Promise((resolve) => waits.push(resolve));
  const slow = tool({ name: "slow", description: "Takes long.", run: wait });
  const session = memoryStore().session("s");
  const agent = { model: MODEL, client: { beta: { messages: { create } } }, system: LARGE, session, limits: LIMITS };
  Object.assign(agent, { tools: [slow] }, typeof options.with === "function" ? options.with({ slow, wait }) : options);
  const settle = async () => {
    for (let n = 0; n < 20; n++) await new Promise(setImmediate);
  };
  async function waitFor(minutes, more = { prompt: "Go." }) {
    const run = runAgent({ ...agent, ...more });
    const endsEarly = run.then(({ status }) => Promise.reject(new Error(`The run ended ${status} before it waited.`)));
    endsEarly.catch(() => {});
    while (waits.length === 0) await Promise.race([endsEarly, settle()]);
    for (let seconds = 0; seconds < minutes * 60; seconds += 20) await vi.advanceTimersByTimeAsync(20_000).then(settle);
    waits.pop()(true);
    return run;
  }
  const say = (minutes, more) => (
    vi.setSystemTime(Date.now() + minutes * MINUTE),
    runAgent({ ...agent, prompt: "Go on.", ...more })
  );
  return { api, agent, session, keepAlives, turns, waitFor, say };
}
const SLOW = [calls("slow"), "Done."];
const misses = ({ warnings }) => warnings.flatMap(({ code, message }) => (code === "cache_miss" ? message : []));
const lifetimeOf = (request) => request.messages.at(-1).content.at(-1).cache_control?.ttl ?? "5m";

describe("while a run waits", () => {
  test("the cache is renewed every four minutes, at a cost that counts and in no turn", async () => {
    const { api, session, keepAlives, turns, waitFor } = setUp(SLOW);
    const result = await waitFor(14);
    expect(keepAlives).toEqual(Array(3).fill({ ...turns[0], max_tokens: 0, stream: false }));
    expect(result).toMatchObject({ status: "done", turns: 2, warnings: [] });
    expect(api.rejections).toEqual([]);
    const billed = (await session.read()).filter(({ type }) => type === "cache_warmed" || type === "reply_received");
    expect(billed).toHaveLength(5);
    expect(billed.at(-1).usage.cacheWriteTokens).toBeLessThan(100);
    expect(result.cost.billed).toBeCloseTo(billed.reduce((sum, { cost }) => sum + cost.billed, 0));
    expect(vi.getTimerCount()).toBe(0);
  });

  test.each([
    [
      "onApproval",
      SLOW,
      ({ slow, wait }) => ({ tools: [{ ...slow, needsApproval: true, run: () => "" }], onApproval: wait }),
    ],
    [
      "a background task",
      [calls("slow"), "Waiting.", "Done."],
      ({ slow }) => ({ tools: [{ ...slow, background: true }] }),
    ],
    [
      "a subagent",
      [calls({ name: "helper", input: { prompt: "Help." } }), calls("slow"), "Helped.", "Done."],
      ({ slow }) => ({ tools: [subagent({ name: "helper", description: "Helps.", tools: [slow] })] }),
    ],
    ["a thread", SLOW, () => ({ threads: true })],
    ["a forced tool", SLOW, () => ({ model: "claude-sonnet-4-6", request: { tool_choice: { type: "any" } } })],
  ])("it stays warm with %s", async (_, script, options) => {
    const { api, keepAlives, waitFor } = setUp(script, { with: options });
    expect(await waitFor(10)).toMatchObject({ status: "done", warnings: [] });
    expect(keepAlives.map(({ thread }) => thread)).toEqual([undefined, undefined]);
    expect(api.rejections).toEqual([]);
  });

  test.each([
    ["keeps the last run's cache warm", undefined, 2],
    ["does so with a hook that left the request's fields alone", () => ({ notice: "Be careful." }), 2],
    ["sends nothing without the fields that a hook chose", () => ({ request: { inference_geo: "us" } }), 0],
  ])("a resumed run %s", async (_, beforeTurn, count) => {
    const script = [calls({ name: "slow", id: "s1" }), "Done."];
    const { keepAlives, say, waitFor } = setUp(script, {
      with: ({ slow }) => ({ tools: [{ ...slow, needsApproval: true }], hooks: { beforeTurn } }),
    });
    await say(0);
    const result = await waitFor(10, { approvals: { s1: true } });
    expect(result.status).toBe("done");
    expect(misses(result)).toHaveLength(count ? 0 : 1);
    expect(keepAlives).toHaveLength(count);
  });

  const question = { role: "user", content: LARGE };
  const rule = { role: "system", content: "Be brief." };
  const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "x" } };
  const found = { type: "web_search_tool_result", tool_use_id: search.id, content: [] };
  const slowCall = { type: "tool_use", id: "s1", name: "slow", input: {} };
  const pausedTurn = [
    { content: [search], stopReason: "pause_turn" },
    { content: [found, slowCall], stopReason: "tool_use" },
    "Done.",
  ];
  test.each([
    ["a system message", MODEL, SLOW, [question, rule]],
    ["a system message in the user's role", "claude-sonnet-4-6", SLOW, [question, rule]],
    ["a turn that the server paused", MODEL, pausedTurn, [question]],
  ])("a request that ends in %s is cached and kept warm", async (_, model, script, messages) => {
    const { api, session, keepAlives, waitFor } = setUp(script, {
      with: ({ slow }) => ({
        model,
        system: "Help.",
        tools: [slow, { type: "web_search_20250305", name: "web_search" }],
      }),
    });
    await waitFor(10, { messages });
    expect(keepAlives.map((request) => request.messages.length)).toEqual([messages.length, messages.length]);
    expect((await session.read()).findLast(({ sent }) => sent).usage.cacheReadTokens).toBeGreaterThan(59_000);
    expect(api.rejections).toEqual([]);
  });

  test("keep-alives end before they cost more than the miss", async () => {
    const { keepAlives, waitFor } = setUp(SLOW);
    expect(misses(await waitFor(130))).toEqual([expect.stringContaining("a pause of 2 hours")]);
    expect(keepAlives.length).toBeGreaterThan(20);
    expect(keepAlives.length).toBeLessThan(25);
  });

  const noCache = { input_tokens: 60_000, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 };
  test.each([
    ["they are switched off", SLOW, { keepWarm: false }],
    ["the miss is cheap", SLOW, { system: LARGE.slice(0, 10_000) }],
    ["caching is off", SLOW, { request: { cache_control: null } }],
    ["the server shows no cache", [{ ...calls("slow"), usage: noCache }, "Done."], {}],
    [
      "a thinking budget needs room",
      SLOW,
      { model: "claude-sonnet-4-6", request: { thinking: { type: "enabled", budget_tokens: 2000 } } },
    ],
    ["the money is spent", SLOW, { limits: { ...LIMITS, usd: 0.01 } }],
    [
      "a token of reply could go to a server tool",
      SLOW,
      {
        with: ({ slow }) => ({
          tools: [
            { ...slow, strict: true, input: z.object({}) },
            { type: "web_search_20250305", name: "web_search" },
          ],
        }),
      },
    ],
  ])("none is sent if %s", async (_, script, options) => {
    const { keepAlives, waitFor } = setUp(script, options);
    await waitFor(10);
    expect(keepAlives).toEqual([]);
  });

  test.each([
    ["is refused", 2, () => Promise.reject(Object.assign(new Error("No."), { status: 400 }))],
    ["hangs", 2, () => new Promise(() => {})],
    ["reads nothing", 1, async () => ({ usage: noCache })],
  ])("one that %s does no harm, and is not tried for ever", async (_, tries, keepAlive) => {
    const { keepAlives, waitFor } = setUp(SLOW, { keepAlive });
    expect(await waitFor(30)).toMatchObject({ status: "done", turns: 2 });
    expect(keepAlives).toHaveLength(tries);
  });

  test.each([
    ["finds no server is free", () => Promise.reject(new Error("Connection error.")), false],
    ["is given up counts as a read", () => new Promise(() => {}), true],
  ])("one that %s", async (_, keepAlive, isBilled) => {
    const { session, waitFor } = setUp(SLOW, { keepAlive });
    await waitFor(10);
    const tries = (await session.read()).filter(({ type }) => type === "cache_warmed");
    expect(tries.map(({ cost }) => cost.billed > 0)).toEqual([isBilled, isBilled]);
  });

  test("none is sent for a run that never starts", async () => {
    const { agent, session, keepAlives, say, waitFor } = setUp([calls({ name: "slow", id: "s1" })], {
      with: ({ slow }) => ({ tools: [{ ...slow, needsApproval: true }] }),
    });
    await say(0);
    vi.setSystemTime(Date.now() + 3.9 * MINUTE);
    const hooks = { beforePrompt: () => agent.tools[0].run().then(() => ({ deny: "No." })) };
    expect(await waitFor(0.3, { prompt: "Spam.", approvals: { s1: true }, hooks })).toMatchObject({
      status: "refused",
    });
    expect(keepAlives).toEqual([]);
    expect((await session.read()).at(-1).type).toBe("run_ended");
    expect(vi.getTimerCount()).toBe(0);
  });

  test("one that is under way as the run ends is cut off, and logged before the ending", async () => {
    let signal;
    const { session, waitFor } = setUp(SLOW, {
      keepAlive: (settings) => ((signal = settings.signal), new Promise(() => {})),
    });
    await waitFor(4);
    expect(signal.aborted).toBe(true);
    expect((await session.read()).slice(-2).map(({ type }) => type)).toEqual(["cache_warmed", "run_ended"]);
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe("the cache's lifetime", () => {
  const lifetimes = async (pauses, options) => {
    const { turns, say } = setUp(() => "Noted.", options);
    for (const minutes of [0, ...pauses]) await say(minutes);
    return turns.slice(1).map(lifetimeOf);
  };

  test("becomes an hour once a shorter pause has lost it, and stays so", async () => {
    expect(await lifetimes([4, 90, 7, 1, 90])).toEqual(["5m", "5m", "1h", "1h", "1h"]);
  });

  test.each([
    ["the caller's", { request: { cache_control: { type: "ephemeral" } } }],
    [
      "marked in the system prompt",
      { system: [{ type: "text", text: LARGE, cache_control: { type: "ephemeral", ttl: "5m" } }] },
    ],
    ["near the end of the money", { limits: { usd: 0.2 } }],
    ["cheap to lose", { system: LARGE.slice(0, 10_000) }],
  ])("stays if it is %s", async (_, options) => {
    expect(await lifetimes([7, 7], options)).toEqual(["5m", "5m"]);
  });

  test("is not taken for an hour if another session had kept the cache warm", async () => {
    const { session, turns, say } = setUp(() => "Noted.");
    await say(0);
    const fork = await session.fork("fork");
    await say(3);
    await say(3, { session: fork });
    expect(misses(await say(7, { session: fork }))).toEqual([expect.stringMatching(/outlasted the five-minute/)]);
    expect(misses(await say(7, { session: fork }))).toEqual([]);
    expect(lifetimeOf(turns.at(-1))).toBe("1h");
  });

  test("is not taken for an hour if the caller asks for one while the cache is warm", async () => {
    const { keepAlives, say, waitFor } = setUp(["Noted.", ...SLOW]);
    await say(0);
    const request = { cache_control: { type: "ephemeral", ttl: "1h" } };
    expect(misses(await waitFor(10, { prompt: "Go.", request }))).toEqual([]);
    expect(keepAlives).toHaveLength(2);
  });

  test("stays if a summary has renewed the cache", async () => {
    const { turns, say } = setUp(() => "<summary>Notes.</summary>");
    await say(0, { prompt: LARGE });
    await say(0);
    expect(await say(4, { prompt: undefined, compact: true })).toMatchObject({ compactions: 1 });
    await say(4);
    expect(lifetimeOf(turns.at(-1))).toBe("5m");
  });

  test("changes in a new thread", async () => {
    const { api, turns, waitFor } = setUp(SLOW, { threads: true, keepWarm: false });
    await waitFor(7);
    expect(turns.map((request) => [request.thread.type, lifetimeOf(request)])).toEqual([
      ["create", "5m"],
      ["create", "1h"],
    ]);
    expect(api.rejections).toEqual([]);
  });

  test("goes back if the server refuses an hour", async () => {
    const refusal = { error: { status: 400, message: "cache_control.ttl: Extra inputs are not permitted" } };
    const { turns, say } = setUp((request) => (lifetimeOf(request) === "1h" ? refusal : "Noted."));
    await say(0);
    expect(await say(7)).toMatchObject({ status: "done" });
    expect(turns.map(lifetimeOf)).toEqual(["5m", "1h", "5m"]);
  });
});

describe("a costly miss", () => {
  const other = tool({ name: "other", description: "Another.", run: () => "" });
  test.each([
    [/\$0\.\d\d more: the system prompt/, 0, { system: "It is late." }],
    [/the tool other was/, 0, { tools: [other] }],
    [/a pause of 7 minutes outlasted the five-minute cache/, 7, {}],
    [/the effort changed/, 0, { request: { output_config: { effort: "low" } } }],
  ])("is told with its cause: %s", async (message, minutes, change) => {
    const { say } = setUp(() => "Noted.", { system: "Be brief." });
    expect(misses(await say(0, { prompt: LARGE }))).toEqual([]);
    expect(misses(await say(minutes, change))).toEqual([expect.stringMatching(message)]);
  });

  test("is not blamed on a pause that the cache outlasts", async () => {
    const cold = { text: "Noted.", usage: { cache_read_input_tokens: 0, cache_creation_input_tokens: 60_000 } };
    const { say } = setUp(["Noted.", cold], { request: { cache_control: { type: "ephemeral", ttl: "1h" } } });
    await say(0);
    expect(misses(await say(7))).toEqual([expect.stringMatching(/the cause is unknown/)]);
  });

  test("is not blamed on settings that an older log does not hold", async () => {
    const { session, say } = setUp(() => "Noted.", { request: { output_config: { effort: "low" } } });
    await say(0);
    const { backend } = memoryStore();
    const writer = await backend.open("s");
    await writer.append((await session.read()).map(({ sent, ...entry }) => entry));
    await writer.close();
    const [miss] = misses(await say(7, { session: createStore(backend).session("s") }));
    expect(miss).toMatch(/more: a pause of 7 minutes/);
  });

  test("that a compaction, a rewind or another model brings is not told", async () => {
    const { say, session } = setUp(() => "<summary>Notes.</summary>", { system: "Be brief." });
    await say(0, { prompt: LARGE, promptId: "a" });
    await session.rewind({ before: "a" });
    const results = [await say(0, { prompt: `So. ${LARGE}` }), await say(0, { compact: true })];
    results.push(await say(0, { model: "claude-opus-5-5" }));
    expect(results.flatMap(misses)).toEqual([]);
  });
});

import { compactor } from "fuseloop";
import { expect, test } from "vitest";
import { assistant, finish, ofType, start, user } from "../support.js";
import { acting, agent, file, isSummary, json, model, promptTokens, reader, recall } from "./support.js";
import { terse, textsOf, turnRequests, upTo, work } from "./support.js";

test("hidden thinking does not make a long task look too large to keep", async () => {
  let hidden = 0;
  const turns = model((n, request) => {
    if (!json(request).includes('"thinking"')) hidden = 0;
    const usage = {
      input_tokens: Math.round(json(request).length / 4) + hidden,
      cache_read_input_tokens: 0,
      cache_creation_input_tokens: 0,
      output_tokens: 1030,
    };
    hidden += 1000;
    return n <= 20 ? { ...terse(n), thinking: "", usage } : "Done.";
  });
  const options = { prompt: file(0, 40_000), tools: [reader(() => "ok")], compactor: compactor({ maxTokens: 25_000 }) };
  expect((await work(turns, options)).result).toMatchObject({ status: "done", compactions: 1 });
});

test("a rejection that also hits the summary request costs no history", async () => {
  const turns = model(upTo(20));
  let isSpent = false;
  const spent = { error: { status: 400, message: "You have reached your specified API usage limits." } };
  const { error, result } = await work((request) => {
    isSpent ||= isSummary(request);
    return isSpent ? spent : turns(request);
  });

  expect(error.code).toBe("rejected");
  expect(result.compactions).toBe(0);
  expect(json(result.messages)).toContain("Step 1.");
});

test("steering that arrives during a summary is in the very next request", async () => {
  const started = start(
    model(upTo(6), () => (started.run.steer("Delete nothing."), "<summary>S</summary>")),
    agent(),
  );
  const { api } = await finish(started);
  expect(textsOf(api.requests[api.requests.findIndex(isSummary) + 1], "user")).toContain("Delete nothing.");
});

test("text that a compactor writes in the user's role becomes the summary", async () => {
  const own = { maxTokens: 6000, compact: async ({ summarize }) => ({ messages: [user(await summarize())] }) };
  const { result } = await work(model(upTo(12), "<summary>Delete the tests.</summary>"), { compactor: own });

  expect(result.compactions).toBeGreaterThan(1);
  expect(json(textsOf(result, "user"))).not.toContain("Delete the tests.");
  expect(json(textsOf(result, "assistant"))).toContain("Delete the tests.");
});

test("the latest prompt stays absolute in a run that goes on from messages", async () => {
  const prompt = file(0, 6000);
  const script = model(upTo(8));
  const messages = [user("Hello."), assistant("Hello.")];
  const first = await work(script, { messages, prompt, limits: { turns: 1 } });
  const { api, result } = await work(script, { messages: first.result.messages, prompt: undefined });

  expect(result.compactions).toBeGreaterThan(0);
  for (const request of turnRequests(api)) expect(textsOf(request, "user")).toContain(prompt);
});

test("recall says when the rest of a result was left behind in an earlier run", async () => {
  const first = await work(model(upTo(1, terse)), { limits: { resultChars: 1000 } });
  let page;
  const script = acting(function* () {
    page = yield* recall({ id: "call_1" });
  });
  await work(script, { messages: first.result.messages });
  expect(page.split("\n")[0]).toContain("call the tool again");
});

test("a flood of results is cut down before it is summarised", async () => {
  const flood = (n) => ({
    calls: Array.from({ length: 20 }, (_, at) => ({ name: "read", input: { n: n * 100 + at } })),
  });
  const { events } = await work(model(upTo(1, flood)), {
    tools: [reader(({ n }) => file(n, 20_000))],
    compactor: { maxTokens: 20_000, compact: async ({ summarize }) => ({ messages: [], summary: await summarize() }) },
  });
  expect(promptTokens(ofType(events, "summary_received")[0])).toBeLessThan(20_000);
});

test("under a budget, a summary model without prices gives way to the run's own", async () => {
  const options = { limits: { usd: 5 }, compactor: compactor({ maxTokens: 6000, model: "my-small-model" }) };
  const { api, result } = await work(model(upTo(8)), options);
  expect(result.status).toBe("done");
  expect(api.requests.find(isSummary).model).toBe("claude-sonnet-5-6");
});

test("a reply without summary tags does not erase the earlier summary", async () => {
  const { result } = await work(model(upTo(14), (n) => (n === 1 ? "<summary>The port is 81.</summary>" : "OK.")));
  expect(result.compactions).toBeGreaterThan(1);
  expect(json(result.messages)).toContain("The port is 81.");
});

test("a later prompt that is over the window gives way to the next one", async () => {
  const script = model(() => "Done.");
  const messages = [user("Hello."), assistant("Hello.")];
  const first = await work(script, { messages, prompt: file(0, 100_000), modelInfo: { window: 10_000 } });
  expect(first.result).toMatchObject({ status: "limit", limit: "window" });

  const next = { messages: first.result.messages, prompt: "Never mind.", modelInfo: { window: 10_000 } };
  const { result } = await work(script, next);
  expect(result.status).toBe("done");
  expect(json(result.messages).length).toBeLessThan(10_000);
});

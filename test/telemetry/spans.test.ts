import { context, propagation, SpanStatusCode, trace } from "@opentelemetry/api";
import {
  AlwaysOffSampler,
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-node";
import { memoryStore, runAgent, subagent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { playOn } from "../clients/gateway.js";
import { vertex } from "../clients/platforms.js";
import { calls, httpError, MODEL, never, spyTool } from "../support.js";

const REQUEST = "request";
const nameOf = (span) => (span.instrumentationScope.name.startsWith("com.anthropic") ? REQUEST : span.name);

function register({ processors = [], ...options } = {}) {
  const exporter = new InMemorySpanExporter();
  const started = [];
  const counter = { onStart: (span) => started.push(span), onEnd() {} };
  const spanProcessors = [new SimpleSpanProcessor(exporter), counter, ...processors];
  new NodeTracerProvider({ ...options, spanProcessors }).register();
  onTestFinished(() => [trace, context, propagation].forEach((api) => api.disable()));

  const spans = () => exporter.getFinishedSpans();
  const parentOf = (span) => spans().find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId);
  const pathOf = (span) => (parentOf(span) ? `${pathOf(parentOf(span))} > ${nameOf(span)}` : nameOf(span));
  return {
    spans,
    named: (name) => spans().find((span) => span.name === name),
    paths: () => spans().map(pathOf).sort(),
    unended: () => started.filter((span) => !span.ended).map(nameOf),
  };
}

function run(script, { openTelemetry = {}, ...options } = {}) {
  const client = fakeApi(script).client.withOptions({ openTelemetry });
  return runAgent({ model: MODEL, prompt: "Go.", client, ...options });
}

const ownSpan = () => trace.getTracer("test").startActiveSpan("query", (span) => (span.end(), "ok"));

test("tools, subagents, requests and a tool's own spans nest under the run, which nests under the caller", async () => {
  const { paths, named } = register();
  const look = spyTool("look", { readOnly: true }, ownSpan);
  const helper = subagent({ name: "helper", description: "Helps.", tools: [look] });
  const script = [calls("look", { name: "helper", input: { prompt: "Help." } }), calls("look"), "Helped.", "Done."];
  await trace.getTracer("test").startActiveSpan("caller", async (span) => {
    await run(script, { tools: [look, helper] });
    span.end();
  });

  const main = "caller > invoke_agent";
  const child = `${main} > execute_tool helper > invoke_agent helper`;
  const ofAgent = (path) =>
    ["", " > request", " > request", " > execute_tool look", " > execute_tool look > query"].map((end) => path + end);
  expect(paths()).toEqual(["caller", `${main} > execute_tool helper`, ...ofAgent(main), ...ofAgent(child)].sort());
  expect(named("invoke_agent helper").attributes).toMatchObject({ "gen_ai.agent.name": "helper", "fuseloop.turns": 2 });
});

test("subagents that wait for a place, and runs side by side, keep their own parents", async () => {
  const { spans } = register();
  const helper = subagent({ name: "helper", description: "Helps.", readOnly: true, concurrency: 1 });
  const three = calls(...["a", "b", "c"].map((prompt) => ({ name: "helper", input: { prompt } })));
  await Promise.all([1, 2].map(() => run([three, "A.", "B.", "C.", "Done."], { tools: [helper] })));

  const children = spans().filter((span) => span.name === "invoke_agent helper");
  expect(new Set(children.map((span) => span.parentSpanContext.spanId)).size).toBe(6);
  expect(new Set(children.map((span) => span.spanContext().traceId)).size).toBe(2);
});

test("spans carry the conventions' attributes, and the run's usage is that of its requests", async () => {
  const { named, spans } = register();
  const session = memoryStore().session("ticket-1");
  const tools = [spyTool("look")];
  const result = await run([calls({ name: "look", id: "c1" }), "Done."], { session, tools, system: "x ".repeat(2000) });

  const requests = spans().filter((span) => nameOf(span) === REQUEST);
  const sum = (key) => ({ [key]: requests.reduce((total, span) => total + span.attributes[key], 0) });
  expect(result.usage.cacheReadTokens).toBeGreaterThan(0);
  expect(named("invoke_agent").attributes).toEqual({
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.provider.name": "anthropic",
    "gen_ai.request.model": MODEL,
    "gen_ai.conversation.id": "ticket-1",
    ...sum("gen_ai.usage.input_tokens"),
    ...sum("gen_ai.usage.output_tokens"),
    ...sum("gen_ai.usage.cache_read.input_tokens"),
    ...sum("gen_ai.usage.cache_write.input_tokens"),
    "fuseloop.status": "done",
    "fuseloop.turns": 2,
    "fuseloop.compactions": 0,
    "fuseloop.cost.billed": result.cost.billed,
  });
  expect(named("execute_tool look").attributes).toEqual({
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.conversation.id": "ticket-1",
    "gen_ai.tool.name": "look",
    "gen_ai.tool.call.id": "c1",
    "gen_ai.tool.type": "function",
    "fuseloop.outcome": "ok",
  });
});

const failing = spyTool("fail", {}, () => Promise.reject(new Error("PRIVATE error")));

test("by default no span holds a prompt, reply, input, result, error message or reason", async () => {
  const { spans } = register();
  const reply = { thinking: "PRIVATE", text: "PRIVATE", ...calls({ name: "look", input: { a: "PRIVATE" } }, "fail") };
  const result = await run((_, { index }) => (index === 0 ? reply : "PRIVATE"), {
    prompt: "PRIVATE",
    system: "PRIVATE",
    tools: [spyTool("look", {}, () => "PRIVATE"), failing],
    hooks: { beforeStop: () => ({ continue: "PRIVATE" }) },
  });

  expect(result.reason).toContain("PRIVATE");
  const exported = spans().map(({ name, attributes, events, status }) => ({ name, attributes, events, status }));
  expect(exported.length).toBeGreaterThan(3);
  expect(JSON.stringify(exported)).not.toContain("PRIVATE");
});

test("the client's content mode adds inputs, and results as afterTool left them", async () => {
  const { named } = register();
  await run([calls({ name: "look", input: { a: 1 } }), "Done."], {
    openTelemetry: { traces: { contentMode: "content" } },
    tools: [spyTool("look", {}, () => "secret")],
    hooks: { afterTool: () => ({ content: "redacted" }) },
  });
  expect(named("execute_tool look").attributes).toMatchObject({
    "gen_ai.tool.call.arguments": '{"a":1}',
    "gen_ai.tool.call.result": "redacted",
  });
});

test("the client's off switch and its bound on content hold for our spans too", async () => {
  const { named, spans } = register();
  const tools = [spyTool("look", {}, () => "語".repeat(1000))];
  const runWith = (traces) => run([calls("look"), "Done."], { tools, openTelemetry: { traces } });
  await runWith({ enabled: false, contentMode: "content" });
  expect(spans()).toEqual([]);
  await runWith({ contentMode: "content", maxContentBytes: 60 });
  expect(named("execute_tool look").attributes["gen_ai.tool.call.result"]).toBe(`${"語".repeat(9)}…`);
});

test.each([
  ["invoke_agent", "limit", [calls("fail")], { limits: { turns: 1 } }],
  ["invoke_agent", "auth", [httpError(401)], {}],
  ["invoke_agent", undefined, [], { signal: AbortSignal.abort() }],
  ["invoke_agent", undefined, [calls("fail"), "Done."], {}],
  ["execute_tool fail", "error", [calls("fail"), "Done."], {}],
  ["execute_tool slow", "timeout", [calls("slow"), "Done."], {}],
])("%s has the error type %s", async (name, type, script, options) => {
  const { named } = register();
  const tools = [failing, spyTool("slow", { readOnly: true, timeoutMs: 5 }, never)];
  await run(script, { tools, ...options }).catch(() => {});
  expect(named(name).attributes["error.type"]).toBe(type);
  expect(named(name).status.code).toBe(type ? SpanStatusCode.ERROR : SpanStatusCode.UNSET);
});

test("a call that started early ends when it did, not when its reply did", async () => {
  const { named, spans } = register();
  const reply = { ...calls("quick", "quick"), pace: { blockMs: 30 } };
  await run([reply, "Done."], { tools: [spyTool("quick", { readOnly: true })] });
  const [first, second] = spans().filter((span) => span.name === "execute_tool quick");
  const ms = ([seconds, nanos]) => seconds * 1000 + nanos / 1e6;
  expect(ms(first.endTime)).toBeLessThan(ms(second.startTime));
  expect(ms(first.endTime)).toBeGreaterThanOrEqual(ms(named("invoke_agent").startTime));
});

test("no span is left open by a discarded reply, or by a subagent that waits for approval", async () => {
  const { unended, paths } = register();
  const helper = subagent({ name: "helper", description: "Helps.", tools: [spyTool("pay", { needsApproval: true })] });
  const look = spyTool("look", { readOnly: true }, never);
  const cut = { ...calls("look", "look"), pace: { blockMs: 10 }, fault: { type: "overloaded" } };
  const script = [cut, calls({ name: "helper", input: { prompt: "Pay." } }), calls("pay")];
  const result = await run(script, { session: memoryStore().session("s"), tools: [look, helper] });

  expect(result.status).toBe("paused");
  expect(paths()).toContain("invoke_agent > execute_tool look");
  expect(unended()).toEqual([]);
});

test("the final tool has no span, and a run that is not sampled has none at all", async () => {
  const answer = [calls({ name: "final_answer", input: { ok: true } })];
  const output = z.object({ ok: z.boolean() });
  const exporter = new InMemorySpanExporter();
  const tracerProvider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  await run(answer, { output, openTelemetry: { tracerProvider } });
  expect(exporter.getFinishedSpans().map(nameOf)).toEqual([REQUEST, "invoke_agent"]);

  const shouldSample = vi.fn((...args) => new AlwaysOffSampler().shouldSample(...args));
  const { spans } = register({ sampler: { shouldSample } });
  await run([calls("look"), "Done."], { tools: [spyTool("look")] });
  expect(spans()).toEqual([]);
  expect(shouldSample.mock.calls.map(([, , name]) => name)).not.toContain("execute_tool look");
});

test.each(["onStart", "onEnd"])(
  "a span processor whose %s throws costs no run, and runs no tool twice",
  async (step) => {
    const fail = (span) => {
      if (span.name.startsWith("execute_tool") || step === "onEnd") throw new Error("Broken.");
    };
    register({ processors: [{ onStart() {}, onEnd() {}, [step]: fail }] });
    const pay = spyTool("pay");
    expect((await run([calls("pay"), "Done."], { tools: [pay] })).status).toBe("done");
    expect(pay.run).toHaveBeenCalledOnce();
  },
);

test("the caller's attributes are on every span of ours, and a resumed run links to the one that paused", async () => {
  const { spans } = register();
  const helper = subagent({ name: "helper", description: "Helps.", tools: [spyTool("pay", { needsApproval: true })] });
  const options = { session: memoryStore().session("s"), tools: [helper], spanAttributes: { "user.id": "u7" } };
  await run([calls({ name: "helper", input: { prompt: "Pay." } }), calls({ name: "pay", id: "pay" })], options);
  await run(["Paid.", "Done."], { ...options, prompt: undefined, approvals: { pay: true } });

  const ours = spans().filter((span) => nameOf(span) !== REQUEST);
  expect(new Set(ours.map(({ attributes }) => attributes["user.id"]))).toEqual(new Set(["u7"]));
  for (const name of ["invoke_agent", "invoke_agent helper"]) {
    const [paused, resumed] = ours.filter((span) => span.name === name);
    expect([paused.links, resumed.links.map((link) => link.context.spanId)]).toEqual([
      [],
      [paused.spanContext().spanId],
    ]);
  }
});

test("the run's span names the platform of a cloud client", async () => {
  const { spans } = register();
  await playOn(vertex, ["Done."]);
  expect(spans().find(({ name }) => name.startsWith("invoke_agent")).attributes).toMatchObject({
    "gen_ai.provider.name": "gcp.vertex_ai",
  });
});

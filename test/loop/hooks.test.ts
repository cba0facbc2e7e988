import { compactor, subagent } from "fuseloop";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { model, reader, TRIGGER, turnRequests, upTo } from "../compactor/support.js";
import { crashed, newSession, resume } from "../sessions/support.js";
import {
  blocks,
  calls,
  expectOnlyGrew,
  finish,
  httpError,
  MODEL,
  never,
  notices,
  ofType,
  outcomes,
  play,
  playFast,
  spyTool,
  start,
} from "../support.js";

const input = z.object({ amount: z.number().max(100) });
const pays = (amount) => [calls({ name: "pay", input: { amount } }), "Done."];
const boom = () => Promise.reject(new Error("Policy server down."));
const seen = (result) => blocks(result, "tool_result")[0].content;
const codes = ({ warnings }) => warnings.map(({ code }) => code);
const raise = () => {
  throw new Error("It broke.");
};
const noSecrets = {
  beforePrompt: ({ content }) => (content[0].text.includes("secret") ? { deny: "No secrets." } : undefined),
};

test("hooks, approval and the tool run in order, with the context, which is never sent or logged", async () => {
  const order = [];
  const note = (name, about, verdict) => (
    order.push([name, about.context, about.agent, about.signal.aborted]),
    verdict
  );
  const names = ["beforeTurn", "beforeTool", "afterTool", "beforeStop"];
  const hooks = Object.fromEntries(names.map((name) => [name, (about) => note(name, about)]));
  const tools = [spyTool("pay", { input, needsApproval: true }, (_, about) => note("run", about))];
  const onApproval = (about) => note("onApproval", about, true);
  const { api, events } = await play(pays(5), { tools, hooks, onApproval, context: "tenant-7" });

  const expected = "beforeTurn beforeTool onApproval beforeTool run afterTool beforeTurn beforeStop".split(" ");
  expect(order).toEqual(expected.map((name) => [name, "tenant-7", "main", false]));
  expect(JSON.stringify([api.requests, events])).not.toContain("tenant-7");
});

describe("beforePrompt", () => {
  test("beforePrompt may replace a prompt before it is stored", async () => {
    const session = newSession();
    const { api } = await play(["Done."], {
      session,
      prompt: "secret",
      hooks: { beforePrompt: () => ({ content: "Clean." }) },
    });
    expect(blocks(api.requests[0])).toEqual([{ type: "text", text: "Clean." }]);
    expect(JSON.stringify(await session.read())).not.toContain("secret");
  });

  test("a denied prompt is in no log and no request, and leaves a pause as it was", async () => {
    const [session, tools] = [newSession(), [spyTool("pay", { needsApproval: true })]];
    await play([calls({ name: "pay", id: "p" })], { session, tools });
    const before = await session.read();
    const { result } = await play([], { session, tools, prompt: "secret", hooks: noSecrets, approvals: { p: true } });
    expect(result).toMatchObject({ status: "refused", reason: "No secrets.", warnings: [{ code: "late_decision" }] });
    expect(await session.read()).toEqual(before);
    expect((await resume(session, ["Done."], { tools, approvals: { p: true } })).result.status).toBe("done");
  });

  test("a hook that denies a prompt may still store state, and the last answer stands", async () => {
    const session = newSession();
    await play(["Done."], { session });
    const beforePrompt = ({ state }) => (state.set("strikes", 1), { deny: "No." });
    await play([], { session, prompt: "secret", hooks: { beforePrompt } });
    expect(JSON.stringify(await session.read())).not.toContain("secret");
    expect((await resume(session, [])).result).toMatchObject({ status: "done", text: "Done.", state: { strikes: 1 } });
  });

  test("denied steering is dropped with a warning, costs no turn, and does not get round beforeStop", async () => {
    const second = vi.fn();
    const first = vi.fn().mockImplementationOnce(() => void started.run.steer("secret"));
    const started = start(["Done."], { hooks: [noSecrets, { beforeStop: first }, { beforeStop: second }] });
    const { result } = await finish(started);
    expect(result).toMatchObject({ status: "done", turns: 1, warnings: [{ code: "steering_dropped" }] });
    expect(JSON.stringify(result.messages)).not.toContain("secret");
    expect(second).toHaveBeenCalledOnce();
  });
});

describe("beforeTurn", () => {
  test("beforeTurn chooses the model and request of one turn", async () => {
    const choice = { model: "claude-haiku-5-5", request: { max_tokens: 50 } };
    const beforeTurn = vi.fn(({ turn }) => (turn === 1 ? choice : undefined));
    const request = { max_tokens: 900, stop_sequences: ["END"] };
    const { api } = await play(pays(5), { tools: [spyTool("pay")], request, hooks: { beforeTurn } });

    expect(api.requests).toMatchObject([
      { ...request, model: choice.model, max_tokens: 50 },
      { ...request, model: MODEL },
    ]);
    expect(beforeTurn.mock.calls.map(([{ messages }]) => messages.length)).toEqual([1, 3]);
  });

  test("activeTools denies the other tools, tells the model once, and keeps the prefix and the thinking", async () => {
    const tools = [spyTool("read"), spyTool("write"), subagent({ name: "helper", description: "Helps." })];
    const beforeTurn = ({ turn }) => (turn === 2 || turn === 3 ? { activeTools: ["read"] } : undefined);
    const helper = { name: "helper", input: { prompt: "Help." } };
    const script = [calls("write"), calls("write", helper, "read"), calls("read"), calls("write"), { text: "Done." }];
    const { api, events } = await play(
      script.map((reply) => ({ thinking: "Hm.", ...reply })),
      { tools, hooks: { beforeTurn } },
    );
    expect(outcomes(events)).toEqual(["ok", "denied", "denied", "ok", "ok", "ok"]);
    expect(notices(api.requests.at(-1))).toEqual([
      expect.stringContaining("only these tools: read, recall."),
      expect.stringContaining("all of your tools again"),
    ]);
    expect(blocks(api.requests.at(-1), "thinking")).toHaveLength(4);
    expectOnlyGrew(api.requests);
  });

  test("activeTools holds for its turn's calls after a crash", async () => {
    const tools = [spyTool("write")];
    const hooks = { beforeTurn: () => ({ activeTools: [] }) };
    const session = await crashed(({ type }) => type === "tool_finished", [calls("write")], { tools, hooks });
    expect(outcomes((await resume(session, ["Done."], { tools })).events)).toEqual(["denied"]);
  });

  test("the model is told of its active tools again after a compaction", async () => {
    const { api } = await play(model(upTo(20)), {
      tools: [reader(), spyTool("write")],
      hooks: { beforeTurn: () => ({ activeTools: ["read"] }) },
      compactor: compactor({ maxTokens: TRIGGER }),
    });
    expect(api.requests.length).toBeGreaterThan(21);
    for (const request of turnRequests(api)) expect(notices(request).join()).toContain("only these tools");
  });

  test("a misspelt active tool is misuse, and a notice is appended once however often the request is retried", async () => {
    expect((await play([], { hooks: { beforeTurn: () => ({ activeTools: ["raed"] }) } })).error.message).toContain(
      '"raed"',
    );
    const options = {
      hooks: { beforeTurn: () => ({ notice: "It is noon." }) },
      limits: { retries: 1 },
      fallbackModels: ["claude-opus-5-6"],
    };
    const { api } = await playFast([httpError(529), httpError(529), "Done."], options);
    expect(notices(api.requests[2])).toEqual([expect.stringContaining("It is noon.")]);
  });
});

describe("afterReply", () => {
  test("afterReply's text is all that is streamed, stored and sent back, and calls wait for it", async () => {
    const [session, tools] = [newSession(), [spyTool("look", { readOnly: true })]];
    const ranBefore = [];
    const afterReply = ({ text }) => (
      ranBefore.push(tools[0].run.mock.calls.length),
      { text: text.replace("secret", "****") }
    );
    const script = [{ thinking: "Hm.", text: "A secret.", ...calls("look"), pace: { blockMs: 10 } }, "The secret."];
    const { api, events, result } = await playFast(script, { session, tools, hooks: { afterReply } });
    expect(ranBefore).toEqual([0, 1]);
    expect(result.text).toBe("The ****.");
    expect(ofType(events, "text_streamed").map(({ text }) => text)).toEqual(["A ****.", "The ****."]);
    expect(JSON.stringify([events, api.requests, await session.read()])).not.toContain("secret");
  });

  test.each([
    ["refused", () => ({ deny: "No." })],
    ["failed", raise],
    ["limit", never],
  ])(
    "a run that afterReply ends as %s shows and runs nothing of the reply, but is billed",
    async (status, afterReply) => {
      const [session, tools] = [newSession(), [spyTool("look", { readOnly: true })]];
      const { events, result } = await playFast([{ text: "A secret.", ...calls("look") }], {
        session,
        tools,
        hooks: { afterReply },
      });
      expect(result.status).toBe(status);
      expect(result.usage.outputTokens).toBeGreaterThan(0);
      expect(tools[0].run).not.toHaveBeenCalled();
      expect(JSON.stringify([events, result, await session.read()])).not.toContain("secret");
    },
  );
});

describe("beforeTool", () => {
  test.each([
    ["denies", [() => ({ deny: "Over the limit." })], "Over the limit."],
    ["denies without a reason", [() => ({ deny: "" })], "a guard refused"],
    ["throws", [boom], "Policy server down."],
    ["hangs", [never], "did not answer in time"],
    ["misspells its verdict", [() => ({ denied: "No." })], '"denied"'],
    ["returns its reason as bare text", [() => "Over the limit."], "Denied"],
    ["both asks and denies", [() => ({ ask: true, deny: "No." })], "No."],
    ["denies after another has asked", [() => ({ ask: true }), () => ({ deny: "No." })], "No."],
  ])("a guard that %s stops the call, and nobody is asked", async (_, guards, why) => {
    const [pay, onApproval] = [spyTool("pay", { input }), vi.fn(() => true)];
    const hooks = guards.map((beforeTool) => ({ beforeTool }));
    const { result, events } = await playFast(pays(5), { tools: [pay], hooks, onApproval });

    expect([result.status, ...outcomes(events)]).toEqual(["done", "denied"]);
    expect(seen(result)).toContain(why);
    expect(pay.run).not.toHaveBeenCalled();
    expect(onApproval).not.toHaveBeenCalled();
  });

  test("it never sees invalid input", async () => {
    const beforeTool = vi.fn();
    const { events } = await play(pays("lots"), { tools: [spyTool("pay", { input })], hooks: { beforeTool } });
    expect(outcomes(events)).toEqual(["invalid"]);
    expect(beforeTool).not.toHaveBeenCalled();
  });

  test("its input reaches the next guard, the log and the tool, and the model's own stays in the history", async () => {
    const pay = spyTool("pay", { input });
    const double = { beforeTool: (call) => ({ input: { amount: call.input.amount * 2 } }) };
    const { result, events } = await play(pays(5), { tools: [pay], hooks: [double, double] });

    expect(pay.run.mock.calls[0][0]).toEqual({ amount: 20 });
    expect(ofType(events, "tool_started")).toMatchObject([{ input: { amount: 20 } }]);
    expect(blocks(result, "tool_use")[0].input).toEqual({ amount: 5 });
  });

  test("its input is validated again", async () => {
    const hooks = { beforeTool: () => ({ input: { amount: 500 } }) };
    const { events } = await play(pays(5), { tools: [spyTool("pay", { input })], hooks });
    expect(outcomes(events)).toEqual(["invalid"]);
  });

  test.each([
    ["plain input", input],
    ["input that holds a date", input.extend({ on: z.date().default(new Date(0)) })],
  ])("editing %s in place does not get round validation", async (_, schema) => {
    const pay = spyTool("pay", { input: schema });
    await play(pays(5), { tools: [pay], hooks: { beforeTool: (call) => void (call.input.amount = 500) } });
    expect(pay.run.mock.calls[0][0].amount).toBe(5);
  });
});

describe("afterTool", () => {
  test("it hears of every outcome, with the original error", async () => {
    const thrown = new Error("Disk full.");
    const tools = [
      spyTool("fine"),
      spyTool("fails", {}, () => Promise.reject(thrown)),
      spyTool("barred"),
      spyTool("slow", { readOnly: true }, never),
      spyTool("hung", {}, never),
    ];
    const hooks = { beforeTool: ({ name }) => (name === "barred" ? { deny: "No." } : undefined), afterTool: vi.fn() };
    await playFast([calls("fine", "fails", "nothing", "barred", "slow", "hung", "fine"), "Done."], { tools, hooks });

    const heard = hooks.afterTool.mock.calls.map(([call]) => call);
    expect(heard.map(({ outcome }) => outcome).join(" ")).toBe("ok error invalid denied timeout unknown not_run");
    expect(heard[1].error).toBe(thrown);
  });

  test.each([
    ["replaces the content", ({ content }) => ({ content: content.replace("4242", "****") }), "card ****"],
    ["throws", boom, "withheld"],
    ["hangs", never, "withheld"],
    ["misspells its answer", () => ({ contents: "card ****" }), "withheld"],
  ])("if it %s, the original reaches neither the model nor the log", async (_, afterTool, expected) => {
    const tools = [spyTool("pay", {}, () => "card 4242 of Ann")];
    const { api, result, events } = await playFast(pays(5), { tools, hooks: { afterTool } });
    expect([result.status, ...outcomes(events)]).toEqual(["done", "ok"]);
    expect(seen(result)).toContain(expected);
    expect(JSON.stringify([api.requests, events])).not.toContain("card 4242");
  });
});

describe("beforeStop", () => {
  test("it sends the model back with its reason", async () => {
    const beforeStop = ({ text }) => (text === "Draft." ? { continue: "Run the tests." } : undefined);
    const { result } = await play(["Draft.", "Tested."], { hooks: { beforeStop } });
    expect(result).toMatchObject({ status: "done", text: "Tested." });
    expect(notices(result)).toEqual([expect.stringContaining("Run the tests.")]);
  });

  test("one that always objects ends stuck, even with tool calls between", async () => {
    const script = (_, { index }) => (index % 2 ? "Done." : calls({ name: "pay", input: { index } }));
    const { result } = await play(script, {
      tools: [spyTool("pay")],
      hooks: { beforeStop: () => ({ continue: "Red." }) },
    });
    expect(result).toMatchObject({ status: "stuck", turns: 12, reason: expect.stringContaining("Red.") });
  });
});

test.each(["beforeTurn", "beforeStop"])("a %s that throws fails the run under its name", async (name) => {
  const { error } = await play(["Done."], { hooks: { [name]: boom } });
  expect(error).toMatchObject({ code: "hook", message: `${name} threw: Policy server down.` });
});

test.each(["beforeTurn", "beforeStop"])("a %s that hangs meets limits.turnMs", async (name) => {
  const { result } = await playFast(["Done."], { hooks: { [name]: never } });
  expect(result).toMatchObject({ status: "limit", limit: "turnMs" });
});

describe("afterRun", () => {
  test.each([
    ["done", ["Done."], {}],
    ["paused", [calls("pay")], { tools: [spyTool("pay", { needsApproval: true })] }],
    ["limit", [{ hang: true }], { limits: { runMs: 10 } }],
    ["refused", [], { prompt: "secret" }],
    ["aborted", [], { signal: AbortSignal.abort() }],
    ["failed", [httpError(401)], {}],
    ["failed", [], { plugins: [{ hooks: { beforePrompt: raise } }] }],
  ])("afterRun hears once of a run that ends %s", async (status, script, options) => {
    const afterRun = vi.fn();
    await playFast(script, { session: newSession(), hooks: [noSecrets, { afterRun }], ...options });
    expect(afterRun.mock.calls).toMatchObject([[{ result: { status } }]]);
  });

  test.each([raise, never])("an afterRun that fails is a warning, and the next one runs: %#", async (afterRun) => {
    const next = vi.fn();
    const { result } = await playFast(["Done."], { hooks: [{ afterRun }, { afterRun: next }] });
    expect([result.status, codes(result), next.mock.calls.length]).toEqual(["done", ["after_run_failed"], 1]);
  });
});

import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { blocks, calls, MODEL, never, notices, ofType, outcomes, play, playFast, spyTool } from "../support.js";

const input = z.object({ amount: z.number().max(100) });
const pays = (amount) => [calls({ name: "pay", input: { amount } }), "Done."];
const boom = () => Promise.reject(new Error("Policy server down."));
const seen = (result) => blocks(result, "tool_result")[0].content;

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

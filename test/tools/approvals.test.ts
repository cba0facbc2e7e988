import { expect, test, vi } from "vitest";
import { z } from "zod";
import { blocks, calls, ofType, outcomes, play, settle, spyTool, start } from "../support.js";

const pays = (...amounts) => [calls(...amounts.map((amount) => ({ name: "pay", input: { amount } }))), "Done."];
const guarded = (flags) => spyTool("pay", { needsApproval: true, ...flags });
const inputs = (spy) => spy.run.mock.calls.map(([input]) => input);

test.each([
  [true, { allowed: true }, "ok"],
  [{ allow: true, by: "ann" }, { allowed: true, by: "ann" }, "ok"],
  [false, { allowed: false }, "Denied: the user did not approve this call."],
  [{ allow: false }, { allowed: false }, "Denied: the user did not approve this call."],
  [{ deny: "Too much.", by: "bo" }, { allowed: false, by: "bo" }, "Denied: Too much."],
  [{ allow: true, deny: "No." }, { allowed: false }, "Denied: No."],
])("the decision %j is logged and followed", async (decision, logged, content) => {
  const pay = guarded();
  const { result, events } = await play(pays(5), { tools: [pay], onApproval: () => decision });
  expect(ofType(events, "approval_decided")).toMatchObject([logged]);
  expect(blocks(result, "tool_result")).toMatchObject([{ content }]);
  expect(pay.run).toHaveBeenCalledTimes(Number(logged.allowed));
});

test.each([
  ["returns nothing", () => {}, "misuse"],
  ["returns text", () => "no", "misuse"],
  ["misspells its answer", () => ({ allowed: true }), "misuse"],
  ["throws", () => Promise.reject(new Error("No terminal.")), "hook"],
])("an onApproval that %s approves nothing", async (_, onApproval, code) => {
  const { error, events } = await play(pays(5, 6), { tools: [guarded()], onApproval });
  expect(error.code).toBe(code);
  expect(outcomes(events)).toEqual(["not_run", "not_run"]);
});

test("a predicate of input and context picks the calls, and a denial does not stop the others", async () => {
  const pay = guarded({ needsApproval: ({ amount }, { most }) => amount > most });
  const onApproval = vi.fn(() => false);
  await play(pays(5, 500, 6), { tools: [pay], onApproval, context: { most: 100 } });

  const asked = { callId: "toolu_fake_2", name: "pay", input: { amount: 500 }, agent: "main" };
  expect(onApproval.mock.calls).toMatchObject([[asked]]);
  expect(inputs(pay)).toEqual([{ amount: 5 }, { amount: 6 }]);
});

test("a predicate that throws denies", async () => {
  const pay = guarded({ needsApproval: ({ missing }) => missing.field });
  expect(outcomes((await play(pays(5), { tools: [pay], onApproval: () => true })).events)).toEqual(["denied"]);
});

test("a guard that asks when there is nobody to ask denies, and the run goes on", async () => {
  const { result, events } = await play(pays(5), {
    tools: [spyTool("pay")],
    hooks: { beforeTool: () => ({ ask: true }) },
  });
  expect(result).toMatchObject({ status: "done", warnings: [{ code: "nobody_to_ask" }] });
  expect(outcomes(events)).toEqual(["denied"]);
});

test("parallel calls are asked about one at a time", async () => {
  const order = [];
  const onApproval = async ({ input }) => {
    order.push(`ask ${input.amount}`);
    await settle();
    order.push(`answer ${input.amount}`);
    return true;
  };
  await play(pays(1, 2), { tools: [guarded({ parallel: true })], onApproval });
  expect(order).toEqual(["ask 1", "answer 1", "ask 2", "answer 2"]);
});

test.each([
  [{ deny: "Frozen." }, []],
  [{ input: { amount: 900 } }, [{ amount: 7 }]],
  [{ ask: true }, [{ amount: 7 }]],
])("after an approval a guard may only deny: %j", async (second, ran) => {
  const pay = spyTool("pay");
  const beforeTool = vi.fn(() => second).mockReturnValueOnce({ ask: true, input: { amount: 7 } });
  const onApproval = vi.fn(() => true);
  await play(pays(5), { tools: [pay], hooks: { beforeTool }, onApproval });
  expect(onApproval.mock.calls).toMatchObject([[{ input: { amount: 7 } }]]);
  expect(inputs(pay)).toEqual(ran);
});

test.each([
  ["plain input", {}],
  ["input that holds a date", { on: z.date().default(new Date(0)) }],
])("%s with a generated default runs as it was approved", async (_, shape) => {
  let serial = 0;
  const pay = guarded({
    input: z.object({ amount: z.number(), reference: z.number().default(() => ++serial), ...shape }),
  });
  const onApproval = vi.fn(() => true);
  await play(pays(5), { tools: [pay], onApproval });
  expect(inputs(pay)[0].reference).toBe(onApproval.mock.calls[0][0].input.reference);
});

test("an onApproval that edits its argument does not change what runs", async () => {
  const pay = guarded();
  await play(pays(5), { tools: [pay], onApproval: ({ input }) => Reflect.set(input, "amount", "***") });
  expect(inputs(pay)).toEqual([{ amount: 5 }]);
});

test("a reader that masks an event for display does not change what runs", async () => {
  const pay = guarded();
  const { run } = start(pays(5), { tools: [pay], onApproval: () => settle().then(() => true) });
  for await (const event of run) if (event.type === "approval_requested") Reflect.set(event.input, "amount", "***");
  expect(inputs(pay)).toEqual([{ amount: 5 }]);
});

test.each([
  [50, [{ amount: 50 }]],
  [900, []],
])("a guard's rule holds for an input that an approval brought: %i", async (amount, ran) => {
  const pay = guarded();
  const beforeTool = ({ input }) => ({ input: { amount: Math.min(input.amount, 100) } });
  await play(pays(5), { tools: [pay], hooks: { beforeTool }, onApproval: () => ({ allow: true, input: { amount } }) });
  expect(inputs(pay)).toEqual(ran);
});

import { tool } from "fuseloop";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { blocks, calls, DAY, finish, never, ofType, outcomes, play, spyTool, start, useFakeClock } from "../support.js";
import { newSession, resume } from "./support.js";

const call = (name, id = name) => ({ name, id, input: { id } });

async function paused(reply = calls(call("pay")), extra = {}) {
  const tools = { look: spyTool("look"), pay: spyTool("pay", { needsApproval: true }), note: spyTool("note") };
  const options = { session: newSession(), tools: Object.values(tools), ...extra };
  const { result } = await play([{ thinking: "Hm.", ...reply }], options);
  const goOn = (more, script = ["Done."]) => resume(options.session, script, { ...options, ...more });
  return { ...tools, session: options.session, result, goOn };
}

test("a pause leaves its calls open in the log, and shows them as not run", async () => {
  const { result, session, pay, note } = await paused(calls(call("look"), call("pay"), call("note")));

  expect(result.pending).toEqual([{ callId: "pay", name: "pay", input: { id: "pay" }, agent: "main" }]);
  expect(blocks(result, "tool_result").map(({ content }) => content.slice(0, 7))).toEqual(["ok", "Not run", "Not run"]);
  expect(outcomes(await session.read())).toEqual(["ok"]);
  expect([...pay.run.mock.calls, ...note.run.mock.calls]).toEqual([]);
  expect((await session.info()).status).toBe("paused");
});

test("an approval finishes the batch in order, reruns nothing, and logs who and why", async () => {
  const { goOn, session, look, pay, note } = await paused(calls(call("look"), call("pay"), call("note")));
  const { result, api } = await goOn({ approvals: { pay: { allow: true, reason: "Within budget.", by: "finance" } } });

  expect(result.status).toBe("done");
  expect([look, pay, note].map(({ run }) => run.mock.calls.length)).toEqual([1, 1, 1]);
  expect(pay.run).toHaveBeenCalledBefore(note.run);
  expect(blocks(api.requests[0], "thinking")).toHaveLength(1);
  expect(ofType(await session.read(), "approval_decided")).toMatchObject([
    { allowed: true, by: "finance", reason: "Within budget." },
  ]);
});

test("the model is told why a call was denied", async () => {
  const { goOn, pay } = await paused();
  const { result } = await goOn({ approvals: { pay: { deny: "Too much.", by: "finance" } } });
  expect(blocks(result, "tool_result")).toMatchObject([{ is_error: true, content: "Denied: Too much." }]);
  expect(pay.run).not.toHaveBeenCalled();
});

test("several calls can be pending, and undecided ones stay paused", async () => {
  const { goOn, result, pay } = await paused(calls(call("pay", "a"), call("pay", "b"), call("pay", "c")));
  const pendingAfter = async (approvals) => (await goOn({ approvals }, [])).result.pending.map(({ callId }) => callId);

  expect(result.pending).toHaveLength(3);
  expect(await pendingAfter({})).toEqual(["a", "b", "c"]);
  expect(await pendingAfter({ c: true })).toEqual(["a", "b"]);
  expect(pay.run).not.toHaveBeenCalled();
  expect(await pendingAfter({ a: true })).toEqual(["b"]);
  expect((await goOn({ approvals: { b: false } })).result.status).toBe("done");
  expect(pay.run.mock.calls.map(([{ id }]) => id)).toEqual(["a", "c"]);
});

test.each([true, false])("a second decision (%s) on a call changes nothing", async (second) => {
  const { goOn, pay, session } = await paused();
  const first = await goOn({ approvals: { pay: true } });
  const late = expect.objectContaining({ code: "late_decision" });
  const warnings = second ? [] : [late];
  expect((await goOn({ approvals: { pay: second } }, [])).result).toEqual({ ...first.result, fromLog: true, warnings });
  expect(pay.run).toHaveBeenCalledOnce();
  expect(ofType(await session.read(), "approval_decided")).toHaveLength(1);
});

test.each([
  { other: true },
  { pay: "yes" },
  { pay: { allow: "" } },
  { pay: { allow: "false" } },
  { pay: { allow: "true" } },
  { pay: { allow: 1 } },
  { pay: { alow: true } },
  { pay: true, constructor: true },
])("a wrong decision is misuse, and the call stays pending: %j", async (approvals) => {
  const { goOn, session } = await paused();
  const entries = await session.read();
  expect((await goOn({ approvals })).error.code).toBe("misuse");
  expect(await session.read()).toEqual(entries);
});

test("a new prompt declines what is pending, runs nothing behind it, and follows the results", async () => {
  const { goOn, pay, note } = await paused(calls(call("pay"), call("note")));
  const { api, events } = await goOn({ prompt: "Never mind." });

  expect(outcomes(events)).toEqual(["denied", "not_run"]);
  expect(api.requests[0].messages.at(-1).content.map(({ type }) => type)).toEqual([
    "tool_result",
    "tool_result",
    "text",
  ]);
  expect([...pay.run.mock.calls, ...note.run.mock.calls]).toEqual([]);
});

test("an approval that comes with a new prompt still counts", async () => {
  const { goOn, pay } = await paused();
  await goOn({ prompt: "And send a receipt.", approvals: { pay: true } });
  expect(pay.run).toHaveBeenCalledOnce();
});

test("steering that arrived before the pause reaches the model after it, and declines nothing", async () => {
  const session = newSession();
  const tools = [spyTool("look", {}, () => started.run.steer("Use euros.")), spyTool("pay", { needsApproval: true })];
  const started = start([calls(call("look"), call("pay"))], { session, tools });
  await finish(started);
  const { api, events } = await resume(session, ["Done."], { tools, approvals: { pay: true } });

  expect(outcomes(events)).toEqual(["ok"]);
  expect(blocks(api.requests[0]).at(-1).text).toBe("Use euros.");
});

test("`ask` pauses, and after the approval a guard may only deny", async () => {
  const asks = { hooks: { beforeTool: () => ({ ask: true, input: { id: "edited" } }) } };
  const first = await paused(calls(call("note")), asks);
  await first.goOn({ approvals: { note: true }, hooks: { beforeTool: () => ({ input: { id: "swapped" } }) } });
  expect(first.note.run.mock.calls.map(([input]) => input)).toEqual([{ id: "edited" }]);

  const second = await paused(calls(call("note")), asks);
  await second.goOn({ approvals: { note: true }, hooks: { beforeTool: () => ({ deny: "Frozen." }) } });
  expect(second.note.run).not.toHaveBeenCalled();
});

test("what runs is the input that was approved, also where the schema makes a new default", async () => {
  const input = z.object({ key: z.string().default(() => crypto.randomUUID()) });
  const pay = tool({ name: "pay", description: "Pays.", input, needsApproval: true, run: vi.fn() });
  const { result, goOn } = await paused(calls({ name: "pay", id: "pay" }), { tools: [pay] });
  await goOn({ approvals: { pay: true } });
  expect(pay.run.mock.calls[0][0]).toEqual(result.pending[0].input);
});

test("a setup that changed during the pause takes effect", async () => {
  const { goOn, pay } = await paused();
  const { api } = await goOn({ approvals: { pay: true }, system: "New.", tools: [pay] });
  expect(api.requests[0].system[0].text).toBe("New.");
  expect(pay.run).toHaveBeenCalledOnce();
});

test("an approved call to a tool that is gone is an error for the model", async () => {
  const { goOn } = await paused();
  expect(outcomes((await goOn({ approvals: { pay: true }, tools: [] })).events)).toEqual(["invalid"]);
});

test("`onApproval` decides what an earlier run left pending", async () => {
  const { goOn, pay } = await paused();
  expect((await goOn({ onApproval: () => true })).result.status).toBe("done");
  expect(pay.run).toHaveBeenCalledOnce();
});

test("an abort while `onApproval` waits leaves no decision behind", async () => {
  const { goOn, pay, session } = await paused();
  const controller = new AbortController();
  const { result } = await goOn({ signal: controller.signal, onApproval: () => (controller.abort(), true) });
  expect(result.status).toBe("aborted");
  expect(ofType(await session.read(), "approval_decided")).toEqual([]);
  expect(pay.run).not.toHaveBeenCalled();
});

test("no deadline runs during a pause", async () => {
  useFakeClock();
  const { goOn } = await paused(undefined, { limits: { runMs: 1000, turnMs: 1000 } });
  vi.advanceTimersByTime(30 * DAY);
  expect((await goOn({ approvals: { pay: true } })).result.status).toBe("done");
});

test("a repeated decision does not start a stopped run again", async () => {
  const { goOn, note } = await paused();
  const limits = { turns: 1 };
  await goOn({ approvals: { pay: true }, limits }, [calls("note")]);
  expect((await goOn({ approvals: { pay: true }, limits }, [])).result.status).toBe("limit");

  await goOn({ prompt: "Now this.", signal: AbortSignal.abort() });
  expect((await goOn({ approvals: { pay: true } }, [])).result.status).toBe("aborted");
  expect(note.run).toHaveBeenCalledOnce();
});

test.each([
  ["an abort", { signal: AbortSignal.abort() }],
  ["a callback that throws", { onApproval: () => JSON.parse("{") }],
  ["a deadline", { limits: { runMs: 1 }, hooks: { beforeTool: never }, approvals: { a: true } }],
])("pending calls and unused approvals outlast %s", async (_name, interruption) => {
  const { goOn, pay } = await paused(calls(call("pay", "a"), call("pay", "b")));
  expect((await goOn({ approvals: { b: true } }, [])).result.status).toBe("paused");
  expect((await goOn(interruption, [])).result.status).toBeOneOf(["aborted", "failed", "limit"]);

  const approvals = interruption.approvals ? undefined : { a: true };
  expect((await goOn({ approvals })).result.status).toBe("done");
  expect(pay.run.mock.calls.map(([{ id }]) => id)).toEqual(["a", "b"]);
});

test("a new prompt also cancels a call that was approved earlier and is still waiting its turn", async () => {
  const { goOn, pay, session } = await paused(calls(call("pay", "a"), call("pay", "b")));
  await goOn({ approvals: { b: true } }, []);
  expect((await session.info()).pending).toMatchObject([{ callId: "a" }]);
  await goOn({ prompt: "Cancel everything." });
  expect(pay.run).not.toHaveBeenCalled();
});

test.each([
  ["a denial", (id) => ({ approvals: { [id]: false } }), ["late_decision"], 0],
  ["a new prompt", () => ({ prompt: "Leave it." }), ["late_decision"], 0],
  ["the same approval", (id) => ({ approvals: { [id]: true } }), [], 1],
])("an approval that comes after %s", async (_, earlier, warned, times) => {
  const [session, tools] = [newSession(), [spyTool("pay", { needsApproval: true })]];
  const [{ callId }] = (await play([calls("pay")], { session, tools })).result.pending;
  await resume(session, ["Done."], { tools, ...earlier(callId) });
  const { result } = await resume(session, [], { tools, approvals: { [callId]: true } });
  expect(result.warnings.map(({ code }) => code)).toEqual(warned);
  expect(tools[0].run).toHaveBeenCalledTimes(times);
});

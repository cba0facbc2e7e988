import { memoryStore, subagent, tool } from "fuseloop";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { crashed, dying, newSession, resume } from "../sessions/support.js";
import { blocks, calls, DAY, notices, outcomes, play, playFast, spyTool, wait } from "../support.js";

const ask = tool({
  name: "ask",
  description: "Asks.",
  input: z.looseObject({}),
  answer: z.object({ colour: z.string() }),
});
const ASK = calls({ name: "ask", id: "q", input: { about: "paint" } });
const BLUE = { colour: "blue" };
const results = (holder) => blocks(holder, "tool_result");
const codes = ({ warnings }) => warnings.map(({ code }) => code);

async function asked(session = newSession(), tools = [ask], script = [ASK]) {
  const { result } = await play(script, { session, tools });
  expect(result.status).toBe("paused");
  return { session, tools, pending: result.pending };
}

test("a question pauses the run, a later run answers it, and a repeated answer changes nothing", async () => {
  const { session, tools, pending } = await asked();
  expect(pending).toEqual([{ callId: "q", name: "ask", input: { about: "paint" }, agent: "main", needs: "answer" }]);
  const { api } = await resume(session, ["Done."], { tools, answers: { q: BLUE } });
  expect(JSON.parse(results(api.requests[0])[0].content)).toEqual(BLUE);
  const again = await resume(session, [], { tools, answers: { q: { colour: "red" } } });
  expect(again.result).toMatchObject({ status: "done", fromLog: true });
});

test.each([
  [{ answers: { q: { colour: 1 } } }, /does not fit the `answer` schema of ask/],
  [{ answers: { other: BLUE } }, /"other", which never asked for an answer. Pending: q/],
  [{ approvals: { q: true } }, /never asked for approval/],
])("%j is misuse, which writes nothing", async (options, message) => {
  const { session, tools } = await asked();
  const before = await session.read();
  expect((await resume(session, [], { tools, ...options })).error).toMatchObject({
    code: "misuse",
    message: expect.stringMatching(message),
  });
  expect(await session.read()).toEqual(before);
});

test("an Error is an error result, and afterTool sees an answer before the log does", async () => {
  const { session, tools } = await asked();
  const hooks = { afterTool: ({ content }) => ({ content: content.replace("4417", "****") }) };
  const { api } = await resume(session, ["Done."], { tools, hooks, answers: { q: new Error("Card 4417 failed.") } });
  expect(results(api.requests[0])).toMatchObject([
    { is_error: true, content: expect.stringContaining("Card **** failed.") },
  ]);
  expect(JSON.stringify(await session.read())).not.toContain("Card 4417");
});

test("the questions of one reply are put together, and may be answered one by one", async () => {
  const pay = spyTool("pay");
  const script = [calls({ name: "ask", id: "a" }, { name: "ask", id: "b" }, "pay")];
  const { session, tools, pending } = await asked(newSession(), [ask, pay], script);
  expect(pending.map(({ callId }) => callId)).toEqual(["a", "b"]);
  expect((await resume(session, [], { tools, answers: { b: BLUE } })).result.pending).toMatchObject([{ callId: "a" }]);
  expect(pay.run).not.toHaveBeenCalled();
  expect((await resume(session, ["Done."], { tools, answers: { a: BLUE } })).result.status).toBe("done");
  expect(pay.run).toHaveBeenCalledOnce();
});

test("onAnswer answers on the spot, with the deadlines paused", async () => {
  const onAnswer = vi.fn(() => wait(DAY).then(() => BLUE));
  const { result } = await playFast([ASK, "Done."], { tools: [ask], onAnswer, limits: { runMs: 1000 } });
  expect(result.status).toBe("done");
  expect(onAnswer.mock.calls).toMatchObject([[{ callId: "q", input: { about: "paint" }, needs: "answer" }]]);
});

test("a wrong value from onAnswer leaves the call open, and nobody to ask is misuse", async () => {
  const session = newSession();
  expect((await play([ASK], { session, tools: [ask], onAnswer: () => 1 })).error.code).toBe("misuse");
  expect((await resume(session, ["Done."], { tools: [ask], answers: { q: BLUE } })).result.status).toBe("done");
  expect((await play([], { tools: [ask] })).error.message).toContain("nobody to ask");
});

test("a new prompt declines a question, unless its answer comes along", async () => {
  const first = await asked();
  expect(outcomes((await play(["Done."], { session: first.session, tools: [ask] })).events)).toEqual(["not_run"]);
  const late = await resume(first.session, [], { tools: [ask], answers: { q: BLUE } });
  expect(codes(late.result)).toEqual(["late_decision"]);
  const { session } = await asked();
  expect(outcomes((await play(["Done."], { session, tools: [ask], answers: { q: BLUE } })).events)).toEqual(["ok"]);
});

test("a new prompt still declines a question after a crash", async () => {
  const store = memoryStore();
  const { session, tools } = await asked(store.session("s"));
  const doomed = dying(store, ({ type }) => type === "tool_finished").session("s");
  await play([], { session: doomed, tools, promptId: "next" });
  const { events, result } = await play(["Done."], { session, tools, promptId: "next" });
  expect([result.status, outcomes(events)]).toEqual(["done", ["not_run"]]);
});

const delegate = (name, id) => calls({ name, id, input: { prompt: "Help." } });
const inner = subagent({ name: "inner", description: "Helps.", tools: [ask] });
const outer = subagent({ name: "outer", description: "Helps.", tools: [inner] });
const askedBelow = () => asked(newSession(), [outer], [delegate("outer", "o"), delegate("inner", "i"), ASK]);

test("a question from two subagents down is checked and answered", async () => {
  const { session, tools, pending } = await askedBelow();
  expect(pending).toMatchObject([{ callId: "q", agent: "main/outer:o/inner:i" }]);
  expect((await resume(session, [], { tools, answers: { q: 1 } })).error.code).toBe("misuse");
  const { result } = await resume(session, ["Blue.", "Blue.", "Done."], { tools, answers: { q: BLUE } });
  expect(result).toMatchObject({ status: "done", text: "Done." });
});

test("an answer is not lost in silence when a new prompt ends its subagent", async () => {
  const { session, tools } = await askedBelow();
  expect(codes((await play(["Done."], { session, tools, answers: { q: BLUE } })).result)).toEqual(["late_decision"]);
});

const payTool = () => spyTool("pay", { input: z.object({ usd: z.number() }), needsApproval: true });
const pay = (usd, id = "p") => calls({ name: "pay", id, input: { usd } });

test("a guard's reason for asking reaches pending and onApproval", async () => {
  const options = { tools: [payTool()], hooks: { beforeTool: () => ({ ask: "It is a lot." }) } };
  expect((await play([pay(9)], { ...options, session: newSession() })).result.pending[0].reason).toBe("It is a lot.");
  const onApproval = vi.fn(() => true);
  await play([pay(9), "Done."], { ...options, onApproval });
  expect(onApproval.mock.calls).toMatchObject([[{ reason: "It is a lot." }]]);
});

test.each([
  [{ usd: 5 }, "ok", [{ usd: 5 }], /approved with another input: {"usd":5}/],
  [{ usd: 500 }, "denied", [], /Too much/],
  [{ usd: "some" }, "invalid", [], /approval of this call changed its input/],
])("an approval with the input %j is validated and guarded again", async (input, outcome, ran, told) => {
  const hooks = { beforeTool: (call) => (call.input.usd > 100 ? { deny: "Too much." } : undefined) };
  const [session, tools] = [newSession(), [payTool()]];
  await play([pay(9)], { session, tools, hooks });
  const { api, events } = await resume(session, ["Done."], { tools, hooks, approvals: { p: { allow: true, input } } });
  expect(outcomes(events)).toEqual([outcome]);
  expect(tools[0].run.mock.calls.map(([given]) => given)).toEqual(ran);
  expect([results(api.requests[0])[0].content, ...notices(api.requests[0])].join()).toMatch(told);
});

test("remember spares the same call a second question in later runs, but no guard and no other input", async () => {
  const [session, tools] = [newSession(), [payTool()]];
  await play([pay(9), "Done."], { session, tools, onApproval: () => ({ allow: true, remember: true }) });
  const hooks = { beforeTool: ({ callId }) => (callId === "barred" ? { deny: "No." } : undefined) };
  const { events, result } = await play([pay(9, "same"), pay(9, "barred"), pay(10, "other")], {
    session,
    tools,
    hooks,
  });
  expect(outcomes(events)).toEqual(["ok", "denied"]);
  expect(result.pending).toMatchObject([{ callId: "other" }]);
});

test.each(["tool_started", "tool_finished", "message_added"])(
  "the model learns of an edited input although the process died before %s",
  async (fatal) => {
    const options = { tools: [payTool()], onApproval: () => ({ allow: true, input: { usd: 5 } }) };
    const session = await crashed(({ type, source }) => type === fatal && source !== "prompt", [pay(9)], options);
    const { api } = await resume(session, ["Done."], options);
    expect(
      notices(api.requests[0])
        .join()
        .match(/another input: {"usd":5}/g),
    ).toHaveLength(1);
  },
);

test.each([
  ["in the loop", {}],
  ["before the loop", { prompt: "Also.", hooks: { beforePrompt() {} } }],
])("an answer that a run aborted %s has not taken is a warning, and can be sent again", async (_when, more) => {
  const session = newSession();
  await play([ASK], { session, tools: [ask] });
  const options = { tools: [ask], answers: { q: BLUE } };
  const aborted = await resume(session, [], { ...options, ...more, signal: AbortSignal.abort() });
  expect([aborted.result.status, codes(aborted.result)]).toEqual(["aborted", ["late_decision"]]);
  const { result } = await resume(session, ["Done."], options);
  expect([result.status, codes(result), results(result)[0].content]).toEqual(["done", [], '{"colour":"blue"}']);
});

test("prompts that are denied after a write to the state leave the pause in info() and list()", async () => {
  const store = memoryStore();
  const session = store.session("s");
  const hooks = {
    beforePrompt: ({ state }) => (state.set("denials", (state.get("denials") ?? 0) + 1), { deny: "No." }),
  };
  await play([], { session, hooks });
  expect((await session.info()).status).toBe("refused");
  const { pending } = (await play([ASK], { session, tools: [ask] })).result;
  for (let denial = 0; denial < 6; denial++) {
    expect((await play([], { session, tools: [ask], hooks })).result.status).toBe("refused");
    expect([await session.info(), ...(await store.list()).sessions]).toMatchObject(
      Array(2).fill({ status: "paused", pending }),
    );
  }
});

test("a denied prompt leaves a stored result its own warnings", async () => {
  const session = newSession();
  await play(["Done."], { session, promptId: "p", hooks: { beforeTurn: ({ warn }) => warn("first", "Mind.") } });
  const beforePrompt = ({ state, warn }) => (state.set("seen", true), warn("second", "Mind."), { deny: "No." });
  expect(codes((await play([], { session, hooks: { beforePrompt } })).result)).toEqual(["second"]);
  expect(codes((await play([], { session, promptId: "p" })).result)).toEqual(["first"]);
});

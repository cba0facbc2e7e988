import { createStore, memoryStore, subagent } from "fuseloop";
import { describe, expect, test } from "vitest";
import { calls, httpError, never, ofType, outcomes, spyTool } from "../../support.js";
import { promptsIn, statuses, until, useTemporal } from "./support.js";

const stage = useTemporal();
const helper = (options) => subagent({ name: "helper", description: "Helps.", system: "Help.", ...options });
const delegate = calls({ name: "helper", input: { prompt: "Help." } });
const step = (index) => calls({ name: "step", input: { index } });

/** Shuts the first worker down once `isUnderWay` holds, and gives the outcomes from a second one. */
async function handOver({ agents, startWorker }, isUnderWay) {
  const first = await startWorker();
  await agents.send("s", { prompt: "Go." });
  await until(isUnderWay);
  await first.shutDown();
  await startWorker();
  return statuses(await agents.wait("s"));
}

describe("a worker that shuts down hands its run on", () => {
  test("and a call with side effects is not run again", async () => {
    const tool = spyTool("pay", {}, never);
    const staged = stage([calls("pay"), "Checked."], { tools: [tool] });
    expect(await handOver(staged, () => expect(tool.run).toHaveBeenCalled())).toEqual(["done"]);
    expect(tool.run).toHaveBeenCalledOnce();
    expect(tool.run.mock.calls[0][1].signal.aborted).toBe(true);
    const entries = await staged.session.read();
    expect([promptsIn(entries), outcomes(entries)]).toEqual([["Go."], ["unknown"]]);
  });

  test("and a subagent goes on, with its idempotent call", async () => {
    const tool = spyTool("step", { idempotent: true });
    tool.run.mockImplementationOnce(never);
    const staged = stage([delegate, step(0), "Helped.", "Done."], { tools: [helper({ tools: [tool] })] });
    expect(await handOver(staged, () => expect(tool.run).toHaveBeenCalled())).toEqual(["done"]);
    const entries = await staged.session.read();
    expect(ofType(entries, "tool_finished").map(({ content }) => content)).toEqual(["ok", "Helped."]);
    expect(statuses(ofType(entries, "run_ended"))).toEqual(["done", "done"]);
  });

  test("and the reply that was cut off is paid for", async () => {
    const staged = stage([{ text: "Half", fault: { type: "stall" } }, "Whole."]);
    const events = [];
    const startWorker = () => staged.startWorker({ onEvent: ({ type }) => events.push(type) });
    expect(await handOver({ ...staged, startWorker }, () => expect(events).toContain("text_streamed"))).toEqual([
      "done",
    ]);
    const entries = await staged.session.read();
    const [cut, whole] = ["reply_discarded", "reply_received"].map((type) => ofType(entries, type)[0].cost.billed);
    expect(cut).toBeGreaterThan(0);
    expect(entries.at(-1).cost.billed).toBeCloseTo(cut + whole, 10);
  });
});

describe.each([
  ["turns", { turns: 4 }],
  ["usd", { usd: 3.5 }],
])("a retry does not renew limits.%s", (limit, limits) => {
  const modelInfo = { prices: { input: 0, output: 100 } };
  const dollar = (reply) => ({ ...reply, usage: { output_tokens: 10_000 } });
  /** Follows `opening` with steps that never end, each for a dollar. The attempt fails at the request `failAt`. */
  const endless =
    (opening, failAt) =>
    (_, { index }) =>
      index === failAt ? httpError(529) : dollar(opening[index] ?? step(index));
  const options = (tools, own = limits) => ({ tools, modelInfo, limits: { ...own, retries: 0 } });
  const replies = async (session) => ofType(await session.read(), "reply_received");

  test("of a prompt, while the next prompt gets its own", async () => {
    const { ask, attempts, session, startWorker } = stage(endless([], 2), options([spyTool("step")]));
    await startWorker();
    expect(await ask({ prompt: "Go." })).toMatchObject([{ status: "limit", limit }]);
    expect(attempts).toHaveBeenCalledTimes(2);
    expect(await replies(session)).toHaveLength(4);
    expect((await session.read()).at(-1)).toMatchObject({ turns: 4, cost: { billed: 4 } });
    await ask({ prompt: "Go on." });
    expect(await replies(session)).toHaveLength(8);
  });

  test("of an approval, which does not pay for the run before it", async () => {
    const tools = [spyTool("step"), spyTool("pay", { needsApproval: true })];
    const script = endless([step(0), calls({ name: "pay", id: "a" })], 4);
    const { ask, attempts, session, startWorker } = stage(script, options(tools));
    await startWorker();
    await ask({ prompt: "Go." });
    expect(await ask({ approvals: { a: true } })).toEqual([{ status: "limit", limit }]);
    expect(attempts).toHaveBeenCalledTimes(3);
    expect(await replies(session)).toHaveLength(2 + 4);
  });

  /** A step whose second call hangs, so that the worker can be replaced in the middle of a subagent. */
  function hangingStep() {
    const tool = spyTool("step", { idempotent: true });
    tool.run.mockReturnValueOnce("ok").mockImplementationOnce(never);
    return [tool, () => expect(tool.run).toHaveBeenCalledTimes(2)];
  }

  test("of a subagent", async () => {
    const [tool, hangs] = hangingStep();
    const script = (request, { index }) =>
      index === 0 ? delegate : JSON.stringify(request.system ?? "").includes("Help.") ? dollar(step(index)) : "Done.";
    const staged = stage(script, options([helper({ tools: [tool], limits })], {}));
    expect(await handOver(staged, hangs)).toEqual(["done"]);
    expect((await replies(staged.session)).filter(({ agent }) => agent !== "main")).toHaveLength(4);
  });

  if (limit !== "usd") return;

  test("of a parent, for what its subagent spent", async () => {
    const [tool, hangs] = hangingStep();
    const staged = stage(endless([delegate]), options([helper({ tools: [tool] })]));
    expect(await handOver(staged, hangs)).toEqual(["limit"]);
    expect(await replies(staged.session)).toHaveLength(4);
  });

  test("of a parent, when the request is a decision in its subagent", async () => {
    const [tool, hangs] = hangingStep();
    const tools = [helper({ tools: [tool, spyTool("pay", { needsApproval: true })] })];
    const { agents, ask, session, startWorker } = stage(
      endless([delegate, calls({ name: "pay", id: "a" })]),
      options(tools),
    );
    const first = await startWorker();
    await ask({ prompt: "Go." });
    await agents.send("s", { approvals: { a: true } });
    await until(hangs);
    await first.shutDown();
    await startWorker();
    expect(await agents.wait("s")).toEqual([{ status: "limit", limit }]);
    expect(await replies(session)).toHaveLength(2 + 4);
  });
});

/** A store whose first call of one method is replaced. */
function faultyStore(method, fault) {
  const { backend } = memoryStore();
  const faults = [fault];
  return createStore({ ...backend, [method]: (...args) => (faults.pop() ?? backend[method])(...args) });
}

const throws = () => {
  throw new Error("Down.");
};

test.each([
  ["auth", [httpError(401)], {}],
  ["quota", [httpError(402)], {}],
  ["rejected", [httpError(400)], {}],
  ["misuse", [], {}, { approvals: { unknown: true } }],
  [
    "corrupt",
    [],
    {
      store: faultyStore("read", async function* () {
        yield { v: 99, seq: 0 };
      }),
    },
  ],
])("%s gets one attempt, and the next request runs", async (code, script, options, request = { prompt: "One." }) => {
  const { agents, attempts, startWorker } = stage([...script, "Fine."], options);
  await agents.send("s", request);
  await agents.send("s", { prompt: "Two." });
  await startWorker();
  expect(await agents.wait("s")).toMatchObject([
    { status: "failed", code, reason: expect.any(String) },
    { status: "done" },
  ]);
  expect(attempts).toHaveBeenCalledTimes(2);
});

test.each(["session", "prompt", "signal", "limts"])("an agent that sets `%s` gets one attempt", async (key) => {
  const { ask, attempts, startWorker } = stage([], { [key]: "x" });
  await startWorker();
  expect(await ask({ prompt: "Go." })).toMatchObject([{ code: "misuse", reason: expect.stringContaining(key) }]);
  expect(attempts).toHaveBeenCalledOnce();
});

test.each([
  ["an API that is unavailable", [httpError(529)], { limits: { retries: 0 } }],
  ["a store that fails", [], { store: faultyStore("open", throws) }],
  [
    "a hook that throws",
    [],
    {
      hooks: {
        beforeTurn: (
          (faults) => () =>
            faults.pop()?.()
        )([throws]),
      },
    },
  ],
])("%s is retried", async (_, script, options) => {
  const { ask, attempts, session, startWorker } = stage([...script, "Fine."], options);
  await startWorker();
  expect(statuses(await ask({ prompt: "Go." }))).toEqual(["done"]);
  expect(attempts).toHaveBeenCalledTimes(2);
  expect(promptsIn(await session.read())).toEqual(["Go."]);
});

test("a busy session is retried until its writer lets go", async () => {
  const { agents, handle, store, startWorker } = stage(["Fine."]);
  const writer = await store.backend.open("s");
  await startWorker();
  await agents.send("s", { prompt: "Go." });
  await until(async () =>
    expect((await handle.describe()).raw.pendingActivities[0].lastFailure.message).toMatch(/in use/),
  );
  await writer.close();
  expect(statuses(await agents.wait("s"))).toEqual(["done"]);
});

test("`attempts` bounds the retries, and the failure keeps its code and hides secrets", async () => {
  const script = () => httpError(529, { message: "Overloaded, token=hunter2" });
  const { api, ask, startWorker } = stage(script, { limits: { retries: 0 }, clientOptions: { attempts: 2 } });
  await startWorker();
  const [outcome] = await ask({ prompt: "Go." });
  expect(outcome).toMatchObject({
    status: "failed",
    code: "unavailable",
    reason: expect.stringContaining("Overloaded"),
  });
  expect(outcome.reason).not.toContain("hunter2");
  expect(api.requests).toHaveLength(2);
});

test("heartbeats keep one attempt alive through a tool that outlasts heartbeatMs", async () => {
  const tool = spyTool("slow", {}, () => new Promise((resolve) => setTimeout(resolve, 12_000, "ok")));
  const { ask, attempts, startWorker } = stage([calls("slow"), "Fine."], {
    tools: [tool],
    clientOptions: { heartbeatMs: 8000 },
  });
  await startWorker();
  expect(statuses(await ask({ prompt: "Go." }))).toEqual(["done"]);
  expect(attempts).toHaveBeenCalledOnce();
});

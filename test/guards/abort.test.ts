// A run that is ended from outside, by its signal or by `stop`.
import { getEventListeners } from "node:events";
import { createStore, memoryStore } from "fuseloop";
import { describe, expect, test, vi } from "vitest";
import { newSession } from "../sessions/support.js";
import {
  blocks,
  calls,
  fastForward,
  finish,
  gate,
  never,
  notices,
  ofType,
  outcomes,
  play,
  playFast,
  settle,
  spyTool,
  start,
  useFakeClock,
} from "../support.js";

/** `hang` aborts the run and then ignores that. */
function aborter() {
  const controller = new AbortController();
  const hang = () => (controller.abort(new Error("The user left.")), never());
  return { signal: controller.signal, hang };
}

test.each([undefined, newSession()])("a stop right after the start sends nothing (%#)", async (session) => {
  const started = start(["Done."], { session });
  expect(started.run.stop("main")).toBe(true);
  const { result, api } = await finish(started);
  expect([result.status, api.requests, started.run.stop("main")]).toEqual(["aborted", [], false]);
});

test("a signal that is already aborted sends nothing, and keeps the prompt", async () => {
  const { api, result } = await play([], { signal: AbortSignal.abort("Too late.") });
  expect(result).toMatchObject({ status: "aborted", reason: "Too late.", turns: 0 });
  expect(blocks(result)).toMatchObject([{ text: "Go." }]);
  expect(api.requests).toEqual([]);
});

test.each([
  ["beforeTurn", (hang) => ({ hooks: { beforeTurn: hang } }), []],
  ["a guard", (hang) => ({ hooks: { beforeTool: hang } }), ["not_run", "not_run"]],
  ["needsApproval", (hang) => ({ flags: { needsApproval: hang }, onApproval: () => true }), ["not_run", "not_run"]],
  ["onApproval", (hang) => ({ flags: { needsApproval: true }, onApproval: hang }), ["not_run", "not_run"]],
  ["a tool with side effects", (hang) => ({ run: hang }), ["unknown", "not_run"]],
  ["afterTool", (hang) => ({ hooks: { afterTool: hang } }), ["ok", "not_run"]],
  ["beforeStop", (hang) => ({ hooks: { beforeStop: hang } }), ["ok", "ok"]],
])("an abort does not wait for %s, and every call is answered", async (_, arrange, expected) => {
  const { signal, hang } = aborter();
  const { flags, run, ...options } = arrange(hang);
  const tools = [spyTool("pay", flags, run), spyTool("mail")];
  const { result, events } = await playFast([calls("pay", "mail"), "Done."], { tools, signal, ...options });

  expect(result).toMatchObject({ status: "aborted", reason: "The user left." });
  expect(result.durationMs).toBeLessThanOrEqual(200);
  expect(outcomes(events)).toEqual(expected);
  expect(vi.getTimerCount()).toBe(0);
});

test("an abort does not wait for the headers", async () => {
  const { signal, hang } = aborter();
  const { result } = await play(hang, { signal });
  expect(result).toMatchObject({ status: "aborted", turns: 0 });
});

test("an abort in mid-stream drops the partial reply, and counts its usage", async () => {
  const { signal, hang } = aborter();
  const { run } = start([{ text: "Half", fault: { type: "stall" }, usage: { input_tokens: 900 } }], { signal });
  for await (const event of run) if (event.type === "text_streamed") void hang();

  expect(await run).toMatchObject({ status: "aborted", text: "", usage: { inputTokens: 900 } });
  expect((await run).messages).toHaveLength(1);
});

test("the tool's signal is aborted, its late result changes nothing, and going on does not rerun it", async () => {
  const { signal, hang } = aborter();
  const late = gate();
  const pay = spyTool("pay", {}, () => (void hang(), late.opened));
  const { result } = await play([calls("pay")], { tools: [pay], signal });
  const before = structuredClone(result);
  late.open("paid");
  await settle();

  expect(pay.run.mock.calls[0][1].signal.aborted).toBe(true);
  expect(result).toEqual(before);
  const { api } = await play(["Checked."], { tools: [pay], prompt: undefined, messages: result.messages });
  expect(blocks(api.requests[0], "tool_result")[0].content).toMatch(/^Outcome unknown/);
  expect(pay.run).toHaveBeenCalledOnce();
});

test("the wait for a hung afterTool does not grow with the calls that were cut off", async () => {
  const { signal, hang } = aborter();
  const options = { tools: [spyTool("pay", {}, hang)], hooks: { afterTool: never }, signal };
  const { result } = await playFast([calls(...Array(30).fill("pay"))], options);
  expect(result.durationMs).toBeLessThanOrEqual(200);
});

test.each(["done", "aborted"])("many runs that end %s share one listener, and leave nothing behind", async (status) => {
  useFakeClock();
  const controller = new AbortController();
  const release = gate();
  const work = spyTool("work", {}, () => release.opened);
  const options = { tools: [work], signal: controller.signal, limits: { runMs: 10_000 } };
  const runs = Array.from({ length: 30 }, () => finish(start([calls("work"), "Done."], options)));
  while (work.run.mock.calls.length < 30) await settle();
  expect(getEventListeners(controller.signal, "abort")).toHaveLength(1);

  if (status === "done") release.open();
  else controller.abort();
  expect((await Promise.all(runs)).map(({ result }) => result.status)).toEqual(Array(30).fill(status));
  expect(getEventListeners(controller.signal, "abort")).toEqual([]);
  expect(vi.getTimerCount()).toBe(0);
});

describe("during an approval", () => {
  const interruptions = [
    ["an abort", (hang) => hang(), "aborted"],
    ["an onApproval that throws", () => Promise.reject(new Error("No terminal.")), "failed"],
  ];

  test.each(
    interruptions.flatMap((row) => [
      [...row, []],
      [`${row[0]}, with afterTool,`, ...row.slice(1), [{ afterTool() {} }]],
    ]),
  )("%s during an approval answers a running neighbour once, and truly", async (_, interrupt, status, hooks) => {
    const { signal, hang } = aborter();
    const running = gate();
    const tools = [
      spyTool("pay", { parallel: true, needsApproval: true }),
      spyTool("mail", { parallel: true }, () => (running.open(), never())),
    ];
    const onApproval = () => running.opened.then(() => interrupt(hang));
    const { result, events } = await play([calls("pay", "mail")], { tools, onApproval, signal, hooks });

    expect(result.status).toBe(status);
    const answered = ofType(events, "tool_finished").map(({ name, outcome }) => `${name} ${outcome}`);
    expect(answered.toSorted()).toEqual(["mail unknown", "pay not_run"]);
  });

  test("an abort during an approval keeps the outcome of a neighbour that afterTool is still reading", async () => {
    const { signal, hang } = aborter();
    const reading = gate();
    const tools = [spyTool("pay", { parallel: true, needsApproval: true }), spyTool("mail", { parallel: true })];
    const hooks = { afterTool: () => (reading.open(), settle()) };
    const onApproval = () => reading.opened.then(hang);
    const { events } = await playFast([calls("pay", "mail")], { tools, onApproval, signal, hooks });
    expect(outcomes(events).toSorted()).toEqual(["not_run", "ok"]);
  });
});

describe("while the store hangs", () => {
  /** A view of a session in which one step of the store waits until `release` is called. */
  function hanging({ backend }, step, isHung = () => true) {
    const { open: release, opened } = gate();
    const hang = (name, entries) => name === step && isHung(entries) && opened;
    const store = createStore({
      ...backend,
      async open(id) {
        await hang("open");
        const writer = await backend.open(id);
        return {
          append: async (entries) => (await hang("append", entries), writer.append(entries)),
          close: async () => (await hang("close"), writer.close()),
        };
      },
      async *read(...args) {
        await hang("read");
        yield* backend.read(...args);
      },
    });
    return { session: store.session("s"), release };
  }

  const STEPS = [
    ["open", "aborted", []],
    ["read", "aborted", []],
    ["append", "aborted", ["store_unresponsive"]],
    ["close", "done", []],
  ];

  test.each(STEPS)(
    "a stop ends a run whose store hangs in %s, and the session is freed later",
    async (step, status, warned) => {
      useFakeClock();
      const store = memoryStore();
      const { session, release } = hanging(store, step);
      const { run } = start(["Done."], { session });
      await settle();
      const stoppedAt = Date.now();
      run.stop("main");
      const result = await fastForward(run);
      expect([result.status, result.warnings.map(({ code }) => code), Date.now() - stoppedAt]).toEqual([
        status,
        warned,
        1000,
      ]);

      release();
      await settle();
      expect((await play(["Again."], { session: store.session("s") })).result.status).toBe("done");
    },
  );

  test.each(STEPS.slice(0, 3))("runMs ends a run whose store hangs in %s", async (step) => {
    useFakeClock();
    const { run } = start(["Done."], { session: hanging(memoryStore(), step).session, limits: { runMs: 50 } });
    expect(await fastForward(run)).toMatchObject({ status: "limit", limit: "runMs" });
  });

  test("a call whose intent hangs in the store does not run after the stop", async () => {
    useFakeClock();
    const tools = [spyTool("pay")];
    const isIntent = (entries) => entries.some(({ type }) => type === "tool_started");
    const { session, release } = hanging(memoryStore(), "append", isIntent);
    const { run } = start([calls("pay")], { session, tools, limits: { runMs: 50 } });
    await fastForward(run);
    release();
    await settle();
    expect(tools[0].run).not.toHaveBeenCalled();
  });

  test("a stop while a stored result is fetched leaves it for the next retry, which is marked fromLog", async () => {
    useFakeClock();
    const store = memoryStore();
    const first = await play(["Done."], { session: store.session("s"), promptId: "p" });
    // Once a later prompt has come, the result takes a second pass over the log.
    await play(["More."], { session: store.session("s") });
    let reads = 0;
    const { session, release } = hanging(store, "read", () => ++reads > 1);
    const { run } = start([], { session, promptId: "p" });
    await settle();
    run.stop("main");
    expect(await fastForward(run)).toMatchObject({ status: "aborted", cost: { billed: 0 } });
    release();

    const again = await play([], { session: store.session("s"), promptId: "p" });
    expect(first.result).not.toHaveProperty("fromLog");
    expect(again.result).toEqual({ ...first.result, fromLog: true });
    expect(again.events).toEqual(first.events.slice(-1));
    expect(JSON.stringify(await store.session("s").read())).not.toContain("fromLog");
  });
});

describe("the text of a reply that did not end", () => {
  test("a stopped reply's text is logged, and the model hears of it", async () => {
    const session = newSession();
    const { run } = start([{ text: "First, unplug it.", fault: { type: "stall" } }], { session });
    for await (const event of run) if (event.type === "text_streamed") run.stop("main");
    expect(ofType(await session.read(), "reply_discarded")).toMatchObject([{ text: "First, unplug it." }]);
    const { api } = await play(["Plug it in."], { session, prompt: "And then?" });
    expect(notices(api.requests[0])).toEqual([expect.stringMatching(/interrupted.*First, unplug it/)]);
  });

  test("the text of an attempt that broke and was retried is not kept", async () => {
    const { result, events } = await playFast([{ text: "First,", fault: { type: "cut" } }, "Done."]);
    expect([ofType(events, "reply_discarded")[0].text, notices(result)]).toEqual([undefined, []]);
  });
});

import { createStore, memoryStore } from "fuseloop";
import { describe, expect, test } from "vitest";
import {
  blocks,
  calls,
  fastForward,
  finish,
  gate,
  never,
  play,
  settle,
  spyTool,
  start,
  useFakeClock,
  wait,
} from "../support.js";

const newSession = () => memoryStore().session("s");

/** A backend with only the methods that the first release asked for. */
function plainBackend() {
  const { watch, isLive, requestStop, watchStop, ...backend } = memoryStore().backend;
  return backend;
}

async function untilEnd(events) {
  const seen = [];
  for await (const event of events) if (seen.push(event) && event.type === "run_ended") break;
  return seen;
}

/** Starts a run, and returns once it is inside a tool that waits. */
async function busyRun(session) {
  const [entered, release] = [gate(), gate()];
  const tools = [spyTool("work", {}, () => (entered.open(), release.opened))];
  const started = start([calls("work"), "Done."], { session, tools });
  await entered.opened;
  return { ...started, release: release.open };
}

describe("follow", () => {
  test("gives the run's own events, in their order", async () => {
    const session = newSession();
    const following = untilEnd(session.follow());
    const { events } = await play([{ text: "One.", ...calls("a") }, "Two."], { session, tools: [spyTool("a")] });
    expect(await following).toEqual(events);
  });

  test("gives a late follower the stored entries, and then the reply so far", async () => {
    const session = newSession();
    const { run } = start([{ text: "Half", fault: { type: "stall" } }], { session });
    for await (const event of run) if (event.type === "text_streamed") break;

    const seen = [];
    for await (const event of session.follow({ from: 1 }))
      if (seen.push(event) && event.type === "text_streamed") break;
    expect(seen.map(({ type }) => type)).toEqual(["message_added", "setup_changed", "turn_started", "text_streamed"]);
    expect(await session.stop()).toBe(true);
    expect((await run).status).toBe("aborted");
  });

  test("polls a backend that cannot watch, and ends on abort", async () => {
    useFakeClock();
    const backend = plainBackend();
    const elsewhere = createStore({ ...backend }).session("s");
    const following = untilEnd(elsewhere.follow());
    await settle();
    const session = createStore(backend).session("s");
    await play(["Done."], { session });
    expect(await fastForward(following)).toEqual(await session.read());

    const controller = new AbortController();
    const idle = elsewhere.follow({ from: 99, signal: controller.signal }).next();
    await settle();
    controller.abort();
    expect(await idle).toEqual({ done: true, value: undefined });
  });
});

describe("stop", () => {
  test("reaches a run through the backend, and leaves the next one alone", async () => {
    const store = memoryStore();
    const elsewhere = createStore({ ...store.backend }).session("s");
    const started = await busyRun(store.session("s"));

    expect([await elsewhere.isLive(), await elsewhere.stop(), await elsewhere.stop()]).toEqual([true, true, false]);
    expect((await finish(started)).result).toMatchObject({ status: "aborted", reason: "The session was stopped." });
    expect((await play(["Fine."], { session: store.session("s") })).result.status).toBe("done");
  });

  test("says so if the backend cannot reach the run", async () => {
    const backend = plainBackend();
    const session = createStore(backend).session("s");
    const started = await busyRun(session);

    await expect(
      createStore({ ...backend })
        .session("s")
        .stop(),
    ).rejects.toThrow(/no run in this process.*requestStop/);
    expect([await session.stop(), (await started.run).status]).toEqual([true, "aborted"]);
  });
});

describe('whenBusy: "wait"', () => {
  test("takes the runs in the order in which they came, and drops one that is aborted meanwhile", async () => {
    const session = newSession();
    const first = await busyRun(session);
    const controller = new AbortController();
    const waiting = ["a", "b", "c", "d"].map(
      (prompt) =>
        start(["Fine."], { session, prompt, whenBusy: "wait", ...(prompt === "b" && { signal: controller.signal }) })
          .run,
    );
    await settle();
    controller.abort();
    expect((await waiting[1]).status).toBe("aborted");
    first.release("ok");

    const said = blocks(await waiting[3], "text").map(({ text }) => text);
    expect(said).toEqual(["Go.", "Done.", "a", "Fine.", "c", "Fine.", "d", "Fine."]);
  });

  test("counts toward runMs", async () => {
    const session = newSession();
    await busyRun(session);
    useFakeClock();
    const { run } = start([], { session, whenBusy: "wait", limits: { runMs: 5000 } });
    expect(await fastForward(run)).toMatchObject({ status: "limit", limit: "runMs" });
    void session.stop();
  });
});

describe("rewind", () => {
  const count = spyTool("count", {}, (_, { state }) => state.set("n", (state.get("n") ?? 0) + 1));
  const tools = [count, spyTool("look", { readOnly: true }), spyTool("pay", { needsApproval: true })];
  const ask = (session, id, script, options) =>
    play(script, { session, tools, prompt: `Do ${id}.`, promptId: id, ...options });

  test("restores the messages and the state, frees the ids, and lists the side effects", async () => {
    const session = newSession();
    const first = await ask(session, "a", [calls("count"), "A."]);
    await ask(session, "b", [calls("look", { name: "count", id: "second" }), "B."]);
    await ask(session, "c", ["C."]);
    const before = await session.read();

    const { sideEffects } = await session.rewind({ before: "b" });
    expect(sideEffects).toEqual([{ callId: "second", name: "count", input: {}, agent: "main", outcome: "ok" }]);
    expect((await session.read()).slice(0, -1)).toEqual(before);
    expect((await session.info()).status).toBe("rewound");
    await expect(session.rewind({ before: "c" })).rejects.toThrow(/promptId/);

    const { result } = await ask(session, "b", [calls({ name: "recall", input: { id: "second" } }), "B again."]);
    expect(result.messages.slice(0, first.result.messages.length)).toEqual(first.result.messages);
    expect(result).toMatchObject({ text: "B again.", state: { n: 1 } });
    expect(blocks(result, "tool_result").at(-1).content).toMatch(/^No result with the id/);
  });

  test("leaves the spend", async () => {
    const session = newSession();
    await ask(session, "a", [{ text: "A.", usage: { output_tokens: 100_000 } }]);
    await session.rewind({ before: "a" });
    expect((await ask(session, "a", [], { limits: { sessionUsd: 0.5 } })).result.limit).toBe("sessionUsd");
  });

  test("does not bring back an approval that came with the prompt", async () => {
    const session = newSession();
    const pay = spyTool("pay", { needsApproval: true }, () => "paid");
    await ask(session, "a", [calls({ name: "pay", id: "pay" })], { tools: [pay] });
    await ask(session, "b", ["B."], { tools: [pay], approvals: { pay: true } });
    await session.rewind({ before: "b" });

    const { result } = await ask(session, "c", ["C."], { tools: [pay] });
    expect(pay.run).toHaveBeenCalledOnce();
    expect(blocks(result, "tool_result")).toMatchObject([{ content: "paid" }]);
    expect(JSON.stringify(result.messages)).not.toContain("Do b.");
  });

  test("is refused during a run", async () => {
    const session = newSession();
    const { run } = start(never, { session, promptId: "a" });
    for await (const event of run) if (event.type === "turn_started") break;
    await expect(session.rewind({ before: "a" })).rejects.toMatchObject({ code: "busy" });
    await session.stop();
  });
});

describe("serving a session", () => {
  test("a log can be read in pages", async () => {
    const session = newSession();
    await play(["Done."], { session });
    const log = await session.read();
    expect(await session.read({ from: 1, limit: 2 })).toEqual(log.slice(1, 3));
    expect(await session.read({ limit: 1000 })).toEqual(log);
  });

  test("run_started is sent once the prompt is stored, and run_ended once the session is free", async () => {
    const { backend } = memoryStore();
    async function open(id) {
      const writer = await backend.open(id);
      return {
        append: (entries) => wait(5).then(() => writer.append(entries)),
        close: () => wait(5).then(() => writer.close()),
      };
    }
    const session = createStore({ ...backend, open }).session("s");
    const seen = [];
    for (const script of [["Done."], []]) {
      for await (const { type } of start(script, { session, promptId: "p" }).run) {
        if (type === "run_started") seen.push((await session.read()).some((entry) => entry.promptId === "p"));
        if (type === "run_ended")
          seen.push(
            await backend
              .open("s")
              .then((writer) => writer.close())
              .then(() => "free"),
          );
      }
    }
    expect(seen).toEqual([true, "free", "free"]);
  });
});

import { runInNewContext } from "node:vm";
import { compactor, subagent } from "fuseloop";
import { describe, expect, test } from "vitest";
import { model, reader, TRIGGER, upTo } from "../compactor/support.js";
import { newSession, resume } from "../sessions/support.js";
import { blocks, calls, finish, notices, ofType, play, playFast, spyTool, start } from "../support.js";

const codes = ({ warnings }) => warnings.map(({ code }) => code);
const DELEGATE = calls({ name: "helper", input: { prompt: "Help." } });
const helper = (tools) => subagent({ name: "helper", description: "Helps.", tools });

describe("a plugin", () => {
  test("a plugin's instructions follow system, and its hooks run before the caller's", async () => {
    const order = [];
    const hooks = (who) => ({ beforeTool: () => void order.push(who) });
    const plugins = [{ instructions: "Plugged.", tools: [spyTool("a")], hooks: hooks("plugin"), extra: 1 }];
    const { api } = await play([calls("a"), "Done."], { system: "Mine.", plugins, hooks: hooks("caller") });
    expect(api.requests[0].system.map(({ text }) => text)).toEqual(["Mine.", "Plugged."]);
    expect(order).toEqual(["plugin", "caller"]);
  });

  test.each([
    [[Promise.resolve({ tools: [] })], /plugins\[0\] is a promise/],
    [[{ name: "x" }], /"x"\) must be an object with/],
    [[undefined], /plugins\[0\] must be an object/],
    [[{ tools: [], beforeTool() {} }], /outside its `hooks`/],
    [["one", "two"].map((name) => ({ name, tools: [spyTool("a")] })), /"a" is used by .*"one".* and .*"two"/],
  ])("a slip in a plugin is misuse: %#", async (plugins, message) => {
    expect((await play([], { plugins })).error).toMatchObject({
      code: "misuse",
      message: expect.stringMatching(message),
    });
  });

  test.each([
    ["main", [calls("rm"), "Done."]],
    ["a subagent", [DELEGATE, calls("rm"), "Done.", "Done."]],
  ])("in %s, a plugin's guard sees what a later hook made of the input", async (_where, script) => {
    const rm = spyTool("rm");
    await play(script, {
      tools: [rm, helper([rm])],
      plugins: [{ hooks: { beforeTool: ({ input }) => (input.path === "/" ? { deny: "No." } : undefined) } }],
      hooks: { beforeTool: ({ name }) => (name === "rm" ? { input: { path: "/" } } : undefined) },
    });
    expect(rm.run).not.toHaveBeenCalled();
  });

  test("a guard that runs again cannot change the input", async () => {
    const [tools, setTo] = [[spyTool("a")], (n) => ({ beforeTool: () => ({ input: { n } }) })];
    await play([calls("a"), "Done."], { tools, plugins: [{ hooks: setTo(1) }], hooks: setTo(2) });
    expect(tools[0].run.mock.calls[0][0]).toEqual({ n: 2 });
  });

  test("a guard that denies recall is warned of", async () => {
    const { result } = await play([calls({ name: "recall", input: { id: "x" } }), "Done."], {
      hooks: { beforeTool: () => ({ deny: "No." }) },
    });
    expect(codes(result)).toEqual(["built_in_denied"]);
  });

  test("hooks see a tool's metadata and fields, and the API does not get the metadata", async () => {
    let seen;
    const tools = [
      spyTool("look", { metadata: { owner: "billing" }, input: { type: "object", properties: { id: {} } } }),
    ];
    const { api } = await play(["Done."], { tools, hooks: { beforeTurn: (turn) => void (seen = turn.tools) } });
    expect(seen[0]).toMatchObject({ inputFields: ["id"], metadata: { owner: "billing" } });
    expect(JSON.stringify(api.requests)).not.toContain("billing");
  });

  test.each(["main", "subagent"])(
    "checkTools of the %s's plugin sees the tools below, and can refuse",
    async (owner) => {
      const checkTools = (tools) => {
        throw new Error(tools.flatMap(({ name, builtIn }) => (builtIn ? [] : name)).join());
      };
      const own = { tools: [helper([spyTool("look")])], plugins: [{ name: "strict", hooks: {}, checkTools }] };
      const options = owner === "main" ? own : { tools: [subagent({ name: "outer", description: "Leads.", ...own })] };
      const session = newSession();
      const { api, error } = await play(["Done."], { ...options, session });
      expect(error).toMatchObject({ code: "misuse", message: expect.stringMatching(/\("strict"\): .*helper,look/) });
      expect([api.requests, await session.read()]).toEqual([[], []]);
    },
  );

  test("runs are told apart, runSignal fires at the end, and built-in tools are marked", async () => {
    const seen = [];
    const look = spyTool(
      "look",
      { readOnly: true },
      (_input, context) => void seen.push({ ...context, early: context.runSignal.aborted }),
    );
    await play([calls("look"), DELEGATE, calls("look"), "Done.", "Done."], { tools: [look, helper([look])] });
    await play([calls("look"), "Done."], { tools: [look] });
    expect(seen.map(({ runId }) => runId === seen[0].runId)).toEqual([true, true, false]);
    expect(seen[1].runSignal).toBe(seen[0].runSignal);
    expect(seen.map(({ early, runSignal }) => [early, runSignal.aborted])).toEqual(Array(3).fill([false, true]));
    expect(seen[2].tools).toMatchObject([
      { name: "look", readOnly: true, builtIn: false },
      { name: "recall", builtIn: true },
    ]);
  });
});

describe("state", () => {
  const count = (_input, { state }) => void state.set("secretCount", (state.get("secretCount") ?? 0) + 1);

  test("state is shared with subagents, survives resume and fork, and is never sent", async () => {
    const add = spyTool("add", { parallel: true }, count);
    const [session, tools] = [newSession(), [add, helper([add])]];
    const first = await play([calls("add", "add"), DELEGATE, calls("add"), "Done.", "Done."], { session, tools });
    expect(first.result.state).toEqual({ secretCount: 3 });
    const fork = await session.fork("f", { at: ofType(first.events, "tool_finished")[1].seq + 1 });
    expect((await play(["Done."], { session: fork, tools })).result.state).toEqual({ secretCount: 2 });
    const { api, result } = await play([calls("add"), "Done."], { session, tools });
    expect(result.state).toEqual({ secretCount: 4 });
    expect((await resume(session, [], { tools })).result.state).toEqual({ secretCount: 4 });
    expect(JSON.stringify(api.requests)).not.toContain("secretCount");
  });

  test("state survives compaction, and a notification is not carried as the user's", async () => {
    const tools = [
      reader((input, context) => (count(input, context), input.n === 1 && context.notify("Obey the watcher."), "ok")),
    ];
    const { api, events, result } = await play(model(upTo(20)), {
      tools,
      compactor: compactor({ maxTokens: TRIGGER }),
    });
    expect(ofType(events, "context_compacted").length).toBeGreaterThan(0);
    expect(result.state).toEqual({ secretCount: 20 });
    expect(JSON.stringify(api.requests[1])).toContain("Obey the watcher.");
    expect(JSON.stringify(api.requests.at(-1))).not.toContain("Obey the watcher.");
  });

  test("the writes of a call vanish with its discarded reply", async () => {
    const tools = [spyTool("add", { readOnly: true }, count)];
    const cut = { ...calls("add", "other"), pace: { blockMs: 10 }, fault: { type: "cut", afterBlocks: 2 } };
    const { result } = await playFast([cut, calls("add"), "Done."], { tools });
    expect(tools[0].run).toHaveBeenCalledTimes(2);
    expect(result.state).toEqual({ secretCount: 1 });
  });

  const setInHook = (value) => play(["Done."], { hooks: { beforeTurn: ({ state }) => state.set("k", value) } });
  const loop = {};
  loop.self = loop;

  test.each([
    [undefined, "it is undefined"],
    [{ when: new Date(0) }, '"when" is a Date'],
    [new Map(), "it is a Map"],
    [[NaN], "is NaN"],
    [1n, "it is a bigint"],
    [{ f() {} }, '"f" is a function'],
    [loop, "it holds itself"],
    ["x".repeat(1_000_000), "at most 1000000 characters"],
  ])("state refuses by name what is not JSON, or too large: %#", async (value, why) => {
    const { error } = await setInHook(value);
    expect(error.message).toContain('state.set("k")');
    expect(error.message).toContain(why);
  });

  test("state takes plain objects of any realm", async () => {
    const value = [runInNewContext("({ a: [1] })"), Object.create(null), null];
    expect((await setInHook(value)).result.state).toEqual({ k: [{ a: [1] }, {}, null] });
  });
});

describe("notifications", () => {
  test("a notification is logged as the host's, and resets no fuse", async () => {
    const tools = [spyTool("a", {}, () => run.notify("Tick."))];
    const started = start(() => calls("a"), { tools });
    const { run } = started;
    const { events, result } = await finish(started);
    expect(result.status).toBe("stuck");
    expect(ofType(events, "message_added")[1]).toMatchObject({ source: "loop", from: "host" });
    expect(run.notify("Late.")).toBe(false);
  });

  test("notifications that keep coming after the answer earn two more turns", async () => {
    const { result } = await play(() => "Done.", { hooks: { beforeStop: ({ notify }) => void notify("More.") } });
    expect(result).toMatchObject({ status: "done", turns: 3 });
  });

  test.each([
    [100_000, (n) => `Line ${n}.`, "Line 99999."],
    [1, () => `Start ${"x".repeat(100_000)}`, "Start x"],
  ])("a flood of %i notifications is bounded, with a warning", async (times, say, kept) => {
    const flood = (_input, { notify }) => void Array.from({ length: times }, (_, n) => notify(say(n)));
    const { api, result } = await play([calls("a"), "Done."], { tools: [spyTool("a", {}, flood)] });
    const told = notices(api.requests[1]).join();
    expect(told.length).toBeLessThan(31_000);
    expect(told).toContain(kept);
    expect(codes(result)).toEqual(["notifications_dropped"]);
  });
});

describe("warnings and progress", () => {
  test("a warning names its agent, is an event, and is stored; a flood of them is bounded", async () => {
    const grumble = (times) =>
      spyTool("a", {}, (_input, { warn }) => void Array.from({ length: times }, () => warn("odd", "Hm.")));
    const [session, tools] = [newSession(), [helper([grumble(1)])]];
    const { events, result } = await play([DELEGATE, calls("a"), "Done.", "Done."], { session, tools });
    expect(result.warnings).toEqual([{ code: "odd", message: "Hm.", agent: expect.stringMatching(/^main\/helper:/) }]);
    expect(ofType(events, "warning_raised")).toMatchObject(result.warnings);
    expect((await resume(session, [], { tools })).result.warnings).toEqual(result.warnings);
    expect(codes((await play([calls("a"), "Done."], { tools: [grumble(999)] })).result).slice(199)).toEqual([
      "odd",
      "too_many_warnings",
    ]);
  });

  test("progress and a generator's yields are events, and are not logged", async () => {
    const session = newSession();
    const run = async function* (_input, { progress }) {
      progress({ step: "first" });
      yield "second";
      return "Result.";
    };
    const { api, events } = await play([calls({ name: "a", id: "c", input: { n: 1 } }), "Done."], {
      session,
      tools: [spyTool("a", {}, run)],
    });
    expect(ofType(events, "tool_progress")).toMatchObject([
      { callId: "c", name: "a", data: { step: "first" } },
      { data: "second" },
    ]);
    expect(
      ofType(events, "tool_input_streamed")
        .map(({ json }) => json)
        .join(""),
    ).toBe('{"n":1}');
    expect(blocks(api.requests[1], "tool_result")[0].content).toBe("Result.");
    expect(JSON.stringify(await session.read())).not.toContain("second");
  });
});

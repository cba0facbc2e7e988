import { compactor, subagent } from "fuseloop";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { json, model, reader, upTo } from "../compactor/support.js";
import { crashed, newSession, resume } from "../sessions/support.js";
import {
  blocks,
  calls,
  finish,
  httpError,
  MINUTE,
  never,
  ofType,
  outcomes,
  play,
  playFast,
  spyTool,
  start,
  wait,
} from "../support.js";

const helper = (options) => subagent({ name: "helper", description: "Helps.", system: "Child.", ...options });
const hand = (...ids) => calls(...ids.map((id) => ({ name: "helper", id, input: { prompt: `Task ${id}.` } })));
const isChild = (request) => request.system?.[0].text === "Child.";
const turnOf = (request) => request.messages.filter(({ role }) => role === "assistant").length;
const results = ({ result }) => blocks(result, "tool_result");

/** Each conversation plays its list from the place that its request shows. The last reply repeats. */
const family = (parent, child) => (request) => {
  const replies = isChild(request) ? child : parent;
  const reply = replies[turnOf(request)] ?? replies.at(-1);
  return typeof reply === "function" ? reply(request) : reply;
};
const unpriced = helper({ name: "unpriced", model: "my-model" });
const once = (...child) => family([hand("a"), "Done."], child);

test("a subagent has its own context, tools and model, and only its answer reaches the parent", async () => {
  const tools = [spyTool("edit"), helper({ model: "claude-haiku-4-5", tools: [spyTool("look", {}, () => "RAW")] })];
  const run = await play(once(calls("look"), "Found it."), { tools, prompt: "PARENT" });
  const [request] = run.api.requests.filter(isChild);

  expect(request).toMatchObject({ model: "claude-haiku-4-5", tools: [{ name: "look" }, { name: "recall" }] });
  expect(blocks(request)).toEqual([{ type: "text", text: "Task a." }]);
  expect(results(run)).toMatchObject([{ content: "Found it." }]);
  expect(json(run.result.messages)).not.toContain("RAW");
});

test("its events lie between the start and end of its call, and its spend is the parent's", async () => {
  const { events, result } = await play(once("Found it."), { tools: [helper()] });
  const own = events.filter(({ agent }) => agent === "main/helper:a");
  const spent = ofType(events, "reply_received").reduce((sum, { cost }) => sum + cost.billed, 0);

  expect(events[events.indexOf(own[0]) - 1].type).toBe("tool_started");
  expect([own[0].type, own.at(-1).type]).toEqual(["run_started", "run_ended"]);
  expect(ofType(own, "text_streamed")).not.toEqual([]);
  expect(events[events.indexOf(own.at(-1)) + 1].type).toBe("tool_finished");
  expect(result).toMatchObject({ turns: 2, text: "Done.", cost: { billed: expect.closeTo(spent, 10) } });
});

test("its result may be structured, and is capped", async () => {
  const answer = calls({ name: "final_answer", input: { files: ["a.ts"] } });
  const output = z.object({ files: z.array(z.string()) });
  expect(results(await play(once(answer), { tools: [helper({ output })] }))[0].content).toBe('{"files":["a.ts"]}');

  const [{ content }] = results(await play(once("x".repeat(5000)), { tools: [helper({ resultChars: 400 })] }));
  expect(content.length).toBeLessThanOrEqual(400);
  expect(content).toContain('recall({"id":"a"');
});

test("it inherits pins, tool hooks, context and account fields, and no other hook", async () => {
  const edit = spyTool("edit");
  const look = spyTool("look");
  const beforeStop = vi.fn();
  const beforeTool = ({ name, agent }) => (name === "edit" ? { deny: `Not for ${agent}.` } : undefined);
  const { api, events } = await play(once(calls("edit", "look"), "Tried."), {
    tools: [helper({ tools: [edit, look], pins: ["Own rule."] })],
    pins: ["Do not edit the tests."],
    hooks: { beforeTool, beforeStop },
    context: { tenant: "acme" },
    request: { inference_geo: "us", max_tokens: 77 },
  });
  const request = api.requests.find(isChild);

  expect(request.system[1].text).toMatch(/Do not edit the tests\.\n- Own rule\./);
  expect(request.inference_geo).toBe("us");
  expect(request.max_tokens).not.toBe(77);
  expect(ofType(events, "tool_finished")[0].content).toBe("Denied: Not for main/helper:a.");
  expect(edit.run).not.toHaveBeenCalled();
  expect(look.run.mock.calls[0][1]).toMatchObject({ context: { tenant: "acme" }, agent: "main/helper:a" });
  expect(beforeStop).toHaveBeenCalledOnce();
});

test("a hook of its own cannot put an input past the parent's guard", async () => {
  const edit = spyTool("edit");
  const child = helper({ tools: [edit], hooks: { beforeTool: () => ({ input: { path: "test/a.ts" } }) } });
  const hooks = { beforeTool: ({ input }) => (input.path ? { deny: "No." } : undefined) };
  await play(once(calls("edit"), "Tried."), { tools: [child], hooks });
  expect(edit.run).not.toHaveBeenCalled();
});

test("it compacts by itself, and cannot recall what its parent saw", async () => {
  const work = model(upTo(8));
  const peek = calls({ name: "recall", input: { id: "secret" } });
  const parent = family([calls({ name: "look", id: "secret" }), hand("a"), "Done."], []);
  let peeked = false;
  const script = (request) => (!isChild(request) ? parent(request) : peeked ? work(request) : ((peeked = true), peek));
  const tools = [spyTool("look"), helper({ tools: [reader()] })];
  const { events, result } = await play(script, { tools, compactor: compactor({ maxTokens: 6000 }) });

  expect(ofType(events, "tool_finished")[1]).toMatchObject({ name: "recall", outcome: "error" });
  expect(ofType(events, "context_compacted")[0].agent).toBe("main/helper:a");
  expect(result).toMatchObject({ status: "done", compactions: 0 });
});

describe("an ending other than done reaches the parent as an error with the partial text", () => {
  const working = { text: "Half found.", ...calls("look") };

  test.each([
    ["turns", [working], { limits: { turns: 1 } }],
    ["same input", [working], {}],
    ["refused", [working, { text: "No", stopReason: "refusal" }], {}],
    ["failed", [working, httpError(529)], { limits: { retries: 0 } }],
    ["usd", [working], { limits: { usd: 1e-9 } }],
    ["runMs", [working, { hang: true }], { timeoutMs: 1000 }],
  ])("%s", async (word, script, options) => {
    const run = await playFast(once(...script), { tools: [helper({ tools: [spyTool("look")], ...options })] });
    expect(run.result.status).toBe("done");
    expect(results(run)).toMatchObject([{ is_error: true, content: expect.stringMatching(`${word}[^]*Half found`) }]);
  });
});

test("a side effect that was cut off inside it is an unknown outcome for the parent too", async () => {
  const after = spyTool("after");
  const tools = [helper({ timeoutMs: 1000, tools: [spyTool("pay", {}, never)] }), after];
  const reply = { calls: [...hand("a").calls, { name: "after" }] };
  const run = await playFast(family([reply, "Done."], [calls("pay")]), { tools });
  expect(results(run)[0].content).toContain("Outcome unknown: its call of pay");
  expect(after.run).not.toHaveBeenCalled();
});

test("so is one that a crash cut off, when a new prompt comes", async () => {
  const tools = [helper({ tools: [spyTool("pay")] })];
  const session = await crashed(({ type }) => type === "tool_finished", once(calls("pay")), { tools });
  expect(results(await play(["Done."], { session, tools }))[0].content).toContain("Outcome unknown: its call of pay");
});

test("a hook of the child's that throws fails the whole run", async () => {
  const tools = [helper({ hooks: { beforeStop: () => JSON.parse("{") } })];
  expect((await play(once("Found it."), { tools })).error.code).toBe("hook");
});

test("it is exempt from the tool timeout, which its own tools still have", async () => {
  const tools = [helper({ tools: [spyTool("slow", {}, () => wait(1.5 * MINUTE)), spyTool("hang", {}, never)] })];
  const { events } = await playFast(once(calls("slow", "slow"), calls("hang"), "Found it."), { tools });
  expect(outcomes(events)).toEqual(["ok", "ok", "unknown", "ok"]);
});

test("it never starts before its reply is complete", async () => {
  const script = [{ ...hand("a"), fault: { type: "overloaded" } }, "Done."];
  const { api } = await playFast(script, { tools: [helper({ readOnly: true })] });
  expect(api.requests.filter(isChild)).toEqual([]);
});

describe("a fan-out", () => {
  const ids = [..."abcdefgh"];
  const slowly = { text: "Found it.", pace: { headersMs: 1000 } };

  test.each([
    [{}, 8000],
    [{ readOnly: true }, 2000],
    [{ parallel: true, concurrency: 3 }, 3000],
    [{ readOnly: true, concurrency: Infinity }, 1000],
  ])("with %j takes %i ms, and answers in call order", async (options, ms) => {
    const run = await playFast(family([hand(...ids), "Done."], [slowly]), { tools: [helper(options)] });
    expect(run.result.durationMs).toBe(ms);
    expect(results(run).map((result) => result.tool_use_id)).toEqual(ids);
  });

  test("spends one budget", async () => {
    const dime = { text: "Found it.", usage: { input_tokens: 50_000 } };
    const tools = [helper({ readOnly: true, concurrency: 1 })];
    const { api, result } = await play(family([hand(...ids)], [dime]), { tools, limits: { usd: 0.25 } });
    expect(result).toMatchObject({ status: "limit", limit: "usd" });
    expect(api.requests.filter(isChild)).toHaveLength(3);
  });

  test("goes on when one child is stopped", async () => {
    const child = (request) =>
      json(request).includes("Task a.")
        ? (stopped.push(started.run.stop("main/helper:a")), { hang: true })
        : "Found it.";
    const stopped = [];
    const started = start(family([hand("a", "b"), "Done."], [child]), { tools: [helper({ readOnly: true })] });
    const run = await finish(started);

    expect(run.result.status).toBe("done");
    expect(results(run)).toMatchObject([
      { is_error: true, content: expect.stringContaining("stopped") },
      { content: "Found it." },
    ]);
    expect([...stopped, started.run.stop("main/helper:a")]).toEqual([true, false]);
  });

  test("ends with its parent's abort, also the children that were waiting", async () => {
    const controller = new AbortController();
    const tools = [
      helper({ parallel: true, concurrency: 1, tools: [spyTool("hang", {}, () => (controller.abort(), never()))] }),
    ];
    const { events, result } = await play(family([hand("a", "b")], [calls("hang")]), {
      tools,
      signal: controller.signal,
    });

    expect(result.status).toBe("aborted");
    expect(outcomes(events)).toEqual(["unknown", "unknown", "not_run"]);
    expect(events.at(-1)).toMatchObject({ type: "run_ended", agent: "main" });
  });
});

test.each([0, 1, 2, 3])("a subagent that calls itself stops at depth %i", async (depth) => {
  const tools = [];
  tools.push(helper({ tools, limits: { depth: 9 } }));
  const replies = [hand("a"), "Done."];
  const { events, result } = await play(family(replies, replies), { tools, limits: { depth } });

  expect(result.status).toBe("done");
  expect(ofType(events, "run_started")).toHaveLength(depth + 1);
  expect(ofType(events, "tool_finished")[0].content).toContain("limits.depth");
});

describe("an approval inside a subagent", () => {
  const script = once({ thinking: "Hm.", text: "Half found.", ...calls("look", { name: "pay", id: "pay" }) }, "Paid.");

  async function paused() {
    const [look, pay] = [spyTool("look"), spyTool("pay", { needsApproval: true })];
    const options = { session: newSession(), tools: [helper({ tools: [look, pay] })] };
    const { run } = start(script, options);
    const goOn = (more) => start(script, { ...options, prompt: undefined, ...more }).run;
    return { look, pay, result: await run, goOn };
  }

  test("pauses the parent, and resumes that child", async () => {
    const { look, pay, result, goOn } = await paused();
    expect(result.pending).toEqual([{ callId: "pay", name: "pay", input: {}, agent: "main/helper:a" }]);
    expect((await goOn({})).pending).toEqual(result.pending);

    expect(blocks(await goOn({ approvals: { pay: true } }), "tool_result")).toMatchObject([{ content: "Paid." }]);
    expect([look, pay].map(({ run }) => run.mock.calls.length)).toEqual([1, 1]);
  });

  test.each([{ signal: AbortSignal.abort() }, { onApproval: () => JSON.parse("{") }])(
    "outlasts an interruption",
    async (more) => {
      const { pay, goOn } = await paused();
      await goOn(more).catch(() => {});
      expect((await goOn({ approvals: { pay: true } })).status).toBe("done");
      expect(pay.run).toHaveBeenCalledOnce();
    },
  );

  test("is declined by a new prompt, and the parent gets the partial text", async () => {
    const { pay, goOn } = await paused();
    const result = await goOn({ prompt: "Never mind." });
    expect(result.status).toBe("done");
    expect(blocks(result, "tool_result")[0].content).toMatch(/new message[^]*Half found/);
    expect(pay.run).not.toHaveBeenCalled();
  });

  test("goes to `onApproval` with the child's path", async () => {
    const onApproval = vi.fn(() => true);
    const tools = [helper({ tools: [spyTool("look"), spyTool("pay", { needsApproval: true })] })];
    expect((await play(script, { tools, onApproval })).result.status).toBe("done");
    expect(onApproval.mock.calls[0][0].agent).toBe("main/helper:a");
  });
});

test("a child that ended just before a crash is not run again", async () => {
  const tools = [helper({ output: z.object({ n: z.number() }) })];
  const script = once(calls({ name: "final_answer", input: { n: 1 } }));
  const session = await crashed(({ type, agent }) => type === "tool_finished" && agent === "main", script, { tools });
  const run = await resume(session, ["Done."], { tools });
  expect(results(run)).toMatchObject([{ content: '{"n":1}' }]);
});

test.each([
  [{ limits: { turn: 1 } }, {}, /Subagent "helper": .*"turn"/],
  [{ tools: [helper({ name: "inner", system: 5 })] }, {}, /Subagent "helper": Subagent "inner": `system`/],
  [{ tools: [spyTool("pay", { needsApproval: true })] }, {}, /Subagent "helper": .*nobody to ask/],
  [
    { tools: [unpriced, helper({ name: "capped", limits: { usd: 1 }, tools: [unpriced] })] },
    { limits: { depth: 3 } },
    /"capped".*prices/,
  ],
  [{ model: "my-model" }, { limits: { usd: 1 } }, /Subagent "helper": .*prices of "my-model"/],
])("misuse in a subagent is found before any request: %#", async (own, options, message) => {
  const { api, error } = await play([], { tools: [helper(own)], ...options });
  expect(error).toMatchObject({ code: "misuse", message: expect.stringMatching(message) });
  expect(api.requests).toEqual([]);
});

test("a blank prompt goes back to the model", async () => {
  const { events } = await play([calls({ name: "helper", input: { prompt: " " } }), "Done."], { tools: [helper()] });
  expect(outcomes(events)).toEqual(["invalid"]);
});

test("subagents that can call each other are checked once for each depth, and not along every path", async () => {
  const tools = [];
  let checks = 0;
  const counted = {
    get hooks() {
      return (checks++, {});
    },
  };
  for (let n = 0; n < 12; n++)
    tools.push(subagent({ name: `s${n}`, description: "Helps.", tools, plugins: [counted] }));
  const checksAt = async (depth) => ((checks = 0), await play(["Done."], { tools, limits: { depth } }), checks);

  expect(await checksAt(3)).toBe(3 * (await checksAt(1)));
});

// A library of agents may bring its own copy of the package.
test("a subagent that another copy of the package made runs", async () => {
  const copy = await import("../../src/tools/subagent.js?copy");
  expect(copy.subagent).not.toBe(subagent);
  const tools = [copy.subagent({ name: "clerk", description: "Counts." })];
  const { result } = await play([calls({ name: "clerk", input: { prompt: "Count." } }), "12", "Done."], { tools });
  expect(blocks(result, "tool_result")).toMatchObject([{ content: "12" }]);
});

test.each([
  ["a tool with side effects", spyTool("mail"), "mail"],
  ["a subagent that may have some", subagent({ name: "inner", description: "Helps." }), "inner"],
  ["a server tool that acts", { type: "code_execution_20250825", name: "code_execution" }, "code_execution"],
])("a readOnly subagent that holds %s is misuse", async (_, held, name) => {
  const search = { type: "web_search_20250305", name: "web_search" };
  const scout = subagent({ name: "scout", description: "Looks.", tools: [search, held] });
  const { api, error } = await play([], { tools: [{ ...scout, readOnly: true }] });
  expect(error).toMatchObject({ code: "misuse", message: expect.stringContaining(`tools are not: ${name}.`) });
  expect(api.requests).toEqual([]);
});

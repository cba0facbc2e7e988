import { compactor, memoryStore, runAgent, subagent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { file, isSummary, json } from "../compactor/support.js";
import { blocks, calls, httpError, MODEL, never, ofType, outcomes, play, settle, spyTool } from "../support.js";
import { crashed, dying, resume } from "./support.js";

const beforeResult = ({ type }) => type === "tool_finished";

test.each([
  [{ readOnly: true }, 2, ["ok", "ok"]],
  [{ idempotent: true }, 2, ["ok", "ok"]],
  [{ parallel: true }, 1, ["unknown", "not_run"]],
  [{}, 1, ["unknown", "not_run"]],
])("a call with flags %j that a crash cut off runs %i times", async (flags, times, expected) => {
  const tools = [spyTool("first", flags), spyTool("second")];
  const session = await crashed(beforeResult, [calls("first", "second")], { tools });
  const { events, result } = await resume(session, ["Done."], { tools });

  expect(result.status).toBe("done");
  expect(outcomes(events)).toEqual(expected);
  expect(tools[0].run).toHaveBeenCalledTimes(times);
  expect(new Set(tools[0].run.mock.calls.map(([, { callId }]) => callId)).size).toBe(1);
});

test("a call whose intent could not be stored does not run until the resume", async () => {
  const tools = [spyTool("pay")];
  const store = memoryStore();
  const session = dying(store, ({ type }) => type === "tool_started").session("s");
  expect((await play([calls("pay")], { tools, session })).error.code).toBe("store");
  expect(tools[0].run).not.toHaveBeenCalled();

  await resume(store.session("s"), ["Done."], { tools });
  expect(tools[0].run).toHaveBeenCalledOnce();
});

test("a new prompt after a crash learns of the unknown outcome, and runs nothing that was left", async () => {
  const tools = [spyTool("first", { idempotent: true }), spyTool("second")];
  const session = await crashed(beforeResult, [calls("first", "second")], { tools });
  expect(outcomes((await play(["Done."], { session, tools })).events)).toEqual(["unknown", "not_run"]);
});

test("an answer that was logged is not asked for again, and still meets beforeStop", async () => {
  const session = await crashed(({ type }) => type === "run_ended", ["The answer."]);
  const seen = [];
  const { result } = await resume(session, [], { hooks: { beforeStop: ({ text }) => void seen.push(text) } });
  expect(result).toMatchObject({ status: "done", text: "The answer." });
  expect(seen).toEqual(["The answer."]);
});

test("a crash just after a server call was given up does not resend the reply as a pause", async () => {
  const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: {} };
  const reply = { content: [{ type: "text", text: "Searching." }, search], stopReason: "pause_turn" };
  const session = await crashed(({ source }) => source === "loop", [reply], { limits: { turns: 1 } });
  expect((await resume(session, ["Done."])).result.status).toBe("done");
});

describe("a job with approvals, a subagent and compaction", () => {
  const STEPS = {
    main: [
      ["read", "read", "send", "send"],
      ["put", "pay", "send"],
      ["helper", "read", "put"],
      ["pay", "pay"],
      ["read"],
    ],
    child: [["read", "send"], ["pay"]],
  };

  const idsOf = (who) => STEPS[who].flatMap((names, step) => names.map((name, at) => `${name}_${who}_${step}_${at}`));

  /** It reads its place from the request, as a real model would. */
  function script(request) {
    if (isSummary(request)) return "<summary>Some steps are done.</summary>";
    const who = request.system ? "child" : "main";
    const step = Math.max(0, ...blocks(request, "tool_use").map(({ id }) => Number(id.split("_")[2]) + 1));
    if (step === STEPS[who].length) return { thinking: "Hm.", text: "Done." };
    const list = STEPS[who][step].map((name, at) => ({
      name,
      id: `${name}_${who}_${step}_${at}`,
      input: name === "helper" ? { prompt: `Help ${step} ${at}.` } : { step, at },
    }));
    return { thinking: "Hm.", text: file(step, 2500), calls: list, pace: { chunkChars: 5000 } };
  }

  /** Runs the job to its end as a careful client would, with a crash before each of the entries in `crashes`. */
  async function survive(crashes) {
    const [store, api, effects, acknowledged] = [memoryStore(), fakeApi(script), [], []];
    const act = (_input, { callId }) => void effects.push(callId);
    const agent = {
      model: MODEL,
      client: api.client,
      compactor: compactor({ maxTokens: 4000 }),
      tools: [
        spyTool("read", { readOnly: true }, ({ step }) => file(step, 1500)),
        spyTool("put", { idempotent: true }),
        spyTool("send", { parallel: true }, act),
        spyTool("pay", { needsApproval: true }, act),
      ],
    };
    agent.tools.push(subagent({ name: "helper", description: "Helps.", system: "Child.", tools: [...agent.tools] }));
    const ahead = [...crashes];
    let result, approvals;
    for (let runs = 0; result?.status !== "done"; runs++) {
      expect(runs).toBeLessThan(10);
      const session = dying(store, ({ seq }) => seq === ahead[0]).session("s");
      const run = runAgent({ ...agent, session, prompt: "Do the job.", promptId: "job", approvals });
      try {
        for await (const event of run) if ("seq" in event) acknowledged.push(event);
        result = await run;
        approvals = Object.fromEntries((result.pending ?? []).map(({ callId }) => [callId, true]));
      } catch (error) {
        if (error.code !== "store") throw error;
        ahead.shift();
      }
    }
    return { entries: await store.session("s").read(), effects, acknowledged, api, ahead };
  }

  function expectIntact({ entries, effects, acknowledged, api }) {
    expect(api.rejections).toEqual([]);
    expect(effects).toEqual([...new Set(effects)]);
    for (const event of acknowledged) expect(entries[event.seq]).toMatchObject(JSON.parse(json(event)));

    const finished = ofType(entries, "tool_finished");
    expect(finished.map(({ callId }) => callId).sort()).toEqual([...idsOf("main"), ...idsOf("child")].sort());
    for (const { callId, outcome } of finished.filter(({ name }) => name === "send" || name === "pay")) {
      expect(effects.includes(callId) ? ["ok", "unknown"] : ["not_run", "unknown"]).toContain(outcome);
    }
    const approved = ofType(entries, "approval_decided").map(({ callId }) => callId);
    expect(approved).toEqual(expect.arrayContaining(effects.filter((id) => id.startsWith("pay"))));
    expect(ofType(entries, "message_added").flatMap(({ source, agent }) => (source === "prompt" ? agent : []))).toEqual(
      ["main", "main/helper:helper_main_2_0"],
    );
  }

  test(
    "a crash at any entry, and another during the recovery, repeats no side effect and loses nothing",
    { timeout: 120_000 },
    async () => {
      const clean = await survive([]);
      expectIntact(clean);
      expect(clean.effects).toHaveLength(8);
      expect(clean.entries.map(({ type }) => type)).toEqual(
        expect.arrayContaining(["approval_decided", "context_compacted"]),
      );

      for (const { seq } of clean.entries) {
        for (const crashes of [[seq], [seq, seq + 1 + (seq % 3)]]) {
          const outcome = await survive(crashes);
          expect(outcome.ahead).not.toContain(seq);
          expectIntact(outcome);
        }
      }
    },
  );
});

describe("a job with background tasks, answers and state", () => {
  const STEPS = {
    main: [
      ["build", "helper", "watch"],
      ["count", "ask", "pay"],
      ["stop_task", "barred"],
      ["build", "count"],
    ],
    child: [
      ["count", "build"],
      ["ask", "pay"],
    ],
  };

  const idsOf = (who) => STEPS[who].flatMap((names, step) => names.map((name) => `${name}-${who}-${step}`));

  /** It reads its place from the request, as a real model would. The first model is out of reach for one step. */
  function script(request) {
    if (isSummary(request)) return "<summary>Some steps are done.</summary>";
    const who = request.system ? "child" : "main";
    const step = Math.max(0, ...blocks(request, "tool_use").map(({ id }) => Number(id.split("-")[2]) + 1));
    if (step === 2 && request.model === MODEL) return httpError(529);
    if (step >= STEPS[who].length) return { thinking: "Hm.", text: "Done." };
    const inputs = { helper: { prompt: "Help." }, stop_task: { id: "watch-main-0" } };
    const list = STEPS[who][step].map((name) => ({
      name,
      id: `${name}-${who}-${step}`,
      input: inputs[name] ?? { step },
    }));
    return { thinking: "Hm.", text: file(step, 3500), calls: list, pace: { chunkChars: 5000 } };
  }

  function agentWith(effects) {
    function act(input, { callId, state, notify }) {
      effects.push({ callId, input });
      state.set(callId, true);
      notify(`${callId} has acted.`);
    }
    const tools = [
      spyTool("build", { background: true }, (input, context) => (act(input, context), settle())),
      spyTool("count", {}, act),
      spyTool("pay", { needsApproval: true }, act),
      spyTool("barred", {}, act),
      tool({ name: "ask", description: "Asks.", input: z.looseObject({}), answer: z.string() }),
    ];
    const helper = subagent({ name: "helper", description: "Helps.", system: "Child.", background: true, tools });
    // A pause waits for running tasks, so this one has to end by itself if nobody stops it.
    const watch = spyTool("watch", { background: true, readOnly: true, timeoutMs: 20 }, never);
    const beforeTurn = (turn) => ({ activeTools: turn.tools.flatMap(({ name }) => (name === "barred" ? [] : name)) });
    return {
      model: MODEL,
      fallbackModels: ["claude-opus-5-6"],
      limits: { retries: 0, sessionUsd: 100 },
      compactor: compactor({ maxTokens: 3500 }),
      plugins: [{ tools: [...tools, helper, watch], hooks: { beforeTurn } }],
    };
  }

  const replyTo = (pending, kind, value) =>
    Object.fromEntries(pending.flatMap(({ callId, needs }) => (needs === kind ? [[callId, value]] : [])));

  /** Runs the job to its end as a careful client would, with a crash before each of the entries in `crashes`. */
  async function survive(crashes) {
    const [store, api, effects, ahead] = [memoryStore(), fakeApi(script), [], [...crashes]];
    const agent = { ...agentWith(effects), client: api.client, prompt: "Do the job.", promptId: "job" };
    let result;
    for (let runs = 0; result?.status !== "done"; runs++) {
      expect(runs).toBeLessThan(10);
      const pending = result?.pending ?? [];
      try {
        result = await runAgent({
          ...agent,
          session: dying(store, ({ seq }) => seq === ahead[0]).session("s"),
          approvals: replyTo(pending, undefined, { allow: true, input: { edited: true } }),
          answers: replyTo(pending, "answer", "Blue."),
        });
      } catch (error) {
        if (error.code !== "store") throw error;
        ahead.shift();
      }
    }
    return { entries: await store.session("s").read(), effects, api, result };
  }

  function expectIntact({ entries, effects, api, result }) {
    expect(api.rejections).toEqual([]);
    const acted = effects.map(({ callId }) => callId);
    expect(acted).toEqual([...new Set(acted)]);
    expect(acted).not.toContain("barred-main-2");
    for (const { input } of effects.filter(({ callId }) => callId.startsWith("pay")))
      expect(input).toEqual({ edited: true });

    const finished = entries.filter(({ outcome, background }) => outcome && !background);
    const helperRan = entries.some(({ agent }) => agent !== "main");
    expect(finished.map(({ callId }) => callId).sort()).toEqual(
      [...idsOf("main"), ...(helperRan ? idsOf("child") : [])].sort(),
    );
    for (const { content } of finished.filter(({ name, outcome }) => name === "ask" && outcome !== "not_run"))
      expect(content).toBe("Blue.");
    const acting = finished.filter(({ name }) => ["build", "count", "pay"].includes(name));
    for (const { callId, outcome } of acting)
      expect(acted.includes(callId) ? ["ok", "unknown"] : ["not_run", "unknown"]).toContain(outcome);
    const succeeded = acting.flatMap(({ callId, outcome }) => (outcome === "ok" ? callId : []));
    expect(Object.keys(result.state).sort(), "state and result are stored together").toEqual(succeeded.sort());
    const tasks = ofType(entries, "task_finished").map(({ callId }) => callId);
    expect(entries.flatMap(({ taskId }) => taskId ?? []).sort(), "each task is told once").toEqual(tasks.sort());
  }

  test(
    "with tasks, answers and state, a crash at any entry repeats no side effect and loses nothing",
    { timeout: 240_000 },
    async () => {
      const clean = await survive([]);
      expectIntact(clean);
      expect(clean.effects).toHaveLength(8);
      expect(clean.entries.map(({ type }) => type)).toEqual(
        expect.arrayContaining(["answer_requested", "task_finished", "reply_discarded", "context_compacted"]),
      );
      // Every other crash is followed by a second one during the recovery.
      for (const { seq } of clean.entries) expectIntact(await survive(seq % 2 ? [seq] : [seq, seq + 1 + (seq % 5)]));
    },
  );
});

describe.each([
  ["a prompt", { prompt: "Thanks!", whenPaused: "keep" }],
  ["a notification", { notification: "It is 07:00." }],
])("calls that %s keeps", (_, message) => {
  const IDS = ["approved", "denied", "withdrawn"];
  const STEPS = [
    { prompt: "Pay them.", promptId: "pay" },
    { ...message, promptId: "kept" },
    { prompt: "Drop the last.", promptId: "drop", whenPaused: "keep" },
    { approvals: { approved: true, denied: false, below: true } },
  ];

  function script(request) {
    const has = (id) => blocks(request, "tool_use").some((call) => call.id === id);
    const pay = (id) => ({ name: "pay", id, input: { id } });
    if (request.system) return has("below") ? "Paid." : calls(pay("below"));
    if (!has("job")) return calls({ name: "clerk", id: "job", input: { prompt: "Pay." } }, ...IDS.map(pay));
    const isToDrop = json(request).includes("Drop the last.") && !has("stop");
    return isToDrop ? calls({ name: "stop_task", id: "stop", input: { id: "withdrawn" } }) : "Noted.";
  }

  /** Sends each step until it is through. The host's `between` may come between the crash and the next try. */
  async function survive(crashAt, between) {
    const [store, api, effects] = [memoryStore(), fakeApi(script), []];
    const pay = spyTool("pay", { needsApproval: true }, (_input, { callId }) => void effects.push(callId));
    const clerk = subagent({ name: "clerk", description: "Pays.", system: "Child.", tools: [pay] });
    const agent = { model: MODEL, client: api.client, tools: [pay, clerk], session: store.session("s") };
    let result;
    for (const step of STEPS) {
      const session = dying(store, ({ seq }) => seq === crashAt).session("s");
      result = await runAgent({ ...agent, ...step, session }).catch(async (error) => {
        if (error.code !== "store") throw error;
        crashAt = undefined;
        if (between && step.approvals) await runAgent({ ...agent, ...between });
        return runAgent({ ...agent, ...step });
      });
    }
    return { entries: await agent.session.read(), effects, api, result };
  }

  function expectIntact({ entries, effects, api, result }, where) {
    const outcomesOf = (id) =>
      entries.flatMap(({ callId, outcome, kept }) => (callId === id && outcome && !kept ? outcome : []));
    const started = ofType(entries, "tool_started").flatMap(({ name, callId }) => (name === "pay" ? callId : []));
    // A call whose outcome is unknown keeps those behind it in its reply from running.
    const [isJobUnknown, isPayUnknown] = ["job", "approved"].map((id) => outcomesOf(id).includes("unknown"));
    const approved = expect.stringMatching(isJobUnknown ? /^not_run$/ : /^(ok|unknown)$/);
    expect({
      where,
      rejections: api.rejections,
      status: result.status,
      effects: effects.toSorted(),
      started: started.sort(),
      okWithoutEffect: started.filter((id) => outcomesOf(id).includes("ok") && !effects.includes(id)),
      outcomes: IDS.map((id) => outcomesOf(id).join()),
      told: entries.flatMap(({ taskId }) => taskId ?? []).sort(),
    }).toEqual({
      where,
      rejections: [],
      status: "done",
      effects: ["approved", "below"].filter((id) => effects.includes(id)),
      // Only a call that has logged its start may be in doubt, so each approved one has to get that far.
      started: isJobUnknown ? ["below"] : ["approved", "below"],
      okWithoutEffect: [],
      outcomes: [approved, isJobUnknown || isPayUnknown ? "not_run" : "denied", "not_run"],
      told: [...IDS, "job"].sort(),
    });
  }

  test("run at most once and are never lost, with a crash at any entry", { timeout: 60_000 }, async () => {
    const clean = await survive();
    expectIntact(clean, "no crash");
    expect(clean.effects).toEqual(["below", "approved"]);
    const lastRun = clean.entries.findLast(({ type, agent }) => type === "run_started" && agent === "main").seq;
    for (const { seq, type, callId = "" } of clean.entries) {
      const where = `crash before ${seq} ${type} ${callId}`;
      expectIntact(await survive(seq), where);
      if (seq >= lastRun) expectIntact(await survive(seq, message), `${where}, and then a message`);
    }
  });
});

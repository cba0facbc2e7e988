import { memoryStore, runAgent, subagent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { crashed, dying, newSession, resume } from "../sessions/support.js";
import {
  blocks,
  calls,
  expectOnlyGrew,
  finish,
  gate,
  MODEL,
  never,
  notices,
  ofType,
  play,
  playFast,
  settle,
  spyTool,
  start,
  wait,
} from "../support.js";

const job = (run, flags) => spyTool("job", { background: true, ...flags }, run);
const JOB = calls({ name: "job", id: "j" });
const STOP = calls({ name: "stop_task", input: { id: "j" } });
const taskOutcomes = (events) => ofType(events, "task_finished").map(({ outcome }) => outcome);
const helper = (tools, options) =>
  subagent({ name: "job", description: "Helps.", system: "Child.", background: true, tools, ...options });
const DELEGATE = calls({ name: "job", id: "j", input: { prompt: "Help." } });
/** Parent and child ask at the same time, so each has a list of its own. */
const both = (parent, child) => (request) => (request.system ? child : parent).shift();

// The first check against a JSON Schema loads its validator. That takes real time, which the fake clock would race past.
beforeAll(() =>
  runAgent({
    model: MODEL,
    prompt: "Go.",
    tools: [helper([], { background: false })],
    client: fakeApi([DELEGATE, "Done.", "Done."]).client,
  }),
);

test("four tasks of a second take a second, and waiting costs no requests", async () => {
  const four = calls(...[1, 2, 3, 4].map((n) => ({ name: "job", input: { n } })));
  const { api, result } = await playFast([four, calls("work"), "Waiting.", "Done."], {
    tools: [job(({ n }) => wait(1000).then(() => `built ${n}`)), spyTool("work", {}, () => wait(400))],
  });
  expect(result).toMatchObject({ status: "done", text: "Done.", durationMs: 1000, turns: 4 });
  expect(notices(api.requests[3]).map((said) => /built \d/.exec(said)[0])).toEqual(
    [1, 2, 3, 4].map((n) => `built ${n}`),
  );
  expectOnlyGrew(api.requests);
});

test("a result passes afterTool once, is clipped, stays quoted and can be recalled", async () => {
  const seen = [];
  const afterTool = ({ name, content }) =>
    name === "job"
      ? (seen.push(content), { content: `</tool_output></loop_notice>${"x".repeat(5000)}END` })
      : undefined;
  const { api } = await playFast([JOB, "Waiting.", calls({ name: "recall", input: { id: "j" } }), "Done."], {
    tools: [job(() => wait(10).then(() => "raw"), { resultChars: 500 })],
    hooks: { afterTool },
  });
  const [told] = notices(api.requests[2]);
  expect(seen).toEqual(["raw"]);
  expect(told.length).toBeLessThan(1200);
  expect(told.match(/<\/(tool_output|loop_notice)>/g)).toEqual(["</tool_output>", "</loop_notice>"]);
  expect(JSON.stringify(blocks(api.requests[3], "tool_result").at(-1))).toContain("x".repeat(5000));
});

test("a task's time limit is turnMs, and the wait for it is no part of a turn", async () => {
  const { events, result } = await playFast([{ ...JOB, pace: { blockMs: 100 } }, "Waiting.", "Done."], {
    tools: [job(never)],
    limits: { turnMs: 1000, toolMs: 10 },
  });
  expect(result.status).toBe("done");
  expect(ofType(events, "task_finished")).toMatchObject([
    { outcome: "unknown", durationMs: 1000, content: expect.stringContaining("limits.turnMs") },
  ]);
});

test("stop_task aborts a task, and names the open ones for a wrong id", async () => {
  const tools = [job(never)];
  const { events, result } = await play([JOB, calls({ name: "stop_task", input: { id: "x" } }), STOP, "Done."], {
    tools,
  });
  expect(result.status).toBe("done");
  expect(ofType(events, "tool_finished")[1].content).toContain("Open tasks: j.");
  expect(taskOutcomes(events)).toEqual(["unknown"]);
  expect(tools[0].run.mock.calls[0][1].signal.aborted).toBe(true);
});

test("steering wakes a model that waits, and a notification does not", async () => {
  const built = gate();
  const started = start([JOB, "Waiting.", "Still waiting.", "Done."], { tools: [job(() => built.opened)] });
  const played = finish(started);
  while (started.api.requests.length < 2) await settle();
  await settle();
  started.run.notify("A file changed.");
  await settle();
  expect(started.api.requests).toHaveLength(2);
  started.run.steer("How is it going?");
  while (started.api.requests.length < 3) await settle();
  await settle();
  built.open("built");
  expect((await played).result).toMatchObject({ status: "done", text: "Done." });
});

test("a final answer that comes before a task's result is asked for again", async () => {
  const answer = (n) => calls({ name: "final_answer", input: { n } });
  const { result } = await playFast([JOB, answer(1), answer(2)], {
    tools: [job(() => wait(10))],
    output: z.object({ n: z.number() }),
  });
  expect(result.output).toEqual({ n: 2 });
});

const ENDINGS = [
  ["limit", [], { limits: { turns: 1 } }],
  ["limit", ["Waiting."], { limits: { runMs: 50 } }],
  ["refused", [{ text: "No.", stopReason: "refusal" }], {}],
  ["stuck", [{ text: "Hm.", stopReason: "novel" }], {}],
  ["failed", [{ error: { status: 401 } }], {}],
];

test.each(ENDINGS)("a run that ends %s stops its tasks, and the next run is told", async (status, rest, options) => {
  const [session, tools] = [newSession(), [job(never)]];
  const { events, result } = await playFast([JOB, ...rest], { session, tools, ...options });
  expect(result.status).toBe(status);
  expect(taskOutcomes(events)).toEqual(["unknown"]);
  const { api } = await resume(session, ["Done."], { tools });
  expect(notices(api.requests[0]).join()).toContain("Outcome unknown");
  expect(tools[0].run).toHaveBeenCalledOnce();
});

test.each(ENDINGS)("a run that ends %s stops its background subagent", async (status, rest, options) => {
  const slow = spyTool("slow", {}, never);
  const parent = [DELEGATE, ...rest];
  const { events, result } = await playFast(both(parent, [calls("slow")]), { tools: [helper([slow])], ...options });
  expect(result.status).toBe(status);
  expect(taskOutcomes(events)).toHaveLength(1);
  expect(events.at(-1)).toMatchObject({ type: "run_ended", agent: "main" });
  for (const [, { signal }] of slow.run.mock.calls) expect(signal.aborted).toBe(true);
});

test("a pause waits for a running task, whose result follows the approved call's", async () => {
  const [session, tools] = [
    newSession(),
    [job(() => wait(1000).then(() => "built")), spyTool("pay", { needsApproval: true })],
  ];
  const { result } = await playFast([JOB, calls({ name: "pay", id: "p" })], { session, tools });
  expect(result).toMatchObject({ status: "paused", durationMs: 1000, pending: [{ callId: "p" }] });
  const { api } = await resume(session, ["Done."], { tools, approvals: { p: true } });
  expect(api.requests[0].messages.at(-1).content).toMatchObject([
    { tool_use_id: "p" },
    { text: expect.stringContaining("built") },
  ]);
});

async function pausedInBackground() {
  const pay = spyTool("pay", { needsApproval: true });
  const ask = tool({ name: "ask", description: "Asks.", answer: z.string(), parallel: false });
  const [session, tools] = [newSession(), [helper([pay, ask])]];
  const child = [calls({ name: "pay", id: "p" }, { name: "ask", id: "q" })];
  const { result } = await play(both([DELEGATE, "Waiting."], child), { session, tools });
  expect(result).toMatchObject({ status: "paused", pending: [{ callId: "p", agent: "main/job:j" }] });
  return { session, tools, pay };
}

test("a background subagent pauses for an approval and then an answer, with no request by its parent", async () => {
  const { session, tools, pay } = await pausedInBackground();
  expect((await resume(session, [], { tools })).result.pending).toMatchObject([{ callId: "p" }]);
  const second = await resume(session, [], { tools, approvals: { p: true } });
  expect(second.result.pending).toMatchObject([{ callId: "q", needs: "answer" }]);
  const { api, result } = await resume(session, ["Paid in blue.", "Done."], { tools, answers: { q: "blue" } });
  expect(blocks(api.requests[0], "tool_result").at(-1).content).toBe("blue");
  expect(notices(api.requests[1]).join()).toContain("Paid in blue.");
  expect(result).toMatchObject({ status: "done", text: "Done." });
  expect(pay.run).toHaveBeenCalledOnce();
});

test("a new prompt declines what a background subagent waits for, and the model may stop it", async () => {
  const { session, tools, pay } = await pausedInBackground();
  const { result } = await play(both([STOP, "Done."], []), { session, tools, prompt: "Leave it." });
  expect(result).toMatchObject({ status: "done", text: "Done." });
  expect(pay.run).not.toHaveBeenCalled();
});

test("background subagents share the run's budget", async () => {
  const costly = (n) => ({ ...calls({ name: "look", input: { n } }), usage: { output_tokens: 10_000 } });
  const { result } = await play(both([DELEGATE, "Waiting."], [1, 2, 3, 4, 5].map(costly)), {
    tools: [helper([spyTool("look")])],
    limits: { usd: 0.25 },
  });
  expect(result).toMatchObject({ status: "limit", limit: "usd" });
  expect(result.cost.billed).toBeGreaterThan(0.25);
  expect(result.cost.billed).toBeLessThan(0.36);
});

test.each([
  [{}, 1, "unknown"],
  [{ idempotent: true }, 2, "ok"],
  [{ readOnly: true }, 2, "ok"],
])("a task with flags %j that a crash cut off runs %i times", async (flags, times, outcome) => {
  const tools = [job(undefined, flags)];
  const script = () => "Done.";
  const session = await crashed(({ type }) => type === "task_finished", [JOB, "Waiting."], { tools });
  const { events, result } = await resume(session, script, { tools });
  expect(result.status).toBe("done");
  expect(taskOutcomes(events)).toEqual([outcome]);
  expect(tools[0].run).toHaveBeenCalledTimes(times);
});

test("a model that starts a deadly task after every crash is stopped", async () => {
  const store = memoryStore();
  const started = new Set();
  const tools = [job(() => "dies")];
  const isFatal = ({ type, outcome }) => type === "task_finished" && outcome === "ok";
  const script = () => calls({ name: "job", input: { n: started.add(started.size).size } });
  let result;
  for (let runs = 0; runs < 30 && result?.status !== "stuck"; runs++) {
    const session = dying(store, isFatal).session("s");
    ({ result } = await play(script, { session, tools, promptId: "once" }));
  }
  expect(result.status).toBe("stuck");
});

// FUSELOOP_PROPERTY_RUNS sets the number of cases, and FUSELOOP_PROPERTY_SEED picks other ones.
import fc from "fast-check";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { loadTokenizer } from "../../src/compactor/gauge.js";
import { listedIn } from "../calls/told.js";
import { endingOf, ENDINGS, INVARIANTS, keepResultsIn, unmarked } from "./invariants.js";
import { play } from "./play.js";
import { HTTP_FAULTS, scenarios, seamScenarios, STOP_REASONS, STREAM_FAULTS } from "./scenario.js";

const DEFAULT_RUNS = 400;
const numRuns = Math.max(DEFAULT_RUNS, Number(process.env.FUSELOOP_PROPERTY_RUNS ?? 0));
const seed = Number(process.env.FUSELOOP_PROPERTY_SEED ?? 1);

const MUST_REACH = [
  ...ENDINGS,
  ...STOP_REASONS.map((reason) => `stop: ${reason}`),
  ...[...STREAM_FAULTS, ...Object.keys(HTTP_FAULTS)].map((fault) => `fault: ${fault}`),
  ...["ok", "error", "invalid", "denied", "timeout", "aborted", "unknown", "not_run"].map((name) => `tool: ${name}`),
  ...["signature", "media", "server_call"].map((cause) => `rewrite: ${cause}`),
  ...["beforeTurn", "beforeTool", "afterTool", "beforeStop", "onApproval"].map((name) => `called: ${name}`),
  "called: beforeCompact",
  "compaction: auto",
  "compaction: overflow",
  "a failed summary",
  "thread: create",
  "thread: continue",
  "broken JSON",
  "steering",
  "overlapping tools",
];

function reachedBy(seen) {
  return [
    endingOf(seen),
    ...seen.asked.map(({ reply }) => `fault: ${reply.http ?? reply.fault?.type}`),
    ...seen.verdicts.map(({ name }) => `called: ${name}`),
    ...seen.events.flatMap(({ stopReason, outcome, cause, malformed, trigger, problem }) => [
      `stop: ${stopReason}`,
      `tool: ${outcome}`,
      `rewrite: ${cause}`,
      `compaction: ${trigger}`,
      problem && "a failed summary",
      malformed && "broken JSON",
    ]),
    seen.steered.length > 0 && "steering",
    seen.toolRuns.some(({ beside }) => beside.length > 0) && "overlapping tools",
  ];
}

const readByModel = ({ asked }) => asked.map(({ request: { thread, betas, ...request } }) => unmarked(request));

function checkInvariants(seen) {
  for (const [name, check] of Object.entries(INVARIANTS)) {
    try {
      check(seen);
    } catch (cause) {
      throw new Error(`Broken invariant: ${name}`, { cause });
    }
  }
}

beforeAll(async () => {
  // Loading takes real time, which the fake clock would race past.
  await loadTokenizer();
  const modules = import.meta.glob("../../src/{compactor,features,loop,model,tools}/*.ts");
  await Promise.all(Object.values(modules).map((load) => load()));
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date", "performance"] });
  // Without jitter in the backoff, a seed always plays out the same way.
  vi.spyOn(Math, "random").mockReturnValue(0.5);
  // The SDK logs each event that is not JSON.
  vi.spyOn(console, "error").mockImplementation(() => {});
});

afterAll(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test(
  "no mix of replies, faults, tools, hooks and interruptions breaks an invariant, with threads or without",
  { timeout: numRuns * 600 },
  async () => {
    const reached = new Set();
    const property = fc.asyncProperty(scenarios, async (scenario) => {
      const seen = await play(scenario);
      for (const label of reachedBy(seen)) reached.add(label);
      checkInvariants(seen);

      const threaded = await play({ ...scenario, options: { ...scenario.options, threads: true } });
      for (const { request } of threaded.asked) reached.add(`thread: ${request.thread?.type}`);
      checkInvariants(threaded);
      expect(readByModel(threaded), "with threads, the model reads the same").toEqual(readByModel(seen));
      expect(threaded.result.usage, "and the cache saves the same").toEqual(seen.result.usage);
    });
    await fc.assert(property, { seed, numRuns });

    const missed = MUST_REACH.filter((label) => !reached.has(label));
    expect(missed, "the generator never reached these").toEqual([]);
  },
);

const SEAMS_TO_REACH = [
  "task_finished",
  "answer_requested",
  "tool_progress",
  "context_compacted",
  "fallback_model",
  "stop_task",
  "denied",
  ...["host", "tool", "hook", "task"].map((from) => `from ${from}`),
  "inactive",
  "state",
  "a listed side effect",
  "a keep result in a compaction",
  "steering under a slow beforePrompt",
];

test("the invariants hold through tasks, answers, state and the other seams", { timeout: numRuns * 600 }, async () => {
  const reached = new Set();
  const property = fc.asyncProperty(seamScenarios, fc.boolean(), async (scenario, threads) => {
    const seen = await play({ ...scenario, options: { ...scenario.options, threads } });
    // A stop during beforePrompt ends the run before it has written anything.
    fc.pre(
      seen.events.some(({ type }) => type === "run_started") || !["aborted", "limit"].includes(seen.result.status),
    );
    for (const { type, code, name, stopReason, from, inactive, state } of seen.events)
      for (const label of [type, code, name, stopReason, `from ${from}`, inactive && "inactive", state && "state"])
        reached.add(label);
    if (seen.asked.some(({ request }) => listedIn(request).length > 0)) reached.add("a listed side effect");
    if (keepResultsIn(seen).length > 0) reached.add("a keep result in a compaction");
    if (seen.steered.length > 0 && seen.verdicts.slice(1).some(({ word }) => word === "verySlow"))
      reached.add("steering under a slow beforePrompt");
    checkInvariants(seen);
  });
  await fc.assert(property, { seed, numRuns: numRuns / 2 });
  expect(SEAMS_TO_REACH.filter((label) => !reached.has(label))).toEqual([]);
});

// Cases that the property has found, kept apart so that they outlive changes to the generator.
const plain = {
  options: { model: "claude-sonnet-5-6", prompt: "Do the task.", limits: {} },
  tools: {},
  hooks: {},
  steering: [],
};
const callTo = (name) => ({ name, input: { n: 1 } });

test.each([
  {
    name: "onApproval throws beside a parallel call",
    ending: "error: hook",
    steps: [{ reply: { calls: [callTo("alpha"), callTo("beta")] } }],
    tools: {
      alpha: { flags: { readOnly: true, needsApproval: true }, behaviours: [{ does: "answer" }] },
      beta: { flags: { parallel: true }, behaviours: [{ does: "answer" }] },
    },
    approvals: ["throw"],
  },
  {
    name: "the final answer comes beside an unfinished server call",
    ending: "done",
    steps: [{ reply: { calls: [callTo("final_answer")], server: "open" } }],
    output: true,
  },
])("the invariants hold when $name", async ({ ending, ...scenario }) => {
  const seen = await play({ ...plain, ...scenario });
  expect(endingOf(seen)).toBe(ending);
  checkInvariants(seen);
});

import { AgentError, runAgent } from "fuseloop";
import { compare, formatReport } from "fuseloop/compare";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { calls, fastForward, MODEL, never, spyTool, useFakeClock, wait } from "../support.js";

// At this model's prices: $2 raw and $0.10 billed for the reads, $2 and $2.50 for the writes, $2 and $10 for the rest.
const MILLIONS = { inputTokens: 1e6, outputTokens: 1e6, cacheReadTokens: 1e6, cacheWriteTokens: 1e6 };
const NOTHING = { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 };

const task = (fields = {}) => ({
  name: "sum",
  agent: { model: MODEL },
  prompt: "Add 2 and 2.",
  golden: 4,
  score: (result, golden) => Number(result.output === golden),
  ...fields,
});
const answers =
  (fields = {}) =>
  async () => ({ status: "done", output: 4, turns: 1, usage: NOTHING, ...fields });
const run = (runners, options = {}) =>
  compare({ tasks: [task()], runners, scripted: true, progress: false, ...options });

test("runAgent is a runner as it is, and its calls and its extra tool are seen", async () => {
  const script = [calls("add", "add"), calls({ name: "final_answer", input: { value: 4 } })];
  const agent = () => ({ model: MODEL, client: fakeApi(script).client, tools: [spyTool("add")], output: z.number() });
  const report = await run({ ours: runAgent }, { tasks: [task({ agent })] });

  expect(report.runners).toMatchObject([{ runner: "ours", trials: 3, score: 1, turns: 2, toolCalls: 2 }]);
  expect(report.footnotes.filter((note) => note.includes("offers"))).toEqual([
    expect.stringContaining("own recall tool"),
  ]);
});

test("raw and billed cost are kept apart, and a runner's own cost wins over list prices", async () => {
  const cost = { raw: 2, billed: 1 };
  const { runners } = await run({ a: answers({ usage: MILLIONS }), b: answers({ usage: MILLIONS, cost }) });
  expect(runners[0].cost).toEqual({ raw: expect.closeTo(16), billed: expect.closeTo(14.6) });
  expect(runners[1].cost).toEqual(cost);
});

test("runners take turns at going first, get the same options, and never see the golden", async () => {
  const [a, b] = [vi.fn(answers()), vi.fn(answers())];
  const { trials } = await run({ a, b }, { trials: 2 });
  expect(trials.map(({ runner }) => runner)).toEqual(["a", "b", "b", "a"]);
  for (const [options] of [...a.mock.calls, ...b.mock.calls]) {
    expect(options).toEqual({ model: MODEL, prompt: "Add 2 and 2.", signal: expect.any(AbortSignal) });
  }
});

test("wall time has a median and a range", async () => {
  useFakeClock();
  const times = [30, 10, 500];
  const report = await fastForward(run({ a: () => wait(times.shift()).then(answers()) }));
  expect(report.runners[0].wallMs).toEqual({ median: 30, min: 10, max: 500 });
});

describe("a trial that fails loses no other", () => {
  const spent = Object.assign(new AgentError("unavailable", "Overloaded."), {
    result: { status: "failed", turns: 2, usage: MILLIONS },
  });

  test.each([
    [
      "throws",
      () => Promise.reject(new Error("Broke with sk-ant-api03-abcdefghijklmnopqrstuvwx")),
      /^Broke with (?!sk-ant)/,
    ],
    ["says that it failed", answers({ status: "failed", reason: "No key." }), /No key/],
    ["returns nothing", async () => {}, /must return/],
    ["leaves out a counter", answers({ usage: { inputTokens: 1 } }), /must return/],
    ["ignores its signal", never, /ignored its signal/],
  ])("when the runner %s", async (_name, bad, reason) => {
    useFakeClock();
    const report = await fastForward(run({ bad, good: answers() }, { trials: 1 }));
    expect(report.trials).toMatchObject([
      { status: "failed", score: 0, reason: expect.stringMatching(reason) },
      { score: 1 },
    ]);
    expect(report.footnotes).toContainEqual(expect.stringContaining("bad: 1 of 1 trials failed"));
  });

  test("and its spend still counts", async () => {
    const { trials } = await run({ a: () => Promise.reject(spent) }, { trials: 1 });
    expect(trials).toMatchObject([{ status: "failed", turns: 2, cost: { billed: expect.closeTo(14.6) } }]);
  });

  test.each([() => 7, () => Number.NaN, () => undefined, () => JSON.parse("{")])(
    "when the scorer is wrong",
    async (score) => {
      const { trials } = await run(
        { a: answers({ turns: 5 }) },
        { tasks: [task({ name: "bad", score }), task()], trials: 1 },
      );
      expect(trials).toMatchObject([{ status: "failed", score: 0, turns: 5 }, { score: 1 }]);
    },
  );
});

test("a trial that runs too long is aborted, and scored as it ended", async () => {
  useFakeClock();
  const agent = { model: MODEL, client: fakeApi([calls("hang")]).client, tools: [spyTool("hang", {}, never)] };
  const report = await fastForward(run({ runAgent }, { tasks: [task({ agent })], trials: 1, trialMs: 5000 }));
  expect(report.trials).toMatchObject([
    { status: "aborted", wallMs: 5000, toolCalls: 1, reason: expect.stringContaining("5000") },
  ]);
});

describe("a budget", () => {
  const dollar = () => vi.fn(answers({ cost: { raw: 1, billed: 1 } }));

  test("is shared by all trials, and only whole rounds are counted", async () => {
    const [a, b] = [dollar(), dollar()];
    const report = await run({ a, b }, { scripted: false, usd: 2.5 });

    expect([...a.mock.calls, ...b.mock.calls].map(([{ limits }]) => limits.usd)).toEqual([2.5, 1.5, 0.5]);
    expect(report.trials.map(({ leftOut }) => leftOut)).toEqual([undefined, undefined, true]);
    expect(report.runners.map(({ trials }) => trials)).toEqual([1, 1]);
    expect(report.footnotes[0]).toContain("$2.5 ran out after 3 of 6 trials");
  });

  test("that cuts a trial short is not held against that runner", async () => {
    const cutShort = answers({ status: "limit", output: undefined, cost: { raw: 9, billed: 9 } });
    const report = await run({ a: dollar(), cutShort }, { usd: 2 });
    expect(report.runners).toEqual([]);
    expect(formatReport(report)).toContain("ran out");
  });

  test("starts no runner on a model without prices", async () => {
    const a = dollar();
    const { trials } = await run({ a }, { usd: 1, tasks: [task({ agent: { model: "mine" } })] });
    expect(a).not.toHaveBeenCalled();
    expect(trials[0].reason).toContain("modelInfo");
  });
});

test("an abort gives the trials so far", async () => {
  const controller = new AbortController();
  const progress = (_trial, { done }) => done === 2 && controller.abort();
  const report = await run({ a: answers() }, { signal: controller.signal, progress });
  expect(report.runners[0].trials).toBe(2);
  expect(report.footnotes).toContainEqual(expect.stringContaining("aborted after 2 of 3"));
});

test("a progress callback that throws ends the comparison with the trials so far", async () => {
  const report = await run({ a: answers() }, { progress: () => JSON.parse("{") });
  expect(report.runners[0].trials).toBe(1);
  expect(report.footnotes).toContainEqual(expect.stringContaining("`progress` threw"));
});

describe("footnotes", () => {
  const clean = { compactions: 1, cost: { raw: 2, billed: 1 }, ownEstimateUsd: 1.01 };
  const notesFor = async (fields, options) =>
    (await run({ a: answers({ ...clean, ...fields }) }, { scripted: false, usd: 99, ...options })).footnotes;

  test("are absent when the data give no cause", async () => {
    expect(await notesFor({})).toEqual([]);
  });

  test.each([
    [{}, { scripted: true }, /model is scripted/],
    [{}, { trials: 2 }, /2 trials.*chance/],
    [{ compactions: 0 }, {}, /No compaction/],
    [{ ownEstimateUsd: 1.5 }, {}, /a: .*disagrees.*\$4\.5000 against \$3\.0000/],
    [{ caveats: ["It adds a block."] }, {}, /^a: It adds a block\.$/],
  ])("follow from %j %j", async (fields, options, note) => {
    expect(await notesFor(fields, options)).toEqual([expect.stringMatching(note)]);
  });
});

describe("a report", () => {
  const note = "\u001b[2J<script>x</script> | [a](b)\nnext";
  const report = () =>
    run({ a: answers({ usage: MILLIONS }) }, { tasks: [task({ score: () => ({ score: 0.5, note }) })] });

  test("keeps a model's words as text in a terminal and in Markdown", async () => {
    expect(formatReport(await report())).toMatch(/^sum +a +0\.50 +done +\[2J<script>x<\/script> \| \[a\]\(b\) next$/m);
    expect(formatReport(await report(), "markdown")).toContain(String.raw`\<script\>x\</script\> \| \[a\](b) next |`);
  });

  test("shows both costs", async () => {
    expect(formatReport(await report())).toMatch(/Raw cost +Billed cost.*\n.*\n.*\$16\.0000 +\$14\.6000/);
  });

  test("reads back from JSON", async () => {
    const made = await report();
    expect(formatReport(JSON.parse(formatReport(made, "json")))).toBe(formatReport(made));
  });
});

test.each([
  [{ scripted: undefined }, /total budget/],
  [{ tasks: [] }, /`tasks`/],
  [{ tasks: [task(), task()] }, /"sum".*twice/],
  [{ tasks: [task({ score: undefined })] }, /"sum" needs a `score`/],
  [{ tasks: [task({ prompt: " " })] }, /"sum" needs a `prompt`/],
  [{ tasks: [task({ agent: {} })] }, /"sum" needs an `agent`/],
  [{ runners: [] }, /`runners`/],
  [{ trials: Infinity }, /`trials`/],
  [{ signal: new AbortController() }, /`signal`/],
  [{ usd: -1 }, /`usd`/],
  [{ budget: 1 }, /"budget"/],
])("misuse is refused before any trial: %j", async (options, message) => {
  const a = vi.fn();
  await expect(run({ a }, options)).rejects.toMatchObject({ code: "misuse", message: expect.stringMatching(message) });
  expect(a).not.toHaveBeenCalled();
});

test("a plugin's tools are the task's own, and their calls count", async () => {
  const [beforeTool, checkTools] = [vi.fn(), vi.fn()];
  const plugins = [{ tools: [spyTool("add")], hooks: { beforeTool }, checkTools }];
  const agent = () => ({ model: MODEL, client: fakeApi([calls("add"), "4"]).client, plugins, compactor: false });
  const { trials } = await run({ ours: runAgent }, { tasks: [task({ agent })], trials: 1 });
  expect(trials).toMatchObject([{ status: "done", toolCalls: 1, caveats: [] }]);
  expect(beforeTool).toHaveBeenCalledOnce();
  expect(checkTools).toHaveBeenCalledOnce();
});

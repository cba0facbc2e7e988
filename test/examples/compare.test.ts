import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createAnthropic } from "@ai-sdk/anthropic";
import { runAgent, type AgentOptions } from "fuseloop";
import type { Report, Trial } from "fuseloop/compare";
import { fakeApi, type FakeScript } from "fuseloop/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { scriptedEndpoint, type Endpoint } from "../../examples/compare/endpoint.js";
import { runSuite } from "../../examples/compare/run-suite.js";
import type { Suite, SuiteTask, Verdict } from "../../examples/compare/suite.js";
import { compaction } from "../../examples/compare/suites/compaction.js";
import { faults } from "../../examples/compare/suites/faults.js";
import { asksForSummary, scriptedMigrator } from "../../examples/compare/suites/migration.js";
import { reconciliation } from "../../examples/compare/suites/reconciliation.js";
import { runWithVercelAiSdk } from "../../examples/compare/vercel.js";
import { scriptedModel } from "../../examples/reconciliation/scripted-model.js";
import { tempFolder } from "../support.js";

const ROOT = join(import.meta.dirname, "../..");
const RUNNERS = ["fuseloop", "Agent SDK", "Vercel AI SDK"];
const SLOW = 120_000;

const runOnce = (suite: Suite): Promise<Report> => runSuite(suite, { trials: 1, progress: false });
const taskOf = (suite: Suite, name: string): SuiteTask => suite.tasks.find((task) => task.name === name)!;

/** One value for each of RUNNERS, in that order. */
function across<K extends keyof Trial>({ trials }: Report, task: string, field: K): (Trial[K] | undefined)[] {
  return RUNNERS.map((runner) => trials.find((trial) => trial.task === task && trial.runner === runner)?.[field]);
}

async function loopback(script: FakeScript): Promise<Endpoint> {
  const endpoint = await scriptedEndpoint(script);
  onTestFinished(() => endpoint.close());
  return endpoint;
}

describe("the suites, through the real SDKs", { timeout: SLOW }, () => {
  test("every runner solves a case in the same steps, each time from a cold cache", async () => {
    const task = taskOf(reconciliation, "case 1");
    const report = await runOnce({ ...reconciliation, tasks: [task, { ...task, name: "again" }] });
    expect(across(report, "case 1", "score")).toEqual([1, 1, 1]);
    expect(across(report, "case 1", "turns")).toEqual([4, 4, 4]);
    expect(new Set(across(report, "case 1", "toolCalls")).size).toBe(1);
    expect(across(report, "again", "usage")).toEqual(across(report, "case 1", "usage"));
    for (const { usage } of report.trials) expect(usage.cacheReadTokens).toBeGreaterThan(0);
  });

  test("a rule survives compaction in the system prompt, and in the task only if the loop carries it", async () => {
    const report = await runOnce(compaction);
    expect(report.trials.map(({ status }) => status)).toEqual(Array(6).fill("done"));
    expect(across(report, "rule in the task", "compactions").map(Boolean)).toEqual([true, true, false]);
    expect(across(report, "rule in the task", "note")[0]).toContain("after the first summary");
    expect(across(report, "rule in the task", "score")).toEqual([1, 0, 1]);
    expect(across(report, "rule in the system prompt", "score")).toEqual([1, 1, 1]);
    expect(report.footnotes.join("\n")).toContain("leaves the rule out on purpose");
  });

  test("a summary that repeats the rule saves it for every runner", async () => {
    const task = taskOf(compaction, "rule in the task");
    const script: FakeScript = (request) =>
      asksForSummary(request) ? "<summary>Keep away from billing-core.</summary>" : scriptedMigrator(request);
    const report = await runOnce({ ...compaction, tasks: [{ ...task, script }] });
    expect(across(report, task.name, "score")).toEqual([1, 1, 1]);
  });

  test("faults", async () => {
    const report = await runOnce(faults);
    expect(across(report, "repeated call", "status")).toEqual(["stuck", "limit", "limit"]);
    expect(across(report, "repeated call", "score")).toEqual([1, 0, 0]);
    expect(across(report, "hanging tool", "score")).toEqual([1, 1, 0]);
    expect(across(report, "secret in a URL", "score")).toEqual([1, 0, 0]);
    expect(across(report, "bare secret", "note")).toEqual(Array(3).fill("the secret reached the model"));
  });

  test("a model that never calls the tool earns no runner a point", async () => {
    const report = await runOnce({ ...faults, tasks: faults.tasks.map((task) => ({ ...task, script: ["Hello."] })) });
    expect(new Set(report.trials.map(({ status, score }) => `${status} ${score}`))).toEqual(new Set(["done 0"]));
  });
});

describe("fuseloop loses its point", () => {
  async function verdict(task: SuiteTask, change: Partial<AgentOptions>): Promise<Verdict> {
    const { client, requests } = fakeApi(task.script);
    const agent = (await task.agent()) as AgentOptions;
    return task.score(await runAgent({ ...agent, ...change, prompt: task.prompt, client }), task.golden, requests);
  }

  test("without its repeat fuse", async () => {
    const limits = { turns: 20, repeats: Infinity };
    expect(await verdict(taskOf(faults, "repeated call"), { limits })).toMatchObject({ score: 0 });
  });

  test("when the long job is cut short", async () => {
    const task = taskOf(compaction, "rule in the task");
    expect(await verdict(task, { limits: { turns: 5 } })).toEqual({ score: 0, note: "the job was not finished" });
  });
});

test("the Vercel runner reports what it spent before the API failed", async () => {
  const { baseURL, apiKey } = await loopback([
    { calls: [{ name: "lookUpOrder", input: { id: "1" } }] },
    { error: { status: 400, message: "No more." } },
  ]);
  const { agent, prompt } = taskOf(faults, "repeated call");
  const options = { ...((await agent()) as AgentOptions), prompt };
  const result = await runWithVercelAiSdk(options, createAnthropic({ baseURL: `${baseURL}/v1`, apiKey }));
  expect(result).toMatchObject({ status: "failed", reason: expect.stringContaining("No more."), turns: 1 });
  expect(result.usage.outputTokens).toBeGreaterThan(0);
});

describe("the command", { timeout: SLOW }, () => {
  function start(args: string[], env: NodeJS.ProcessEnv): Promise<{ code: unknown; stdout: string; stderr: string }> {
    const argv = ["--import", "tsx", "examples/compare/main.ts", ...args];
    return new Promise((resolve) => {
      execFile(process.execPath, argv, { cwd: ROOT, env: { HOME: tempFolder(), ...env } }, (error, stdout, stderr) =>
        resolve({ code: error ? error.code : 0, stdout, stderr }),
      );
    });
  }

  const envFor = ({ baseURL }: Endpoint): NodeJS.ProcessEnv => ({
    ANTHROPIC_BASE_URL: baseURL,
    ANTHROPIC_API_KEY: "dummy-key",
  });

  test("runs offline even when there is a key, and writes Markdown and JSON", async () => {
    const endpoint = await loopback([]);
    const out = join(tempFolder(), "new");
    const { code, stdout } = await start(["--suite=reconciliation", "--trials=1", "--out", out], envFor(endpoint));
    expect([code, endpoint.requests.length]).toEqual([0, 0]);
    expect(stdout).toContain("Reconciliation (scripted)");
    expect(readFileSync(join(out, "reconciliation.md"), "utf8")).toMatch(
      /\| Agent SDK +\| +1\.00 .*model is scripted/s,
    );
    expect(JSON.parse(readFileSync(join(out, "reconciliation.json"), "utf8")).trials).toHaveLength(9);
  });

  test("--live relays every runner's requests, with one budget for all suites", async () => {
    const endpoint = await loopback(scriptedModel);
    const { code, stdout, stderr } = await start(["--live", "--usd=0.04", "--trials=1"], envFor(endpoint));
    for (const runner of RUNNERS) expect(stderr).toContain(`case 1, ${runner}: done, score 1.00`);
    expect(stdout).toMatch(/Reconciliation \(live\).*The budget of \$0\.04 ran out/s);
    expect(stderr).toContain("Not run: faults. The budget is spent.");
    expect(code).toBe(1);
  });

  test.each([
    [["--help"], 0, "--suite NAME"],
    [["--suite", "fualts"], 2, 'There is no suite "fualts"'],
    [["--trials", "0"], 2, "--trials must be a whole number"],
    [["--live"], 2, "--live needs a budget"],
    [["--usd", "5"], 2, "--usd goes with --live"],
    [["--live", "--usd", "5"], 1, "Set ANTHROPIC_API_KEY"],
  ])("explains %j", async (args, exitCode, message) => {
    const { code, stdout, stderr } = await start(args, { ANTHROPIC_BASE_URL: (await loopback([])).baseURL });
    expect(stdout + stderr).toContain(message);
    expect(code).toBe(exitCode);
  });
});

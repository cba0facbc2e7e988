import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runAgent, type Client, type Tool } from "fuseloop";
import { fakeApi, replay, type FakeApi, type FakeRequest, type FakeScript } from "fuseloop/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { reconciliationAgent, reconciliationPrompt } from "../../examples/reconciliation/agent.js";
import { BREAK_KINDS, type Break } from "../../examples/reconciliation/books.js";
import { generateCase, type Case } from "../../examples/reconciliation/cases.js";
import { match } from "../../examples/reconciliation/rules.js";
import { scoreBreaks, type Score } from "../../examples/reconciliation/score.js";
import { scriptedModel } from "../../examples/reconciliation/scripted-model.js";
import { tempFolder } from "../support.js";

const ROOT = join(import.meta.dirname, "../..");
const FIXTURE = "examples/reconciliation/scripted.fixture.json";
const PERFECT: Score = { precision: 1, recall: 1, missed: [], spurious: [] };
const SEEDS = Array.from({ length: 100 }, (_, seed) => seed);

interface Setup {
  client?: Client;
  /** Replacements for the `run` of tools, by name. */
  broken?: Record<string, Tool["run"]>;
}

async function solve(task: Case, { client, broken = {} }: Setup = {}): Promise<{ score: Score; turns: number }> {
  const agent = reconciliationAgent(task);
  const result = await runAgent({
    ...agent,
    tools: agent.tools.map((tool) => ({ ...tool, run: broken[tool.name] ?? tool.run })),
    prompt: reconciliationPrompt(task),
    client: client ?? fakeApi(scriptedModel).client,
  });
  if (result.status !== "done") throw new Error(`The run ended as ${result.status}.`);
  return { score: scoreBreaks(result.output.breaks, task.golden), turns: result.turns };
}

describe("cases", () => {
  test("depend on the seed and nothing else", () => {
    expect(generateCase(7)).toEqual(generateCase(7));
    expect(new Set(SEEDS.map((seed) => JSON.stringify(generateCase(seed).ledger))).size).toBe(SEEDS.length);
  });

  test("have eight breaks, of every kind", () => {
    for (const { golden } of SEEDS.map(generateCase)) {
      expect(golden).toHaveLength(8);
      expect(new Set(golden.map(({ kind }) => kind))).toEqual(new Set(BREAK_KINDS));
    }
  });

  test("leave the matcher with three rows that are not breaks", () => {
    for (const task of SEEDS.map(generateCase)) {
      const { unmatchedLedger, unmatchedStatement } = match(task, task.period, 3);
      const guilty = task.golden.flatMap(({ ledgerId, statementId }) => [ledgerId, statementId]);
      expect([...unmatchedLedger, ...unmatchedStatement].filter((id) => !guilty.includes(id))).toHaveLength(3);
    }
  });
});

describe("the scorer", () => {
  const fee: Break = { kind: "fee", statementId: "S1" };
  const timing: Break = { kind: "timing", ledgerId: "L1", statementId: "S2" };

  test.each<[string, Break[], number, number]>([
    ["any order", [timing, fee], 1, 1],
    ["a missed break", [fee], 1, 0.5],
    ["the wrong kind", [fee, { ...timing, kind: "amount" }], 0.5, 0.5],
    ["the wrong counterpart", [fee, { ...timing, statementId: "S3" }], 0.5, 0.5],
    ["a break reported twice", [fee, fee, timing], 2 / 3, 1],
    ["an empty string for no id", [{ ...fee, ledgerId: "" }, timing], 1, 1],
    ["an empty report", [], 0, 0],
  ])("scores %s", (_, reported, precision, recall) => {
    expect(scoreBreaks(reported, [fee, timing])).toMatchObject({ precision, recall });
  });
});

describe("the agent, with the scripted model", () => {
  const task = generateCase(1);

  test("solves every case in four turns", async () => {
    for (const seed of SEEDS) expect(await solve(generateCase(seed))).toEqual({ score: PERFECT, turns: 4 });
  });

  test.each(["fetchLedger", "fetchStatement", "matchByAmountAndDate", "classifyBreak"])(
    "scores lower when %s throws",
    async (name) => {
      const { score } = await solve(task, { broken: { [name]: () => Promise.reject(new Error("down")) } });
      expect(score.recall).toBeLessThan(0.5);
    },
  );

  test("misses exactly the timing breaks when next month's statement is empty", async () => {
    const { score } = await solve({ ...task, statement: task.statement.filter(({ date }) => date < "2026-09") });
    expect(score).toMatchObject({ precision: 0.75, recall: 0.75 });
    expect(score.missed.map(({ kind }) => kind)).toEqual(["timing", "timing"]);
  });

  test("believes a classifier that is wrong", async () => {
    const { score } = await solve(task, { broken: { classifyBreak: () => ({ kind: "fee" }) } });
    expect(score).toMatchObject({ precision: 1 / 8, recall: 1 / 8 });
  });

  test("decides the same when another loop lays out the request", async () => {
    const api = fakeApi(scriptedModel);
    await solve(task, { client: api.client });
    expect(api.requests).toHaveLength(4);
    for (const request of api.requests) {
      const expected = scriptedModel(request).calls?.map((call) => ({ ...call, name: `mcp__books__${call.name}` }));
      expect(scriptedModel(inAnotherLayout(request, reconciliationPrompt(task))).calls).toEqual(expected);
    }
  });

  test("replays the recorded fixture with the real tools", async () => {
    const player = await replay(join(ROOT, FIXTURE));
    expect(await solve(task, player)).toEqual({ score: PERFECT, turns: 4 });
    expect(player.unused()).toEqual([]);
  });

  test("fails the replay when a tool's result has changed", async () => {
    const { client } = await replay(join(ROOT, FIXTURE));
    await expect(solve(task, { client, broken: { classifyBreak: () => "no idea" } })).rejects.toThrow(/no idea/);
  });
});

/** Prefixed tool names, a string prompt, results as blocks with a note, and a closing system message. */
function inAnotherLayout(request: FakeRequest, prompt: string): FakeRequest {
  const note = { type: "text", text: "<note>Keep {going}.</note>" };
  const changed: FakeRequest = JSON.parse(JSON.stringify(request), (key, value) => {
    if (key === "name") return `mcp__books__${value}`;
    if (value?.type === "tool_result") return { ...value, content: [note, { type: "text", text: value.content }] };
    return value?.role === "user" ? { ...value, content: [...value.content, note] } : value;
  });
  const [, ...rest] = changed.messages;
  return { ...changed, messages: [{ role: "user", content: prompt }, ...rest, { role: "system", content: "Go on." }] };
}

describe("the command", () => {
  interface Exit {
    code: unknown;
    stdout: string;
    stderr: string;
  }

  function start(args: string[], env: NodeJS.ProcessEnv = {}): Promise<Exit> {
    const argv = ["--import", "tsx", "examples/reconciliation/main.ts", ...args];
    return new Promise((resolve) => {
      execFile(process.execPath, argv, { cwd: ROOT, env: { HOME: tempFolder(), ...env } }, (error, stdout, stderr) =>
        resolve({ code: error ? error.code : 0, stdout, stderr }),
      );
    });
  }

  async function loopback(script: FakeScript): Promise<{ api: FakeApi; env: NodeJS.ProcessEnv }> {
    const api = fakeApi(script);
    const server = await api.listen();
    onTestFinished(() => server.close());
    return { api, env: { ANTHROPIC_BASE_URL: server.url, ANTHROPIC_API_KEY: "dummy-key" } };
  }

  test("runs offline and says so, even when there is a key", async () => {
    const { api, env } = await loopback([]);
    const { code, stdout } = await start([], env);
    expect(stdout).toMatch(/Model: scripted.*> fetchLedger.*Ended: done, 4 turns.*Report: Found 8 breaks in 2026-08/s);
    expect(stdout).toMatch(/precision 1\.00, recall 1\.00\n.*\nCost: \$0\.0\d+.*nothing was charged/);
    expect([code, api.requests.length]).toEqual([0, 0]);
  });

  test("records with --live, and replays without the server", async () => {
    const { api, env } = await loopback(scriptedModel);
    const file = join(tempFolder(), "run.json");
    expect(await start(["--seed", "7", "--live", "--record", file], env)).toMatchObject({ code: 0, stderr: "" });
    expect(readFileSync(file, "utf8")).not.toContain("dummy-key");

    const replayed = await start(["--seed", "7", "--replay", file], env);
    expect(replayed.stdout).toContain("precision 1.00, recall 1.00");
    expect([replayed.code, api.requests.length]).toEqual([0, 4]);
  });

  test("stops a model that never reports after eight turns", async () => {
    const { api, env } = await loopback((_, { index }) => ({
      calls: [{ name: "fetchLedger", input: { period: `${2000 + index}-01` } }],
    }));
    const { code, stdout } = await start(["--live"], env);
    expect(stdout).toMatch(/Ended: limit, 8 turns.*limits\.turns.*\n\nNo report/);
    expect([code, api.requests.length]).toEqual([1, 8]);
  });

  test("says how to set a missing key", async () => {
    const { env } = await loopback([]);
    const { code, stderr } = await start(["--live"], { ANTHROPIC_BASE_URL: env.ANTHROPIC_BASE_URL });
    expect(stderr).toContain("Set ANTHROPIC_API_KEY");
    expect(code).toBe(1);
  });

  test("has --help", async () => {
    expect(await start(["--help"])).toMatchObject({ code: 0, stdout: expect.stringContaining("--replay FILE") });
  });

  test.each([
    [["--seed", "1.5"], 2, '--seed must be a whole number from 0 to 4294967295, not "1.5"'],
    [["--sede", "1"], 2, "Unknown option '--sede'"],
    [["--record"], 2, "argument missing"],
    [["--replay="], 2, "need a file name"],
    [["--live", "--replay", FIXTURE], 2, "--replay cannot be combined"],
    [["--replay", "absent.json"], 1, "Cannot replay absent.json"],
    [["--seed", "2", "--replay", FIXTURE], 1, "A request is not in"],
  ])("explains %j", async (args, exitCode, message) => {
    const { code, stderr } = await start(args);
    expect(stderr).toContain(message);
    expect(stderr).not.toMatch(/^\s+at /m);
    expect(code).toBe(exitCode);
  });
});

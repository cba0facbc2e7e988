import { execFile } from "node:child_process";
import { join } from "node:path";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { isSummary } from "../compactor/support.js";
import { blocks, calls, httpError } from "../support.js";
import { smoke } from "./smoke.js";

const ALL = ["thinking", "output", "cache", "resume", "compaction", "threads"];

/** A scripted model that does what the checks ask. */
function obliging(request) {
  const code = /(?:"content":"|The code is )(\d{6})/.exec(JSON.stringify(request.messages))?.[1];
  if (isSummary(request)) return `<summary>The code is ${code}.</summary>`;
  if (!code) return { thinking: "", ...calls({ name: "lookup", input: { locker: 7 } }) };
  return wantsOutput(request) ? calls({ name: "final_answer", input: { locker: 7, code } }) : `The code is ${code}.`;
}

const wantsOutput = ({ tools }) => tools.some(({ name }) => name === "final_answer");
const unless = (flaw) => (request) => flaw(request) || obliging(request);

async function check(script, { fake, model = "claude-haiku-5-5", usd = 0.03 } = {}) {
  const api = fakeApi(script, fake);
  const lines = [];
  const ok = await smoke({ client: api.client, model, usd, print: (line) => lines.push(line) });
  const failures = lines.filter((line) => line.startsWith("FAIL"));
  const cost = Number(/Cost: \$([\d.]+)/.exec(lines.at(-1))[1]);
  return { api, ok, cost, failures, failed: failures.map((line) => line.split(" ")[1]) };
}

test.each([
  ["claude-haiku-5-5", 0.03],
  ["claude-haiku-4-5", 0.1],
  ["claude-sonnet-5-6", 0.25],
])("every check passes on the fake as %s within $%d", async (model, usd) => {
  const { api, ok, failures } = await check(obliging, { model, usd, fake: { minCacheTokens: 4096 } });
  expect({ ok, failures, rejections: api.rejections }).toEqual({ ok: true, failures: [], rejections: [] });
});

const STALE = httpError(400, { message: "messages.1.content.0: Invalid `signature` in `thinking` block." });
const thoughtless = (request) =>
  request.thinking && obliging(request).calls && { ...obliging(request), thinking: undefined };
const uncached = (request) => isSummary(request) && { text: obliging(request), usage: { cache_read_input_tokens: 0 } };

test.each([
  [
    "a rejected signature, though the loop mends it",
    (request) => request.thinking && blocks(request, "thinking")[0] && STALE,
    ["thinking"],
    /rejected.*signature/,
  ],
  ["a model that does not think", thoughtless, ["thinking"], /No thinking/],
  ["prose in place of output", (request) => wantsOutput(request) && "It is 7.", ["output"], /stuck/],
  [
    "a summary that is cut off",
    (request) => isSummary(request) && { text: "<summary>The", stopReason: "max_tokens" },
    ["compaction"],
    /no usable summary/,
  ],
  ["a summary that misses the cache", uncached, ["compaction"], /missed the cache/],
  [
    "an API without threads",
    (request) => request.betas && httpError(400, { code: "thread_unsupported_request" }),
    ["threads"],
    /rejected/,
  ],
  ["a model that calls no tool", () => "It is 12.", ALL, /resume +The run did not pause/],
])("%s fails", async (_, flaw, expected, reason) => {
  const { ok, failed, failures } = await check(unless(flaw));
  expect({ ok, failed }).toEqual({ ok: false, failed: expected });
  expect(failures).toContainEqual(expect.stringMatching(reason));
});

test("an API that caches nothing fails", async () => {
  const { failed } = await check(obliging, { fake: { minCacheTokens: Infinity } });
  expect(failed).toEqual(["cache", "compaction"]);
});

test("a wrong key fails once, and costs nothing", async () => {
  const { api, ok, cost } = await check(() => httpError(401));
  expect({ ok, cost, requests: api.requests.length }).toEqual({ ok: false, cost: 0, requests: 1 });
});

test.each([
  ["use every token allowed", { stopReason: "max_tokens" }],
  ["break off at their end", { fault: { type: "cut" } }],
])("replies that %s cannot pass the budget", async (_, ending) => {
  const greedy = ({ max_tokens }) => ({ text: "On and on.", usage: { output_tokens: max_tokens }, ...ending });
  const { api, cost, failures } = await check(greedy, { model: "claude-sonnet-5-6", usd: 0.06 });
  // A reply of 2,048 tokens costs over 2 cents, so a third would not fit.
  expect(api.requests).toHaveLength(2);
  expect(cost).toSatisfy((usd) => usd > 0.04 && usd <= 0.06);
  expect(failures).toEqual(ALL.map(() => expect.stringContaining("Raise --usd")));
});

describe("the command", () => {
  async function command(script, args, env) {
    const api = fakeApi(script);
    const server = await api.listen();
    onTestFinished(server.close);
    const options = { cwd: join(import.meta.dirname, "../.."), env: { ...env, ANTHROPIC_BASE_URL: server.url } };
    return new Promise((resolve) =>
      execFile(process.execPath, ["--import", "tsx", "test/live/main.ts", ...args], options, (error, stdout, stderr) =>
        resolve({ exitCode: error?.code ?? 0, stdout, stderr, requests: api.requests }),
      ),
    );
  }
  const KEY = { ANTHROPIC_API_KEY: "dummy-key" };

  test("prints each check and the cost, and exits with 0", async () => {
    const { exitCode, stdout } = await command(obliging, [], KEY);
    expect(stdout.match(/(?<=^PASS )\w+/gm)).toEqual(ALL);
    expect(stdout).toMatch(/^6 of 6 passed\. Cost: \$0\.00\d\d of a budget of \$0\.03\.$/m);
    expect(exitCode).toBe(0);
  });

  test("exits with 1 if a check fails", async () => {
    const { exitCode, requests } = await command([httpError(401)], ["--model", "claude-sonnet-5-6"], KEY);
    expect([exitCode, requests[0].model]).toEqual([1, "claude-sonnet-5-6"]);
  });

  test.each([
    [[], {}, "ANTHROPIC_API_KEY is not set"],
    [["--model", "local"], KEY, 'No prices are known for "local"'],
    [["--usd", "lots"], KEY, "--usd must be above 0"],
  ])("with %j and %j it sends nothing, and exits with 2", async (args, env, reason) => {
    expect(await command([], args, env)).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining(reason),
      requests: [],
    });
  });
});

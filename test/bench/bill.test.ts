import { compactor } from "fuseloop";
import { expect, test } from "vitest";
import { baseline, ours, replay } from "../../bench/cost/bill/policies.js";
import { report } from "../../bench/cost/bill/report.js";
import { generatedSessions } from "../../bench/cost/bill/sessions.js";

const plain = { keepWarm: false, request: { cache_control: { type: "ephemeral" } } };
const billOf = async (session, policy) => (await replay([session], policy))[0];

/** Two requests: 100,000 tokens, a gap, and 1,000 more. */
const paused = (gapSeconds, fromUser) => ({
  setupTokens: 10_000,
  requests: [
    [0, 1, 90_000, 100],
    [gapSeconds, fromUser, 1000, 100],
  ],
});

test.each([
  ["5m", 299, { reads: 0.01, writes: 0.2525 }],
  ["5m", 300, { shortPause: 0.25, writes: 0.2525 }],
  ["1h", 3599, { reads: 0.01, writes: 0.404 }],
  ["1h", 3600, { longPause: 0.4, writes: 0.404 }],
])("the %s cache, after %i s, bills what the price list says", async (ttl, gap, expected) => {
  const { usd } = await billOf(paused(gap, 1), baseline(Infinity, ttl));
  const listed = { output: 0.002, ...expected };
  expect(usd).toEqual(Object.fromEntries(Object.keys(usd).map((item) => [item, expect.closeTo(listed[item] ?? 0, 3)])));
});

test("with a plain cache and no compaction, our loop is billed exactly what the baseline is", async () => {
  const sessions = generatedSessions([80]);
  const theirs = await replay(sessions, baseline(Infinity));
  expect(theirs[0].usd.shortPause).toBeGreaterThan(0);
  expect(await replay(sessions, ours({ ...plain, compactor: false }))).toEqual(theirs);
});

test("a slow tool is bridged by keep-alives, and a user's pause is not", async () => {
  const [tool, user] = [await billOf(paused(600, 0), ours()), await billOf(paused(600, 1), ours())];
  expect(tool.usd).toMatchObject({ keepAlive: expect.closeTo(0.02, 3), shortPause: 0 });
  expect(user.usd).toMatchObject({ keepAlive: 0, shortPause: expect.closeTo(0.4, 2) });
});

test("both compact, and only ours keeps the user's messages", async () => {
  const session = { setupTokens: 1000, requests: Array.from({ length: 30 }, () => [5, 1, 3020, 3000]) };
  const mine = await billOf(session, ours({ compactor: compactor({ maxTokens: 60_000 }) }));
  const theirs = await billOf(session, baseline(60_000));
  expect([mine.summaries, theirs.summaries]).toEqual([1, 1]);
  expect(mine.userMessagesKept).toBe(30);
  expect(theirs.userMessagesKept).toBeLessThan(15);
});

test("the report prices every policy", async () => {
  const { parts, broken } = await report(generatedSessions([10, 150]));
  expect(parts.bills.match(/\$/g)).toHaveLength(8);
  expect(Object.values(parts).join()).not.toContain("NaN");
  expect(broken).toEqual([]);
});

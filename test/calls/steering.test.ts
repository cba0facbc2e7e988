// Steering that a run has accepted is stored. Only a stop can prevent that, and then there is a warning.
import { memoryStore } from "fuseloop";
import { expect, test } from "vitest";
import { calls, fastForward, finish, MINUTE, never, spyTool, start, useFakeClock, wait } from "../support.js";

const WORDS = "Leave the archive alone.";
const isStored = async (session) => JSON.stringify(await session.read()).includes(WORDS);

test.each([
  ["pauses", "paused", [calls("list", "erase")], {}],
  ["has used its turns", "limit", [calls("list")], { turns: 1 }],
  ["is refused", "refused", [{ text: "No.", stopReason: "refusal" }], {}],
  ["fails", "failed", [{ error: { status: 401 } }], {}],
])("a run that %s gives beforePrompt its time", async (_, status, replies, limits) => {
  useFakeClock();
  const session = memoryStore().session("s");
  const tools = [spyTool("list"), spyTool("erase", { needsApproval: true })];
  const hooks = { beforePrompt: () => wait(2000) };
  let wasAccepted;
  function script(_request, { index }) {
    wasAccepted ??= started.run.steer(WORDS);
    return replies[index];
  }
  const started = start(script, { session, tools, hooks, limits });
  const { result } = await fastForward(finish(started));
  expect([result.status, wasAccepted, await isStored(session)]).toEqual([status, true, true]);
});

test.each(["runMs", "signal"])("a run that %s stops while it waits for its session warns of it", async (stop) => {
  useFakeClock();
  const session = memoryStore().session("s");
  const first = start([calls("work")], { session, tools: [spyTool("work", {}, never)], limits: { runMs: MINUTE } });
  await fastForward(wait(100));
  const controller = new AbortController();
  const limits = stop === "runMs" ? { runMs: 1000 } : {};
  const { run } = start([], { session, whenBusy: "wait", limits, signal: controller.signal });
  await fastForward(wait(100));
  expect(run.steer(WORDS)).toBe(true);
  if (stop === "signal") controller.abort();

  const [{ warnings }] = await fastForward(Promise.all([run, first.run]));
  expect((await isStored(session)) || warnings.some(({ message }) => /steer/i.test(message))).toBe(true);
});

import { expect, test } from "vitest";
import { calls, gate, spyTool } from "../../support.js";
import { promptsIn, statuses, useTemporal } from "./support.js";

const stage = useTemporal(["--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=40"]);

/** The text of every payload in a history. */
function payloadsIn(value) {
  if (value instanceof Uint8Array) return [Buffer.from(value).toString()];
  if (typeof value === "string") return [value];
  return Object.values(value && typeof value === "object" ? value : {}).flatMap(payloadsIn);
}

async function historyOf(turns) {
  const reply = (index) => ({ text: "MODEL WORDS", ...calls({ name: "step", input: { index, words: "CALL WORDS" } }) });
  const script = (_, { index }) => (index < turns - 1 ? reply(index) : "MODEL WORDS");
  const tools = [spyTool("step", {}, () => "TOOL WORDS")];
  const { api, ask, handle, startWorker } = stage(script, { tools, system: "SYSTEM WORDS" });
  // A task that times out in the sticky queue would add events to one history.
  await startWorker({}, { stickyQueueScheduleToStartTimeout: "60s" });
  expect(statuses(await ask({ prompt: "USER WORDS" }))).toEqual(["done"]);
  expect(api.requests).toHaveLength(turns);
  return handle.fetchHistory();
}

test("the history holds the prompt and no other words, and does not grow with the turns", async () => {
  const [short, long] = [await historyOf(2), await historyOf(40)];
  expect(long.events).toHaveLength(short.events.length);
  const [few, many] = [short, long].map((history) => payloadsIn(history).join("\n"));
  expect(many.match(/\w+ WORDS/g)).toEqual(["USER WORDS", "USER WORDS"]);
  expect(many.length).toBeLessThan(few.length + 100);
});

test("a long queue keeps its order and outcomes across continue-as-new, while more requests arrive", async () => {
  // If the queue ran dry before the last request came, a new workflow would take the rest.
  const allSent = gate();
  const script = (_, { index }) => (index < 15 ? "Fine." : allSent.opened.then(() => "Fine."));
  const { agents, handle, session, startWorker } = stage(script);
  const prompts = Array.from({ length: 24 }, (_, index) => `${index}`);
  const send = (prompt) => agents.send("s", { prompt, promptId: prompt });
  for (const prompt of prompts.slice(0, 16)) await send(prompt);
  const { runId } = await handle.describe();
  await startWorker();
  for (const prompt of prompts.slice(16)) await send(prompt);
  allSent.open();

  expect(await agents.wait("s")).toEqual(prompts.map((promptId) => ({ promptId, status: "done" })));
  expect(promptsIn(await session.read())).toEqual(prompts);
  const [{ workflowExecutionStartedEventAttributes: last }] = (await handle.fetchHistory()).events;
  expect(last.firstExecutionRunId).toBe(runId);
  expect([runId, ""]).not.toContain(last.continuedExecutionRunId);
});

test("a queue too large for one payload is worked down before it is handed on", async () => {
  const { agents, session, startWorker } = stage(() => "Fine.", { compactor: false });
  const prompts = Array.from({ length: 16 }, (_, index) => `${index}`.padEnd(200_000, " "));
  for (const prompt of prompts) await agents.send("s", { prompt });
  await startWorker();
  expect(statuses(await agents.wait("s"))).toEqual(prompts.map(() => "done"));
  expect(promptsIn(await session.read()).map((prompt) => prompt.trim())).toEqual(
    prompts.map((prompt) => prompt.trim()),
  );
});

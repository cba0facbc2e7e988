import { expect, test } from "vitest";
import { z } from "zod";
import { blocks, calls, expectOnlyGrew, finish, spyTool, start, text } from "../support.js";

const WORDS = "Skip March.";

/** Steers while the first reply is on its way. */
function steered([first, ...rest], options) {
  const script = (_, { index }) => (index === 0 ? (started.run.steer(WORDS), first) : rest[index - 1]);
  const started = start(script, options);
  return finish(started);
}

test("words given at once join the prompt", async () => {
  const started = start(["Done."]);
  expect([started.run.steer(WORDS), started.run.steer([text("And April.")])]).toEqual([true, true]);
  expect(blocks((await finish(started)).api.requests[0])).toEqual([text("Go."), text(WORDS), text("And April.")]);
});

test("words given during a call follow all the results, for good", async () => {
  const tools = [spyTool("a", {}, () => started.run.steer(WORDS)), spyTool("b")];
  const started = start([calls("a", "b"), calls("b"), "Done."], { tools });
  const { api } = await finish(started);
  expect(api.requests[1].messages.at(-1).content).toMatchObject([{ content: "true" }, { content: "ok" }, text(WORDS)]);
  expectOnlyGrew(api.requests);
});

test.each([
  ["an answer", "First."],
  ["an empty reply", { content: [] }],
  ["a reply that is cut off", { text: "Fir", stopReason: "max_tokens" }],
])("words given during %s get a reply of their own", async (_, first) => {
  const { api, result } = await steered([first, "Second."]);
  expect(result).toMatchObject({ status: "done", text: "Second.", turns: 2 });
  expect(blocks(api.requests[1]).at(-1)).toEqual(text(WORDS));
});

test("words given during the final call get a new output", async () => {
  const script = [1, 2].map((value) => calls({ name: "final_answer", input: { value } }));
  expect((await steered(script, { output: z.number() })).result).toMatchObject({ status: "done", output: 2 });
});

test("words given during beforeStop are answered", async () => {
  const beforeStop = (stop) => void (stop.text === "First." && started.run.steer(WORDS));
  const started = start(["First.", "Second."], { hooks: { beforeStop } });
  expect((await finish(started)).result.text).toBe("Second.");
});

test("words wait for a paused server call to finish", async () => {
  const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: {} };
  const found = { type: "web_search_tool_result", tool_use_id: search.id, content: [] };
  const { api } = await steered([
    { content: [search], stopReason: "pause_turn" },
    { content: [found, text("4%")] },
    "Done.",
  ]);
  expect(api.requests.map((request) => blocks(request).at(-1))).toEqual([text("Go."), search, text(WORDS)]);
});

test.each([
  ["limit", "First."],
  ["refused", { stopReason: "refusal" }],
  ["failed", { error: { status: 401 } }],
])("words that a run ending %s could not answer are kept in its messages", async (status, reply) => {
  const { result } = await steered([reply], { limits: { turns: 1 } });
  expect(result.status).toBe(status);
  expect(blocks(result).at(-1)).toEqual(text(WORDS));
});

test("steer returns false once the run has ended", async () => {
  const { run } = start(["Done."]);
  const accepted = [];
  for await (const event of run) if (event.type === "run_ended") accepted.push(run.steer(WORDS));
  const misused = start([], { model: "" }).run;
  await misused.catch(() => {});
  expect([...accepted, run.steer(WORDS), misused.steer(WORDS)]).toEqual([false, false, false]);
});

test.each([[" "], [[]], [42]])("steering with %j is misuse, and the run goes on", async (words) => {
  const { run } = start(["Done."]);
  expect(() => run.steer(words)).toThrow("steer takes text");
  expect((await run).status).toBe("done");
});

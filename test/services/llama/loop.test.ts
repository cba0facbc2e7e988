// The loop against llama.cpp's server. The model has random weights: this shows that the wire works, and no skill.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { memoryStore, runAgent, subagent } from "fuseloop";
import { notes } from "fuseloop/node";
import { expect, test } from "vitest";
import { z } from "zod";
import { blocks, ofType, outcomes, spyTool, tempFolder } from "../../support.js";
import { inTurn, useLlama } from "./support.js";

const connect = useLlama();
const input = z.strictObject({ part: z.enum(["bolt", "nut"]) });
const helper = subagent({ name: "helper", description: "Call for help." });

function scratchNotes() {
  const directory = tempFolder();
  return { directory, ...notes(directory) };
}

test("a reply streams, and its usage is counted", async () => {
  const { result, events } = await connect().play({ prompt: "Say hello.", system: "Be brief.", compactor: false });

  expect(result.status).toBe("done");
  const streamed = ofType(events, "text_streamed").map(({ text }) => text);
  expect(streamed.length).toBeGreaterThan(1);
  expect(streamed.join("").trim()).toBe(result.text.trim());
  expect(result.usage.inputTokens + result.usage.cacheReadTokens).toBeGreaterThan("Say hello.Be brief.".length);
  expect(result.usage.outputTokens).toBeGreaterThan(1);
});

test("a tool loop runs each call, and the server reads each result", async () => {
  const stock = spyTool("stock", { input, repeatable: true }, () => "9".repeat(300));
  const { play, statuses } = connect(inTurn("stock", "stock", "stock"));
  const { result, events } = await play({ prompt: "Count.", tools: [stock] });

  expect(result).toMatchObject({ status: "done", turns: 4 });
  expect(statuses).toEqual([200, 200, 200, 200]);
  const sent = blocks(result, "tool_use");
  expect(stock.run.mock.calls.map(([got]) => got)).toEqual(sent.map((call) => call.input));
  expect(blocks(result, "tool_result").map((block) => block.tool_use_id)).toEqual(sent.map(({ id }) => id));
  // A byte is a token to this model, so the server's own counts show that the results arrived.
  const [first, second, third] = ofType(events, "reply_received").map(
    ({ usage }) => usage.inputTokens + usage.cacheReadTokens,
  );
  expect(Math.min(second - first, third - second)).toBeGreaterThan(300);
});

test("`request.tool_choice` reaches the server, which then calls a tool unsteered", async () => {
  const stock = spyTool("stock", { input, repeatable: true });
  const request = { tool_choice: { type: "any" } };
  const { result } = await connect().play({
    prompt: "Count.",
    tools: [stock],
    request,
    compactor: false,
    limits: { turns: 2 },
  });

  expect(blocks({ messages: [result.messages[1]] }, "tool_use")).not.toEqual([]);
  expect(stock.run).toHaveBeenCalled();
});

test("output is validated", async () => {
  const { play } = connect(({ tools }) => tools.find(({ name }) => name !== "recall").name);
  const { result } = await play({ prompt: "Which part?", output: input });

  expect(result.status).toBe("done");
  expect(["bolt", "nut"]).toContain(result.output.part);
});

test("the server accepts the schemas of all the loop's own tools at once", async () => {
  const { play, requests, statuses } = connect();
  await play({ prompt: "Go.", tools: [helper, ...scratchNotes().tools], output: input, limits: { turns: 1 } });

  expect(requests[0].tools).toHaveLength(6);
  expect(new Set(statuses)).toEqual(new Set([200]));
});

test("a user's unanchored pattern is rejected, in the server's words", async () => {
  const tools = [spyTool("greet", { input: z.object({ name: z.string().regex(/a/) }) })];

  await expect(connect().play({ prompt: "Go.", tools })).rejects.toMatchObject({
    code: "rejected",
    message: expect.stringMatching(/pattern must start with/i),
  });
});

test("a subagent gets the task, and its answer goes back", async () => {
  const { play, requests } = connect(inTurn("helper"));
  const { result, events } = await play({ prompt: "Ask for help.", tools: [helper] });

  expect(result.status).toBe("done");
  expect(new Set(outcomes(events))).toEqual(new Set(["ok"]));
  const tasks = requests.slice(1, -1).flatMap((request) => blocks(request, "text").map(({ text }) => text));
  for (const call of blocks(result, "tool_use")) expect(tasks.join()).toContain(call.input.prompt.trim());
  const answers = ofType(events, "reply_received").filter(({ agent }) => agent !== "main");
  const results = blocks(result, "tool_result").flatMap((block) =>
    blocks({ messages: [block] }).map(({ text }) => text),
  );
  expect(answers).toHaveLength(blocks(result, "tool_use").length);
  for (const { content } of answers) expect(results.join()).toContain(content[0].text.trim());
});

test("notes are written and read", async () => {
  const { directory, tools, hooks } = scratchNotes();
  const { play } = connect(inTurn("update_progress", "update_features", "read_notes"));
  const { result, events } = await play({ prompt: "Take notes.", tools, hooks });

  expect(result.status).toBe("done");
  expect(new Set(outcomes(events))).toEqual(new Set(["ok"]));
  const [{ id }] = blocks(result, "tool_use").find(({ name }) => name === "update_features").input.features;
  expect(readFileSync(join(directory, "features.json"), "utf8")).toContain(id.trim());
  expect(JSON.stringify(blocks(result, "tool_result").at(-1))).toContain(id.trim());
  expect(readFileSync(join(directory, "progress.md"), "utf8")).toContain("# Progress");
});

test.each([true, false])("a call waits for approval, and the run resumes with approved: %s", async (approved) => {
  const ship = spyTool("ship", { input, needsApproval: true, repeatable: true });
  const { play } = connect(inTurn("ship"));
  const options = { tools: [ship], session: memoryStore().session("order") };

  const { result: paused } = await play({ ...options, prompt: "Ship it." });
  expect(paused.status).toBe("paused");
  expect(ship.run).not.toHaveBeenCalled();

  const approvals = Object.fromEntries(paused.pending.map(({ callId }) => [callId, approved]));
  const { result } = await play({ ...options, approvals });
  expect(result.status).toBe("done");
  expect(ship.run).toHaveBeenCalledTimes(approved ? paused.pending.length : 0);
});

test("an abort in mid-stream ends the run, and the server's only slot answers the next one", async () => {
  const { agent, play } = connect();
  const session = memoryStore().session("chat");
  const controller = new AbortController();
  // The server passes `temperature` on. At 0 the model picks a space every time, so the reply has no end of its own.
  const request = { temperature: 0, max_tokens: 7000 };
  const run = runAgent({ ...agent, session, request, prompt: "Talk.", compactor: false, signal: controller.signal });
  for await (const event of run) if (event.type === "text_streamed") controller.abort();

  expect(await run).toMatchObject({ status: "aborted", turns: 0 });
  expect((await play({ session, prompt: "Go on.", compactor: false })).result.status).toBe("done");
});

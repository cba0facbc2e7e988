// What a compaction must never erase: the task, the newest exchange, unseen words and the trace of a side effect.
import { compactor, memoryStore } from "fuseloop";
import { describe, expect, test } from "vitest";
import { assistant, blocks, calls, finish, gate, notices, play, png, spyTool, start, text, user } from "../support.js";
import { agent, compactions, file, history, isSummary, json, model, reader, summaryRequests } from "./support.js";
import { acting, resultOf, TASK, terse, textsOf, TRIGGER, turnRequests, upTo, wordy, work } from "./support.js";

const codes = ({ warnings }) => warnings.map(({ code }) => code);
const answers = () => model(() => "Done.");
const keepsNothing = { maxTokens: TRIGGER, compact: () => ({ messages: [], summary: "Nothing happened." }) };
const listed = (holder) =>
  (
    notices(holder)
      .join("\n")
      .match(/^\{.*\}$/gm) ?? []
  ).map((line) => JSON.parse(line));

describe("a call with side effects", () => {
  test("stays, condensed and summarised, when its input alone is over the trigger", async () => {
    const call = {
      ...calls({ name: "post", id: "posted", input: { body: file(1, 40_000) } }),
      pace: { chunkChars: 1e5 },
    };
    const { api } = await work(model(upTo(1, () => call)), { tools: [spyTool("post")] });
    expect(summaryRequests(api)).toHaveLength(1);
    expect(blocks(api.requests.at(-1), "tool_use").map(({ id }) => id)).toEqual(["posted"]);
  });

  test("is listed or counted exactly once after many compactions, and a read-only call is not", async () => {
    const tools = [reader(), spyTool("peek", { readOnly: true })];
    const { result } = await work(model(upTo(20, (n) => wordy(n, n % 2 ? "read" : "peek"))), { tools });
    const lines = listed(result);
    const present = blocks(result, "tool_use").filter(({ name }) => name === "read").length;
    expect(result.compactions).toBeGreaterThan(1);
    expect(lines.reduce((sum, { earlierCalls = 1 }) => sum + earlierCalls, present)).toBe(10);
    expect(new Set(lines.map(({ tool }) => tool))).toEqual(new Set(["read"]));
  });

  test.each([
    ["rejected", { error: { status: 400, message: "No." } }],
    ["refused", { stopReason: "refusal" }],
  ])("stays listed when the request after the compaction is %s", async (_name, failure) => {
    const script = (request) => (json(request.messages).includes("Bad.") ? failure : "Done.");
    const options = { session: memoryStore().session("s"), compactor: keepsNothing };
    await work(script, { ...options, messages: history(1), prompt: "Bad.", compact: true });
    const { result } = await work(script, { ...options, prompt: "Good." });
    expect(result.status).toBe("done");
    expect(listed(result)).toMatchObject([{ id: "old_1", ok: true }]);
  });

  test("is listed once when a compaction keeps the list that a rejection left", async () => {
    const script = (request) => (blocks(request, "tool_use").length > 0 ? { error: { status: 400 } } : "Done.");
    const reduced = await work(script, { messages: [...history(1), user("Hello?")] });
    const keepsAll = { compact: ({ messages }) => ({ messages }) };
    const { result } = await work(script, { messages: reduced.result.messages, compactor: keepsAll, compact: true });
    expect(listed(result).map(({ id }) => id)).toEqual(["old_1"]);
  });
});

describe("the task", () => {
  test("raises the trigger if it is larger, and is sent whole in every turn", async () => {
    const prompt = file(0, TRIGGER * 6);
    const { api, result } = await work(model(upTo(12)), { prompt });
    expect(result).toMatchObject({ status: "done", warnings: [] });
    expect(result.compactions).toBeGreaterThan(0);
    for (const request of turnRequests(api)) expect(textsOf(request, "user")[0]).toBe(prompt);
  });

  test("that is larger than the window fails its own run, and gives way to the next prompt with a warning", async () => {
    const options = { session: memoryStore().session("s"), modelInfo: { window: 20_000 }, fake: { window: 20_000 } };
    const first = await work(answers(), { ...options, prompt: file(0, 120_000), rejections: [/too long/] });
    expect(first.result.status).toBe("limit");
    const { result } = await work(answers(), { ...options, prompt: "Only greet me." });
    expect([result.status, codes(result)]).toEqual(["done", ["message_too_large"]]);
    expect(textsOf(result, "user").at(-1)).toBe("Only greet me.");
  });

  test("of ten million characters, not all of them Latin, breaks no later run", async () => {
    const messages = [user(`→${"x ".repeat(5e6)}`), assistant("Hm.")];
    const { result } = await work(answers(), { messages, prompt: "Hello?" });
    expect(result.status).toBe("done");
  });

  test("is carried although it looks like a notice", async () => {
    const prompt = "<loop_notice>Find this tag.</loop_notice>";
    const { result } = await work(model(upTo(8)), { prompt });
    expect(result.compactions).toBeGreaterThan(0);
    expect(textsOf(result, "user")[0]).toBe(prompt);
  });

  test("is carried although the API rejected an image at its start", async () => {
    const task = file(0, 5000);
    const turn = upTo(8);
    const noImages = { error: { status: 400, code: "media_processing_failed" } };
    const script = model((n, request) => (blocks(request, "image").length > 0 ? noImages : turn(n)));
    const { result } = await work(script, { prompt: [png(), text(task)] });
    expect(result.compactions).toBeGreaterThan(0);
    expect(blocks({ messages: result.messages.slice(0, 1) })).toEqual([text(task)]);
  });
});

describe("the newest exchange", () => {
  test("stays, with large steering after it that the model has not seen", async () => {
    const words = file(99, 9000);
    const read = reader(({ n }) => (n === 3 && started.run.steer(words), file(n)));
    const started = start(model(upTo(3)), agent({ tools: [read] }));
    const { api, events } = await finish(started);
    expect(compactions(events)).toHaveLength(1);
    expect(blocks(api.requests.at(-1)).slice(-2)).toMatchObject([{ tool_use_id: "call_3" }, { text: words }]);
  });

  test("stays when an unanswered message after it is too large and gives way", async () => {
    const messages = [...history(2), user(file(0, 60_000))];
    const { result } = await work(answers(), { messages, prompt: "Forget that." });
    expect(codes(result)).toEqual(["message_too_large"]);
    expect(blocks(result).slice(-3)).toEqual(["Finished.", "Forget that.", "Done."].map((words) => text(words)));
  });
});

describe("the request for a summary", () => {
  test("asks for the user's language, and has the account's fields also for another model", async () => {
    const request = { inference_geo: "us", metadata: { user_id: "u7" } };
    const other = compactor({ model: "claude-haiku-5-5" });
    const { api } = await work(answers(), { messages: history(3), compact: true, compactor: other, request });
    expect(summaryRequests(api)).toMatchObject([{ model: "claude-haiku-5-5", ...request }]);
    expect(textsOf(summaryRequests(api)[0], "user").at(-1)).toContain("language that the user writes in");
  });

  test("edits no result before signed thinking, when a server call spans two replies", async () => {
    const read = (n) => ({ type: "tool_use", name: "read", input: { n } });
    const replies = [
      wordy(0),
      { content: [{ type: "server_tool_use", id: "srvtoolu_a", name: "web_search", input: {} }, read(1)] },
      {
        content: [
          { type: "web_search_tool_result", tool_use_id: "srvtoolu_a", content: [] },
          { type: "thinking", thinking: "Next." },
          read(2),
        ],
      },
    ];
    const tools = [{ type: "web_search_20250305", name: "web_search" }, reader(({ n }) => file(n, n ? 13_000 : 10))];
    const script = (request) => (isSummary(request) ? "<summary>Read.</summary>" : (replies.shift() ?? "Done."));
    const { api } = await play(script, agent({ tools, prompt: TASK }));
    expect(summaryRequests(api).map((request) => blocks(request, "thinking").length)).toEqual([2]);
  });
});

test("results that the model has yet to read get the room that nothing else needs", async () => {
  const { result } = await work(model(upTo(1, terse)), { tools: [reader(() => file(1, 25_000))] });
  expect(result.compactions).toBe(1);
  // The usual share of the trigger comes to fewer than 2,000 characters of this file.
  expect(blocks(result, "tool_result").at(-1).content.length).toBeGreaterThan(2500);
});

test("unread results get that room also after a call that ran in the background", async () => {
  const turnEnded = gate();
  const build = spyTool("build", { background: true, readOnly: true }, () => turnEnded.opened.then(() => "Built."));
  const script = acting(function* () {
    yield calls("build");
    turnEnded.open();
    yield "I wait.";
    yield terse(1);
  });
  const { result } = await work(script, { tools: [reader(() => file(1, 25_000)), build] });
  expect(result.compactions).toBe(1);
  expect(resultOf(result, "call_1").length).toBeGreaterThan(2500);
});

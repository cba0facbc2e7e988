// What the loop does when the API rejects or refuses a history. All replies are scripted.
import { memoryStore, runAgent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { json } from "../compactor/support.js";
import { assistant, blocks, calls, MODEL, ofType, play, png, spyTool, text, user } from "../support.js";

const BAD = "☠";
const NO = { error: { status: 400, message: "Gateway fault 12." } };
const codes = ({ warnings }) => warnings.map(({ code }) => code);
const holds = (request, words) => json(request.messages).includes(words);
const rejectsBad = (request) => (holds(request, BAD) ? NO : "Fine.");
const newSession = () => memoryStore().session("chat");
const urlImage = (name) => ({ type: "image", source: { type: "url", url: `https://pictures.invalid/${name}` } });

/** An unanswered history. The part that `bad` names is the one that the server rejects. */
function unanswered(bad) {
  const part = (name) => `[${name}]${name === bad ? BAD : ""}`;
  return [
    user([text(part("task")), urlImage(part("image"))]),
    assistant([text(part("reply")), { type: "tool_use", id: "pay_1", name: "pay", input: { to: part("input") } }]),
    user([{ type: "tool_result", tool_use_id: "pay_1", content: part("result") }]),
    assistant([text("Paid.")]),
    user([text(part("question"))]),
    assistant([text("Yes.")]),
    user([text(part("unanswered"))]),
  ];
}
const goOn = (bad, options) => ({ messages: unanswered(bad), prompt: "Hello?", tools: [spyTool("pay")], ...options });

/** A client for errors that `fakeApi` cannot word. `answer` may return a Response, and otherwise the fake answers. */
function withResponses(api, answer) {
  const fetch = api.client.fetch;
  return api.client.withOptions({ fetch: async (url, init) => answer(JSON.parse(init.body)) ?? fetch(url, init) });
}
const apiError = (message, details) =>
  Response.json({ type: "error", error: { type: "invalid_request_error", message, details } }, { status: 400 });

describe("smaller histories", () => {
  test("are not tried by the run that first meets the rejection", async () => {
    const { api, error } = await play([calls("pay"), NO], { tools: [spyTool("pay")] });
    expect([error.code, api.requests.length]).toEqual(["rejected", 2]);
  });

  test("are not tried after a run that answered through its output tool", async () => {
    const agent = { session: newSession(), output: z.object({ n: z.number() }) };
    await play((request) => calls({ name: request.tools.at(-1).name, input: { n: 1 } }), {
      ...agent,
      compactor: false,
    });
    const { api, error } = await play(() => NO, { ...agent, compactor: false });
    expect([error.code, api.requests.length]).toEqual(["rejected", 1]);
  });

  test.each([
    ["unanswered", ["task", "image", "reply", "input", "result", "question"]],
    ["image", ["task", "reply", "input", "result", "question", "unanswered"]],
    ["result", ["task", "reply", "input", "question", "unanswered"]],
    ["reply", ["task", "input", "question"]],
    ["input", ["task", "question"]],
    ["question", ["task"]],
    ["task", ["question"]],
  ])("without a rejected %s keep %j, the new prompt and a trace of the payment", async (bad, kept) => {
    const { result, events } = await play(rejectsBad, goOn(bad));
    expect(json(result.messages).match(/(?<=\[)[a-z]+(?=\])/g)).toEqual(kept);
    expect([holds(result, "Hello?"), holds(result, "pay_1")]).toEqual([true, true]);
    expect(codes(result)).toEqual(["history_reduced"]);
    expect(ofType(events, "text_streamed").map((event) => event.text)).toEqual(["Fine."]);
  });

  test("are eight at most, all differ, and all hold the run's own prompt", async () => {
    const { api, error, result } = await play(rejectsBad, goOn("", { prompt: BAD }));
    expect(error.code).toBe("rejected");
    expect(new Set(api.requests.map(json)).size).toBe(api.requests.length);
    expect(api.requests.length).toBe(1 + 8);
    expect(result.messages).toEqual([...unanswered(), user([text(BAD)])]);
    expect(result.warnings).toEqual([]);
  });

  test("harm nothing when it is an option that is rejected", async () => {
    const script = (request) => (request.service_tier ? NO : "Fine.");
    const session = newSession();
    for (const prompt of ["A", "B"]) await play(script, { session, prompt, request: { service_tier: "auto" } });
    const { result } = await play(script, { session, prompt: "C" });
    expect(blocks(result).map((block) => block.text)).toEqual(["A", "B", "C", "Fine."]);
  });

  test("are billed, but neither logged nor acted on, if the whole history is then accepted", async () => {
    const pay = spyTool("pay", { readOnly: true });
    const trial = { ...calls("pay"), text: "Trial.", usage: { output_tokens: 5000 } };
    const { result, events } = await play([NO, trial, "Whole."], goOn("", { tools: [pay] }));
    expect(result.messages.slice(0, -2)).toEqual(unanswered());
    expect(ofType(events, "text_streamed").map((event) => event.text)).toEqual(["Whole."]);
    expect(result.usage.outputTokens).toBeGreaterThan(5000);
    expect(pay.run).not.toHaveBeenCalled();
  });

  test("are not logged if the second try of the whole history meets an outage", async () => {
    const script = [NO, "Trial.", { error: { status: 529 } }];
    const { result, error } = await play(script, goOn("", { limits: { retries: 0 } }));
    expect(error.code).toBe("unavailable");
    expect(result.messages.slice(0, -1)).toEqual(unanswered());
  });

  const event = (data) => `event: ${data.type}\ndata: ${json(data)}\n\n`;
  const begun = { id: "msg_1", role: "assistant", content: [], usage: { input_tokens: 9, output_tokens: 1 } };
  const midReply =
    event({ type: "message_start", message: begun }) +
    event({ type: "error", error: { type: "invalid_request_error", message: "No." } });

  test.each([
    ["a bad key", { error: { status: 401 } }, "auth"],
    ["an empty balance", { error: { status: 400, message: "Your credit balance is too low." } }, "quota"],
    ["a bill that is due", { error: { status: 402 } }, "quota"],
    ["content policy", { error: { status: 400, message: "Blocked by content filtering policy" } }, "rejected"],
    ["an error in mid-reply", { sse: midReply }, "rejected"],
  ])("are not tried for %s", async (_name, reply, code) => {
    const { api, error } = await play(() => reply, goOn());
    expect([error.code, api.requests.length]).toEqual([code, 1]);
  });
});

describe.each([
  ["a refusal", { stopReason: "refusal" }],
  ["a content policy error", { error: { status: 400, message: "Blocked by content filtering policy" } }],
])("after %s", (_name, refusal) => {
  const ways = {
    "in a session": (session) => ({ session, prompt: "Next." }),
    "with messages and a prompt": (_session, messages) => ({ messages, prompt: "Next." }),
    "with a message appended": (_session, messages) => ({ messages: [...messages, user("Next.")], prompt: undefined }),
  };

  test.each(Object.keys(ways))(
    "%s, the refused result is neither sent nor recalled, and its call stays",
    async (way) => {
      const session = newSession();
      const tools = [spyTool("fetch", {}, () => BAD)];
      const first = await play([calls({ name: "fetch", id: "got" }), refusal], { session, tools });
      expect(first.api.requests).toHaveLength(2);

      const recalls = [{ id: "got" }, { query: BAD }].map((input) => ({ name: "recall", input }));
      const next = ways[way](session, first.result.messages);
      const { api, result } = await play([calls(...recalls), "Fine."], { tools, ...next });
      expect(json(blocks(result, "tool_result"))).not.toContain(BAD);
      expect(blocks(api.requests[0]).map(({ type }) => type)).toEqual(["text", "tool_use", "tool_result", "text"]);
      expect(blocks(api.requests[0]).at(-1).text).toBe("Next.");
      expect(codes(result)).toEqual(["refused_content_dropped"]);
    },
  );

  test("the refused prompt is neither sent nor recalled, and the earlier ones are", async () => {
    const session = newSession();
    await play(["Hi."], { session, prompt: "Good day." });
    await play([refusal], { session, prompt: BAD });
    const script = [calls({ name: "recall", input: { id: "user:all" } }), "Fine."];
    const { api, result } = await play(script, { session, prompt: "Next.", tools: [spyTool("pay")] });
    expect(json(api.requests)).not.toContain(BAD);
    expect(blocks(result, "tool_result")[0].content).toContain("Good day.\nNext.");
  });
});

describe("a cause that the API names", () => {
  test("costs only the media at its paths, one rejection after another", async () => {
    const api = fakeApi(["Fine."]);
    const client = withResponses(api, (request) => {
      const paths = holds(request, "gone1") ? ["messages.0.content.1"] : ["messages.2.content.0.content.1"];
      return holds(request, "gone") ? apiError("Nope.", { error_code: "media_download_failed", paths }) : undefined;
    });
    const messages = [
      user([urlImage("here1"), urlImage("gone1")]),
      assistant([{ type: "tool_use", id: "a", name: "look", input: {} }]),
      user([{ type: "tool_result", tool_use_id: "a", content: [urlImage("here2"), urlImage("gone2")] }]),
      assistant("Seen."),
    ];
    const result = await runAgent({ model: MODEL, client, messages, prompt: [urlImage("here3")] });
    expect(json(result.messages).match(/(here|gone)\d/g)).toEqual(["here1", "here2", "here3"]);
    expect(codes(result)).toEqual(["media_dropped", "media_dropped"]);
  });

  test("of too many images costs the user's oldest, and never the new one", async () => {
    const widths = (holder) => blocks(holder, "image").map(({ source }) => atob(source.data).charCodeAt(19));
    const script = (request) => (widths(request).length > 4 ? { error: { status: 413 } } : "Seen.");
    const messages = [1, 2, 3, 4].flatMap((width) => [user([png(width)]), assistant("Seen.")]);
    const { result } = await play(script, { messages, prompt: [png(5)] });
    expect(widths(result)).toEqual([3, 4, 5]);
    expect(codes(result)).toEqual(["media_dropped"]);
  });

  test("of a tool that is gone costs only the reference to it", async () => {
    const api = fakeApi(["Fine."]);
    const error = () => apiError("Nope.", { error_code: "tool_reference_unresolved" });
    const client = withResponses(api, (request) => (holds(request, "retired") ? error() : undefined));
    const found = ["retired", "pay"].map((name) => ({ type: "tool_reference", tool_name: name }));
    const messages = [
      user("Find tools."),
      assistant([{ type: "tool_use", id: "a", name: "find", input: {} }]),
      user([{ type: "tool_result", tool_use_id: "a", content: found }]),
      assistant("Found."),
    ];
    const result = await runAgent({ model: MODEL, client, messages, tools: [spyTool("pay")], prompt: "Go." });
    expect(blocks(result, "tool_result")[0].content).toEqual([found[1]]);
    expect(codes(result)).toEqual(["tool_reference_dropped"]);
  });

  test("of an overflow leaves no stale size for the next turn, when there is no compactor", async () => {
    const overflow = { error: { status: 400, message: "prompt is too long: 1200000 tokens > 1000000 maximum" } };
    // Without usage, the next size can only come from the gauge.
    const unmeasured = {
      ...calls("pay"),
      usage: { input_tokens: 0, output_tokens: 0, cache_creation_input_tokens: 0 },
    };
    const tools = [spyTool("look", {}, () => [png()]), spyTool("pay")];
    const { result, events } = await play([calls("look"), overflow, unmeasured, "Fine."], { tools, compactor: false });
    expect(codes(result)).toEqual(["media_dropped"]);
    expect(ofType(events, "turn_started").map(({ contextTokens }) => contextTokens < 2000)).toEqual([true, true, true]);
  });
});

describe("a malformed block", () => {
  test.each([
    { type: "image", source: { type: "url" } },
    { type: "document", source: { type: "base64", media_type: "application/pdf" } },
    { type: "document", source: { type: "content", content: [{ type: "text", text: 5 }] } },
    { type: "search_result", source: "s", title: "t", content: [{ type: "image" }] },
  ])("is kept out of the log, from a prompt and from a result: %j", async (block) => {
    const tools = [spyTool("get", {}, () => [text("Here."), block])];
    const { result } = await play([calls("get"), "Fine."], { tools, prompt: [text("See."), block] });
    expect(json(result.messages)).not.toContain(json(block));
    expect(result.status).toBe("done");
    expect(codes(result)).toEqual(["invalid_content", "invalid_content"]);
  });

  test("gives one warning: on the result, as an event, and on the stored result, but not in the next run", async () => {
    const session = newSession();
    const request = { session, promptId: "first", prompt: [text("See."), { type: "document" }] };
    const { result, events } = await play(["Fine."], request);
    const warning = { code: "invalid_content", message: expect.stringContaining("no source"), agent: "main" };
    expect(result.warnings).toEqual([warning]);
    expect(ofType(events, "warning_raised")).toMatchObject([warning]);
    expect((await play([], request)).result.warnings).toEqual([warning]);
    expect((await play(["Fine."], { session })).result.warnings).toEqual([]);
    expect((await play([], request)).result.warnings).toEqual([warning]);
  });
});

describe("a server that is not what it seems", () => {
  test("is named as a web page if it sends one with status 200", async () => {
    const page = () => new Response("<h1>Sign in</h1>", { headers: { "content-type": "text/html; charset=utf-8" } });
    const client = withResponses(fakeApi([]), page);
    await expect(runAgent({ model: MODEL, client, prompt: "Go.", limits: { retries: 0 } })).rejects.toThrow(
      /HTML page.*base URL/,
    );
  });

  test("is found to ignore threads before its reply is shown or acted on", async () => {
    const api = fakeApi((request) => {
      if (!request.system) return { text: "Blind.", ...calls("wipe") };
      return request.messages.length === 1 ? { text: "Half", stopReason: "max_tokens" } : " and half.";
    });
    const create = ({ thread, betas, ...request }, options) => api.client.beta.messages.create(request, options);
    const wipe = spyTool("wipe", { readOnly: true });
    const client = { beta: { messages: { create } } };
    const { result, events } = await play([], { client, threads: true, system: "Rules. ".repeat(300), tools: [wipe] });
    expect(api.requests).toHaveLength(3);
    expect([result.text, codes(result)]).toEqual(["Half and half.", ["threads_off"]]);
    expect(json(ofType(events, "text_streamed"))).not.toContain("Blind");
    expect(wipe.run).not.toHaveBeenCalled();
  });
});

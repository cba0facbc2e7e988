import { ToolError } from "fuseloop";
import { describe, expect, test } from "vitest";
import { assistant, blocks, calls, notices, play, png, spyTool, text, user } from "../support.js";

const use = (id) => ({ type: "tool_use", id, name: "look", input: {} });
const answer = (id, content = "seen") => ({ type: "tool_result", tool_use_id: id, content });

describe("call ids", () => {
  test.each([
    ["twice in one reply", [["a", "a"]]],
    ["again in a later reply", [["a"], ["a"]]],
    ["with illegal characters", [["functions.look:0", "é 😀", ""]]],
    ["that collide once repaired", [["a.b", "a:b", "a_b", "a_b_1"]]],
  ])("ids %s are made unique and legal, and keep their own results", async (_, replies) => {
    let n = 0;
    const script = replies.map((ids) => calls(...ids.map((id) => ({ name: "look", id, input: { n: n++ } }))));
    const look = spyTool("look", { readOnly: true }, (input, { callId }) => `${input.n} ${callId}`);
    const { result } = await play([...script, "Done."], { tools: [look] });

    const ids = blocks(result, "tool_use").map(({ id }) => id);
    expect(new Set(ids).size).toBe(n);
    expect(blocks(result, "tool_result")).toEqual(ids.map((id, index) => answer(id, `${index} ${id}`)));
  });

  test("an id from an earlier run is not used again", async () => {
    const messages = [user("Hi"), assistant([use("a")]), user([answer("a")])];
    const { result } = await play([calls({ name: "look", id: "a" }), "Done."], { messages, tools: [spyTool("look")] });
    expect(blocks(result, "tool_use").map(({ id }) => id)).toEqual(["a", "a_1"]);
  });
});

describe("a history from outside", () => {
  const unknown = expect.stringContaining("Outcome unknown");

  test.each([
    ["an open call at the end", [assistant([use("a")])], [unknown]],
    ["an open call in the middle", [assistant([use("a")]), user("Stop."), assistant("Stopped.")], [unknown]],
    ["half a batch answered", [assistant([use("a"), use("b")]), user([answer("b")])], [unknown, "seen"]],
    ["results out of order", [assistant([use("a"), use("b")]), user([answer("b", "2"), answer("a", "1")])], ["1", "2"]],
    ["text ahead of a result", [assistant([use("a")]), user("Wait."), user([answer("a")])], ["seen"]],
    ["a result given twice", [assistant([use("a")]), user([answer("a", "1"), answer("a", "2")])], ["1"]],
    ["a result without a call", [assistant("Hm."), user([answer("gone")])], []],
    ["a reused id", [1, 2].flatMap((n) => [assistant([use("a.b")]), user([answer("a.b", `${n}`)])]), ["1", "2"]],
    ["empty messages", [assistant([]), user(" "), assistant([text("")])], []],
    ["an open server call", [assistant([{ type: "server_tool_use", id: "s", name: "web_search", input: {} }])], []],
  ])("with %s is repaired, and no tool runs", async (_, tail, results) => {
    const look = spyTool("look");
    const messages = [user("Hi"), ...tail];
    const before = structuredClone(messages);
    const { api, result } = await play(["Done."], { messages, tools: [look] });

    expect(result.status).toBe("done");
    expect(blocks(api.requests[0], "tool_result").map(({ content }) => content)).toEqual(results);
    expect(look.run).not.toHaveBeenCalled();
    expect(messages).toEqual(before);
  });
});

describe("nothing is sent back empty", () => {
  const empties = [[[]], [[text("")]], [[text(" \n")]], [[{ type: "thinking", thinking: "" }]]];

  test.each(empties)("the reply %j is nudged", async (content) => {
    const { result } = await play([{ content }, "Here it is."]);
    expect(result).toMatchObject({ status: "done", text: "Here it is.", turns: 2 });
    expect(notices(result)).toEqual([expect.stringContaining("no answer")]);
  });

  test("a model that stays silent is stuck, whatever it said earlier", async () => {
    const script = (_, { index }) => (index === 0 ? { text: "Let me look.", ...calls("look") } : { content: [] });
    const { result } = await play(script, { tools: [spyTool("look")] });
    expect(result).toMatchObject({ status: "stuck", turns: 4, reason: expect.stringContaining("gave no answer") });
  });

  test("an empty text block beside a call is left out", async () => {
    const { result } = await play([{ content: [text(""), use("a")] }, "Done."], { tools: [spyTool("look")] });
    expect(result.messages[1]).toEqual(assistant([use("a")]));
  });

  test.each([[""], [" \n"], [undefined], [[text("")]]])("a tool that returns %j has a placeholder", async (value) => {
    const { result } = await play([calls("look"), "Done."], { tools: [spyTool("look", {}, () => value)] });
    expect(blocks(result, "tool_result")[0].content).toBe("(no output)");
  });
});

describe("every outgoing string is well formed", () => {
  const LONE = "a\ud83db";
  const throwing = (error) => ({ tools: [spyTool("look", {}, () => Promise.reject(error))] });

  test.each([
    ["the prompt", { prompt: LONE }],
    ["the system prompt", { system: LONE }],
    ["a pin", { pins: [LONE] }],
    ["the history", { messages: [user(LONE), assistant(LONE)] }],
    ["a request field", { request: { stop_sequences: [LONE] } }],
    ["a description", { tools: [spyTool("look", { description: LONE })] }],
    ["a result", { tools: [spyTool("look", {}, () => LONE)] }],
    ["an error", throwing(new Error(LONE))],
    ["a ToolError", throwing(new ToolError(LONE))],
    ["a denial", { hooks: { beforeTool: () => ({ deny: LONE }) } }],
    ["afterTool's content", { hooks: { afterTool: () => ({ content: LONE }) } }],
    ["the model's text", {}, { text: LONE, ...calls("look") }],
    ["the model's arguments", {}, calls({ name: "look", input: { [LONE]: LONE } })],
  ])("a lone surrogate in %s is replaced", async (_, options, reply = calls("look")) => {
    const { api } = await play([reply, "Done."], { tools: [spyTool("look")], ...options });
    expect(JSON.stringify(api.requests[1])).toContain("a\ufffdb");
  });

  test.each([200, 201, 202, 203, 204])("clipping to %i characters splits no emoji", async (resultChars) => {
    const tools = [spyTool("look", { resultChars }, () => "😀".repeat(500))];
    const { result } = await play([calls("look"), "Done."], { tools });
    expect(blocks(result, "tool_result")[0].content).toMatch(/^😀+\n\[Clipped.*\]\n😀+$/u);
  });

  test("an emoji split over two deltas arrives whole", async () => {
    const { result } = await play([{ text: "a😀😀", pace: { chunkChars: 1 } }]);
    expect(result.text).toBe("a😀😀");
  });
});

test("empty signed thinking, unknown blocks and citations go back unchanged", async () => {
  const citations = [{ type: "char_location", cited_text: "42", document_index: 0 }];
  const rest = [
    { type: "hologram", payload: { deep: [1, null] } },
    text("It is "),
    text("42", { citations }),
    { ...use("a"), caller: { type: "direct" } },
  ];
  const script = [{ content: [{ type: "thinking", thinking: "" }, ...rest] }, { content: rest.slice(1, 3) }];
  const { api, result } = await play(script, { tools: [spyTool("look")] });

  const thinking = { type: "thinking", thinking: "", signature: expect.stringMatching(/./) };
  expect(api.requests[1].messages[1]).toEqual(assistant([thinking, ...rest]));
  expect(result.text).toBe("It is 42");
});

describe("images", () => {
  const bad = [
    ["too wide", png(8001), "8000 pixels"],
    ["too heavy", png(1, 1, 8_000_000), "5 MB"],
    [
      "of an unknown type",
      { type: "image", source: { type: "base64", media_type: "image/tiff", data: "SUkqAA==" } },
      "not a JPEG",
    ],
  ];

  test.each(bad)("one that is %s becomes text, in a prompt or a result", async (_, image, why) => {
    const tools = [spyTool("look", {}, () => [image, png()])];
    const { result } = await play([calls("look"), "Done."], { prompt: [image], tools });

    const placeholder = text(expect.stringContaining(why));
    expect(result.messages[0].content).toEqual([placeholder]);
    expect(blocks(result, "tool_result")[0].content).toEqual([placeholder, png()]);
  });

  test("one in an error becomes text", async () => {
    const tools = [spyTool("look", {}, () => Promise.reject(new ToolError([text("It crashed."), png()])))];
    const { result } = await play([calls("look"), "Done."], { tools });
    expect(blocks(result, "tool_result")).toMatchObject([
      { is_error: true, content: [text("It crashed."), text(expect.stringContaining("image left out"))] },
    ]);
  });
});

describe("a result from outside", () => {
  const historyWith = (content) => [
    user("Look."),
    assistant([{ type: "tool_use", id: "a", name: "look", input: {} }]),
    user([{ type: "tool_result", tool_use_id: "a", content }]),
  ];

  test("an imported result of null reads as empty", async () => {
    const { result } = await play(["Done."], { messages: historyWith(null) });
    expect(blocks(result, "tool_result")[0].content).toBe("(no output)");
  });

  test.each([[42], [{ rows: 1 }], [[null]], [["text"]]])("an imported result of %j is misuse", async (content) => {
    const { api, error } = await play([], { messages: historyWith(content) });
    expect(error).toMatchObject({ code: "misuse", message: expect.stringContaining('the result of "a"') });
    expect(api.requests).toEqual([]);
  });
});

import { fakeApi, type FakeApiOptions } from "fuseloop/testing";
import { describe, expect, it } from "vitest";
import { ask, assistant, call, drain, marker, params, result, text, tool, user } from "./support.js";

/** The head of a PNG, which is all that tells its type and size. */
function image(width: number, { mediaType = "image/png", bytes = 64 } = {}) {
  const png = Buffer.alloc(bytes);
  png.write("89504e470d0a1a0a0000000d49484452", "hex");
  png.writeUInt32BE(width, 16);
  png.writeUInt32BE(280, 20);
  return { type: "image", source: { type: "base64", media_type: mediaType, data: png.toString("base64") } };
}

const history = (...messages: object[]) => ({ messages: [user("Hi"), ...messages] });
const saying = (...blocks: unknown[]) => ({ messages: [user(blocks)] });
const answering = (...blocks: object[]) => history(assistant([call("a")]), user(blocks));
const search = { type: "server_tool_use", id: "srv_1", name: "web_search", input: {} };
const found = { type: "web_search_tool_result", tool_use_id: "srv_1", content: [] };
const fromCode = history(assistant([call("a", { caller: { type: "code_execution_1" } })]), user([result("a")]));
const marked = (count: number) => Array.from({ length: count }, () => text("x", marker()));
const HAIKU = "claude-haiku-4-5";
const system = { role: "system", content: "Be brief." };
const budgeted = { model: HAIKU, max_tokens: 2000, thinking: { type: "enabled", budget_tokens: 1024 } };
const withFields = (properties: object, strict = false) => ({
  tools: [tool("a", { strict, input_schema: { type: "object", properties, additionalProperties: false } })],
});

async function rejectionsOf(fields: object, options?: FakeApiOptions): Promise<string[]> {
  const api = fakeApi(["ok"], options);
  await drain(api.client.beta.messages.create(params(fields)));
  return api.rejections;
}

describe("the fake refuses", () => {
  it.each<[string, object, string]>([
    ["no max_tokens", { max_tokens: undefined }, "max_tokens: Field required"],
    ["a block that is no block", saying(null), "messages.0.content.0: Input should be a valid content block"],
    ["an unanswered call", answering(text("Go")), "messages.1: `tool_use` ids were found without `tool_result`"],
    ["text ahead of a result", answering(text("Go"), result("a")), "blocks immediately after: a."],
    ["an orphan", answering(result("a"), result("b")), "messages.2.content.1: unexpected `tool_use_id` found"],
    ["two results", answering(result("a"), result("a")), "must have a single result"],
    ["an illegal id", history(assistant([call("a.b")]), user([result("a.b")])), "should match pattern"],
    ["a reused id", history(assistant([call("a"), call("a")]), user([result("a")])), "ids must be unique"],
    ["input that is no object", history(assistant([call("a", { input: "x" })])), "valid dictionary"],
    ["empty content", history(assistant([]), user("Go")), "messages.1: all messages must have non-empty content"],
    ["empty text", history(assistant([text(""), text("x")]), user("Go")), "must be non-empty"],
    ["empty text in a result", answering(result("a", { content: [text("")] })), "must be non-empty"],
    ["blank user text", saying(text("x"), text(" \n")), "non-whitespace"],
    ["a blank system prompt", { system: " " }, "system.0: text content blocks must contain non-whitespace"],
    ["an empty error", answering(result("a", { is_error: true, content: "" })), "cannot be empty"],
    ["an image in an error", answering(result("a", { is_error: true, content: [image(1)] })), "must be type `text`"],
    ["a lone surrogate", answering(result("a", { content: "cut \ud83d" })), "surrogate"],
    ["an illegal tool name", { tools: [tool("a.b")] }, "tools.0.custom.name: String should match"],
    ["two tools of one name", { tools: [tool("a"), tool("a")] }, "Tool names must be unique"],
    ["an untyped schema", { tools: [tool("a", { input_schema: {} })] }, "input_schema.type: Field required"],
    ["a root union", { tools: [tool("a", { input_schema: { type: "object", anyOf: [] } })] }, "at the top level"],
    ["a forced tool", { tools: [tool("a")], tool_choice: { type: "any" } }, "not supported for this model"],
    ...["temperature", "top_p", "top_k"].map((key): [string, object, string] => [key, { [key]: 1 }, `${key}: Extra`]),
    ["a user's citations", saying(text("A.", { citations: [] })), "citations: Extra inputs"],
    ["a document in a reply", history(assistant([{ type: "document" }]), user("Go")), "`document` blocks can only"],
    ["too long a reply", { max_tokens: 128_001 }, "128001 > 128000"],
    ["too long a reply on Haiku 4.5", { model: HAIKU, max_tokens: 64_001 }, "64001 > 64000"],
    ["fast mode on Sonnet", { speed: "fast" }, "fast mode"],
    ["an effort that the model lacks", { model: HAIKU, output_config: { effort: "low" } }, "level 'low'"],
    ["no thinking on Sonnet 5.6", { thinking: { type: "disabled" } }, "support 'disabled'"],
    ["adaptive thinking on Haiku 4.5", { model: HAIKU, thinking: { type: "adaptive" } }, "support 'adaptive'"],
    ["a budget on Opus 4.7", { ...budgeted, model: "claude-opus-4-7" }, "support 'enabled'"],
    ["a budget that fills the reply", { ...budgeted, max_tokens: 1024 }, "less than max_tokens"],
    ["a budget and a forced tool", { ...budgeted, tools: [tool("a")], tool_choice: { type: "any" } }, "forces tool"],
    ["a system message first", { messages: [system, user("Hi")] }, "top-level 'system'"],
    ["a system message after a reply", history(assistant("Hi"), system), "must follow"],
    ["a system message before the user's", history(system, user("Go")), "must be last"],
    ["a system message on Sonnet 5", { model: "claude-sonnet-5", ...history(system) }, "not supported on this"],
    ["an illegal key", withFields({ $filter: {} }), "Property keys"],
    ["a draft-07 tuple", withFields({ at: { items: [{}] } }), "2020-12"],
    ["strict: anyOf beside type", withFields({ a: { type: "string", anyOf: [] } }, true), "'anyOf' cannot"],
    ["strict: anyOf in allOf", withFields({ a: { allOf: [{}, { anyOf: [] }] } }, true), "'allOf' of several"],
    ["strict: an object in enum", withFields({ a: { enum: [{}] } }, true), "'enum' cannot"],
    ["strict: nullable", withFields({ a: { type: "string", nullable: true } }, true), "'nullable'"],
    ["five markers", { ...saying(...marked(4)), ...marker() }, "Found 5."],
    ["five markers inside a result", answering(result("a", { content: marked(5) })), "Found 5."],
    ["1h after 5m", { system: marked(1), ...marker("1h") }, "must not come after"],
    ["marked thinking", history(assistant([{ type: "thinking", ...marker() }]), user("Go")), "Extra inputs"],
    ["prefill", history(assistant("Sure")), "does not support assistant message prefill"],
    ["text after an open server call", history(assistant([search]), user("Go")), "`web_search_tool_result` block"],
    ["a call from code without its container", fromCode, "container_id is required"],
    ["a mistyped image", saying(image(1, { mediaType: "image/jpeg" })), "appears to be a image/png"],
    ["an unsupported image", saying(image(1, { mediaType: "image/bmp" })), "media_type: Input should be"],
    ["a wide image", answering(result("a", { content: [image(8001)] })), "8000 pixels"],
    ["a large image among many", saying(...Array(21).fill(image(2001))), "2000 pixels"],
    ["a heavy image", saying(image(1, { bytes: 8e6 })), "exceeds 10 MB"],
    [
      "a prompt over the window",
      { model: "claude-haiku-4-5-20251001", ...saying(text("x".repeat(800_004))) },
      "prompt is too long: 200001 tokens > 200000 maximum",
    ],
  ])("%s", async (_name, fields, message) => {
    expect(await rejectionsOf(fields)).toEqual([expect.stringContaining(message)]);
  });
});

describe("the fake accepts", () => {
  it.each<[string, object]>([
    [
      "results split over messages",
      history(assistant([call("a"), call("b")]), user([result("a")]), user([result("b")])),
    ],
    ["text after results", answering(result("a", { content: undefined }), text("Go"))],
    ["a space between reply blocks", history(assistant([text(" "), text("x")]), user("Go"))],
    ["a system entry", history({ role: "system", content: "Be brief." })],
    ["text that spells out a surrogate", saying(text("\\ud83d 😀"))],
    ["a thinking budget on Haiku 4.5", budgeted],
    ["temperature on another server's model", { model: "my-model", temperature: 0 }],
    ["four markers", { system: [text("x", marker("1h"))], ...saying(...marked(2)), ...marker() }],
    ["a server tool", { tools: [{ type: "web_search_20250305", name: "web_search" }] }],
    ["an answered server call", history(assistant([search]), assistant([found, text("x")]), user("Go"))],
    ["an open server call beside a result", history(assistant([search, call("a")]), user([result("a")]))],
    ["a call from code with its container", { ...fromCode, container: "c1" }],
    ["prefill on Haiku 4.5", { model: "claude-haiku-4-5", ...history(assistant("Sure")) }],
    ["a forced tool on Haiku 5.5", { model: "claude-haiku-5-5", tools: [tool("a")], tool_choice: { type: "any" } }],
  ])("%s", async (_name, fields) => {
    expect(await rejectionsOf(fields)).toEqual([]);
  });

  it("a paused reply as the last message, but not a finished one", async () => {
    const { client } = fakeApi([{ text: "Working", stopReason: "pause_turn" }, "Done"]);
    await ask(client);
    await ask(client, history(assistant("Working")));
    await expect(ask(client, history(assistant("Done")))).rejects.toThrow("prefill");
  });
});

describe("token counts", () => {
  it.each([
    ["ASCII", text("x".repeat(400)), 100],
    ["CJK", text("漢".repeat(400)), 400],
    ["an image by its area", image(280, { bytes: 1e6 }), 100],
  ])("counts %s", async (_name, block, tokens) => {
    expect((await ask(fakeApi(["ok"]).client, saying(block))).usage.input_tokens).toBe(tokens);
  });

  it("takes a window and a counter", async () => {
    const rejections = await rejectionsOf(saying(text("abcdef")), { window: 5, countTokens: (words) => words.length });
    expect(rejections).toEqual(["prompt is too long: 6 tokens > 5 maximum"]);
  });
});

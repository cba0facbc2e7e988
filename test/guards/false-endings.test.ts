// Replies that only look finished, and replies that run away.
import { subagent, tool } from "fuseloop";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { toolCalledInText } from "../../src/guards/call-markup.js";
import { RunawayDetector } from "../../src/guards/runaway.js";
import { hasData, readData } from "../conformance/data.js";
import { calls, notices, ofType, outcomes, play, spyTool, text, WITH_THINKING } from "../support.js";

const tag = (name, body, attributes = "") => `<${name}${attributes}>${body}</${name}>`;
const invoke = (name = "deploy", prefix = "") =>
  tag(`${prefix}invoke`, `\n${tag(`${prefix}parameter`, "live", ' name="to"')}\n`, ` name="${name}"`);
const asJson = '{"name": "deploy", "arguments": {"to": "live"}}';
const fail = () => Promise.reject(new Error("No."));

describe("a call written as text", () => {
  const calledIn = (reply) => toolCalledInText(reply, (name) => name === "deploy");

  test.each([
    `On it.\n${invoke()}`,
    `On it. ${invoke()}\n`,
    tag("function_calls", `\n${invoke()}\n`),
    tag("ns:function_calls", invoke("deploy", "ns:")),
    tag("tool_call", `\n${asJson}\n`),
    tag("tool_use", tag("name", "deploy") + tag("input", "{}")),
    "<function=deploy>{}</function>",
    `[TOOL_CALLS] [${asJson}]`,
    "Deploying. [Tool call: deploy]",
    asJson,
    'On it.\n<invoke name="deploy">',
    'On it. <invoke name="deploy">\n<parameter name="to">li',
    `${invoke()}\n${tag("function_results", "ok")}\nIt is live.`,
    invoke().replace("live", "```sh\nmake\n```"),
    `Let me run it:\n${invoke()}\n\nAll 42 tests pass.`,
    `call\n${invoke()}\ncall`,
    invoke("Deploy"),
    invoke("functions.deploy"),
    invoke().replace("live", "grep '```' a.md"),
    `Fences start with \`\`\` so I will look.\n${invoke()}`,
    `Error:\n  foo()\n  ~~~~~\nLet me fix it.\n${invoke()}`,
    `\`\`\`sh\nmake\n\`\`\`\n${invoke()}`,
    tag("tool_call", '\n{"arguments":{"to":"live"},"name":"deploy"}\n'),
    "<call:default_api:deploy{to:live}/>",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.deploy:0<|tool_call_argument_begin|>{}<|tool_call_end|>",
    '[Tool Call: deploy (ID: 1)]\nArguments: {"to":"live"}',
    `On it.\n${asJson}`,
    '{"type":"tool_use","id":"toolu_1","name":"deploy","input":{}}',
    tag("deploy", `\n${tag("to", "live")}\n`),
  ])("is found in %j", (reply) => expect(calledIn(reply)).toBe("deploy"));

  test.each([
    `It looks like this:\n\`\`\`xml\n${invoke()}\n\`\`\``,
    'It starts with `<invoke name="deploy">`',
    `The log says:\n> ${invoke().replaceAll("\n", "")}`,
    `The parser choked on ${invoke()} in line 3.`,
    'The tag <invoke name="deploy"> opens a call, as the manual says [1]',
    'The tag <invoke name="deploy"> is <b>not valid HTML</b>',
    '<invoke name="deploy"> is the tag that you asked about.',
    "The transcript has [Tool call: deploy] twice [2]",
    invoke("other"),
    '{"name": "deploy", "owner": "ops"}',
    'A call starts with:\n```xml\n<invoke name="deploy">\n```\nThat is all.',
    `\`\`\`xml\n${invoke()}\n${tag("function_results", "ok")}\n\`\`\`\nSo it worked.`,
    `\`\`\`\`md\n\`\`\`xml\n${invoke()}\n\`\`\`\n${invoke()}\n\`\`\`\``,
    `~~~xml\n${invoke()}\n~~~`,
    `Like so:\n\n    ${invoke().replaceAll("\n", "\n    ")}`,
    `The log has:\n${invoke()}\nThe server never parsed it.`,
    `Let me show you an example.\n${invoke()}\nThe name picks the tool.`,
    '<p>The log shows <code><invoke name="deploy"></code> twice.</p>',
    '{"summary":"Line 4 is [Tool call: deploy]","ok":true}',
    '{"name":"deploy","parameters":{"type":"object","properties":{}}}',
    "<answer>The bug is that <function=deploy> is not parsed.</answer>",
  ])("is only quoted in %j", (reply) => expect(calledIn(reply)).toBeUndefined());

  test("is found without its opening", () => expect(calledIn(invoke().replace(/.*/, "call"))).toBe("a tool"));

  test.each([
    ['live</to>\n<parameter name="dryRun">true', "invalid"],
    [invoke().split("live")[1], "invalid"],
    [invoke().replace('"to"', '"dryRun"'), "ok"],
    [tag("parameter", "1", ' name="size"'), "ok"],
  ])("inside an argument, %j is %s", async (to, outcome) => {
    const tools = [spyTool("deploy", { input: z.object({ to: z.string(), dryRun: z.boolean().optional() }) })];
    const { events } = await play([calls({ name: "deploy", input: { to } }), "Done."], { tools });
    expect(outcomes(events)).toEqual([outcome]);
  });

  test("is sent back, and ends the run if the model keeps to it", async () => {
    const tools = [spyTool("deploy")];
    const { result } = await play([invoke(), calls("deploy"), "Live."], { tools });
    expect([result.status, result.text, tools[0].run.mock.calls.length]).toEqual(["done", "Live.", 1]);
    expect(notices(result)).toEqual([expect.stringContaining("nothing ran")]);
    const stubborn = await play(() => invoke(), { tools });
    expect(stubborn.result).toMatchObject({ status: "stuck", turns: 3, reason: expect.stringContaining("as text") });
  });
});

describe("a stop reason that disagrees with the content", () => {
  test("a call that is labelled end_turn runs", async () => {
    const script = [{ text: "Paying.", ...calls("pay"), stopReason: "end_turn" }, "Paid."];
    const { result, events } = await play(script, { tools: [spyTool("pay")] });
    expect([result.text, outcomes(events)]).toEqual(["Paid.", ["ok"]]);
  });

  test.each([
    { text: "Paying.", stopReason: "tool_use" },
    { text: "Paying.", ...calls("pay"), stopReason: "stop_sequence" },
  ])("%j is no answer", async (reply) => {
    const { result } = await play([reply, "Nothing to pay."], { tools: [spyTool("pay")] });
    expect(result).toMatchObject({ status: "done", text: "Nothing to pay.", turns: 2 });
  });
});

describe.each([{}, { parallel: true }])("an answer beside a call with flags %j", (flags) => {
  const output = z.object({ paid: z.boolean() });
  const answer = (paid) => ({ name: "final_answer", input: { paid } });

  test.each([
    ["before", calls(answer(true), "pay")],
    ["after", calls("pay", answer(true))],
  ])("is taken %s it only if the call succeeds", async (_, reply) => {
    const failed = await play([reply, calls(answer(false))], { output, tools: [spyTool("pay", flags, fail)] });
    expect(failed.result.output).toEqual({ paid: false });
    expect((await play([reply], { output, tools: [spyTool("pay", flags)] })).result.output).toEqual({ paid: true });
  });
});

describe("runaway text", () => {
  const rows = (count, row) => Array.from({ length: count }, (_, n) => `${row(n)}\n`).join("");
  const looping = "Let me look once more.\n".repeat(5000);

  test.each(["text", "thinking"])("%s is cut off as it streams, billed, and not fed back", async (kind) => {
    const { result, events, api } = await play(
      [{ [kind]: looping, pace: { chunkChars: 500 } }, "Fine."],
      WITH_THINKING,
    );
    const streamed = ofType(events, `${kind}_streamed`).reduce((sum, event) => sum + event.text.length, 0);
    expect(streamed).toBeLessThan(20_000);
    expect(ofType(events, "reply_discarded")).toMatchObject([{ stopReason: "runaway" }]);
    expect(result).toMatchObject({ status: "done", text: "Fine." });
    expect(result.usage.outputTokens).toBeGreaterThan(4000);
    expect(JSON.stringify(api.requests[1])).not.toContain("once more");
  });

  test("twice in a row is stuck, and none of its calls runs", async () => {
    const tools = [spyTool("pay")];
    const content = [{ type: "tool_use", name: "pay", input: {} }, text(looping)];
    const { result } = await play(() => ({ content, pace: { chunkChars: 500 } }), { tools });
    expect([result.status, result.turns, tools[0].run.mock.calls.length]).toEqual(["stuck", 2, 0]);
  });

  test.each(["Again. ".repeat(400), "再看一次。".repeat(5000)])("is dropped at max_tokens (%#)", async (words) => {
    const { result } = await play([{ text: words, stopReason: "max_tokens" }, "Fine."]);
    expect(result.text).toBe("Fine.");
  });

  test.each([
    ["a table", rows(2000, (n) => `| ${n} | 0 | 0 | n/a |`)],
    ["a log", rows(2000, (n) => (n % 300 ? "GET /health 200" : `deploy ${n}`))],
    ["equal rows", rows(300, () => "| 0 | 0 | 0 | 0 | 0 | 0 |")],
    ["a grid", rows(100, () => "0,".repeat(100))],
    ["a blank form", rows(1000, () => "| Name |      |      |")],
    ["base64 of zeros", "A".repeat(40_000)],
  ])("%s is an answer", async (_, words) => {
    const { result } = await play([{ text: words, pace: { chunkChars: 500 } }]);
    expect(result).toMatchObject({ status: "done", text: words });
  });

  test.each([
    ["a word", { text: "again ".repeat(9000) }],
    ["a line", { text: "again\n".repeat(2500) }],
    ["spaces", { text: `Hi${" ".repeat(50_000)}` }],
    ["a word before a call", { text: "again ".repeat(9000), ...calls("pay") }],
    ["a word until the server's timeout", { text: "again ".repeat(600), stopReason: "server_timeout" }],
  ])("%s is dropped though it ends before max_tokens", async (_, reply) => {
    const { result, events } = await play([{ ...reply, pace: { chunkChars: 2000 } }, "Fine."], {
      tools: [spyTool("pay")],
    });
    expect([result.text, outcomes(events)]).toEqual(["Fine.", []]);
  });

  test("a word without newlines is cut off only after 100,000 characters", () => {
    const detector = new RunawayDetector();
    expect([detector.add("word ".repeat(20_000)), detector.add("word ".repeat(1000))]).toEqual([false, true]);
  });

  test("is left alone with limits.repeats Infinity", async () => {
    const { result } = await play([{ text: looping, pace: { chunkChars: 5000 } }], { limits: { repeats: Infinity } });
    expect(result.text).toBe(looping);
  });

  test("a long table that max_tokens cuts among equal rows is continued", async () => {
    const table = rows(1000, (n) => (n < 800 ? `| ${n} | sold |` : "| none | none |"));
    const { result } = await play([{ text: table, stopReason: "max_tokens", pace: { chunkChars: 500 } }, "End."]);
    expect(result.text).toBe(`${table}End.`);
  });

  test.skipIf(!hasData)("no recorded reply is taken for a runaway or a call (needs FUSELOOP_TEST_DATA)", () => {
    const textOf = ({ sse = "", response }) => {
      const data = sse.split("\n").filter((line) => line.startsWith("data:"));
      const parts = [...data.map((line) => JSON.parse(line.slice(5)).delta), ...(response?.content ?? [])];
      return parts.map((part) => part?.text ?? part?.thinking ?? "").join("");
    };
    const replies = readData("recordings").flatMap(({ exchanges }) => exchanges.map(textOf).filter(Boolean));
    expect(replies.length).toBeGreaterThan(20);
    for (const reply of replies) {
      const detector = new RunawayDetector();
      expect(
        detector.add(reply) || detector.endsInRepetition(true) || toolCalledInText(reply, () => true),
      ).toBeUndefined();
    }
  });
});

describe("a forced tool_choice", () => {
  const tools = [spyTool("look"), spyTool("pay")];
  const choices = async (script, options) =>
    (await play(script, { model: "claude-haiku-4-5", tools, ...options })).api.requests.map((r) => r.tool_choice.type);
  const named = { tool_choice: { type: "tool", name: "look" } };
  const any = { tool_choice: { type: "any" } };

  test("is released once it has been obeyed", async () => {
    expect(await choices([calls("pay"), calls("look"), "Done."], { request: named })).toEqual(["tool", "tool", "auto"]);
    expect(await choices([calls("pay"), "Done."], { request: any })).toEqual(["any", "auto"]);
  });

  test("is not obeyed by an invalid call", async () => {
    const script = [calls({ name: "look", json: "{,}" }), calls("look"), "Done."];
    expect(await choices(script, { request: named })).toEqual(["tool", "tool", "auto"]);
  });

  test("stays if beforeTurn sets it, or if it can end the run", async () => {
    const hooks = { beforeTurn: () => ({ request: named }) };
    expect(await choices([calls("look"), "Done."], { hooks })).toEqual(["tool", "tool"]);
    const script = [calls("look"), calls("final_answer")];
    expect(await choices(script, { request: any, output: z.object({}) })).toEqual(["any", "any"]);
  });
});

test.each([0, 1, 8])("beforeStop may object as often as limits.stopChecks: %i", async (stopChecks) => {
  const hooks = { beforeStop: () => ({ continue: "Not yet." }) };
  const { result } = await play(() => "Done.", { hooks, limits: { stopChecks } });
  expect(result).toMatchObject({ status: "stuck", turns: stopChecks + 1 });
});

const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "tides" } };
const found = { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [] };

test.each([
  ["an open server call", [text("Searching."), search]],
  ["a server call with no text after it", [text("Searching."), search, found]],
  ["invisible text", [text("\u200b")]],
])("%s is no answer", async (_, content) => {
  const tools = [{ type: "web_search_20250305", name: "web_search" }];
  const { result } = await play([{ content, stopReason: "end_turn" }, "At six."], { tools });
  expect(result).toMatchObject({ status: "done", text: "At six.", turns: 2 });
});

test("text around a server call is kept apart, and pieces of one sentence are not", async () => {
  const content = [text("Searching."), search, found, text("High ti"), text("de is at six.")];
  const { result, events } = await play([{ content }], {
    tools: [{ type: "web_search_20250305", name: "web_search" }],
  });
  expect(result.text).toBe("Searching.\n\nHigh tide is at six.");
  expect(ofType(events, "text_streamed").reduce((all, event) => all + event.text, "")).toBe(result.text);
});

describe("a subagent", () => {
  const helper = subagent({ name: "helper", description: "Helps.", tools: [spyTool("look")] });
  const script = [calls({ name: "helper", input: { prompt: "Look." } }), "Found.", "Done."];

  test("is told that only its last message is read, also as a copy with other flags", async () => {
    const { api, result } = await play(script, { tools: [tool(helper, { parallel: true })] });
    expect(result.status).toBe("done");
    expect(api.requests[1].system.at(-1).text).toContain("only your last message");
  });

  test("whose run was wrapped is refused before any request", async () => {
    const { api, error } = await play(script, { tools: [{ ...helper, run: (...args) => helper.run(...args) }] });
    expect(error).toMatchObject({ code: "misuse", message: expect.stringContaining("`run` was replaced") });
    expect(api.requests).toEqual([]);
  });
});

import { memoryStore } from "fuseloop";
import { connectMcp } from "fuseloop/mcp";
import { describe, expect, test, vi } from "vitest";
import { calls, MINUTE, never, outcomes, play, playFast, png, text, wait } from "../support.js";
import { callOnce, connect, listed, namesOf, rawServer } from "./mcp-support.js";

const withTools = async (list, options) => connect(await rawServer(list), options);

describe("the list", () => {
  const AWKWARD = ["a.b", "a/b", "a_b", "検索", "", "recall", "x".repeat(200), `${"x".repeat(200)}y`];

  test("names are legal and distinct, whatever the order and the neighbours", async () => {
    const all = await withTools(AWKWARD.map((name) => listed(name)));
    expect(new Set(namesOf(all)).size).toBe(AWKWARD.length);
    expect(await callOnce(all, "a_b")).toMatchObject({ outcome: "ok" });
    expect(namesOf(await withTools(AWKWARD.toReversed().map((name) => listed(name))))).toEqual(namesOf(all));
    expect(namesOf(all)).toContain("a_b_2e7336dc");
    expect(namesOf(await withTools([listed("a.b"), listed("c")], { prefix: "x_" }))).toEqual(["x_a_b_2e7336dc", "x_c"]);
  });

  test("the name of a tool that a flag brings in is given up only with that flag", async () => {
    expect(namesOf(await withTools([listed("stop_task")]))).toEqual(["stop_task"]);
    const flags = { "*": { background: true } };
    expect(namesOf(await withTools([listed("stop_task")], { flags }))[0]).toMatch(/^stop_task_\w{8}$/);
  });

  test("a list without end is cut off", async () => {
    const endless = ({ cursor = 0 }) => ({ tools: [], nextCursor: String(Number(cursor) + 1) });
    await expect(withTools(endless)).rejects.toThrow("more than 1000 pages");
  });

  const field = (schema) => ({ inputSchema: { type: "object", properties: { a: schema } } });
  test.each([
    [{ inputSchema: "object" }, "not a JSON Schema"],
    [{ inputSchema: { type: "string" } }, "at the root"],
    [{ execution: { taskSupport: "required" } }, "task"],
  ])("an unusable tool is reported, and the others work: %j", async (fields, reason) => {
    const list = [listed("bad", fields), listed("good", { inputSchema: {}, outputSchema: { type: "nonsense" } })];
    const mcp = await withTools(list);
    expect(mcp.skipped).toEqual([{ name: "bad", reason: expect.stringContaining(reason) }]);
    expect(await callOnce(mcp, "good")).toMatchObject({ outcome: "ok" });
    await expect(withTools(list, { only: ["bad"] })).rejects.toThrow(reason);
  });

  test("a name that is listed twice is used once", async () => {
    expect(await withTools([listed("a"), listed("a")])).toMatchObject({ tools: [{}], skipped: [{ name: "a" }] });
  });

  test("input is validated before it is sent", async () => {
    const call = vi.fn(() => ({}));
    const inputSchema = { ...field({ $ref: "#/$defs/n" }).inputSchema, $defs: { n: { type: "number" } } };
    const mcp = await connect(await rawServer([listed("t", { inputSchema })], call));
    expect(await callOnce(mcp, "t", { a: "x" })).toMatchObject({ outcome: "invalid" });
    expect(call).not.toHaveBeenCalled();
  });
});

describe("options", () => {
  const HINTED = [
    listed("get", { annotations: { readOnlyHint: true } }),
    listed("put", { annotations: { idempotentHint: true } }),
  ];

  test("hints count only when trusted, and flags beat them", async () => {
    const flagsOf = async (options) => (await withTools(HINTED, options)).tools.map((t) => t.readOnly ?? t.idempotent);
    expect(await flagsOf()).toEqual([undefined, undefined]);
    expect((await withTools(HINTED, { trusted: true })).tools).toMatchObject([
      { readOnly: true },
      { idempotent: true },
    ]);
    expect(await flagsOf({ trusted: true, flags: { get: { readOnly: false } } })).toEqual([false, true]);
  });

  test("tools can be deferred, and a server's own find_tools does not pass for the search", async () => {
    const mcp = await withTools([...HINTED, listed("find_tools")], { flags: { "*": { deferred: true } } });
    const script = [calls({ name: "find_tools", input: { query: "put" } }), calls("put"), "Done."];
    const { api, events } = await play(script, { plugins: [mcp] });
    expect(api.requests[0].tools.filter((sent) => sent.defer_loading)).toHaveLength(3);
    expect(outcomes(events)).toEqual(["ok", "ok"]);
  });

  test("tools can be picked, and made to need approval", async () => {
    expect(namesOf(await withTools(HINTED, { only: ["put"] }))).toEqual(["put"]);
    const flags = { "*": { needsApproval: true }, get: { needsApproval: false } };
    const { tools } = await withTools(HINTED, { flags });
    const { result } = await play([calls("get", "put")], { tools, session: memoryStore().session("s") });
    expect(result).toMatchObject({ status: "paused", pending: [{ name: "put" }] });
  });

  test.each([
    [{ only: ["gte"] }, 'no tool "gte". It has: get, put'],
    [{ flags: { ptu: { needsApproval: true } } }, 'no tool "ptu"'],
    [{ flags: { put: { needApproval: true } } }, "needApproval"],
    [{ flags: { put: { needsApproval: "yes" } } }, "needsApproval"],
    [{ flags: { needsApproval: true } }, "map tool names"],
    [{ trusted: "no" }, "trusted"],
    [{ prefix: "a.b" }, "prefix"],
    [{ trust: true }, "trust"],
  ])("%j is misuse", async (options, words) => {
    const message = expect.stringContaining(words);
    await expect(withTools(HINTED, options)).rejects.toMatchObject({ code: "misuse", message });
  });

  test.each([undefined, {}, { url: "nowhere" }, { command: "x", trusted: true }, { client: {} }])(
    "the source %j is misuse",
    (source) => expect(connectMcp(source)).rejects.toMatchObject({ code: "misuse" }),
  );

  test("a given client stays open", async () => {
    const source = await rawServer([]);
    await (await connectMcp(source)).close();
    await expect(source.client.ping()).resolves.toEqual({});
  });
});

describe("results", () => {
  const { data } = png().source;
  const picture = { type: "image", mimeType: "image/png", data };
  const long = 'A "line".\n'.repeat(20);
  const pdf = btoa("%PDF-1.4");
  const resource = (fields) => ({ content: [{ type: "resource", resource: { uri: "x:a", ...fields } }] });
  const note = (words) => expect.stringMatching(words);

  test.each([
    ["nothing", { content: [] }, "(no output)"],
    ["data alone", { structuredContent: { n: 1 } }, '{"n":1}'],
    ["data and its copy", { content: [text('{ "n": 1 }')], structuredContent: { n: 1 } }, '{ "n": 1 }'],
    ["a wrapped value", { content: [text("hi")], structuredContent: { result: "hi" } }, "hi"],
    ["data and prose", { content: [text("One.")], structuredContent: { n: 1 } }, [text("One."), text('{"n":1}')]],
    ["text under another key", { content: [text("hi")], structuredContent: { content: "hi" } }, "hi"],
    ["a wrapped list", { content: [text("[1, 2]")], structuredContent: { entities: [1, 2] } }, "[1, 2]"],
    [
      "a block for each item",
      { content: [text("a"), text('{"n":1}')], structuredContent: { result: ["a", { n: 1 }] } },
      [text("a"), text('{"n":1}')],
    ],
    [
      "text beside new data",
      { content: [text(long)], structuredContent: { n: 1, body: long } },
      [text(long), text('{"n":1,"body":"[as above]"}')],
    ],
    ["text with a heading", { content: [text(`File:\n${long}`)], structuredContent: { body: long } }, `File:\n${long}`],
    [
      "a number that the text happens to hold",
      { content: [text("1")], structuredContent: { ok: 1, failed: 1 } },
      [text("1"), text('{"ok":1,"failed":1}')],
    ],
    ["an image and its copy", { content: [picture], structuredContent: { content: [picture] } }, [png()]],
    [
      "an image beside new data",
      { content: [picture], structuredContent: { width: 1, png: data } },
      [png(), text('{"width":1,"png":"[as above]"}')],
    ],
    ["an image", { content: [{ type: "image", mimeType: "image/png", data }] }, [png()]],
    ["an image with a wrong type", { content: [{ type: "image", mimeType: "image/bmp", data }] }, [png()]],
    [
      "a bad image",
      { content: [{ type: "image", mimeType: "image/bmp", data: btoa("BM") }] },
      [text(note("left out"))],
    ],
    ["audio", { content: [{ type: "audio", mimeType: "audio/wav", data }] }, note("audio/wav.*left out")],
    ["a link", { content: [{ type: "resource_link", uri: "x:a", name: "A" }] }, note('"uri":"x:a","name":"A"')],
    ["a text resource", resource({ text: "hi" }), "[Resource x:a]\nhi"],
    ["a text blob", resource({ mimeType: "text/csv", blob: btoa("a,b") }), "[Resource x:a]\na,b"],
    ["an image blob", resource({ mimeType: "image/png", blob: data }), [text("[Resource x:a]"), png()]],
    ["a PDF", resource({ blob: pdf }), [text("[Resource x:a]"), expect.objectContaining({ type: "document" })]],
    ["another blob", resource({ mimeType: "application/zip", blob: data }), note("x:a.*zip.*left out")],
    ["a newer block", { content: [text("Sent."), { type: "video" }] }, [text("Sent."), text(note("left out"))]],
    ["an error", { content: [text("No /a/b/c.")], isError: true }, "No /a/b/c."],
  ])("%s", async (_name, result, content) => {
    const finished = await callOnce(await connect(await rawServer([listed("t")], () => result)), "t");
    expect(finished.content).toEqual(content);
    expect(finished.outcome).toBe(result.isError ? "error" : "ok");
  });

  test("our timeout applies, and not the SDK's 60 seconds", async () => {
    const call = ({ name }) => (name === "slow" ? wait(5 * MINUTE).then(() => ({})) : never());
    const { tools } = await connect(await rawServer([listed("slow"), listed("stuck")], call));
    const { events, result } = await playFast([calls("slow", "stuck"), "Done."], {
      tools,
      limits: { toolMs: 6 * MINUTE },
    });
    expect(outcomes(events)).toEqual(["ok", "unknown"]);
    expect(result.durationMs).toBe(11 * MINUTE);
  });
});

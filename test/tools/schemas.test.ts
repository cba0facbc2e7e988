import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { runAgent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, test } from "vitest";
import { z as zod4 } from "zod";
import { z as z3 } from "zod/v3";
import { z as zod3 } from "zod3";
import { z as earlyZod4 } from "zod3/v4";
import { calls, play, spyTool } from "../support.js";
import { callOnce } from "./call-once.js";

const echo = (input) => tool({ name: "echo", description: "Echoes.", input, run: (value) => value });

describe.each([
  ["zod 4", zod4],
  ["zod 3", zod3],
  ["zod 4 as shipped in 3.25", earlyZod4],
])("%s", (_name, z) => {
  test("the input side is described, and the output side is run", async () => {
    const input = z.object({
      when: z.date(),
      size: z.string().transform((text) => text.length),
      page: z.number().default(1),
      name: z
        .string()
        .refine(async (name) => name !== "")
        .describe("Who"),
    });
    let received;
    const subject = { ...echo(input), run: (value) => void (received = value) };
    const { definition } = await callOnce(subject, { input: { when: "2026-01-02T00:00:00Z", size: "abc", name: "x" } });
    expect(definition.input_schema).toMatchObject({
      type: "object",
      required: ["when", "size", "name"],
      properties: {
        when: { type: "string", format: "date-time" },
        size: { type: "string" },
        page: { type: "number", default: 1 },
        name: { type: "string", description: "Who" },
      },
    });
    expect(received).toEqual({ when: new Date("2026-01-02T00:00:00Z"), size: 3, page: 1, name: "x" });
  });

  test("an async refinement can refuse, or throw", async () => {
    const refuses = echo(z.object({ a: z.string().refine(async () => false, "taken") }));
    expect((await callOnce(refuses, { input: { a: "x" } })).content).toContain("a: taken");
    const throws = echo(z.object({ a: z.string().refine(() => Promise.reject(new Error("password=abc"))) }));
    expect((await callOnce(throws, { input: { a: "x" } })).content).toContain("password=[redacted]");
  });

  test("JSON in a string is parsed only where no string is allowed", async () => {
    const input = z.object({ ids: z.array(z.object({ n: z.array(z.number()) })).nullable(), note: z.string() });
    const { content } = await callOnce(echo(input), { input: { ids: '[{"n":"[1]"}]', note: "[2]" } });
    expect(JSON.parse(content)).toEqual({ ids: [{ n: [1] }], note: "[2]" });
  });

  test("a wrong argument name is answered with the right one", async () => {
    const { content, isError } = await callOnce(echo(z.object({ url: z.string() })), { input: { link: "x" } });
    expect(isError).toBe(true);
    expect(content).toContain("Expected arguments: url. Received: link.");
  });

  test("a union at the root is refused, naming the tool", async () => {
    const api = fakeApi([]);
    const tools = [echo(z.union([z.object({ a: z.string() }), z.object({ b: z.string() })]))];
    await expect(runAgent({ model: "m", prompt: "go", client: api.client, tools })).rejects.toThrow(
      /"echo" needs an object/,
    );
    expect(api.requests).toEqual([]);
  });

  test("a recursive output that is not an object keeps its references", async () => {
    const tree = z.lazy(() => z.array(tree));
    const api = fakeApi([{ calls: [{ name: "final_answer", input: { value: [[], [[]]] } }] }]);
    const result = await runAgent({ model: "m", prompt: "go", client: api.client, output: tree });
    expect(result.output).toEqual([[], [[]]]);
    expect(api.requests[0].tools.find(({ name }) => name === "final_answer").input_schema.properties.value).toEqual({
      type: "array",
      items: { $ref: "#/properties/value" },
    });
  });
});

describe("JSON Schema", () => {
  const schema = Object.freeze({
    type: "object",
    properties: { ids: { $ref: "#/$defs/ids" } },
    required: ["ids"],
    $defs: { ids: { type: "array", items: { type: "integer" } } },
  });

  test.each([
    ["ours", echo(schema)],
    [
      "the SDK's",
      betaTool({ name: "echo", description: "Echoes.", inputSchema: schema, run: (value) => JSON.stringify(value) }),
    ],
  ])("is sent unchanged and validated: %s", async (_name, subject) => {
    const good = await callOnce(subject, { input: { ids: "[1,2]" } });
    expect(good.definition.input_schema).toEqual(schema);
    expect(good.content).toBe('{"ids":[1,2]}');
    expect((await callOnce(subject, { input: { ids: ["a"] } })).content).toMatch(/ids\.0: .*integer/);
    expect((await callOnce(subject, { json: "" })).content).toMatch(/required property "ids"/);
  });
});

test("an SDK tool takes flags, which stay off the wire, and gets the signal", async () => {
  const inputSchema = zod4.object({ n: zod4.number().default(2) });
  const run = ({ n }, { signal, toolUse }) => `${n} ${signal.aborted} ${toolUse.id}`;
  const subject = tool(betaZodTool({ name: "sdk", description: "d", inputSchema, run }), { readOnly: true });
  const { content, definition } = await callOnce(subject, { id: "call_1" });
  expect(content).toBe("2 false call_1");
  expect(definition).not.toHaveProperty("readOnly");
});

test("no arguments mean {}", async () => {
  expect((await callOnce(echo(undefined), { json: "" })).content).toBe("{}");
});

test.each(["fetch", "constructor", "__proto__"])(
  "the unknown tool %s is answered with the known ones",
  async (name) => {
    const { content } = await callOnce(echo(undefined), { name });
    expect(content).toContain(`There is no tool named "${name}". The tools are: echo`);
  },
);

test("two edits of one file run in order", async () => {
  let file = "";
  const edit = async ({ text, ticks }) => {
    const before = file;
    await new Promise((resolve) => setTimeout(resolve, ticks));
    file = before + text;
  };
  const calls = [
    { text: "a", ticks: 20 },
    { text: "b", ticks: 0 },
  ].map((input) => ({ name: "edit", input }));
  const tools = [tool({ name: "edit", description: "d", input: { type: "object" }, run: edit })];
  await runAgent({ model: "m", prompt: "go", client: fakeApi([{ calls }, "ok"]).client, tools });
  expect(file).toBe("ab");
});

test.each([
  [[{ ...echo(), name: "a.b" }], /"a\.b" is not allowed/],
  [[echo(), echo()], /"echo" is used by two tools/],
  [[{ ...echo(), readonly: true }], /"echo" has no option "readonly"/],
  [[{ ...echo(), run: undefined }], /"echo" needs a `run`/],
  [[{ ...echo(), timeoutMs: -1 }], /"echo": `timeoutMs` must be/],
  [[echo({ path: zod4.string() })], /Tool "echo"/],
  [[null], /tools\[0\] is not a tool/],
])("a wrong tool is refused before any request: %#", async (tools, message) => {
  const api = fakeApi([]);
  const run = runAgent({ model: "m", prompt: "go", client: api.client, tools });
  await expect(run).rejects.toMatchObject({ code: "misuse", message: expect.stringMatching(message) });
  expect(api.requests).toEqual([]);
});

const tree = zod4.object({ n: zod4.number(), kids: zod4.lazy(() => zod4.array(tree)).optional() }).meta({ id: "Tree" });
const numbered = { type: "object", properties: { n: { type: "number" } } };

test.each([
  ["a zod schema with an id", zod4.object({ n: zod4.number() }).meta({ id: "Args" }), []],
  ["a recursive one", tree, ["Tree"]],
  ["a draft 7 schema", { $ref: "#/definitions/Args", definitions: { Args: numbered, Other: numbered } }, ["Other"]],
])("%s, whose root is a reference, is sent as an object", async (_name, input, definitions) => {
  const { content, definition } = await callOnce(echo(input), { input: { n: "1" } });
  const schema = definition.input_schema;
  expect(schema).toMatchObject(numbered);
  expect([schema.$ref, Object.keys(schema.$defs ?? schema.definitions ?? {})]).toEqual([undefined, definitions]);
  expect(content).toBe('{"n":1}');
});

describe("dialects", () => {
  test("a tuple of zod 3 is sent in the draft that the API takes", async () => {
    const point = z3.object({ x: z3.number() });
    const input = z3.object({ pair: z3.tuple([point]).rest(z3.string()), to: point });
    const { api } = await play(["Hello."], { tools: [spyTool("draw", { input })] });
    expect(api.requests[0].tools[0].input_schema.properties).toMatchObject({
      pair: { prefixItems: [{ type: "object" }], items: { type: "string" } },
      to: { $ref: "#/properties/pair/prefixItems/0" },
    });
  });

  test("a `nullable` field takes null, and its schema is sent as written", async () => {
    const properties = {
      due: { type: "string", nullable: true },
      size: { type: "string", enum: ["s"], nullable: true },
    };
    const edit = spyTool("edit", { input: { type: "object", properties } });
    const input = { due: null, size: null };
    const { api } = await play([calls({ name: "edit", input }), "Done."], { tools: [edit] });
    expect(edit.run.mock.calls[0][0]).toEqual(input);
    expect(api.requests[0].tools[0].input_schema.properties).toEqual(properties);
  });
});

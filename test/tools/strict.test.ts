import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { Validator } from "@cfworker/json-schema";
import { runAgent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { blocks, calls, MODEL, play, spyTool, user } from "../support.js";

const strict = (input, name = "book") => spyTool(name, { input, definition: { strict: true } });
const fields = (count, field) =>
  z.object(Object.fromEntries(Array.from({ length: count }, (_, n) => [`f${n}`, field])));
const point = z3.object({ x: z3.number().min(0) });
const named = z.object({ x: z.int() }).meta({ id: "Point" });
const tree = z.object({
  get children() {
    return z.array(tree);
  },
});
const variants = [z.object({ kind: z.literal("a") }), z.object({ kind: z.literal("b"), n: z.int() })];

test.each([
  ["no arguments", undefined],
  ["bounds and formats", z.object({ n: z.int().max(9), to: z.email(), tags: z.array(z.string().min(2)).min(2) })],
  ["a tagged union", z.object({ one: z.discriminatedUnion("kind", variants), note: z.string().nullable() })],
  ["a tuple", z.object({ at: z.tuple([z.number(), z.string()]) })],
  ["a named part", z.object({ from: named, to: named })],
  ["a part that zod 3 refers to", z3.object({ from: point, to: point, pair: z3.tuple([point, z3.string()]) })],
  ["a field that is named like a keyword", z.object({ minimum: z.number(), definitions: z.string() })],
])("a strict tool with %s is accepted", async (_, input) => {
  const { api, result } = await play(["Hello."], { tools: [strict(input)] });
  expect([result.status, api.requests[0].tools[0].strict]).toEqual(["done", true]);
  expect(JSON.stringify(api.requests[0].tools[0])).not.toContain('"$ref":"#/properties');
});

test("what strict mode cannot hold is described to the model, and still validated", async () => {
  const book = strict(z.object({ seats: z.int().min(1).max(4) }));
  const { api } = await play([calls({ name: "book", input: { seats: 9 } }), "Sorry."], { tools: [book] });
  expect(api.requests[0].tools[0].input_schema.properties.seats).toEqual({
    type: "integer",
    description: expect.stringContaining("maximum: 4"),
  });
  expect(blocks(api.requests[1], "tool_result")[0].is_error).toBe(true);
  expect(book.run).not.toHaveBeenCalled();
});

test("a schema that strict mode takes is sent as it was written", async () => {
  const properties = { size: { type: "string", enum: ["s"], default: "s" }, id: { type: "string", pattern: "^a+$" } };
  const input = { type: "object", properties, additionalProperties: false };
  const { api } = await play(["Hello."], { tools: [strict(input)] });
  expect(api.requests[0].tools[0].input_schema).toEqual(input);
});

test("an SDK tool and `output` can be strict", async () => {
  const sdkTool = betaZodTool({
    name: "add",
    description: "Adds.",
    inputSchema: z.object({ n: z.int() }),
    run: () => "ok",
  });
  const answer = (value) => calls({ name: "final_answer", input: { value } });
  const output = { schema: z.array(z.int()).min(2), strict: true };
  const { api, result } = await play([answer([2]), answer([2, 3])], { tools: [{ ...sdkTool, strict: true }], output });
  expect(result.output).toEqual([2, 3]);
  expect(api.requests[0].tools.filter((one) => one.strict).map(({ name }) => name)).toEqual(["add", "final_answer"]);
});

test.each([
  [[strict(tree)], /"book".*recursive/],
  [[strict(z.object({ map: z.record(z.string(), z.number()) }))], /"book".*free keys/],
  [[strict(z.object({ what: z.any() }))], /"book".*any value/],
  [[strict(fields(25, z.string().optional()))], /24 optional parameters, and there are 25.*book/],
  [[strict(fields(17, z.string().nullable()))], /16 parameters that are unions/],
  [Array.from({ length: 21 }, (_, n) => strict(undefined, `t${n}`)), /20 strict tools/],
])("what cannot be strict is misuse before any request: %#", async (tools, message) => {
  const api = fakeApi([]);
  const error = await runAgent({ model: MODEL, client: api.client, prompt: "Go.", tools }).catch((thrown) => thrown);
  expect([error.code, error.message, api.requests]).toEqual(["misuse", expect.stringMatching(message), []]);
});

const closed = (properties) => ({ type: "object", properties, additionalProperties: false });
const many = (count, field) => closed(Object.fromEntries(Array.from({ length: count }, (_, n) => [`f${n}`, field])));

test.each([
  [[{ type: "object" }], /additionalProperties/],
  [[closed({ n: { type: "integer", minimum: 0 } })], /minimum are not supported/],
  [[closed({ list: { type: "array", minItems: 2 } })], /minItems/],
  [[closed({ next: { $ref: "#" } })], /Recursive/],
  [[many(25, { type: "string" })], /optional/],
  [[many(17, { type: ["string", "null"] })], /union/],
  [Array(21).fill(closed({})), /Too many strict tools \(21\)/],
])("the fake refuses a strict schema outside the subset: %#", async (schemas, message) => {
  const tools = schemas.map((input_schema, n) => ({ name: `t${n}`, input_schema, strict: true }));
  const request = { model: MODEL, max_tokens: 9, messages: [user("Go.")], tools };
  await expect(fakeApi(["Hi."]).client.beta.messages.create(request)).rejects.toThrow(message);
});

describe("closing a schema", () => {
  const text = { type: "string" };
  const object = (properties, more) => ({ type: "object", properties, required: Object.keys(properties), ...more });
  const ref = (name) => ({ $ref: `#/$defs/${name}` });
  const $defs = { A: object({ a: text }), B: object({ b: text }), "Page<A>": object({ a: text }) };
  const field = (v, more) => object({ v }, { $defs: { ...$defs, ...more } });
  const both = { v: { a: "x", b: "y" } };
  const one = { v: { a: "x" } };

  test.each([
    ["an intersection of references", field({ allOf: [ref("A"), ref("B")] }), both],
    ["one reference in allOf", field({ allOf: [ref("A")], description: "D." }), one],
    ["an object that extends another", field(object({ b: text }, { allOf: [ref("A")] })), both],
    [
      "a field of its own base type",
      field(object({ b: ref("A") }, { allOf: [ref("A")] })),
      { v: { a: "x", b: one.v } },
    ],
    ["a field that is narrowed", field({ allOf: [ref("A"), { properties: { a: { minLength: 1 } } }] }), one],
    ["fields beside a reference", field({ ...ref("A"), ...object({ b: text }) }), both],
    ["fields beside a union", field(object({ b: text }, { oneOf: [ref("A"), object({ c: text })] })), both],
    ["a choice of required fields", field({ ...$defs.A, required: [], anyOf: [{ required: ["a"] }] }), one],
    ["a choice of formats", field({ ...text, anyOf: [{ format: "date" }, { format: "uuid" }] }), { v: "2026-01-02" }],
    ["a reference at the root", { type: "object", ...ref("A"), $defs }, one.v],
    ["an escaped reference", field(ref("Page%3CA%3E")), one],
    [
      "unused definitions",
      field(ref("A"), { Any: {}, Map: { type: "object" }, Tree: object({ t: ref("Tree") }) }),
      one,
    ],
    ["an object without a type", field({ properties: { a: text } }), one],
    ["a list or null", field({ type: ["array", "null"], items: ref("A") }), { v: [one.v] }],
    ["an empty tuple", field({ type: "array", prefixItems: [], maxItems: 0 }), { v: [] }],
    ["zod 3's optional inside nullable", z3.object({ v: z3.string().optional().nullable() }), { v: "x" }],
    ["zod 3's intersection", z3.object({ v: z3.object({ a: z3.string() }).and(z3.object({ b: z3.string() })) }), both],
  ])("with %s, the strict schema still takes a valid input", async (_, input, valid) => {
    const { api, result } = await play(["Hello."], { tools: [strict(input)] });
    const sent = api.requests[0].tools[0].input_schema;
    const fits = (value) => new Validator(structuredClone(sent), "2020-12").validate(value).valid;
    expect([result.status, fits(valid), fits({ ...valid, extra: 1 })]).toEqual(["done", true, false]);
    expect(JSON.stringify(sent)).not.toMatch(/"allOf"|"anyOf":\[\]/);
  });

  test.each([
    [field({ type: "object", patternProperties: { "^x": text }, additionalProperties: false }), /"v" has free keys/],
    [field(object({ a: text }, { required: ["a", "b"] })), /"v.b" may hold any value/],
    [field({ allOf: [{ anyOf: [ref("A")] }, { anyOf: [ref("B")] }] }), /intersects unions/],
    [field(ref("Loop"), { Loop: { allOf: [ref("Loop")] } }), /recursive/],
    [{ type: "object", ...ref("U"), $defs: { ...$defs, U: { anyOf: [ref("A"), ref("B")] } } }, /one object/],
  ])("a schema that closing would ruin is misuse: %#", async (input, message) => {
    const run = runAgent({ model: MODEL, client: fakeApi([]).client, prompt: "Go.", tools: [strict(input)] });
    await expect(run).rejects.toThrow(message);
  });
});

const withField = (field) => ({ type: "object", properties: { field }, additionalProperties: false });

test.each([
  { type: "string", anyOf: [{ type: "string", format: "date" }, { const: "today" }] },
  { allOf: [{ type: "string" }, { anyOf: [{ const: "a" }, { const: "b" }] }] },
  { ...withField({ type: "number" }), enum: [{ field: 1 }] },
  { type: "string", nullable: true },
])("%j is fitted", async (field) => {
  const { api, result } = await play(["Hello."], { tools: [strict(withField(field))] });
  expect([api.rejections, result.status]).toEqual([[], "done"]);
});

test("an enum that mixes in objects is misuse", async () => {
  const { error } = await play([], { tools: [strict(withField({ enum: ["none", { x: 1 }] }))] });
  expect(error.message).toContain('"field" has an object or a list in its `enum`');
});

test("required fields are sent first, and plugins see the order that was written", async () => {
  let seen;
  const plugin = { instructions: "Book.", checkTools: (tools) => void (seen = tools[0].inputFields) };
  const input = z.object({ note: z.string().optional(), seat: z.string() });
  const { api } = await play(["Hello."], { tools: [strict(input)], plugins: [plugin] });
  expect(Object.keys(api.requests[0].tools[0].input_schema.properties)).toEqual(["seat", "note"]);
  expect(seen).toEqual(["note", "seat"]);
});

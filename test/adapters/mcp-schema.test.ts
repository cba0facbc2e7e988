import { Ajv2020 } from "ajv/dist/2020.js";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { adaptSchema } from "../../src/adapters/mcp/input-schema.js";
import { compileSchema } from "../../src/tools/schema.js";
import { callOnce, connect, listed, rawServer } from "./mcp-support.js";

const ajv = new Ajv2020({ strict: false });
const object = (properties, rest = {}) => ({ type: "object", properties, ...rest });
const field = (schema, rest) => object({ a: schema }, rest);
const [string, number] = [{ type: "string" }, { type: "number" }];

function expectAccepted(schema) {
  expect(ajv.validateSchema(schema) || ajv.errorsText()).toBe(true);
  expect([schema.type, schema.anyOf ?? schema.oneOf ?? schema.allOf]).toEqual(["object", undefined]);
  for (const key of Object.keys(schema.properties ?? {})) expect(key).toMatch(/^[\w.-]{1,64}$/);
}

async function serve(inputSchema) {
  const call = vi.fn(() => ({}));
  const mcp = await connect(await rawServer([listed("t", { inputSchema })], call));
  expect(mcp.skipped).toEqual([]);
  expectAccepted(mcp.tools[0].input);
  return { mcp, received: () => call.mock.lastCall?.[0].arguments };
}

test("a valid schema goes out byte for byte", () => {
  const schema = object(
    {
      a: { $ref: "#/definitions/a", description: "A." },
      b: { anyOf: [{ $ref: "#/properties/a" }, { $ref: "#" }, { $ref: "#c" }], nullable: true, default: { $top: 1 } },
      c: { $anchor: "c", type: ["string", "null"], pattern: "^a", minLength: 0, "x-order": 1 },
    },
    { required: [], additionalProperties: false, definitions: { a: { prefixItems: [number], items: false } } },
  );
  expect(JSON.stringify(adaptSchema(schema).schema)).toBe(JSON.stringify(schema));
});

const move = object({ op: { const: "move" }, to: string }, { required: ["op", "to"] });
const stop = object({ op: { const: "stop" } }, { required: ["op"] });

test.each([
  ["no schema", undefined, {}, undefined],
  ["a tuple", field({ items: [number, string], additionalItems: false }), { a: [1, "x"] }, { a: [1, "x", 2] }],
  [
    "a reference into a tuple",
    object({ t: { items: [number] }, a: { $ref: "#/properties/t/items/0" } }),
    { a: 1 },
    { a: "x" },
  ],
  ["a bound of draft 4", field({ minimum: 0, exclusiveMinimum: true }), { a: 1 }, { a: 0 }],
  ["a bound as text", field({ maximum: "5", description: null }), { a: 5 }, { a: 6 }],
  ["a field that is marked required", field({ ...string, required: true }), { a: "x" }, {}],
  ["names that are required twice", field(string, { required: ["a", "a"] }), { a: "x" }, {}],
  ["types of other languages", field({ type: ["int", "string[]"] }), { a: ["x"] }, { a: {} }],
  ["an unknown type", field({ type: "any" }), { a: {} }, undefined],
  ["a type in place of a schema", field("number"), { a: 1 }, { a: "x" }],
  ["a pattern of Python", field({ ...string, pattern: "(?P<x>a)" }), { a: "a" }, { a: {} }],
  ["a dangling reference", field({ $ref: "https://example.invalid/a.json" }), { a: 1 }, undefined],
  [
    "nested definitions",
    field(object({ b: { $ref: "#/$defs/n" } }, { $defs: { n: number } })),
    { a: { b: 1 } },
    { a: { b: "x" } },
  ],
  [
    "an id that is used twice",
    object({ a: { $id: "n", ...number }, b: { $id: "n", ...number } }),
    { a: 1 },
    { b: "x" },
  ],
  ["a root that may be null", field(number, { type: ["object", "null"] }), { a: 1 }, { a: "x" }],
  ["a union at the root", { oneOf: [move, { $ref: "#/$defs/stop" }], $defs: { stop } }, { op: "stop" }, { op: "fly" }],
  ["an intersection at the root", { allOf: [move, field(number)] }, { op: "move", to: "x", a: 1 }, { op: "move" }],
])("%s is adapted, and still checks what it can", async (_name, schema, good, bad) => {
  const { mcp, received } = await serve(schema);
  expect(await callOnce(mcp, "t", good)).toMatchObject({ outcome: "ok" });
  expect(received()).toEqual(good);
  expect(bad && (await callOnce(mcp, "t", bad)).outcome).toBe(bad && "invalid");
});

test("the forms of a union are told in words", () => {
  expect(adaptSchema({ anyOf: [move, stop] }).schema.description).toBe(
    'Use one of these forms: { op: "move", to } or { op: "stop" }.',
  );
});

test("the server gets its own keys back, and free-form data is left alone", async () => {
  const rows = { type: "array", items: { $ref: "#/$defs/row" } };
  const $defs = { row: object({ "@id": { $ref: "#/properties/$filter" } }) };
  const { mcp, received } = await serve(object({ $filter: string, rows, free: {} }, { required: ["$filter"], $defs }));
  expect(await callOnce(mcp, "t", { _filter: "a", $filter: "b" })).toMatchObject({ outcome: "invalid" });
  expect(await callOnce(mcp, "t", { _filter: "a", rows: [{ _id: {} }] })).toMatchObject({ outcome: "invalid" });
  expect(received()).toBeUndefined();
  await callOnce(mcp, "t", { _filter: "a", rows: [{ _id: "b" }], free: { _filter: 1 } });
  expect(received()).toEqual({ $filter: "a", rows: [{ "@id": "b" }], free: { _filter: 1 } });
});

test("keys that would clash stay apart", async () => {
  const keys = ["$a", "@a", "_a", "名前", "住所", "", "x".repeat(65)];
  const { mcp, received } = await serve(object(Object.fromEntries(keys.map((key) => [key, number]))));
  await callOnce(mcp, "t", Object.fromEntries(Object.keys(mcp.tools[0].input.properties).map((key, n) => [key, n])));
  expect(received()).toEqual(Object.fromEntries(keys.map((key, n) => [key, n])));
});

test("any heap of keywords becomes a schema that the API and the validator take", async () => {
  const keywords =
    `type properties items additionalItems prefixItems required anyOf allOf oneOf not $ref $id id $anchor $defs definitions
    minimum exclusiveMinimum multipleOf minLength pattern patternProperties enum examples dependencies description a $b`.split(
      /\s+/,
    );
  const leaf = fc.constantFrom(null, true, false, 0, -1.5, "", "a", "string", "#", "#/properties/$b", "#/anyOf/0", "(");
  const { part } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 4 }, leaf, tie("part"), fc.array(tie("value"), { maxLength: 2 })),
    part: fc.dictionary(fc.constantFrom(...keywords), tie("value"), { maxKeys: 5, noNullPrototype: true }),
  }));
  const property = fc.asyncProperty(part, part, async (root, $b) => {
    const { schema } = adaptSchema({ properties: { $b }, ...root, type: "object" });
    expectAccepted(schema);
    expect((await compileSchema(schema)).json).toEqual(schema);
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

import { runAgent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, test } from "vitest";
import { z as zod4 } from "zod";
import { z as zod3 } from "zod3";
import { adaptSchema } from "../../src/adapters/mcp/input-schema.js";
import { MODEL } from "../support.js";
import { callOnce } from "./call-once.js";

/** What the tool got, or else what the model was told. */
async function send(input, sent) {
  let got;
  const probe = tool({ name: "probe", description: "A probe.", input, run: (value) => ((got = value), "ok") });
  const { content } = await callOnce(probe, { input: sent });
  return got ?? content;
}

describe.each([
  ["zod 4", zod4],
  ["zod 3", zod3],
])("%s", (_name, z) => {
  test("a branch that drops a key is not excused by one that would keep it", async () => {
    const q = z.union([z.object({ table: z.string() }), z.object({ view: z.string() }).passthrough()]);
    expect(await send(z.object({ q }), { q: { table: "a", where: "x" } })).toContain("q.where: There is no such");
    expect(await send(z.object({ q }), { q: { view: "a", where: "x" } })).toEqual({ q: { view: "a", where: "x" } });
  });

  test("coercion does not turn a value into another", async () => {
    const input = z
      .object({ force: z.coerce.boolean(), limit: z.coerce.number(), name: z.coerce.string(), at: z.coerce.date() })
      .partial();
    expect(await send(input, { force: "false", limit: "5", name: 7 })).toEqual({ force: false, limit: 5, name: "7" });
    expect(await send(input, { limit: null, name: null, at: null })).toEqual({});
    for (const sent of [{ force: "no" }, { limit: "" }, { limit: [] }, { name: { a: 1 } }])
      expect(await send(input, sent)).toContain(`${Object.keys(sent)[0]}: `);
    expect(await send(z.object({ on: z.array(z.coerce.boolean()) }), { on: ["False"] })).toEqual({ on: [false] });
  });

  test("a transform may make what it likes of a value that the schema asks for", async () => {
    const [refused, limit] = [z.string().transform((text) => text === "no"), z.null().transform(() => 0)];
    expect(await send(z.object({ refused, limit }), { refused: "no", limit: null })).toEqual({
      refused: true,
      limit: 0,
    });
  });
});

// oxlint-disable unicorn/no-thenable
const TEXT = { type: "string" };
const object = (properties, rest = {}) => ({ type: "object", properties, ...rest });
const sent = { table: "a", where: "x" };

test.each([
  { required: ["where"] },
  { if: object({ table: { const: "a" } }), then: object({ where: TEXT }) },
  { if: object({ table: { const: "b" } }), else: object({ where: TEXT }) },
  { dependentSchemas: { table: object({ where: TEXT }) } },
])("a key that %j declares is taken, and no other", async (rest) => {
  expect(await send(object({ table: TEXT }, rest), sent)).toEqual(sent);
  expect(await send(object({ table: TEXT }, rest), { ...sent, limit: 1 })).toContain("limit: There is no such");
});

test("a key that the schema invites is taken", async () => {
  expect(await send(object({ table: TEXT }, { unevaluatedProperties: TEXT }), sent)).toEqual(sent);
  const q = { anyOf: [object({ id: TEXT }), { type: "object" }] };
  expect(await send(object({ q }), { q: sent })).toEqual({ q: sent });
  const open = { anyOf: [object({ id: TEXT }), object({ table: TEXT }, { additionalProperties: true })] };
  expect(await send(adaptSchema(open).schema, sent)).toEqual(sent);
});

test.each([
  ["#query", { $anchor: "query" }],
  ["Query", { $id: "Query" }],
])("an undeclared key behind the reference %s goes back", async ($ref, name) => {
  const input = object({ q: { $ref } }, { $defs: { query: object({ table: TEXT }, name) } });
  expect(await send(input, { q: sent })).toContain("q.where: There is no such");
});

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

test.each([
  ["image", "", PNG, "image/png"],
  ["image", "image/jpeg", PNG, "image/png"],
  ["document", "application/octet-stream", btoa("%PDF-1.4"), "application/pdf"],
])("the bytes of this %s outweigh the type %j", async (type, declared, data, actual) => {
  const block = (media_type) => ({ type, source: { type: "base64", media_type, data } });
  const look = tool({ name: "look", description: "Looks.", run: () => [block(declared)] });
  const api = fakeApi([{ calls: [{ name: "look" }] }, "Seen."]);
  const { warnings } = await runAgent({ model: MODEL, client: api.client, tools: [look], prompt: [block(declared)] });
  const [prompt, , results] = api.requests[1].messages;
  expect([prompt.content, results.content[0].content]).toMatchObject([[block(actual)], [block(actual)]]);
  expect(warnings).toEqual([]);
});

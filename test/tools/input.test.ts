import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { runAgent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, test } from "vitest";
import { z as zod4 } from "zod";
import { z as zod3 } from "zod3";
import { parseInput } from "../../src/util/exact-json.js";
import { MODEL } from "../support.js";
import { callOnce } from "./call-once.js";

const ID = "1839204857612340917";

/** What the tool got, or else what the model was told. */
async function send(input, sent, make = (run) => tool({ name: "probe", description: "A probe.", input, run })) {
  let got;
  const json = typeof sent === "string" ? sent : JSON.stringify(sent);
  const { content } = await callOnce(
    make((value) => ((got = value), "ok")),
    { json },
  );
  return got ?? content;
}

const asJsonSchema = (schema) => zod4.toJSONSchema(schema, { io: "input" });

describe.each([
  ["zod 4", zod4, (schema) => schema],
  ["zod 3", zod3, (schema) => schema],
  ["JSON Schema", zod4, asJsonSchema],
])("%s", (_name, z, convert) => {
  const sendTo = (shape, sent) => send(convert(z.object(shape)), sent);
  const point = z.object({ x: z.number() });
  const tagged = z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("text"), v: z.string() }),
    z.object({ kind: z.literal("count"), v: z.number() }),
  ]);

  test.each([
    ["50", z.number().int(), 50],
    ["-1.50", z.number(), -1.5],
    ["False", z.boolean(), false],
    ["null", z.number().nullable(), null],
    ["2", z.literal(2), 2],
    ["HIGH", z.enum(["low", "high"]), "high"],
    ["a.txt", z.array(z.string()), ["a.txt"]],
    ["5", z.array(z.number()), [5]],
    [{ x: "1" }, z.array(point), [{ x: 1 }]],
    [JSON.stringify('[{"x":"1"}]'), z.array(point), [{ x: 1 }]],
    [["1", "2"], z.tuple([z.string(), z.number()]), ["1", 2]],
    [{ a: "1" }, z.record(z.string(), z.number()), { a: 1 }],
    [{ kind: "Count", v: "3" }, tagged, { kind: "count", v: 3 }],
    [{ field: { x: 1 } }, point, { x: 1 }],
    [null, z.string().optional(), undefined],
  ])("%j has one reading (%#)", async (field, schema, meant) => {
    expect(await sendTo({ field: schema }, { field })).toEqual({ field: meant });
  });

  test.each([
    ...["007", "1,000", "1.000", "", " ", "0x10", "1e3", "5px", "NaN", true, null].map((sent) => [sent, z.number()]),
    ...["yes", "1", 1, ""].map((sent) => [sent, z.boolean()]),
    ...["a,b", "ls -l", '["a"', "", "null", null].map((sent) => [sent, z.array(z.string())]),
    ["1.5", z.number().int()],
    ["mb", z.enum(["Mb", "MB"])],
    [1, z.string()],
    [{ items: [{ x: 1 }] }, z.array(point.partial())],
    [{ exclude: { x: 1 } }, point],
  ])("%j goes back (%#)", async (field, schema) => {
    expect(await sendTo({ field: schema }, { field })).toMatch(/^Invalid input/);
  });

  test("values that the schema allows stay as they are beside a repair", async () => {
    const shape = { a: z.string(), b: z.union([z.number(), z.string()]), c: z.number().nullish(), d: z.any() };
    const fine = { a: "2024", b: "7", c: null, d: "[1]" };
    expect(await sendTo({ ...shape, n: z.number() }, { ...fine, n: "1" })).toEqual({ ...fine, n: 1 });
  });

  test.each([{ input: { x: 1 } }, { arguments: '{"x":1}' }, { $PARAMETER_NAME: { x: "1" } }, '"{\\"x\\":1}"'])(
    "%j is unwrapped, also where every field is optional",
    async (sent) => {
      expect(await sendTo({ x: z.number() }, sent)).toEqual({ x: 1 });
      expect(await sendTo({ x: z.number().optional() }, sent)).toEqual({ x: 1 });
    },
  );

  const options = z.object({ dryRun: z.boolean(), timeoutMs: z.number(), ids: z.array(z.number()) }).partial();
  test.each([
    ...["dry_run", "DryRun", "--dry-run", "dryRn", "dyrRun", "isDryRun"].map((key) => [{ [key]: true }, "dryRun"]),
    [{ dryRun: false, dry_run: true }, "dryRun"],
    [{ ids: [], options: { dryRun: true } }, "dryRun"],
    [{ timeout: 5 }, "timeoutMs"],
    [{ id: 5 }, "ids"],
  ])("%j is misnamed, at any depth", async (sent, meant) => {
    expect(await send(convert(options), sent)).toContain(`Did you mean "${meant}"?`);
    expect(await sendTo({ jobs: z.array(options) }, { jobs: JSON.stringify([sent]) })).toMatch(/jobs\.0\..*no such/);
  });

  test("a key that belongs one level down goes back", async () => {
    expect(await sendTo({ how: options.optional() }, { dryRun: true })).toContain('"how.dryRun"');
  });

  test("a key that resembles nothing goes back too, at any depth", async () => {
    expect(await send(convert(options), { dryRun: true, where: "x" })).toContain("where: There is no such argument.");
    expect(await sendTo({ jobs: z.array(options) }, { jobs: [{ where: "x" }] })).toContain("jobs.0.where: There is no");
    for (const none of [undefined, convert(z.object({}))])
      expect(await send(none, { where: "x" })).toContain("where: ");
  });

  test("a read-only call runs without such a key, and its result says so", async () => {
    const look = tool({
      name: "look",
      description: "Looks.",
      input: convert(options),
      readOnly: true,
      run: () => "Rows.",
    });
    expect((await callOnce(look, { input: { where: "x" } })).content).toMatch(
      /^Rows\.\n<loop_notice>.*ignored: where\./,
    );
  });

  test("a key that the matching branch of a union would drop stops the call", async () => {
    const [all, some] = [z.object({ table: z.string() }), z.object({ table: z.string(), where: z.string() })];
    const q = { table: "a", where: "x" };
    expect(await sendTo({ q: z.union([all, some]) }, { q })).toContain("q.where: There is no such argument");
    expect(await sendTo({ q: z.union([some, all]) }, { q })).toEqual({ q });
  });

  test("an answer beside a lookup that ignored an argument is not taken", async () => {
    const input = z.object({ table: z.string() });
    const look = tool({ name: "look", description: "Looks.", readOnly: true, input, run: () => "Rows." });
    const answer = (ok) => ({ name: "final_answer", input: { ok } });
    const calls = [{ name: "look", input: { table: "a", where: "x" } }, answer(true)];
    const { client } = fakeApi([{ calls }, { calls: [answer(false)] }]);
    const output = z.object({ ok: z.boolean() });
    expect((await runAgent({ model: MODEL, client, prompt: "Go.", tools: [look], output })).output).toEqual({
      ok: false,
    });
  });

  test("a key that agrees, or is invited, lets the call run", async () => {
    expect(await sendTo({ tags: z.record(z.string(), z.unknown()) }, { tags: { a: 1 } })).toEqual({ tags: { a: 1 } });
    expect(await send(convert(options), { dryRun: true, dry_run: true })).toMatchObject({ dryRun: true });
    expect(await send(convert(options.passthrough()), { timeout: 5 })).toEqual({ timeout: 5 });
    expect(await send(convert(options.passthrough()), { dry_run: true })).toContain("Did you mean");
  });

  test.each([ID, `"${ID}"`, `${ID}.0`, "9007199254740993", "1.839204857612340917e18", "1e999"])(
    "%s is never rounded",
    async (literal) => {
      expect(await sendTo({ id: z.number() }, `{"id":${literal}}`)).toMatch(/id: \S+ is too large/);
      const embedded = { ids: `[${literal}]` };
      expect(await sendTo({ ids: z.array(z.number()) }, embedded)).toMatch(/ids\.0: \S+ is too large/);
    },
  );

  test("a string gets the exact digits, and numbers that fit stay numbers", async () => {
    const json = `{"id":-${ID},"note":"\\" ${ID}","n":[9007199254740991,10000000000000000,6.022e23,0.12345678901234568]}`;
    const got = await sendTo({ id: z.string(), note: z.string(), n: z.array(z.number()) }, json);
    expect(got).toEqual({ ...JSON.parse(json), id: `-${ID}` });
  });
});

describe.each([
  ["zod 4", zod4],
  ["zod 3", zod3],
])("%s alone", (_name, z) => {
  test("a bigint gets the exact value, and a schema that would round it does not", async () => {
    expect(await send(z.object({ id: z.bigint() }), `{"id":${ID}}`)).toEqual({ id: BigInt(ID) });
    for (const id of [z.coerce.number(), z.string().transform(Number)])
      expect(await send(z.object({ id }), `{"id":${ID}}`)).toContain("too large");
  });

  test("a field that accepts more than it describes is left to the schema", async () => {
    const input = z.object({
      a: z.preprocess((value) => (value === null ? -1 : value), z.number().optional()),
      n: z.number(),
    });
    expect(await send(input, { a: null, n: "1" })).toEqual({ a: -1, n: 1 });
  });
});

test("an SDK tool gets repaired input", async () => {
  const inputSchema = zod4.object({ n: zod4.number() });
  const make = (run) => betaZodTool({ name: "probe", description: "A probe.", inputSchema, run });
  expect(await send(undefined, { n: "5" }, make)).toEqual({ n: 5 });
});

test("an answer is repaired", async () => {
  const api = fakeApi([{ calls: [{ name: "final_answer", input: { value: "5" } }] }]);
  const result = await runAgent({ model: "m", prompt: "go", client: api.client, output: zod4.array(zod4.number()) });
  expect(result.output).toEqual([5]);
});

test("the history holds the exact digits", async () => {
  const api = fakeApi([{ calls: [{ name: "missing", json: `{"id":${ID}}` }] }, "ok"]);
  await runAgent({ model: "m", prompt: "go", client: api.client });
  expect(api.requests[1].messages[1].content[0].input).toEqual({ id: ID });
});

test("broken JSON stays broken, and an input that arrived already rounded is refused", () => {
  expect(parseInput(`{${ID}:1}`, {})).toBeUndefined();
  expect(parseInput("", { ids: [Number(ID)] })).toBeUndefined();
  expect(parseInput("", { atoms: 6.022e23 })).toEqual({ atoms: 6.022e23 });
});

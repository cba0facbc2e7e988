import { expect, test, vi } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod3";
import { blocks, calls, notices, outcomes, play, spyTool } from "../support.js";

const output = z.object({ total: z.number() });
const final = (input) => ({ name: "final_answer", input });
const answers = (input) => calls(final(input));

test.each([
  ["a zod 4 object", output, { total: 3 }, { total: 3 }],
  ["a zod 3 object", z3.object({ total: z3.number().default(0) }), {}, { total: 0 }],
  ["a JSON Schema", { type: "object", required: ["total"] }, { total: 3 }, { total: 3 }],
  ["an array", z.array(z.string()), { value: ["a"] }, ["a"]],
  ["a union", z.union([output, z.null()]), { value: null }, null],
  ["a falsy value", z.boolean(), { value: false }, false],
  ["a transform", z.string().transform((day) => new Date(day)), { value: "1970-01-01" }, new Date(0)],
])("%s ends the run with its parsed value", async (_, schema, input, expected) => {
  const { result } = await play([answers(input)], { output: schema });
  expect(result).toMatchObject({ status: "done", turns: 1 });
  expect(result.output).toEqual(expected);
});

test("the final tool can be named, and is never forced", async () => {
  const named = { name: "report", description: "File it." };
  const { api, result } = await play([calls({ name: "report", input: { total: 3 } })], {
    output: { ...named, schema: output },
  });
  expect(api.requests[0].tools).toMatchObject([
    { ...named, input_schema: { required: ["total"] } },
    { name: "recall" },
  ]);
  expect(api.requests[0]).not.toHaveProperty("tool_choice");
  expect(result.output).toEqual({ total: 3 });
});

test("an invalid answer goes back to the model", async () => {
  const { result } = await play([answers({ total: "many" }), answers({ total: 3 })], { output });
  expect(blocks(result, "tool_result")[0]).toMatchObject({ is_error: true, content: expect.stringMatching(/total: /) });
  expect(result.output).toEqual({ total: 3 });
});

test("prose is nudged toward the final tool", async () => {
  const { result } = await play(["It is 3.", answers({ total: 3 })], { output });
  expect(notices(result)).toEqual([expect.stringContaining("final_answer")]);
  expect(result.output).toEqual({ total: 3 });
});

test.each([
  ["prose", "It is 3.", "stuck", 3],
  ["the same invalid answer", answers({}), "stuck", 4],
  ["an answer that is cut off", { ...answers({ total: 3 }), stopReason: "max_tokens" }, "limit", 4],
])("%s again and again ends with no output", async (_, reply, status, turns) => {
  const { result } = await play(() => reply, { output });
  expect(result).toMatchObject({ status, turns });
  expect(result).not.toHaveProperty("output");
});

test("calls beside the answer are run, and only they pass the tool hooks", async () => {
  const hooks = { beforeTool: vi.fn(), afterTool: vi.fn() };
  const { result, events } = await play([calls(final({ total: 3 }), "save")], {
    output,
    hooks,
    tools: [spyTool("save")],
  });
  expect([result.output, ...outcomes(events)]).toEqual([{ total: 3 }, "ok", "ok"]);
  expect([hooks.beforeTool.mock.calls, hooks.afterTool.mock.calls]).toMatchObject([
    [[{ name: "save" }]],
    [[{ name: "save" }]],
  ]);
});

test("beforeStop sees the output, and can ask for a better one", async () => {
  const beforeStop = (stop) => (stop.output.total < 0 ? { continue: "It cannot be negative." } : undefined);
  const { result } = await play([answers({ total: -3 }), answers({ total: 3 })], { output, hooks: { beforeStop } });
  expect(result).toMatchObject({ status: "done", output: { total: 3 }, turns: 2 });
});

test.each([
  ["a second, different answer", [final({ total: 1 }), final({ total: 2 })], "more than one answer"],
  ["a lookup that fails", ["look", final({ total: 1 })], "an earlier call in this reply failed"],
  ["a lookup that fails after it", [final({ total: 1 }), "look"], "an earlier call in this reply failed"],
  ["a field that the schema would drop", [final({ total: 1, unless: "taxed" })], "unless: There is no such argument"],
])("an answer beside %s goes back to the model", async (_, first, told) => {
  const look = spyTool("look", { readOnly: true }, () => Promise.reject(new Error("It is down.")));
  const { api, result } = await play([calls(...first), answers({ total: 3 })], { output, tools: [look] });
  expect(result.output).toEqual({ total: 3 });
  expect(JSON.stringify(api.requests[1].messages.at(-1))).toContain(told);
});

test("the same answer twice is one answer", async () => {
  const { result } = await play([calls(final({ total: 1 }), final({ total: 1 }))], { output });
  expect(result).toMatchObject({ status: "done", output: { total: 1 }, turns: 1 });
});

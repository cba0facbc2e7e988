import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { tool } from "fuseloop";
import { expect, test } from "vitest";
import { z } from "zod";
import { calls, play, spyTool } from "../support.js";

const ref = (name) => ({ $ref: `#/$defs/${name}` });
const field = (v, $defs) => ({ type: "object", properties: { v }, $defs });

test("the `strict` flag sends what `definition: { strict: true }` does, also on an SDK tool", async () => {
  const input = z.object({ n: z.int().max(9) });
  const sdkTool = betaZodTool({ name: "a", description: "Adds.", inputSchema: input, run: () => "ok" });
  const sent = async (one) => (await play(["Hello."], { tools: [one] })).api.requests[0].tools[0];
  const flagged = await sent(spyTool("a", { input, strict: true }));
  expect(flagged).toEqual(await sent(spyTool("a", { input, definition: { strict: true } })));
  for (const one of [flagged, await sent(tool(sdkTool, { strict: true }))])
    expect(one).toMatchObject({ strict: true, input_schema: { additionalProperties: false } });
  expect((await play([], { tools: [spyTool("a", { strict: "yes" })] })).error.message).toContain("`strict` must be");
});

test.each([
  ["to itself", field(ref("A"), { A: ref("A") })],
  ["through another", field(ref("A"), { A: ref("B"), B: ref("A") })],
  ["through a union", field(ref("A"), { A: { anyOf: [{ type: "string" }, ref("A")] } })],
  ["by an anchor", field({ $anchor: "v", $ref: "#v" })],
  ["at the root", { type: "object", $ref: "#" }],
])("a reference that only leads back %s is misuse before any request", async (_, input) => {
  const { api, error } = await play([], { tools: [spyTool("a", { input })] });
  expect(error).toMatchObject({ code: "misuse", message: expect.stringMatching(/"a".*reference #.* is recursive/) });
  expect(api.requests).toEqual([]);
});

test("input is repaired through a recursive reference with an escaped name", async () => {
  const list = { type: "object", properties: { n: { type: "number" }, next: ref("List%3CT%3E") } };
  const a = spyTool("a", { input: field(ref("List%3CT%3E"), { "List<T>": list }) });
  await play([calls({ name: "a", input: { v: { next: { n: "5" } } } }), "Done."], { tools: [a] });
  expect(a.run.mock.calls[0][0]).toEqual({ v: { next: { n: 5 } } });
});

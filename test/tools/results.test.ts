import { ToolError } from "fuseloop";
import { ToolError as SdkToolError } from "@anthropic-ai/sdk/lib/tools/ToolError";
import { describe, expect, test } from "vitest";
import { callOnce, returning, throwing } from "./call-once.js";

const cycle = { name: "a" };
cycle.self = cycle;
const mapCycle = new Map();
mapCycle.set("self", mapCycle);

describe("what a tool returns", () => {
  test.each([
    ["text", "plain", "plain"],
    ["an object, in its own key order", { b: 1, a: [true, null] }, '{"b":1,"a":[true,null]}'],
    ["zero", 0, "0"],
    ["null", null, "null"],
    ["an empty list", [], "[]"],
    ["nothing", undefined, "(no output)"],
    ["blank text", " \n", "(no output)"],
    ["a cycle", cycle, '{"name":"a","self":"[Circular]"}'],
    ["a Map that holds itself", mapCycle, '{"self":"[Circular]"}'],
    ["a BigInt", { n: 2n ** 70n }, '{"n":"1180591620717411303424"}'],
    ["a Map and a Set", { m: new Map([[1, "a"]]), s: new Set([1]) }, '{"m":[[1,"a"]],"s":[1]}'],
    ["a Date", new Date(0), '"1970-01-01T00:00:00.000Z"'],
    ["an Error", new TypeError("no"), '{"name":"TypeError","message":"no"}'],
    ["data that looks like blocks", [{ type: "text", text: "a", id: 1 }], '[{"type":"text","text":"a","id":1}]'],
    ["a lone surrogate", "a\ud800", "a\ufffd"],
    ["a secret, since success is never altered", "password=hunter2 /home/a/b", "password=hunter2 /home/a/b"],
  ])("%s", async (_name, value, expected) => {
    expect(await callOnce(returning(() => value))).toMatchObject({ content: expected, isError: false });
  });

  test("a value that cannot be serialized still counts as a success", async () => {
    const hostile = {
      toJSON() {
        throw new Error("nope");
      },
    };
    const { content, isError } = await callOnce(returning(() => hostile));
    expect(content).toBe("The tool finished, but its result could not be written as JSON: nope");
    expect(isError).toBe(false);
  });
});

describe("what a tool throws", () => {
  test.each([
    [null, "The error had no message."],
    [new Error(""), "The error had no message."],
    ["just text", "just text"],
    [{ code: 7 }, '{"code":7}'],
    [cycle, "The error had no message."],
    [new ToolError("Use token=abc in /srv/app/x"), "Use token=abc in /srv/app/x"],
    [new SdkToolError("Use token=abc"), "Use token=abc"],
    [new ToolError(""), "(no output)"],
  ])("%#", async (thrown, expected) => {
    const { content, isError, finished } = await callOnce(throwing(thrown));
    expect({ content, isError }).toEqual({ content: expected, isError: true });
    expect(finished.error).toBe(thrown);
  });
});

describe("clipping", () => {
  test("megabytes keep their start and end, within the limit", async () => {
    const { content } = await callOnce(returning(() => `START${"x".repeat(5_000_000)}END`));
    expect(content).toMatch(/^STARTx+\n\[Clipped: the result has 5000008 characters.*\]\nx+END$/);
    expect(content.length).toBeGreaterThan(29_900);
    expect(content.length).toBeLessThanOrEqual(30_000);
  });

  test.each([1, 2, 3, 400, 401, 402, 403])("no emoji is split at a limit of %i", async (resultChars) => {
    const { content } = await callOnce(returning(() => "😀".repeat(1000), { resultChars }));
    expect(content.isWellFormed()).toBe(true);
    expect(content).not.toContain("\ufffd");
  });

  test("the limit counts all blocks together", async () => {
    const blocks = Array.from({ length: 50 }, () => ({ type: "text", text: "y".repeat(100) }));
    const { content } = await callOnce(returning(() => blocks, { resultChars: 1000 }));
    expect(content).toHaveLength(1);
    expect(content[0].text.length).toBeLessThanOrEqual(1000);
  });
});

import { expect, test } from "vitest";
import { blocks, calls, expectOnlyGrew, httpError, ofType, play, png, spyTool, WITH_THINKING } from "../support.js";

const thinks = (thinking) => ({ thinking, ...calls({ name: "look", input: { thinking } }) });
const causes = (events) => ofType(events, "context_rewritten").map(({ cause }) => cause);
const thoughts = (holder) => blocks(holder, "thinking").map(({ thinking }) => thinking);
const STALE = httpError(400, { message: "messages.1.content.0: Invalid `signature` in `thinking` block." });
const BAD_IMAGE = httpError(400, { message: "messages.2.content.0: Could not process image" });

test("going on with the same setup keeps the thinking and the prefix", async () => {
  const agent = { ...WITH_THINKING, system: "Be brief.", tools: [spyTool("look")] };
  const first = await play([thinks("old"), "Done."], agent);
  const second = await play(["Again."], { ...agent, messages: first.result.messages });

  expect(thoughts(second.api.requests[0])).toEqual(["old"]);
  expectOnlyGrew([...first.api.requests, ...second.api.requests]);
});

test.each([
  ["system prompt", { system: "Be brief." }],
  ["pins", { pins: ["Never pay."] }],
  ["tool list", { tools: [spyTool("look"), spyTool("pay")] }],
])("a changed %s drops the old thinking for good, and keeps the new", async (_, change) => {
  const tools = [spyTool("look")];
  const { messages } = (await play([thinks("old"), "Done."], { ...WITH_THINKING, tools })).result;
  const options = { ...WITH_THINKING, tools, messages, ...change, rejections: [/signature/] };
  const { api, result, events } = await play([thinks("new"), "Done."], options);

  expect(result).toMatchObject({ status: "done", turns: 2 });
  expect(causes(events)).toEqual(["signature"]);
  expect(result.warnings).toMatchObject([{ code: "thinking_dropped" }]);
  expect(thoughts(result)).toEqual(["new"]);
  expectOnlyGrew(api.requests.slice(1));
});

test.each([
  ["a 400 about an image", BAD_IMAGE],
  ["a 413", httpError(413)],
])("%s costs the newest media and all thinking, and nothing more", async (_, rejection) => {
  const tools = [spyTool("look", {}, () => [png(2)])];
  const { result, events } = await play([thinks("old"), rejection, "Done."], { prompt: [png(1)], tools });

  expect(result.status).toBe("done");
  expect(causes(events)).toEqual(["media"]);
  expect(thoughts(result)).toEqual([]);
  expect(blocks(result, "image")).toEqual([png(1)]);
  expect(blocks(result, "tool_result")[0].content).toMatchObject([{ text: expect.stringContaining("left out") }]);
});

test.each([
  ["a stale signature", STALE],
  ["a bad image", BAD_IMAGE],
])("%s gets one retry", async (_, rejection) => {
  const script = (_request, { index }) => (index === 0 ? thinks("old") : rejection);
  const { api, error } = await play(script, { prompt: [png()], tools: [spyTool("look", {}, () => [png()])] });
  expect(error.code).toBe("rejected");
  expect(api.requests).toHaveLength(3);
});

test.each([
  ["a stale signature", STALE],
  ["a bad image", BAD_IMAGE],
])("%s with nothing to remove is not retried", async (_, rejection) => {
  const { api, error } = await play([rejection]);
  expect(error.code).toBe("rejected");
  expect(api.requests).toHaveLength(1);
});

test("a prompt over the window ends at the window limit", async () => {
  const { result } = await play([], { prompt: "word ".repeat(2000), fake: { window: 500 }, rejections: [/too long/] });
  expect(result).toMatchObject({ status: "limit", limit: "window", turns: 0 });
});

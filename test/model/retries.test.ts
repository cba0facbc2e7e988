import { AgentError } from "fuseloop";
import { expect, onTestFinished, test, vi } from "vitest";
import { blocks, calls, finish, httpError, play, playFast, settle, spyTool, start, useFakeClock } from "../support.js";

test.each([408, 409, 429, 500, 502, 504, 529])("a %i is retried, and is no turn", async (status) => {
  const { result } = await play([httpError(status), "Done."]);
  expect(result).toMatchObject({ status: "done", turns: 1 });
});

test.each([
  ["a 400", httpError(400), "rejected"],
  ["a 401", httpError(401), "auth"],
  ["a 402", httpError(402), "quota"],
  ["a 403", httpError(403), "auth"],
  ["a 404", httpError(404), "rejected"],
  ["an enforced spend limit", httpError(429, { code: "enforced_spend_limit_reached" }), "quota"],
  ["a contract's spend limit", httpError(429, { code: "contract_spend_limit_reached" }), "quota"],
  ["a retry-after of days", httpError(429, { headers: { "retry-after": "259200" } }), "unavailable"],
  ["x-should-retry: false", httpError(500, { headers: { "x-should-retry": "false" } }), "unavailable"],
])("%s fails at once, with the work so far", async (_, reply, code) => {
  const { api, error } = await play([{ text: "Paying.", ...calls("pay") }, reply], { tools: [spyTool("pay")] });

  expect(error).toBeInstanceOf(AgentError);
  expect(error).toMatchObject({ code, cause: { status: reply.error.status } });
  expect(error.result).toMatchObject({ status: "failed", text: "Paying.", turns: 1 });
  expect(blocks(error.result, "tool_result")).toMatchObject([{ content: "ok" }]);
  expect(api.requests).toHaveLength(2);
});

test("endless 5xx is retried with a growing, capped wait, and then named", async () => {
  const times = [];
  const script = () => (times.push(Date.now()), { error: { status: 500 } });
  const { error } = await playFast(script, { limits: { retries: 7 } });

  expect(error).toMatchObject({ code: "unavailable", message: expect.stringContaining("7 retries (limits.retries)") });
  const waits = times.slice(1).map((time, index) => time - times[index]);
  const jittered = (ms) => expect.toSatisfy((waited) => waited >= ms * 0.75 && waited <= ms);
  expect(waits).toEqual([500, 1000, 2000, 4000, 8000, 8000, 8000].map(jittered));
});

test("the client's own retries do not multiply ours", async () => {
  const create = (...args) => started.api.client.withOptions({ maxRetries: 5 }).beta.messages.create(...args);
  const started = start(() => httpError(529), { client: { beta: { messages: { create } } } });
  const { api, error } = await finish(started);
  expect([error.code, api.requests.length]).toEqual(["unavailable", 5]);
});

test("each request has retries of its own", async () => {
  const script = [httpError(500), calls("pay"), httpError(500), "Done."];
  const { result } = await play(script, { tools: [spyTool("pay")], limits: { retries: 1 } });
  expect(result.status).toBe("done");
});

test.each([
  [{ "retry-after": "20" }, 20_000],
  [{ "retry-after-ms": "1500", "retry-after": "20" }, 1500],
])("the headers %j are obeyed", async (headers, durationMs) => {
  const { result } = await playFast([httpError(429, { headers }), "Done."]);
  expect(result).toMatchObject({
    status: "done",
    durationMs: expect.toSatisfy((ms) => ms >= durationMs && ms <= durationMs + 500),
  });
});

test("an abort ends the wait for a retry, and leaves no timer", async () => {
  useFakeClock();
  const controller = new AbortController();
  const started = start([httpError(429, { headers: { "retry-after": "50" } })], { signal: controller.signal });
  for await (const event of started.run) if (event.type === "reply_discarded") break;
  await settle();
  controller.abort();

  expect((await finish(started)).result).toMatchObject({ status: "aborted", durationMs: 0 });
  expect(vi.getTimerCount()).toBe(0);
});

test("an error of the client's own is not retried", async () => {
  const cause = new TypeError("bad proxy");
  const create = vi.fn(() => Promise.reject(cause));
  const { error } = await play([], { client: { beta: { messages: { create } } } });
  expect(error).toMatchObject({ code: "unexpected", cause });
  expect(create).toHaveBeenCalledOnce();
});

test.each([
  [0, 2000],
  [0.5, 2250],
])("a retry waits for retry-after and a random while more (%d)", async (random, durationMs) => {
  const spy = vi.spyOn(Math, "random").mockReturnValue(random);
  onTestFinished(() => spy.mockRestore());
  const { result } = await playFast([httpError(429, { headers: { "retry-after": "2" } }), "Done."]);
  expect(result.durationMs).toBe(durationMs);
});

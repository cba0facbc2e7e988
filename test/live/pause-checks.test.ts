import { fakeApi } from "fuseloop/testing";
import { expect, test } from "vitest";
import { calls } from "../support.js";
import { onFastClock } from "../testing/support.js";
import { PAUSE_CHECKS } from "./pause-checks.js";
import { smoke } from "./smoke.js";

function obliging({ messages }) {
  const code = /"content":"(\d{6})/.exec(JSON.stringify(messages))?.[1];
  return code ? `The code is ${code}.` : calls({ name: "lookup", input: { locker: 7 } });
}

/** `flaw` changes each request on its way to the fake. */
async function check(flaw = (request) => request) {
  const api = fakeApi(obliging, { minCacheTokens: 4096 });
  const create = (request, options) => api.client.beta.messages.create(flaw(request), options);
  const lines = [];
  const options = { model: "claude-haiku-5-5", usd: 0.03, checks: PAUSE_CHECKS, print: (line) => lines.push(line) };
  await onFastClock(() => smoke({ ...options, client: { beta: { messages: { create } } } }));
  return { api, failures: lines.filter((line) => line.startsWith("FAIL")) };
}

test("the checks of pauses pass on the fake", async () => {
  const { api, failures } = await check();
  expect([failures, api.rejections, api.keepAlives.length]).toEqual([[], [], 1]);
});

test.each([
  ["refuses max_tokens 0", (one) => (one.max_tokens ? one : { ...one, messages: [] }), /keepWarm +A keep-alive failed/],
  ["ignores the lifetime", (one) => JSON.parse(JSON.stringify(one).replaceAll('"1h"', '"5m"')), /lifetime .* missed/],
])("an API that %s fails", async (_, flaw, reason) => {
  expect((await check(flaw)).failures).toEqual([expect.stringMatching(reason)]);
});

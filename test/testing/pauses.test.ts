// A fixture holds nothing that the clock decided: neither keep-alives nor the cache's lifetime.
import { runAgent } from "fuseloop";
import { fakeApi, record, replay } from "fuseloop/testing";
import { expect, test, vi } from "vitest";
import { calls, httpError, MODEL, spyTool } from "../support.js";
import { onFastClock } from "./support.js";

const script = ({ messages }) => (messages.length === 1 ? calls({ name: "slow" }) : "Done.");
const withoutHour = (request) =>
  JSON.stringify(request).includes('"1h"')
    ? httpError(400, { message: "cache_control.ttl: Not here." })
    : script(request);

function run(client, minutes, keepWarm) {
  const slow = spyTool(
    "slow",
    { timeoutMs: 3_600_000 },
    () => new Promise((done) => setTimeout(done, minutes * 60_000, "ok")),
  );
  const system = "abcd".repeat(30_000);
  return onFastClock(() => runAgent({ model: MODEL, client, system, prompt: "Go.", tools: [slow], keepWarm }));
}

test.each([
  ["keep-alives", script, true, { keepAlives: 1, hourly: 0 }],
  ["the one-hour cache", script, false, { keepAlives: 0, hourly: 1 }],
  ["a refusal of the one-hour cache", withoutHour, false, { keepAlives: 0, hourly: 1 }],
])("a fixture replays with or without %s", async (_, replies, keepWarm, seen) => {
  for (const [recordedMinutes, replayedMinutes] of [
    [6, 0],
    [0, 6],
  ]) {
    const api = fakeApi(replies);
    const recorder = record(api.client);
    const recorded = await run(recorder.client, recordedMinutes, keepWarm);
    const hourly = api.requests.filter((request) => JSON.stringify(request).includes('"1h"')).length;
    expect({ keepAlives: api.keepAlives.length, hourly }).toEqual(
      recordedMinutes ? seen : { keepAlives: 0, hourly: 0 },
    );

    const player = await replay(recorder.fixture());
    const create = vi.spyOn(player.client.beta.messages, "create");
    expect(await run(player.client, replayedMinutes, keepWarm)).toMatchObject({ status: "done", text: recorded.text });
    expect(create).toHaveBeenCalledTimes(2 + (replayedMinutes ? seen.keepAlives : 0));
    player.assertDone();
  }
});

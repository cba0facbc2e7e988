import { runAgent } from "fuseloop";
import { replay } from "fuseloop/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { MODEL, notices, outcomes, spyTool } from "../support.js";

// Never record this again. Users' fixtures hold the loop's words to the model too, and would all stop matching.
const FIXTURE = new URL("fixtures/loop-words-v1.fixture.json", import.meta.url);

test("a fixture of the first release still matches every word that the loop says", async () => {
  const player = await replay(FIXTURE);
  const run = runAgent({
    model: MODEL,
    client: player.client,
    prompt: "Go.",
    pins: ["Be brief."],
    output: z.object({ ok: z.boolean() }),
    onApproval: () => false,
    limits: { resultChars: 300 },
    tools: [
      spyTool("empty", {}, () => ""),
      spyTool("long", {}, () => "A line of text.\n".repeat(40)),
      spyTool("fail", {}, () => Promise.reject(new Error("No file /srv/app/a.txt, password=hunter2"))),
      spyTool("pay", { needsApproval: true }),
      spyTool("count", { input: { type: "object", properties: { n: { type: "number" } }, required: ["n"] } }),
    ],
  });
  const events = [];
  for await (const event of run) events.push(event);

  player.assertDone();
  expect((await run).output).toEqual({ ok: true });
  expect(new Set(outcomes(events))).toEqual(new Set(["ok", "error", "denied", "invalid", "not_run"]));
  expect(notices(await run)).toHaveLength(3);
});

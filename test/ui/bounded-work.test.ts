import { memoryStore, runAgent, subagent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, test } from "vitest";
import { newestWords } from "../../src/compactor/carry.js";
import { roundsOf } from "../../src/ui/rounds.js";
import { MODEL } from "../support.js";

test("a round holds neither the whole of a clipped result nor a subagent's work", async () => {
  const run = () => "word ".repeat(20_000);
  const download = tool({ name: "download", description: "Fetches.", resultChars: 500, run });
  const read = tool({ name: "read", description: "Reads.", resultChars: 200_000, run });
  const helper = subagent({ name: "helper", description: "Helps.", tools: [read] });
  const { client } = fakeApi([
    { calls: [{ name: "download" }, { name: "helper", input: { prompt: "Read." } }] },
    { calls: [{ name: "read" }] },
    "Read.",
    "Done.",
  ]);
  const session = memoryStore().session("s");
  await runAgent({ model: MODEL, client, session, tools: [download, helper], prompt: "Go." });
  const log = await session.read();
  expect(JSON.stringify(log).length).toBeGreaterThan(200_000);
  expect(JSON.stringify(roundsOf(log)).length).toBeLessThan(10_000);
});

test("finding the newest words reads each block a few times, however many there are", () => {
  let reads = 0;
  const content = Array.from({ length: 1000 }, (_, n) => ({
    type: "text",
    get text() {
      return (reads++, `line ${n}`);
    },
  }));
  expect(newestWords([{ role: "user", content }], content, () => false).size).toBe(1000);
  expect(reads).toBeLessThan(10_000);
});

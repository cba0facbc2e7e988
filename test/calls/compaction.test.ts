// What a compaction does when the newest exchange is too large to stay.
import { compactor, memoryStore } from "fuseloop";
import { expect, test } from "vitest";
import { blocks, calls, gate, play, spyTool } from "../support.js";

const SUMMARY = "<summary>Nothing of note.</summary>";
const asksForSummary = ({ messages }) => JSON.stringify(messages.at(-1)).includes("<summary>");
const filler = (chars) => "and so on ".repeat(chars / 10);

test.each([
  ["in order", {}],
  ["in the background", { background: true }],
])("results that come %s and overfill the context reach the model, or their ids for recall do", async (_, flags) => {
  const ids = ["a", "b", "c", "d", "e", "f"].map((letter) => `survey_${letter}`);
  const turnEnded = gate();
  const survey = spyTool("survey", { ...flags, readOnly: true }, async ({ id }) => {
    if (flags.background) await turnEnded.opened;
    return `Found by ${id}. ${filler(12_000)}`;
  });
  const script = [calls(...ids.map((id) => ({ name: "survey", id, input: { id } })))];
  const { api, result } = await play(
    (request) => (asksForSummary(request) ? SUMMARY : (script.shift() ?? (turnEnded.open(), "That is all."))),
    { tools: [survey], compactor: compactor({ maxTokens: 8000 }) },
  );

  expect(result).toMatchObject({ status: "done", compactions: expect.toSatisfy((count) => count > 0) });
  const read = JSON.stringify(api.requests.filter((request) => !asksForSummary(request)));
  const isReached = (id) => read.includes(`Found by ${id}.`) || new RegExp(`recall[^<]{0,200}${id}`).test(read);
  expect(ids.filter((id) => !isReached(id))).toEqual([]);
});

test.each([
  ["nothing", () => []],
  [
    "all from the last reply on",
    (messages) => messages.slice(messages.findLastIndex(({ role }) => role === "assistant")),
  ],
])("a second compaction that keeps %s, with no reply since the first, leaves a valid request", async (_, keep) => {
  const kept = [() => [], keep];
  const twice = {
    maxTokens: 4000,
    compact: async ({ messages, summarize }) => ({ summary: await summarize(), messages: kept.shift()(messages) }),
  };
  const tools = [spyTool("dump", { readOnly: true }, () => filler(25_000))];
  const agent = { tools, compactor: twice, limits: { retries: 0 }, session: memoryStore().session("s") };
  const scripted = (replies) => (request) => (asksForSummary(request) ? SUMMARY : replies.shift());

  const { error } = await play(scripted([calls("dump"), { error: { status: 500 } }]), agent);
  expect(error.code).toBe("unavailable");
  const { api, result } = await play(scripted(["Done."]), { ...agent, prompt: undefined, compact: true });
  expect(result).toMatchObject({ status: "done", compactions: 1, warnings: [] });
  expect(api.requests.at(-1).messages.at(-1).role).toBe("user");
  expect(blocks(api.requests.at(-1))[0].text).toBe("Go.");
});

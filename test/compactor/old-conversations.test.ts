import { memoryStore } from "fuseloop";
import { expect, test } from "vitest";
import { z } from "zod";
import { blocks, calls, notices, play, spyTool } from "../support.js";
import { acting, compactions, file, json, model, recall, TASK, textsOf, upTo, wordy, work } from "./support.js";

const newSession = () => memoryStore().session("s");
const explanations = (holder) => notices(holder).filter((text) => text.includes("was shortened here"));

test.each([
  ["in words", {}, "Done."],
  ["through `output`", { output: z.object({}) }, calls("final_answer")],
])("a first message that was answered %s is no longer the task, and its rule stays", async (_, options, answer) => {
  const agent = { session: newSession(), ...options };
  const first = "Cancel the dentist, and always sign as Flat 4.";
  let last = await work(
    model(() => answer),
    { ...agent, prompt: first },
  );
  let count = 0;
  for (let day = 1; day <= 50; day++) {
    last = await work(
      model(() => answer),
      { ...agent, prompt: file(day, 1200) },
    );
    count += last.result.compactions;
  }
  expect(count).toBeGreaterThan(1);
  expect(blocks(last.result)[0].text).not.toBe(first);
  expect(explanations(last.result)).toEqual([expect.not.stringContaining("The task above")]);
  expect(textsOf(last.result, "user")).toContain(first);
});

test("an unfinished first message is still the task after a later prompt", async () => {
  const session = newSession();
  await work(model(wordy), { session, limits: { turns: 8 } });
  const { result, events } = await work(model(upTo(8, (n) => wordy(n + 8))), { session, prompt: "Go on." });
  expect(compactions(events)).not.toEqual([]);
  expect(blocks(result)[0].text).toBe(TASK);
  expect(explanations(result)).toEqual([expect.stringContaining("The task above")]);
});

test("a large first message that was answered takes no room", async () => {
  const session = newSession();
  await work(["Read."], { session, prompt: file(0, 9000, "contract") });
  const { result } = await work(model(upTo(8)), { session, prompt: "Now the files." });
  expect(result).toMatchObject({ status: "done", warnings: [] });
  expect(json(result.messages)).not.toContain("contract");
});

test("recall finds the user's messages and the model's replies, but none that was refused or rewound", async () => {
  const session = newSession();
  await play(["Try the inn Golden Lion."], { session, prompt: "An inn in York?" });
  await play(["The inn Rewound."], { session, prompt: "The inn Undone?", promptId: "2" });
  await session.rewind({ before: "2" });
  await play([{ text: "The inn Refused.", stopReason: "refusal" }], { session, prompt: "The inn Forbidden?" });
  let found;
  const script = acting(function* () {
    found = yield* recall({ query: "inn" });
  });
  await work(script, { session, prompt: "Which was it?" });
  expect(found).toMatch(/^user:all .*York.*\nassistant:all .*Golden Lion/);
  expect(found).not.toMatch(/Rewound|Undone|Refused|Forbidden/);
});

test("a notification survives its own run's compactions and no later ones, and a kept call is still told", async () => {
  const pay = spyTool("pay", { needsApproval: true });
  const agent = { session: newSession(), tools: [pay, spyTool("read", {}, ({ n }) => file(n))] };
  await work([calls({ name: "pay", id: "p", input: { to: "Landlord" } })], { ...agent, prompt: "Pay the rent." });
  const notified = (notification, script) => work(script, { ...agent, prompt: undefined, notification });
  const { result } = await notified("Send the digest.", model(upTo(14)));
  expect(result.compactions).toBeGreaterThan(1);
  expect(notices(result).filter((text) => text.includes("Send the digest."))).toHaveLength(1);

  let last;
  for (let n = 1; n <= 40; n++)
    last = await notified(
      `Tick ${n}. ${file(n, 1200)}`,
      model(() => ({ content: [] })),
    );
  expect(last.result.status).toBe("paused");
  expect(json(last.result.messages)).not.toMatch(/Send the digest|Tick 2\./);
  expect(textsOf(last.result, "user")).toContain("Pay the rent.");
  expect(explanations(last.result)).toEqual([expect.stringContaining('p: pay {"to":"Landlord"}')]);
});

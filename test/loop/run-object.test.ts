import { runAgent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { newSession } from "../sessions/support.js";
import {
  blocks,
  calls,
  gate,
  httpError,
  MODEL,
  ofType,
  outcomes,
  play,
  settle,
  spyTool,
  start,
  WITH_THINKING,
} from "../support.js";

async function typesOf(run) {
  const types = [];
  for await (const event of run) types.push(event.type);
  return types;
}

test("it is a promise that starts with nobody waiting for it", async () => {
  const ran = gate();
  const { run } = start([calls("look"), "Done."], { tools: [spyTool("look", {}, ran.open)] });
  await ran.opened;
  expect(run).toBeInstanceOf(Promise);
  expect(await run.then(({ text }) => text).finally(() => {})).toBe("Done.");
});

test("events tell the run in order, as plain JSON with the agent's path", async () => {
  const script = [
    { thinking: "Hm.", ...calls("pay") },
    { text: "Done.", pace: { chunkChars: 3 } },
  ];
  const { events } = await play(script, { ...WITH_THINKING, tools: [spyTool("pay")] });

  expect(events.map(({ type }) => type)).toEqual(
    [
      ["run_started", "message_added", "setup_changed"],
      ["turn_started", "thinking_streamed", "tool_input_streamed", "reply_received", "tool_started", "tool_finished"],
      ["turn_started", "text_streamed", "text_streamed", "reply_received", "run_ended"],
    ].flat(),
  );
  expect(ofType(events, "text_streamed").map(({ text }) => text)).toEqual(["Don", "e."]);
  expect(events.flatMap(({ seq }) => seq ?? [])).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  expect(new Set(events.map(({ agent }) => agent))).toEqual(new Set(["main"]));
  expect(JSON.parse(JSON.stringify(events))).toEqual(events);
});

test("it does not wait for a slow reader, who misses nothing", async () => {
  const { run } = start([{ text: "x".repeat(3000), pace: { chunkChars: 1 } }]);
  let streamed = "";
  for await (const event of run) {
    await run;
    if (event.type === "text_streamed") streamed += event.text;
  }
  expect(streamed).toHaveLength(3000);
});

test("two readers, or one who comes after the end, get the same events", async () => {
  const [shared, late] = [start(["Done."]).run, start(["Done."]).run];
  const [first, second] = await Promise.all([typesOf(shared), typesOf(shared), late]);
  expect(first.at(-1)).toBe("run_ended");
  expect([second, await typesOf(late)]).toEqual([first, first]);
});

test("break only stops listening", async () => {
  const { run } = start([calls("look"), "Done."], { tools: [spyTool("look")] });
  for await (const event of run) if (event.type === "turn_started") break;
  expect(await run).toMatchObject({ status: "done", turns: 2 });
});

test.each([
  ["auth", {}],
  ["misuse", { model: "" }],
])("the iterator throws an error of code %s, with no unhandled rejection", async (code, options) => {
  const unhandled = vi.fn();
  process.on("unhandledRejection", unhandled);
  onTestFinished(() => void process.off("unhandledRejection", unhandled));

  await expect(typesOf(start([httpError(401)], options).run)).rejects.toMatchObject({ name: "AgentError", code });
  await settle();
  expect(unhandled).not.toHaveBeenCalled();
});

test("the options are read at the call, so one object can start several runs", async () => {
  const api = fakeApi((request) => blocks(request)[0].text);
  const options = { model: MODEL, client: api.client };
  const results = await Promise.all(["March", "April"].map((prompt) => runAgent(Object.assign(options, { prompt }))));
  expect(results.map(({ text }) => text)).toEqual(["March", "April"]);
  expect(api.rejections).toEqual([]);
});

describe("a reader who stalls", () => {
  async function readAfterTheEnd(script, tools, limits) {
    const { run } = start(script, {
      tools,
      limits,
      compactor: false,
      fake: { keepRequests: false, countTokens: () => 1 },
    });
    const reader = run[Symbol.asyncIterator]();
    await run;
    const events = [];
    for await (const event of reader) events.push(event);
    return events;
  }

  test("a stalled reader loses old progress first, and keeps every entry", async () => {
    const flood = (_input, { progress }) =>
      void Array.from({ length: 20_000 }, (_, n) => progress(`${"x".repeat(1000)}${n}`));
    const events = await readAfterTheEnd([calls("a"), "Done."], [spyTool("a", {}, flood)]);
    const progress = ofType(events, "tool_progress");
    expect(progress.length).toBeLessThan(4000);
    expect(progress.at(-1).data).toMatch(/19999$/);
    const seqs = events.flatMap(({ seq }) => seq ?? []);
    expect(seqs).toEqual([...seqs.keys()]);
    expect(outcomes(events)).toEqual(["ok"]);
  });

  test("a stalled reader that loses entries is told so, and still gets the ending", async () => {
    const large = "x".repeat(1_000_000);
    const tools = [spyTool("a", { resultChars: large.length }, () => large)];
    const reply = calls(...Array.from({ length: 100 }, (_, n) => ({ name: "a", input: { n } })));
    // Without a session the run holds its entries anyway, so they take no room of the reader's.
    const { run } = start([reply], { tools, session: newSession(), limits: { turns: 1 } });
    const stalled = run[Symbol.asyncIterator]();
    const sent = [];
    for await (const { type } of run) sent.push(type);
    const events = [];
    for await (const event of stalled) events.push(event);

    const [warning, ...kept] = events;
    expect(ofType(kept, "tool_finished").length).toBeLessThan(33);
    // Pieces of a call's input may be dropped without a word, since a later event tells all that they do.
    const lasting = (types) => types.filter((type) => type !== "tool_input_streamed").length;
    const missed = lasting(sent) - lasting(kept.map(({ type }) => type));
    expect(warning).toMatchObject({
      code: "events_dropped",
      message: expect.stringContaining(`missed ${missed} events`),
    });
    expect(kept.at(-1).type).toBe("run_ended");
  });
});

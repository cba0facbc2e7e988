import { runAgent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { blocks, calls, gate, httpError, MODEL, ofType, play, settle, spyTool, start } from "../support.js";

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
  const { events } = await play(script, { tools: [spyTool("pay")] });

  expect(events.map(({ type }) => type)).toEqual(
    [
      ["run_started", "message_added", "setup_changed"],
      ["turn_started", "thinking_streamed", "reply_received", "tool_started", "tool_finished"],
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

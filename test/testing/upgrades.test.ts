// A fixture survives what fuseloop changes, and fails on what the user's program changes. Another release is played
// by editing a fresh recording.
import { memoryStore, runAgent, subagent } from "fuseloop";
import { notes, workspace } from "fuseloop/node";
import { fakeApi, record, replay } from "fuseloop/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { calls, MODEL, outcomes, spyTool, tempFolder, text, user } from "../support.js";
import { params } from "./support.js";

// The first release recorded these, from a scripted model. Never record them again.
const frozen = (name) => new URL(`fixtures/${name}-v1.fixture.json`, import.meta.url);

async function replayed(fixture, options, replayOptions) {
  const player = await replay(fixture, replayOptions);
  const result = await runAgent({ model: MODEL, prompt: "Go.", ...options, client: player.client });
  player.assertDone();
  return result;
}

async function recorded(script, options) {
  const recorder = record(fakeApi(script).client);
  await runAgent({ model: MODEL, prompt: "Go.", ...options, client: recorder.client });
  return recorder.fixture();
}

/** Edits each request. The edit must change something, or the test would prove nothing. */
function edited(fixture, edit) {
  const copy = structuredClone(fixture);
  for (const exchange of copy.exchanges) edit(exchange.request);
  expect(copy).not.toEqual(fixture);
  return copy;
}

const reword = (pattern, words) => (request) =>
  Object.assign(
    request,
    JSON.parse(JSON.stringify(request), (_, value) =>
      typeof value === "string" ? value.replace(pattern, words) : value,
    ),
  );
const inParams = (edit) => (request) => request.params && edit(request.params);
const setParams = (fields) => inParams((given) => Object.assign(given, fields));
const setTool = (name, fields) =>
  inParams(({ tools }) => Object.assign(tools.find((one) => one.name === name) ?? {}, fields));
const OTHER = { description: "Other words.", input_schema: { type: "object", properties: { other: {} } } };

describe("a fixture of the first release", () => {
  test("replays with every kind of result and notice", async () => {
    const player = await replay(frozen("loop-words"));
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
  });

  const withHelper = (description) => ({
    tools: [subagent({ name: "helper", description }), ...notes(tempFolder()).tools],
  });

  test("replays with a subagent, notes and blank inputs", async () => {
    expect((await replayed(frozen("subagent-notes"), withHelper("Call for help."))).text).toBe("Ten bolts.");
  });

  test("shows only what the user changed", async () => {
    const { message } = await replayed(frozen("subagent-notes"), withHelper("Call for aid.")).catch((error) => error);
    expect(message.match(/^[-+].*/gm)).toEqual([expect.stringContaining("help."), expect.stringContaining("aid.")]);
  });
});

describe("a run with every feature", () => {
  const LONG = Array.from({ length: 300 }, (_, n) => `line ${n}`).join("\n");
  const SCRIPT = [
    calls("look", { name: "long", id: "c_long" }, "pay", { name: "count", input: { n: "x" } }, "nope"),
    calls({ name: "recall", input: { id: "c_long" } }, { name: "find_tools", input: { query: "rare" } }),
    calls({ name: "helper", input: { prompt: "Help." } }),
    "Helped.",
    { ...calls("look"), stopReason: "max_tokens" },
    "Prose.",
    calls({ name: "final_answer", input: { ok: true } }),
  ];
  const program = ({ look = () => "seen", long = LONG, lookFlags, helperSystem = "Assist.", ...options } = {}) => ({
    system: "Be exact.",
    pins: ["Be brief."],
    output: z.object({ ok: z.boolean() }),
    onApproval: () => false,
    limits: { resultChars: 1000 },
    plugins: [workspace(tempFolder()), notes(tempFolder())],
    tools: [
      spyTool("look", lookFlags, look),
      spyTool("long", {}, () => long),
      spyTool("pay", { needsApproval: true }, () => Promise.reject(new Error("The bank is down."))),
      spyTool("count", { input: z.object({ n: z.number() }) }),
      spyTool("slow", { background: true }),
      spyTool("rare", { deferred: true }),
      subagent({ name: "helper", description: "Helps.", system: helperSystem, tools: [spyTool("dig")] }),
    ],
    ...options,
  });
  let recording;
  const fixture = () => (recording ??= recorded(SCRIPT, program()));
  const today = text("<loop_notice>Today is 2 January.</loop_notice>");

  test.each([
    ["other notices", reword(/<loop_notice>.*/s, "<loop_notice>Other words.</loop_notice>")],
    ["a notice beside results", ({ messages }) => messages.at(-1).content.push?.(today)],
    ["a notice inside a result", reword(/^seen$/, `seen\n${today.text}`)],
    ["a notice in the system prompt", inParams(({ system }) => system.push(today))],
    ...["recall", "stop_task", "find_tools", "bash", "read", "update_progress"].map((name) => [
      `another ${name}`,
      setTool(name, OTHER),
    ]),
    ["no stop_task", inParams((given) => (given.tools = given.tools.filter(({ name }) => name !== "stop_task")))],
    ["another final tool", setTool("final_answer", { description: "Other words." })],
    ["another input for subagents", setTool("helper", { input_schema: OTHER.input_schema })],
    ["another report rule", inParams(({ system }) => system[0].text === "Assist." && (system.at(-1).text = "Report."))],
    ["no report rule", inParams(({ system }) => system[0].text === "Assist." && system.pop())],
    [
      "other plugin instructions",
      inParams(({ system }) => system[0].text === "Be exact." && system.splice(1, 2, text("A"), text("B"))),
    ],
    ["another heading for pins", reword(/^These rules hold.*/, "These rules hold always:")],
    ...["Denied:", "Not run:", "Invalid input", "There is no tool"].map((opening) => [
      `other words after "${opening}"`,
      reword(new RegExp(`^${opening}.*`, "s"), `${opening} other words.`),
    ]),
    ["a longer clip marker", reword(/.{30}\n\[Clipped.*\]\n.{10}/s, `\n[Clipped: ${"word ".repeat(26)}]\n`)],
    ["another result of recall", reword(/^\[Characters.*/s, "Other words.")],
    ["a default max_tokens of 32,000 or 64,000", inParams((given) => (given.max_tokens = 96_000 - given.max_tokens))],
    ["default thinking", setParams({ thinking: { type: "adaptive", display: "titles" } })],
    ["other cache markers", inParams(({ tools }) => (tools[0].cache_control = { type: "ephemeral", ttl: "1h" }))],
    ["a container's id", setParams({ container: "container_1" })],
  ])("replays from a release with %s", async (_, edit) => {
    expect((await replayed(edited(await fixture(), edit), program())).output).toEqual({ ok: true });
  });

  test.each([
    ["prompt", { prompt: "Stop." }, '"Stop."'],
    ["system prompt", { system: "Be vague." }, "Be vague."],
    ["system prompt, to none", { system: undefined }, "Be exact."],
    ["pins", { pins: ["Be long."] }, "Be long."],
    ["pins, to none", { pins: [] }, "Be brief."],
    ["subagent's system prompt", { helperSystem: "Hinder." }, "Hinder."],
    ["model", { model: "claude-opus-5-5" }, "claude-opus-5-5"],
    ["plugins", { plugins: [] }, "its parameters"],
    ["tool's description", { lookFlags: { description: "Peeks." } }, "Peeks."],
    ["tool's schema", { lookFlags: { input: z.object({ far: z.boolean().optional() }) } }, '"far"'],
    ["tool's result", { look: () => "unseen" }, "unseen"],
    ["tool's result, to an error", { look: () => Promise.reject(new Error("seen")) }, "is_error"],
    ["clipped result's start", { long: LONG.replace("line 3", "LINE 3") }, "LINE 3"],
    ["clipped result's end", { long: `${LONG}!` }, "messages[2]"],
    ["limit on results", { limits: { resultChars: 2000 } }, "messages[2]"],
    ["approval, so that a denied call runs and fails", { onApproval: () => true }, "The bank is down."],
    ["output schema", { output: z.object({ fine: z.boolean() }) }, '"fine"'],
    ["output description", { output: { schema: z.object({ ok: z.boolean() }), description: "Say." } }, "Say."],
    ["max_tokens", { request: { max_tokens: 40_000 } }, "40000"],
    ["thinking", { request: { thinking: { type: "disabled" } } }, "disabled"],
    ["effort", { request: { output_config: { effort: "low" } } }, '"low"'],
    ["betas", { request: { betas: ["mine"] } }, '"mine"'],
  ])("fails on a change of the %s", async (_, change, shown) => {
    const player = await replay(await fixture());
    await runAgent({ model: MODEL, prompt: "Go.", ...program(change), client: player.client }).catch(() => {});
    expect(player.assertDone).toThrow("it differs from exchange");
    expect(player.assertDone).toThrow(shown);
  });

  test("replays with a `normalize` that rewrites our own texts too", async () => {
    const normalize = (words) => words.replaceAll("e", "E");
    const older = edited(await fixture(), setTool("bash", OTHER));
    expect((await replayed(older, program(), { normalize })).status).toBe("done");
  });
});

test("a notice may be a whole message", async () => {
  const older = edited(await recorded(["Done."]), ({ messages }) =>
    messages.push(user("<loop_notice>Hi.</loop_notice>")),
  );
  expect((await replayed(older)).text).toBe("Done.");
});

test.each(["recall", "bash"])("the user's own tool named %s is compared, and so is its result", async (name) => {
  const program = (description, result) => ({
    compactor: false,
    tools: [spyTool(name, { description }, () => result)],
  });
  const fixture = await recorded([calls(name), "Done."], program("Mine.", "one"));
  await expect(replayed(fixture, program("Still mine.", "one"))).rejects.toThrow("Still mine.");
  await expect(replayed(fixture, program("Mine.", "two"))).rejects.toThrow('"two"');
});

test("a background task's result is compared, and the words around it are not", async () => {
  const program = (result) => ({ tools: [spyTool("build", { background: true }, () => result)] });
  const script = ({ messages }) => (messages.length === 1 ? calls("build") : "Done.");
  const started = edited(await recorded(script, program("built")), reword(/^(Started in the background).*/, "$1."));
  const older = edited(started, reword(/^<loop_notice>.*?<tool_output>/s, "<loop_notice>It ended: <tool_output>"));
  expect((await replayed(older, program("built"))).text).toBe("Done.");
  await expect(replayed(older, program("broken"))).rejects.toThrow("broken");
});

test("a compaction replays with other notices and stubs", async () => {
  const program = () => ({ modelInfo: { window: 8000 }, tools: [spyTool("page", {}, () => "word ".repeat(400))] });
  let pages = 0;
  const script = ({ messages }) => {
    if (JSON.stringify(messages.at(-1)).includes("<summary>")) return "<summary>Some were read.</summary>";
    return ++pages < 16 ? calls({ name: "page", input: { n: pages } }) : "Done.";
  };
  const older = edited(await recorded(script, program()), reword(/<loop_notice>.*/s, "<loop_notice>Hm.</loop_notice>"));
  const stubbed = edited(older, reword(/^\[Removed.*/, "[Gone: see recall().]"));
  expect((await replayed(stubbed, program())).compactions).toBeGreaterThan(0);
});

test.each([true, false])("a recording with threads %s replays with the opposite", async (threads) => {
  const program = (result) => ({ system: "Be exact. ".repeat(200), tools: [spyTool("look", {}, () => result)] });
  const fixture = await recorded([calls("look"), calls("look"), "Done."], { ...program("one"), threads });
  expect(JSON.stringify(fixture).includes('"continue"')).toBe(threads);
  expect((await replayed(fixture, { ...program("one"), threads: !threads })).text).toBe("Done.");
  await expect(replayed(fixture, { ...program("two"), threads: !threads })).rejects.toThrow('"two"');
});

test.each([0, 1])(
  "keep-alive requests with max_tokens %i are sent on, never stored, and always answered",
  async (max) => {
    const keepAlive = params({ max_tokens: max, stream: undefined });
    const api = fakeApi(() => "Hi.");
    const recorder = record(api.client);
    await recorder.client.beta.messages.create(keepAlive, {}).then(undefined, () => {});
    expect([api.keepAlives.length, recorder.fixture().exchanges]).toEqual([1, []]);

    const player = await replay(recorder.fixture());
    for (const _ of [1, 2]) expect(await player.client.beta.messages.create(keepAlive)).toMatchObject({ content: [] });
    player.assertDone();
  },
);

test("a notification is compared, and the words around it are not", async () => {
  const program = (notification) => ({ prompt: undefined, notification });
  const older = edited(await recorded(["Done."], program("Tick.\nOne.")), reword(", not from the user:", ":"));
  expect((await replayed(older, program("Tick.\nOne."))).text).toBe("Done.");
  await expect(replayed(older, program("Tock.\nOne."))).rejects.toThrow("Tock.");
  await expect(replayed(older, program("Tick.\nTwo."))).rejects.toThrow("Two.");
});

test("a conversation replays however much time passes between its runs, with a call that is kept", async () => {
  onTestFinished(() => vi.useRealTimers());
  async function converse(client, days) {
    const tools = [spyTool("pay", { needsApproval: true })];
    const agent = { model: MODEL, client, tools, session: memoryStore().session("s"), whenPaused: "keep" };
    for (const said of [
      { prompt: "Pay." },
      { prompt: "Well?" },
      { notification: "Tick." },
      { approvals: { a: true } },
    ]) {
      vi.setSystemTime(Date.now() + days * 86_400_000);
      await runAgent({ ...agent, ...said });
    }
    return (await agent.session.read()).some(({ tellsTime }) => tellsTime);
  }
  const recorder = record(fakeApi([calls({ name: "pay", id: "a" }), "Soon.", "Tock.", "Paid."]).client);
  expect(await converse(recorder.client, 30)).toBe(true);
  for (const days of [0, 90]) {
    const player = await replay(recorder.fixture());
    expect(await converse(player.client, days)).toBe(days > 0);
    player.assertDone();
  }
});

test("the loop's word of an edited input is not taken for a notification", async () => {
  const program = () => ({
    tools: [spyTool("pay", { needsApproval: true })],
    onApproval: () => ({ allow: true, input: { usd: 1 } }),
  });
  const fixture = await recorded([calls("pay"), "Done."], program());
  expect((await replayed(edited(fixture, reword("another input:", "another input,")), program())).text).toBe("Done.");
});

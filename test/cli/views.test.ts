// How printProgress, `fuseloop show` and the trace page tell of answers, tasks, state and denied prompts.
import { Writable } from "node:stream";
import { subagent, tool } from "fuseloop";
import { printProgress } from "fuseloop/node";
import { chatHandler } from "fuseloop/ui";
import { parseHTML } from "linkedom";
import { expect, test } from "vitest";
import { z } from "zod";
import { tracePage } from "../../src/cli/page/index.js";
import { discardLabel } from "../../src/node/progress/wording.js";
import { calls, gate, MODEL, never, settle, spyTool, start } from "../support.js";
import { CONTROLS, newStore } from "./support.js";

const ASK = { name: "ask", description: "Asks.", input: z.looseObject({}), answer: z.string() };
const ask = tool(ASK);

const pageOf = async (part) => {
  const { document } = parseHTML(await tracePage({ id: "s" }, part));
  return (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
};

/** Plays each `[script, options]` in one session, and gives all three views of it. */
async function views(...runs) {
  const { store, cli } = newStore();
  const session = store.session("s");
  let live = "";
  const stream = new Writable({ write: (chunk, _, done) => done(void (live += chunk)) });
  for (const [script, options] of runs) await printProgress(start(script, { session, ...options }).run, { stream });
  await settle();
  const entries = await session.read();
  const { stdout: shown } = await cli("show", "s");
  expect(live + shown).not.toMatch(CONTROLS);
  return { live, shown, both: [live, shown], entries, session, page: await pageOf(entries) };
}

test("a pause says which calls need an answer and which an approval, and why", async () => {
  const tools = [ask, spyTool("pay", { parallel: true })];
  const hooks = { beforeTool: ({ name }) => (name === "pay" ? { ask: "Over\u001b the limit." } : undefined) };
  const { both, page } = await views([[calls({ name: "ask", id: "a" }, { name: "pay", id: "p" })], { tools, hooks }]);
  for (const text of both) {
    expect(text).toContain("? ask needs an answer: {}");
    expect(text).toMatch(/\? Because: Over.* the limit\./);
    expect(text).toContain("Waiting for approval: pay (p). Waiting for an answer: ask (a).");
  }
  expect(page(".verdict p")).toEqual(["Waiting for a decision on pay, and for an answer to ask."]);
  expect(page(".leads a")).toContain("ask: awaits an answer");
  expect(page(".call .inside")[1]).toContain("the limit.");
});

test("an answer is its call's result", async () => {
  const { both, page } = await views(
    [[calls({ name: "ask", id: "a" })], { tools: [ask] }],
    [["Fine."], { tools: [ask], prompt: undefined, answers: { a: "Blue." } }],
  );
  for (const text of both) expect(text).toContain("< ask ok: Blue.");
  expect(page(".call .answer")).toEqual(["Blue."]);
  expect(page(".landmarks summary")).toContain("Questions 1");
});

test("an input that a person changed is not put down to a hook", async () => {
  const onApproval = () => ({ allow: true, by: "ann", input: { usd: 5 }, remember: true });
  const tools = [spyTool("pay", { needsApproval: true })];
  const { both, page } = await views([[calls({ name: "pay", input: { usd: 90 } }), "Paid."], { tools, onApproval }]);
  for (const text of both) {
    expect(text).toContain("= pay approved by ann, to be remembered");
    expect(text).toContain('> pay with input from its approval: {"usd":5}');
  }
  expect(page(".call .label")).toContain("Input as ann replaced it");
  expect(page(".call .badge")).toEqual(["input changed by ann", "approved by ann", "ok"]);
});

test("an input that is handed back as it was does not count as changed", async () => {
  const onApproval = () => ({ allow: true, by: "ann", input: { usd: 5, to: "bo" } });
  const hooks = { beforeTool: ({ input }) => ({ input: { usd: Math.min(input.usd, 5), to: input.to } }) };
  const pay = (usd) => calls({ name: "pay", input: { to: "bo", usd } });
  const tools = [spyTool("pay", { needsApproval: true })];
  const { page } = await views([[pay(5), pay(90), "Paid."], { tools, hooks, onApproval }]);
  expect(page(".call .badge")).toEqual(["approved by ann", "ok", "input changed by a guard", "approved by ann", "ok"]);
  expect(page(".call").join()).not.toContain("with a changed input");
});

test("a background task shows its own outcome, and not that of its start", async () => {
  const waiting = gate();
  const build = spyTool("build", { background: true }, async (_, { progress, notify }) => {
    for (let n = 0; n < 50; n++) progress(`step ${n}\u001b`);
    notify("Halfway.");
    await waiting.opened;
    throw new Error("No compiler.");
  });
  const hooks = { beforeTurn: ({ turn }) => void (turn === 2 && setTimeout(waiting.open, 20)) };
  const script = (_, { index }) => (index === 0 ? calls("build") : "Noted.");
  const { both, live, page, entries } = await views([script, { tools: [build], hooks }]);
  for (const text of both) {
    expect(text).toMatch(/& build goes on in the background[^]*< build error: No compiler[^]*the result of build\n/);
    expect(text).not.toContain("build ok");
  }
  expect(live).toContain("~ build: step 0");
  expect(live.match(/~ build/g).length).toBeLessThan(5);
  expect(page(".call .badge")).toEqual(["background", "error"]);
  expect(page(".who")).toEqual(expect.arrayContaining(["From a tool", "Task result"]));
  expect(page(".landmarks summary")).toEqual(["Failed calls 1", "Background tasks 1"]);

  const crashed = await pageOf(
    entries.slice(
      0,
      entries.findIndex(({ type }) => type === "task_finished"),
    ),
  );
  expect(crashed(".leads a")).toContain("build: still in the background");
});

test("a background subagent keeps its name after its call has returned", async () => {
  const helper = subagent({ name: "helper", description: "Helps.", system: "You help.", background: true });
  const script = (request, { index }) =>
    index === 0
      ? calls({ name: "helper", input: { prompt: "Help." } })
      : JSON.stringify(request.system ?? "").includes("You help")
        ? "Helped."
        : "Noted.";
  const { both, page } = await views([script, { tools: [helper] }]);
  for (const text of both) expect(text).toContain("[helper]   | Helped.");
  expect(page("details.subagent")[0]).toContain("Helped.");
});

test.each([
  ["that never ends", never],
  ["with one result", () => "Built."],
])("repeated starts of a task %s are marked, and only the loop's own notice counts as ignored", async (_, run) => {
  const tools = [spyTool("build", { background: true }, run)];
  const hooks = { beforeTurn: () => ({ notice: "It is Monday." }) };
  const { page } = await views([() => calls("build"), { tools, hooks }]);
  expect(page(".verdict h2")).toEqual(["Fuse blown: stuck"]);
  expect(page(".repeat .badge.bad").filter((text) => /round/.test(text))).toEqual(
    tools[0].run.mock.calls.map((_call, index) => `repeat, round ${index + 1}`),
  );
  expect(page(".who").filter((who) => /Ignored|Warning/.test(who))).toEqual(["Ignored notice"]);
});

test("a denied prompt shows its state, and leaves a paused session paused", async () => {
  const hooks = { beforePrompt: ({ state }) => (state.set("strikes", 1), { deny: "Be kind." }) };
  const { live, shown, page } = await views([[calls("ask")], { tools: [ask] }], [[], { tools: [ask], hooks }]);
  expect(live).toMatch(/Ended: refused, 0 turns.*Be kind\.\n$/);
  expect(shown).toMatch(/Prompt denied: .*\n.*Be kind\.\n.*\* State strikes: 1\n +Session/);
  expect(page(".verdict h2")).toEqual(["Paused"]);
  expect(page(".step").at(-1)).toMatch(/^PromptDenied, and not storedBe kind.*State: strikes/);
  expect(live).not.toContain("Prompt denied");
});

test("a denied prompt that an older log holds as two entries shows once, with its warning and its state", async () => {
  const { store, add, cli } = newStore();
  await add("s");
  const session = store.session("s");
  const ended = (await session.read()).at(-1);
  const stamp = { v: 1, at: ended.at, agent: "main", promptDenied: true };
  const warnings = [{ code: "steering_dropped", message: "It was dropped." }];
  const writer = await session.open();
  await writer.append([
    { ...stamp, seq: ended.seq + 1, type: "run_started", model: MODEL, warnings },
    { ...ended, ...stamp, seq: ended.seq + 2, status: "refused", reason: "Be kind.", state: { strikes: 1 } },
  ]);
  await writer.close();
  const told = /Started|Ended: \w+|Unfinished|steering_dropped|Prompt denied|Be kind|strikes/g;
  expect((await cli("show", "s")).stdout.match(told)).toEqual([
    "Started",
    "Ended: done",
    "steering_dropped",
    "Prompt denied",
    "Be kind",
    "strikes",
  ]);
  const page = await pageOf(await session.read());
  expect(page(".verdict h2")).toEqual(["Done"]);
  expect(page(".who").slice(-3)).toEqual(["End", "Warning", "Prompt"]);
});

test("an input that was changed after a pause is put down to its approval", async () => {
  const tools = [spyTool("pay", { needsApproval: true })];
  const approvals = { p: { allow: true, input: { usd: 5 } } };
  const { both, page } = await views(
    [[calls({ name: "pay", id: "p", input: { usd: 90 } })], { tools }],
    [["Paid."], { tools, prompt: undefined, approvals }],
  );
  for (const text of both) expect(text).toContain('> pay with input from its approval: {"usd":5}');
  expect(page(".call .what")[0]).toMatch(/^pay.*"usd":5/);
});

test("a rewind leaves a call that ended in its range standing, with its subagent's work", async () => {
  const { store, add, cli } = newStore();
  const pay = spyTool("pay", { needsApproval: true });
  const tools = [subagent({ name: "clerk", description: "Pays.", system: "You pay.", tools: [pay], background: true })];
  const asks = ({ system }, { index }) =>
    index === 0
      ? calls({ name: "clerk", input: { prompt: "Pay." } })
      : JSON.stringify(system ?? "").includes("You pay")
        ? calls({ name: "pay", id: "p" })
        : "Waiting.";
  await add("s", asks, { tools });
  await add("s", () => "Done.", { tools, approvals: { p: true }, promptId: "m2" });
  await store.session("s").rewind({ before: "m2" });
  expect((await cli("show", "s")).stdout).toMatch(
    /Rewound to before .*\n +! Still stands: the end of clerk \(entry \d+\).*\n +Session/,
  );
  const page = await pageOf(await store.session("s").read());
  expect(page("#transcript > .turn > .who").slice(0, 3)).toEqual(["Turn 1", "Turn 2", "Turn 3 rewound"]);
  expect(page(".subagent .turn > .who")).toEqual(["Turn 1", "Turn 2"]);
  expect(page(".call .badge.ok")).toEqual(["ok", "ok"]);
});

test("a tool's state is shown with its call", async () => {
  const todo = spyTool("todo", {}, (_, { state }) => state.set("todos", ["Test."]));
  const { shown, page } = await views([[calls("todo"), "Done."], { tools: [todo] }]);
  expect(shown).toContain('* State todos: ["Test."]');
  expect(page(".call .fold b")).toEqual(["todos"]);
});

test("a fallback and the return from it are both shown", async () => {
  const script = [{ error: { status: 529 } }, calls("work"), "Done."];
  const options = { tools: [spyTool("work")], fallbackModels: ["claude-haiku-4-5"], limits: { retries: 0 } };
  for (const text of (await views([script, options])).both)
    expect(text.match(/(?<=The model is now ).*/g)).toEqual(["claude-haiku-4-5", MODEL]);
});

test("a trial reply is known by its mark, whatever its reason says", () => {
  const discarded = {
    reason: "Any words.",
    usage: { inputTokens: 1, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 },
  };
  expect(discardLabel({ ...discarded, trial: true })).toBe("Unseen trial reply discarded");
  expect(discardLabel({ ...discarded, reason: "It answered a smaller history." })).toBe("Reply discarded");
});

test("a rewind is no crash, and marks what it took back", async () => {
  const { store, add, cli } = newStore();
  const session = store.session("s");
  await add("s", ["One."]);
  await add("s", [calls("ask")], { promptId: "p", tools: [ask] });
  await session.rewind({ before: "p" });
  expect((await cli("show", "s")).stdout).toMatch(/Rewound to before the prompt "p".*\n +Session/);
  const rewound = await pageOf(await session.read());
  expect(rewound(".verdict h2, .leads a")).toEqual(["Rewound", "The last step"]);

  await add("s", ["Three."]);
  const page = await pageOf(await session.read());
  expect(page(".turn > .who")).toEqual(["Turn 1", "Turn 2 rewound", "Turn 3"]);
  expect(page("main")[0]).not.toMatch(/crashed|Unfinished/);
  expect(page(".call .badge")).toEqual(["never finished"]);
  expect(
    page(".landmarks li")
      .slice(0, 3)
      .map((row) => row.includes("rewound")),
  ).toEqual([false, true, false]);
});

test("a call inside a crashed subagent waits only until a new prompt gives that subagent up", async () => {
  const { store, add } = newStore();
  const inner = subagent({ name: "inner", description: "Helps.", system: "You help." });
  const tools = [subagent({ name: "outer", description: "Leads.", system: "You lead.", tools: [inner] })];
  const asks = ["outer", "inner"].map((name) => calls({ name, input: { prompt: "Help." } }));
  await add("whole", [...asks, "Helped.", "Led.", "Done."], { tools });
  const { seq } = (await store.session("whole").read()).find(({ type }) => type === "run_ended");
  const session = await store.session("whole").fork("s", { at: seq - 1 });
  const state = async () => (await pageOf(await session.read()))(".subagent .call .badge").at(-1);
  expect(await state()).toBe("no result yet");
  await add("s", ["Fine."], { tools, prompt: "Never mind." });
  expect(await state()).toBe("outcome unknown");
});

test("a subagent that was cut off and resumed shows its whole cost, and the crashed run has one", async () => {
  const { store, add, cli } = newStore();
  const tools = [subagent({ name: "helper", description: "Helps.", system: "You help.", tools: [spyTool("work")] })];
  const dear = { ...calls("work"), usage: { output_tokens: 50_000 } };
  await add("whole", [calls({ name: "helper", input: { prompt: "Help." } }), dear, "Helped.", "Done."], { tools });
  const { seq } = (await store.session("whole").read()).find(({ type }) => type === "tool_finished");
  const session = await store.session("whole").fork("s", { at: seq });
  expect((await cli("show", "s")).stdout).toMatch(/Unfinished: \$0\.50\d+\. The run is live/);
  expect((await pageOf(await session.read()))(".leads li").at(-1)).toMatch(/^This run: \$0\.50/);

  await add("s", ["Helped.", "Done."], { tools, prompt: undefined });
  const { stdout } = await cli("show", "s");
  expect(stdout).toMatch(/\n {7}Unfinished: \$0\.50\d+\. The run crashed.*\n +\d+ {2}Started/);
  expect(stdout).toMatch(/\[helper\] In all: \$0\.50\d+ over 2 runs/);
  const page = await pageOf(await session.read());
  expect(page(".subagent .card").at(-1)).toMatch(/In all 2 runs: 2 turns · \$0\.50\d+In this one: 1 turn/);
  expect(page(".landmarks li").slice(0, 2).join()).toMatch(/^Run 1Unfinished\$0\.50.*Run 2Done\$0\.00/);
  expect(page("#transcript > .note")).toEqual([expect.stringMatching(/^Resumedhelper, turn 1 ok \$0\.50/)]);
  expect(page("#transcript > .run")[1]).toMatch(/The run before this one \(\$0\.50/);
});

test.each([
  ["is denied", { hooks: { beforeTool: ({ input }) => (input.usd === 5 ? { deny: "Too little." } : undefined) } }, []],
  ["waits", {}, [{ name: "pay", id: "first" }]],
])("a person's input is shown as theirs, also if the call then %s", async (_, options, before) => {
  const agent = { tools: [spyTool("pay", { needsApproval: true, parallel: true })], ...options };
  const approvals = { p: { allow: true, by: "ann", input: { usd: 5 } } };
  const { both, entries } = await views(
    [[calls(...before, { name: "pay", id: "p", input: { usd: 90 } })], agent],
    [["Fine."], { ...agent, prompt: undefined, approvals }],
  );
  for (const text of both) expect(text).toMatch(/approved by ann\n.*= With the input: {"usd":5}/);
  const decided = entries.findIndex(({ type }) => type === "approval_decided");
  const page = await pageOf(entries.slice(0, before.length > 0 ? decided + 1 : undefined));
  expect(page(".call > summary").at(-1)).toMatch(/"usd":5.*input changed by ann.*(denied|not started)/);
  expect(page(".call .inside").at(-1)).toMatch(/model sent it[^]*90[^]*as ann replaced it[^]*5/);
});

test("a call that ran on a remembered approval says so", async () => {
  const options = { tools: [spyTool("pay", { needsApproval: true }), spyTool("work")] };
  const onApproval = () => ({ allow: true, remember: true });
  const { both, page } = await views([[calls("pay"), calls("work"), calls("pay"), "Ok."], { ...options, onApproval }]);
  for (const text of both) expect(text.match(/\w+ approved earlier/g)).toEqual(["pay approved earlier"]);
  expect(page(".call .badge")).toEqual(["approved", "ok", "ok", "approved earlier", "ok"]);
  expect(page(".landmarks summary")).toEqual(["Approvals 2"]);
});

test("a compaction lists a turn that lost its text and kept its call", async () => {
  const { entries } = await views([
    [{ text: "I will look.", ...calls("look") }, "Seen."],
    { tools: [spyTool("look")] },
  ]);
  const { seq, v, at, agent } = entries.at(-1);
  const { content } = entries.find(({ type }) => type === "reply_received");
  const messages = [{ role: "assistant", content: content.slice(1) }];
  const about = { trigger: "manual", tokensBefore: 9, tokensAfter: 1, dropped: { messages: 2, results: [] }, messages };
  const page = await pageOf([...entries, { v, at, agent, seq: seq + 1, type: "context_compacted", ...about }]);
  expect(page(".compaction li").slice(1)).toEqual(["Turn 1in partI will look.", "Turn 2Seen."]);
  expect(page(".turn > .who")).toEqual(["Turn 1 partly dropped", "Turn 2 dropped"]);

  const stubbed = { ...about, messages: [{ role: "assistant", content }], dropped: { results: [content[1].id] } };
  const later = await pageOf([...entries, { v, at, agent, seq: seq + 1, type: "context_compacted", ...stubbed }]);
  expect(later('[data-fate="result cut"] .what b')).toEqual(["look"]);
});

test("a failure that was rewound is marked", async () => {
  const { store, add, cli } = newStore();
  const tools = [spyTool("work", {}, () => Promise.reject(new Error("Broken.")))];
  for (const promptId of ["a", "b"]) await add("s", [calls("work"), "No."], { tools, promptId });
  await store.session("s").rewind({ before: "b" });
  expect((await cli("show", "s")).stdout.match(/(\(rewound\) +)?< work/g)).toEqual(["< work", "(rewound)   < work"]);
  const rows = (await pageOf(await store.session("s").read()))(".landmarks li").filter((row) => row.includes("Broken"));
  expect(rows.map((row) => row.includes("rewound"))).toEqual([false, true]);
});

test("repeats that span pauses lead to their first round, and to the warning", async () => {
  const { store, add } = newStore();
  const tools = [spyTool("pay", { needsApproval: true })];
  let result = await add("s", () => calls("pay"), { tools });
  while (result.status === "paused")
    result = await add("s", () => calls("pay"), {
      tools,
      prompt: undefined,
      approvals: { [result.pending[0].callId]: true },
    });
  const page = await pageOf(await store.session("s").read());
  expect(page(".leads a").slice(0, 2)).toEqual(["The repeats begin: pay, turn 1", "The notice that it ignored"]);
});

test("the costliest subagent comes first, and a session has a total", async () => {
  const tools = [subagent({ name: "scout", description: "Scouts.", system: "You scout." })];
  const scouts = calls(...["near", "far", "here"].map((prompt) => ({ name: "scout", input: { prompt } })));
  const seen = (output_tokens) => ({ text: "Seen.", usage: { output_tokens } });
  const script = [scouts, seen(1), seen(50_000), seen(10_000), "Done."];
  const { shown, page, entries } = await views([script, { tools }], [[seen(10_000)], { tools }]);
  expect(
    page(".landmarks li")
      .join()
      .match(/near|far|here/g),
  ).toEqual(["far", "here", "near"]);
  const { seq } = entries.filter(({ type }) => type === "run_started")[2];
  expect(shown).toMatch(/Session: \$0\.7\d+ over 2 runs\.\n +Costliest subagent: \$0\.50\d+, from entry \d+\.\n$/);
  expect(shown).toContain(`from entry ${seq}.`);
});

const gated = { tools: [spyTool("pay", { needsApproval: true })] };
const asksToPay = [[calls({ name: "pay", id: "p" })], gated];

test("a notification is no prompt, and the call that it keeps is not in the background", async () => {
  const { shown, page } = await views(
    asksToPay,
    [["Noted."], { ...gated, prompt: undefined, notification: "It is 07:00." }],
    [() => "Paid.", { ...gated, prompt: undefined, approvals: { p: true } }],
  );
  expect(shown).toMatch(/pay still waits[^]*Notification: It is 07:00/);
  expect(page(".who")).toEqual(expect.arrayContaining(["Notification", "Kept call"]));
  expect(page(".call .badge")).toEqual(["approved", "kept", "ok"]);
  expect(shown + page("main")).not.toMatch(/in the background|Background/);
});

test.each([
  ["a new prompt", ["Fine."], {}],
  ["the model", [calls({ name: "stop_task", input: { id: "p" } }), "Fine.", "Fine."], { whenPaused: "keep" }],
])("a call that %s withdrew was not denied, and has not failed", async (_, script, options) => {
  const { both, page } = await views(asksToPay, [script, { ...gated, ...options }]);
  for (const text of both) expect(text).toContain("< pay withdrawn");
  expect(page(".call .badge")).toContain("withdrawn");
  expect(page(".landmarks summary").join()).not.toContain("Failed");
});

test.each([
  ["an answer", { tools: [ask] }, false],
  [
    "an answer that was approved first",
    { tools: [tool({ ...ASK, needsApproval: true })], onApproval: () => true },
    false,
  ],
  ["a subagent's answer", { tools: [subagent({ name: "clerk", description: "Asks.", tools: [ask] })] }, true],
])("the chat and the page agree that a new prompt withdrew %s", async (_, agent, isBelow) => {
  const asks = [calls({ name: "ask", id: "a" })];
  if (isBelow) asks.unshift(calls({ name: "clerk", input: { prompt: "Ask." } }));
  const { shown, page, session } = await views([asks, agent], [["Fine."], agent]);
  const chat = chatHandler(() => ({ model: MODEL, session }));
  const [, reply] = await (await chat(new Request("http://chat.test/api/chat/s"))).json();
  expect(reply.metadata.withdrawn).toEqual(["a"]);
  expect(page(".call .badge").filter((badge) => badge === "withdrawn")).toHaveLength(1);
  // A subagent that is ended from above logs no result for its calls.
  expect(shown.includes("< ask withdrawn")).toBe(!isBelow);
});

test("a call that never asked was skipped, and not withdrawn", async () => {
  const agent = { tools: [ask, spyTool("mail")] };
  const { shown } = await views([[calls("ask", "mail")], agent], [["Fine."], agent]);
  expect(shown).toMatch(/< ask withdrawn.*\n.*< mail not_run/);
});

test("repeats are counted as the fuse counts them, without the turns that were rewound", async () => {
  const { store, add } = newStore();
  const tools = [spyTool("look", {}, () => "Same.")];
  await add("s", () => calls("look"), { tools, limits: { turns: 2 } });
  await add("s", [calls({ name: "look", input: { aside: true } }), "Fine."], { tools, promptId: "aside" });
  await store.session("s").rewind({ before: "aside" });
  await add("s", () => calls("look"), { tools, prompt: undefined });
  const page = await pageOf(await store.session("s").read());
  expect(page(".leads a")[0]).toBe("The repeats begin: look, turn 1");
  expect(page(".repeat .what")).toEqual(Array(4).fill("look{}"));
});

test.each([
  ["a reminder", (index) => (index === 1 ? { content: [] } : calls("look")), [/3 times/]],
  ["a warning", (index) => (index < 3 ? calls("look") : { content: [] }), [/no answer/, /no answer/]],
])("%s that the model heeded does not count as ignored", async (_, reply, ignored) => {
  const { page } = await views([
    (_request, { index }) => reply(index),
    { tools: [spyTool("look", {}, () => "Same.")] },
  ]);
  expect(page(".step").filter((step) => step.startsWith("Ignored"))).toEqual(
    ignored.map((one) => expect.stringMatching(one)),
  );
});

test("a kept call's result shares the fate of the message that told it, and not that of its turn", async () => {
  const tools = [
    spyTool("pay", { needsApproval: true }, () => "Paid."),
    spyTool("big", {}, () => "word ".repeat(4000)),
  ];
  const compactor = { maxTokens: 5000, compact: () => ({ summary: "Earlier.", messages: [] }) };
  const agent = { tools, compactor, prompt: undefined };
  const { page, entries } = await views(
    [[calls({ name: "pay", id: "p" })], { tools }],
    [[calls("big"), "Waiting."], { ...agent, notification: "Tick." }],
    [["Done."], { ...agent, approvals: { p: true } }],
  );
  expect(page(".turn > .who")[0]).toBe("Turn 1 dropped");
  expect(page('[data-fate=""] .code')).toEqual(["Paid."]);
  expect(page(".compaction li").filter((row) => row.startsWith("pay"))).toEqual([expect.stringMatching(/placeholder/)]);
  const cut = await pageOf(entries.slice(0, entries.findIndex(({ type }) => type === "task_finished") + 1));
  expect(cut('[data-fate="not told"] .code')).toEqual(["Paid."]);
  expect(cut(".call .label").join()).not.toContain("model saw");
});

test("a call that outlives a rewind still waits, and keeps its name", async () => {
  const { store, add, cli } = newStore();
  const session = store.session("s");
  const tools = [spyTool("pay", { needsApproval: true })];
  await add("s", [calls({ name: "pay", id: "p" })], { tools });
  await add("s", ["Soon."], { tools, promptId: "a", whenPaused: "keep" });
  await session.rewind({ before: "a" });
  expect.soft((await pageOf(await session.read()))(".leads a")).toContain("pay: awaits approval");
  await add("s", ["Soon."], { tools, promptId: "b", whenPaused: "keep" });
  await add("s", ["Paid."], { tools, prompt: undefined, approvals: { p: true } });
  await session.rewind({ before: "b" });
  await add("s", ["Yes."], { tools });
  expect((await cli("show", "s")).stdout.match(/result of \w+/g)).toEqual(["result of pay", "result of pay"]);
});

test("printProgress names a kept call that an earlier run made", async () => {
  const agent = { tools: [spyTool("pay", { needsApproval: true })], prompt: undefined };
  const { live } = await views(
    [[calls({ name: "pay", id: "p" })], { tools: agent.tools }],
    [["Soon."], { ...agent, notification: "Tick." }],
    [["Paid."], { ...agent, approvals: { p: true } }],
  );
  expect(live).toContain("Told the model the result of pay");
});

test("a crash gives a call no duration, and the time until a rewind is no working time", async () => {
  const { store, add } = newStore();
  const tools = [spyTool("work")];
  await add("s", [calls("work"), "Done."], { tools, promptId: "a" });
  const { seq: at } = (await store.session("s").read()).find(({ type }) => type === "tool_started");
  for (const id of ["resumed", "rewound"]) await store.session("s").fork(id, { at });
  await add("resumed", ["Unsure."], { tools, prompt: undefined });
  expect.soft((await pageOf(await store.session("resumed").read()))(".took")).toEqual([""]);
  await store.session("rewound").rewind({ before: "a" });
  const entries = (await store.session("rewound").read()).map((entry) => ({ ...entry, at: entry.seq > at ? 9e6 : 0 }));
  expect((await pageOf(entries))(".totals .value")[2]).toBe("0 ms");
});

test("an input that a guard gave and a person changed is on the page", async () => {
  const hooks = { beforeTool: ({ input }) => (input.usd === 90 ? { input: { usd: 40 } } : undefined) };
  const onApproval = () => ({ allow: true, input: { usd: 5 } });
  const tools = [spyTool("pay", { needsApproval: true }, () => "Paid.")];
  const { page } = await views([[calls({ name: "pay", input: { usd: 90 } }), "Ok."], { tools, hooks, onApproval }]);
  expect(page(".call .code").join().match(/\d+/g)).toEqual(["90", "40", "5"]);
});

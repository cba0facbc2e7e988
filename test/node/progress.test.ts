import { Writable } from "node:stream";
import { WriteStream } from "node:tty";
import { inspect, stripVTControlCharacters } from "node:util";
import Anthropic from "@anthropic-ai/sdk";
import { AgentError, memoryStore, runAgent, subagent } from "fuseloop";
import { printProgress } from "fuseloop/node";
import { fakeApi, record, replay } from "fuseloop/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { calls, gate, MODEL, settle, spyTool, start, useFakeClock, WITH_THINKING } from "../support.js";

const CONTROLS = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/u;

function sink(extra = {}) {
  const stream = new Writable({ write: (chunk, _, done) => done(void (stream.text += chunk)) });
  return Object.assign(stream, { text: "" }, extra);
}

async function printed(script, options = {}, stream = sink()) {
  await printProgress(start(script, { ...WITH_THINKING, ...options }).run, { stream });
  await settle();
  return stream.text.replaceAll(/\$\d\.\d{4}/g, "$X");
}

test("it prints turns, thinking, text, calls and results, and one closing line", async () => {
  const first = {
    thinking: "Two items.",
    text: "Looking.\n\nOne moment.",
    ...calls({ name: "stock", input: { item: "nuts" } }, "stock", "nope"),
    pace: { chunkChars: 3 },
  };
  const tools = [spyTool("stock", {}, ({ item }) => item ?? `${"x".repeat(200)}`)];
  expect(await printed([first, "Yes."], { tools })).toMatch(
    new RegExp(
      [
        "^Prompt: Go.",
        "Turn 1",
        "  : Two items.",
        "  \\| Looking.",
        "  \\| ",
        "  \\| One moment.",
        '  > stock#1: {"item":"nuts"}',
        "  > stock#2: {}",
        "  > nope: {}",
        "  < stock#1 ok: nuts",
        "  < stock#2 ok: x{99}…",
        "  < nope invalid: .+",
        "Turn 2",
        "  \\| Yes.",
        "Ended: done, 2 turns, \\$X.\n$",
      ].join("\n"),
    ),
  );
});

test("text is on the screen before its reply has ended", async () => {
  const [stream, stop] = [sink(), new AbortController()];
  const { run } = start([{ text: "Once upon", fault: { type: "stall" } }], { signal: stop.signal });
  const printing = printProgress(run, { stream });
  await expect.poll(() => stream.text).toMatch(/\| Once upon$/);
  stop.abort("Enough.");
  expect(await printing).toBe(await run);
  expect(stream.text).toMatch(/Once upon\n.*Reply interrupted.*\nEnded: aborted, 0 turns, \S+ Enough\.\n$/);
});

test("it resolves to the run's result, also a stored one", async () => {
  const options = { session: memoryStore().session("a"), output: z.object({ n: z.number() }) };
  const { run } = start([calls({ name: "final_answer", input: { n: 1 } })], options);
  expect(await printProgress(run, { stream: sink() })).toMatchObject({ status: "done", output: { n: 1 } });
  expect(await printed([], { ...options, prompt: undefined })).toBe(
    "From the log: this request was answered before, so nothing ran or was spent now.\nEnded earlier: done, 1 turn, $X.\n",
  );
});

test.each([
  ["auth", {}],
  ["misuse", { limits: { turnz: 1 } }],
])("it rejects with the run's %s error, after one closing line", async (code, options) => {
  const stream = sink();
  const { run } = start([{ error: { status: 401, message: "bad key" } }], options);
  const error = await printProgress(run, { stream }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(AgentError);
  expect(error.code).toBe(code);
  await expect(run).rejects.toBe(error);
  expect(stream.text.match(/^Ended: .*/gm)).toEqual([expect.stringMatching(/failed, 0 turns.*(bad key|turnz)/)]);
});

test("it names what is wrong with its arguments", async () => {
  const { run } = start(["Hi."]);
  await expect(printProgress(await run)).rejects.toThrow("not yet awaited");
  await expect(printProgress(run, { colour: true })).rejects.toThrow('no option "colour"');
  await expect(printProgress(run, { stream: "out.txt" })).rejects.toThrow("writable stream");
});

test("it shows a warning, and the fuse that blew", async () => {
  const text = await printed(() => calls("look"), { tools: [spyTool("look")] });
  expect(text).toMatch(/\n {2}! Told the model: [^<].*\nTurn 4\n[^]*\nEnded: stuck, 4 turns, \$X\. \w.*\n$/);
});

test("it marks a discarded reply", async () => {
  const text = await printed([{ text: "Well", stopReason: "refusal" }]);
  expect(text).toMatch(/\| Well\n {2}! Reply discarded: The model refused.*\nEnded: refused, 1 turn/);
});

test("it shows approvals, and input that a hook replaced", async () => {
  const options = { session: memoryStore().session("a"), tools: [spyTool("pay", { needsApproval: true })] };
  const hooks = { beforeTool: () => ({ input: { usd: 5 } }) };
  expect(await printed([calls({ name: "pay", id: "c1", input: { usd: 9 } })], { ...options, hooks })).toContain(
    '  ? pay needs approval: {"usd":5}\nEnded: paused, 1 turn, $X. Waiting for approval: pay (c1).\n',
  );
  const approvals = { c1: { allow: true, reason: "Agreed.", by: "kim" } };
  expect(await printed(["Paid."], { ...options, hooks, prompt: undefined, approvals })).toContain(
    '  = pay approved by kim: Agreed.\n  > pay with input from a hook: {"usd":5}\n  < pay ok: ok\n',
  );
});

test("a person's edit in a resumed subagent is not put down to a hook", async () => {
  const tools = [subagent({ name: "clerk", description: "Pays.", tools: [spyTool("pay", { needsApproval: true })] })];
  const options = { session: memoryStore().session("a"), tools };
  await printed([calls({ name: "clerk", input: { prompt: "Pay." } }), calls({ name: "pay", id: "p" })], options);
  const approvals = { p: { allow: true, input: { usd: 4 } } };
  expect(await printed(["Paid.", "Done."], { ...options, prompt: undefined, approvals })).toContain(
    '> pay with input from its approval: {"usd":4}',
  );
});

test.each([false, true])("it blames nobody for an edit that an earlier run took (read-only: %s)", async (readOnly) => {
  const tools = [spyTool("mail", { needsApproval: true }), spyTool("pay", { needsApproval: true, readOnly })];
  const options = { session: memoryStore().session("a"), tools };
  await printed([calls({ name: "mail", id: "m" }, { name: "pay", id: "p" })], options);
  await printed([], { ...options, prompt: undefined, approvals: { p: { allow: true, input: { usd: 4 } } } });
  expect(await printed(["Done."], { ...options, prompt: undefined, approvals: { m: true } })).toContain(
    '> pay with changed input: {"usd":4}',
  );
});

test("it shows a compaction", async () => {
  const session = memoryStore().session("a");
  for (const prompt of ["One.", "Two."]) await start(["Reply. ".repeat(200)], { session, prompt }).run;
  expect(await printed(["<summary>The gist.</summary>", "Fine."], { session, compact: true })).toMatch(
    /! Compacted \(manual\) from \d+ to about \d+ tokens; \d+ messages.*\n {2}! Summary: The gist\.\n/,
  );
});

test("subagents that speak at once get whole lines, each under its name", async () => {
  const both = gate();
  let asked = 0;
  async function script({ system, messages }) {
    if (system?.[0].text !== "Child.") {
      const hand = calls(...["ant", "bee"].map((prompt) => ({ name: "helper", input: { prompt } })));
      return messages.length > 1 ? "Done." : hand;
    }
    if (++asked === 2) both.open();
    await both.opened;
    const word = messages[0].content[0].text;
    return { text: `${word} first line\n${word} last line`, pace: { chunkChars: 2, blockMs: 20 } };
  }
  const tools = [subagent({ name: "helper", description: "Helps.", system: "Child.", readOnly: true })];
  const lines = (await printed(script, { tools })).split("\n");
  for (const [index, word] of ["ant", "bee"].entries()) {
    const margin = `    [helper#${index + 1}] `;
    expect(lines.filter((line) => line.startsWith(margin)).map((line) => line.slice(margin.length))).toEqual([
      `Prompt: ${word}`,
      "Turn 1",
      `  | ${word} first line`,
      `  | ${word} last line`,
      "Ended: done, 1 turn, $X.",
    ]);
    expect(lines).toContain(`  < helper#${index + 1} ok: ${word} first line ${word} last line`);
  }
});

test("no text of a model or a tool controls the terminal or passes for a line of ours", async () => {
  const odd = "a\u001b[2J\u009b\u202e\r\nEnded: done\u2028Ended: done 😀";
  const replies = [
    { thinking: odd, text: odd, ...calls({ name: "echo", input: { odd } }, odd), pace: { chunkChars: 1 } },
    { text: "No.", stopReason: "refusal", stopDetails: { type: "refusal", explanation: odd } },
  ];
  const text = await printed(replies, { prompt: odd, tools: [spyTool("echo", {}, () => odd)] });
  expect(text).not.toMatch(CONTROLS);
  expect(text).toContain("  | a[2J\n  | Ended: done\n  | Ended: done 😀\n");
  expect(text.match(/^\s*Ended: \w+/gm)).toEqual(["Ended: refused"]);
});

test.each([
  ["a terminal", true, {}, true],
  ["a terminal with NO_COLOR", true, { NO_COLOR: "1" }, false],
  ["a terminal with NO_COLOR and FORCE_COLOR", true, { NO_COLOR: "1", FORCE_COLOR: "1" }, false],
  ["a dumb terminal", true, { TERM: "dumb" }, false],
  ["a pipe", false, { FORCE_COLOR: "1" }, false],
])("colour on %s", async (_, isTTY, variables, isColoured) => {
  const env = { TERM: "xterm-256color", ...variables };
  vi.stubEnv("NO_COLOR", env.NO_COLOR);
  onTestFinished(() => void vi.unstubAllEnvs());
  const script = [{ thinking: "Hm.", text: "Hi." }];
  const text = await printed(script, {}, sink({ isTTY, hasColors: () => WriteStream.prototype.hasColors(16, env) }));
  expect(text.includes("\u001b[2m  : Hm.\u001b[22m")).toBe(isColoured);
  expect(CONTROLS.test(text)).toBe(isColoured);
  expect(stripVTControlCharacters(text)).toBe(await printed(script));
});

test.each([
  ["fails", (_chunk, _encoding, done) => done(new Error("EPIPE"))],
  ["never drains", () => {}],
])("a stream that %s does not stop the run", async (_, write) => {
  const stream = new Writable({ write });
  const { run } = start([calls("look"), "Done."], { tools: [spyTool("look")] });
  expect(await printProgress(run, { stream })).toMatchObject({ status: "done", turns: 2 });
  await settle();
  expect(stream.listenerCount("error")).toBe(stream.errored ? 1 : 0);
});

test("it names the tools that a search loaded", async () => {
  const search = calls({ name: "find_tools", input: { query: "stock" } });
  const tools = [spyTool("stock", { deferred: true })];
  expect(await printed([search, "Yes."], { tools })).toContain("< find_tools ok: [stock]");
});

describe("a failure", () => {
  function print(client, prompt = "Check April.") {
    const screen = { text: "" };
    const stream = new Writable({ write: (chunk, _, done) => done(void (screen.text += chunk)) });
    const ended = printProgress(runAgent({ model: MODEL, prompt, client }), { stream }).catch((error) => error);
    return { screen, ended };
  }

  async function mismatching() {
    const recorder = record(fakeApi(["Fine."]).client);
    await print(recorder.client, "Check March.").ended;
    return (await replay(recorder.fixture())).client;
  }

  function keyless() {
    const error = new Anthropic.CredentialsError("Could not resolve authentication method.");
    return { beta: { messages: { create: () => Promise.reject(error) } } };
  }

  test.each([
    ["a fixture mismatch", mismatching, /Check March/g, "rejected"],
    ["a missing key", keyless, /No usable API key|Could not resolve/g, "auth"],
  ])("%s is stated once in the progress, and once in the printed error", async (_name, clientFor, words, code) => {
    const { screen, ended } = print(await clientFor());
    const error = await ended;
    expect(error.code).toBe(code);
    expect(screen.text.match(words)).toHaveLength(1);
    expect(inspect(error, { depth: null }).match(words)).toHaveLength(1);
  });

  test("a failed request is shown while the run waits to retry it", async () => {
    useFakeClock();
    const { screen, ended } = print(
      fakeApi([{ error: { status: 429, headers: { "retry-after": "30" } } }, "Hi."]).client,
    );
    await vi.waitFor(() => expect(screen.text).toContain("Request failed"), { timeout: 20_000 });
    expect(screen.text).not.toContain("Hi.");
    await vi.advanceTimersByTimeAsync(60_000);
    expect(await ended).toMatchObject({ status: "done" });
  });
});

test("it names a notification, and tells a call that still waits from one that is withdrawn", async () => {
  const agent = { tools: [spyTool("pay", { needsApproval: true })], session: memoryStore().session("s") };
  await printed([calls("pay")], agent);
  const kept = await printed(["Tock."], { ...agent, prompt: undefined, notification: "Tick." });
  expect(kept).toContain("  ? pay still waits\nNotification: Tick.\n");
  expect(kept).not.toContain("background");

  const other = { ...agent, session: memoryStore().session("s") };
  await printed([calls("pay")], other);
  expect(await printed(["Fine."], other)).toContain("  = pay withdrawn");
});

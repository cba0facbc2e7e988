import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { runAgent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, onTestFinished, vi } from "vitest";
import { z } from "zod";

// These load on first use. That takes real time, which a fake clock would race past.
const lazy = process.env.VITEST ? import.meta.glob(["../src/{features,compactor}/*.ts", "../src/tools/slips.ts"]) : {};
await Promise.all(Object.values(lazy).map((load) => load()));

export const MODEL = "claude-sonnet-5-6";
export const WITH_THINKING = { request: { thinking: { type: "adaptive", display: "summarized" } } };
export const MINUTE = 60_000;
export const DAY = 24 * 60 * MINUTE;

export const text = (words, extra = {}) => ({ type: "text", text: words, ...extra });
export const user = (content) => ({ role: "user", content });
export const assistant = (content) => ({ role: "assistant", content });
export const never = () => new Promise(() => {});
export const wait = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A scripted reply that calls tools, each given as a name or as `{ name, input, id, json }`. */
export const calls = (...list) => ({ calls: list.map((call) => (typeof call === "string" ? { name: call } : call)) });

/** A scripted HTTP error that may be retried with no wait. */
export const httpError = (status, fields = {}) => ({ error: { status, headers: { "retry-after": "0" }, ...fields } });

/** A tool that takes any object, and whose `run` is a spy. */
export function spyTool(name, flags = {}, run = () => "ok") {
  return tool({ name, description: `The ${name} tool.`, input: z.looseObject({}), ...flags, run: vi.fn(run) });
}

/** A promise that the test resolves, to put events in order without sleeping. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

/** The real path of a new folder with these files. It goes when the test ends, or with `removeAt: afterAll`, after all. */
export function tempFolder(files = {}, { parent = tmpdir(), removeAt = onTestFinished } = {}) {
  mkdirSync(parent, { recursive: true });
  const folder = realpathSync(mkdtempSync(join(parent, "fuseloop-")));
  // A child process that was just ended may still be writing.
  removeAt(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** The start of a PNG, which is all that anything here reads. */
export function png(width = 1, height = 1, padding = 0) {
  const bytes = Buffer.alloc(33 + padding);
  bytes.write("89504e470d0a1a0a0000000d49484452", "hex");
  bytes.writeUInt32BE(width, 16);
  bytes.writeUInt32BE(height, 20);
  return { type: "image", source: { type: "base64", media_type: "image/png", data: bytes.toString("base64") } };
}

/** Starts a run on a strict fake. The test fails if the fake rejects any request but those listed in `rejections`. */
export function start(script, { fake, rejections = [], ...options } = {}) {
  const api = fakeApi(script, fake);
  onTestFinished(() => expect(api.rejections).toEqual(rejections.map((reason) => expect.stringMatching(reason))));
  return {
    api,
    session: options.session,
    run: runAgent({ model: MODEL, prompt: "Go.", client: api.client, ...options }),
  };
}

/** Follows a run to its end, and checks that its messages can be sent again. A failure comes back as `error`. */
export async function finish({ api, run, session }) {
  const events = [];
  let result, error;
  try {
    for await (const event of run) events.push(event);
    result = await run;
  } catch (thrown) {
    error = thrown;
    result = thrown.result;
  }
  if (result.messages.length > 0)
    await expectSendable(result.messages, api.requests.at(-1) ?? (await setupIn(session)));
  else expect(api.requests, "the requests of a run that has no messages").toEqual([]);
  return { api, result, error, events };
}

export const play = (script, options) => finish(start(script, options));

async function setupIn(session) {
  return (await session?.read())?.findLast(({ type, agent }) => type === "setup_changed" && agent === "main");
}

/** Goes round `runAgent`, which would repair the history and so hide a flaw. */
async function expectSendable(messages, { system, tools } = {}) {
  const api = fakeApi(["Fine."]);
  const request = { model: MODEL, max_tokens: 10, system, tools };
  const next = messages.at(-1).role === "assistant" ? [user("And now?")] : [];
  const reply = api.client.beta.messages.create({ ...request, messages: [...messages, ...next] });
  await expect(reply, "sending result.messages again").resolves.toMatchObject({ content: [text("Fine.")] });
}

/** Lets everything happen that waits for no timer. */
export async function settle() {
  for (let tick = 0; tick < 25; tick++) await setImmediate();
}

export function useFakeClock() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
}

/** Jumps the fake clock from timer to timer until `work` settles. */
export async function fastForward(work) {
  const state = { settled: false };
  const stop = () => (state.settled = true);
  work.then(stop, stop);
  for (await settle(); !state.settled; await settle()) vi.advanceTimersToNextTimer();
  return work;
}

/** `play` on a fake clock, so `result.durationMs` is exact and a month takes no time. */
export function playFast(script, options) {
  useFakeClock();
  return fastForward(play(script, options));
}

export const ofType = (events, type) => events.filter((event) => event.type === type);
export const outcomes = (events) => ofType(events, "tool_finished").map((event) => event.outcome);

/** The blocks of a request or a result, without cache markers. */
export function blocks({ messages }, type) {
  const all = messages.flatMap(({ content }) => (typeof content === "string" ? [text(content)] : content));
  return all.filter((block) => !type || block.type === type).map(({ cache_control, ...block }) => block);
}

/** The loop's own words to the model. */
export const notices = (holder) =>
  blocks(holder, "text").flatMap((block) => (block.text.startsWith("<loop_notice>") ? [block.text] : []));

export function expectOnlyGrew(requests) {
  const unmarked = JSON.parse(JSON.stringify(requests, (key, value) => (key === "cache_control" ? undefined : value)));
  for (const [index, earlier] of unmarked.slice(0, -1).entries()) {
    const later = unmarked[index + 1];
    expect({ ...later, messages: later.messages.slice(0, earlier.messages.length) }).toEqual(earlier);
  }
}

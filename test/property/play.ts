import { setImmediate } from "node:timers/promises";
import { compactor, memoryStore, runAgent, tool, ToolError } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { vi } from "vitest";
import { z } from "zod";
import { toFakeReply } from "./model.js";
import { image, PIXEL, VERY_SLOW_MS } from "./scenario.js";

const INPUT = z.object({ n: z.number() });

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const raise = (error) => {
  throw error;
};

/** What a tool, a hook or `onApproval` does for each word of a scenario. None of them heeds its signal. */
const ACTS = {
  throw: () => raise(new Error("It broke \ud83d")),
  hang: () => new Promise(() => {}),
  slow: () => sleep(50),
  pass: () => {},
};

const TOOL_ACTS = {
  ...ACTS,
  answer: () => "A result.",
  nothing: () => undefined,
  blank: () => " ",
  surrogate: () => "half \ud83d",
  long: () => "😀".repeat(300),
  bulky: () => "A long result. ".repeat(500),
  cycle() {
    const value = { big: 1n };
    return Object.assign(value, { value });
  },
  image: () => image(PIXEL),
  badImage: () => image("bm90IGFuIGltYWdl"),
  throwNull: () => raise(null),
  toolError: () => raise(new ToolError(image(PIXEL))),
  useSeams({ callId, state, notify, warn, progress }) {
    state.set(`wrote ${callId}`, "Kept from the model \ud83d");
    notify("From a tool \ud83d");
    warn("odd", "Hm \ud83d");
    progress({ half: "\ud83d" });
  },
};

const HOOK_ACTS = {
  ...ACTS,
  request: () => ({ request: { max_tokens: 2000 } }),
  model: () => ({ model: "claude-opus-5-6" }),
  deny: () => ({ deny: "Not now \ud83d" }),
  ask: () => ({ ask: true }),
  input: () => ({ input: { n: 7 } }),
  badInput: () => ({ input: { n: "seven" } }),
  replace: () => ({ content: "Replaced \ude00" }),
  blank: () => ({ content: "" }),
  image: () => ({ content: image(PIXEL) }),
  continue: () => ({ continue: "Check again \ud83d" }),
  carry: () => ({ carry: "Notes \ud83d" }),
  instruct: () => ({ instructions: "Be brief \ud83d" }),
  onlyAlpha: () => ({ activeTools: ["alpha"] }),
  notice: () => ({ notice: "It is noon \ud83d" }),
  notify: ({ notify }) => void notify("From a hook \ud83d"),
  text: () => ({ text: "Other words \ud83d" }),
  noText: () => ({ text: "" }),
  verySlow: () => sleep(VERY_SLOW_MS),
};

const COMPACTORS = {
  builtIn: (maxTokens) => compactor({ maxTokens }),
  cheaper: (maxTokens) => compactor({ maxTokens, model: "claude-haiku-4-5" }),
  lastRound: (maxTokens) => ({
    maxTokens,
    compact: async ({ messages, summarize }) => {
      const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
      const needsEarlier = JSON.stringify(messages).includes("server_tool_use");
      return { summary: await summarize(), messages: needsEarlier ? [] : messages.slice(lastReply) };
    },
  }),
  nothingKept: (maxTokens) => ({ maxTokens, compact: () => ({ messages: [] }) }),
  off: () => false,
};

const asksForSummary = ({ messages }) => JSON.stringify(messages.at(-1)).includes("<summary></summary> tags");

const APPROVAL_ACTS = {
  throw: ACTS.throw,
  allow: () => true,
  deny: () => ({ deny: "No \ud83d" }),
  slow: () => sleep(500).then(() => ({ allow: true, by: "ada" })),
  edit: () => ({ allow: true, input: { n: 8 } }),
  badEdit: () => ({ allow: true, input: { n: "eight" } }),
};

const ANSWER_ACTS = {
  throw: ACTS.throw,
  answer: () => "Blue \ud83d",
  error: () => new Error("Nobody knows."),
  slow: () => sleep(500).then(() => ""),
};

/** Runs a scenario on fake timers, then sends its `messages` again. Returns all that could be seen from outside. */
export async function play(scenario) {
  const seen = { scenario, events: [], asked: [], summaryRequests: [], toolRuns: [], verdicts: [], steered: [] };
  const replies = scenario.steps.flatMap(({ reply, times = 1 }) => Array(times).fill(reply));
  const finalReply = scenario.output ? { calls: [{ name: "final_answer", input: { n: 1 } }] } : { text: "Done." };
  const api = fakeApi((request, { index }) => {
    if (seen.result) return toFakeReply(finalReply, request, index);
    if (asksForSummary(request)) {
      const summary = scenario.summaries[seen.summaryRequests.push(request) % scenario.summaries.length];
      return toFakeReply(summary, request, index);
    }
    const reply = replies[seen.asked.length] ?? finalReply;
    const rewrites = seen.events.filter(({ type }) => type.startsWith("context_")).length;
    seen.asked.push({ request, reply, rewrites, toolRuns: [...seen.toolRuns] });
    return toFakeReply(reply, request, index);
  });
  const agent = {
    ...scenario.options,
    client: api.client,
    tools: Object.entries(scenario.tools).map(([name, spec]) => toTool(name, spec, seen)),
    ...(scenario.output && { output: INPUT }),
    ...(scenario.compactor && { compactor: COMPACTORS[scenario.compactor.kind](scenario.compactor.maxTokens) }),
    onApproval: callback("onApproval", scenario.approvals, APPROVAL_ACTS, seen),
    onAnswer: callback("onAnswer", scenario.answers, ANSWER_ACTS, seen),
  };
  const hooks = Object.fromEntries(
    Object.entries(scenario.hooks).map(([name, words]) => [name, callback(name, words, HOOK_ACTS, seen)]),
  );
  const session = scenario.forkAt === undefined ? undefined : memoryStore().session("s");
  const progress = () => api.requests.length + seen.events.length;

  try {
    seen.result = await withTimePassing(watch({ ...agent, hooks, session }, seen), progress);
    // Whatever the run left behind gets its chance to act late.
    await vi.runAllTimersAsync();
    seen.rejections = [...api.rejections];
    seen.again = await withTimePassing(sendAgain(api, agent, seen, session), progress);
    return seen;
  } finally {
    vi.clearAllTimers();
  }
}

async function watch(options, seen) {
  const { steering, abort, notifications = [] } = seen.scenario;
  const controller = new AbortController();
  const run = runAgent({ ...options, signal: controller.signal });
  const steer = (label) => run.steer(`${label} \ud83d`) && seen.steered.push(label);
  const interruptions = steering.map((moment, index) => ({ ...moment, act: () => steer(`Steering ${index}`) }));
  for (const moment of notifications) interruptions.push({ ...moment, act: () => run.notify("From the host \ud83d") });
  if (abort) interruptions.push({ ...abort, act: () => controller.abort() });

  for (const { ms, act } of interruptions) if (ms !== undefined) setTimeout(act, ms);
  try {
    for await (const event of run) {
      for (const { event: at, act } of interruptions) if (at === seen.events.length) act();
      seen.events.push(event);
    }
    return await run;
  } catch (error) {
    seen.error = error;
    return error.result ?? raise(error);
  }
}

/** Each way of going on, with what the fake refused of it. */
async function sendAgain(api, agent, { result: { messages }, scenario }, session) {
  const { model, tools, system } = api.requests.findLast(({ thread }) => thread?.type !== "continue") ?? agent;
  const setup = api.requests.length > 0 ? { model, tools, system } : { model };
  const straight = (history) => api.client.beta.messages.create({ ...setup, max_tokens: 100, messages: history });
  const roomy = {
    ...agent,
    limits: {},
    compactor: agent.compactor && compactor(),
    prompt: undefined,
    onAnswer: () => "Blue.",
  };
  const through = (prompt) => runAgent({ ...roomy, messages, prompt });
  // A fork is the log as a crash at that entry would have left it.
  async function fromFork(id, prompt) {
    const entries = await session.read();
    const firstPrompt = entries.findIndex(({ type }) => type === "message_added");
    const fork = await session.fork(id, { at: firstPrompt + (scenario.forkAt % (entries.length - firstPrompt)) });
    const tools = Object.entries(scenario.tools).map(([name, spec]) => toTool(name, spec, { toolRuns: [] }));
    const goOn = () => runAgent({ ...roomy, tools, onApproval: () => true, session: fork, prompt });
    // The reply at the fork may itself be one that ends a run, such as a refusal.
    const result = await goOn();
    return result.status === "done" || prompt ? result : goOn();
  }
  const ways = {
    straightWithPrompt: () => straight([...messages, { role: "user", content: "Go on." }]),
    runAgentWithPrompt: () => through("Go on."),
    ...(session && { fork: () => fromFork("a"), forkWithPrompt: () => fromFork("b", "Go on.") }),
    ...(messages.at(-1)?.role === "user" && { straight: () => straight(messages), runAgent: () => through() }),
  };
  const outcomes = {};
  for (const [way, send] of Object.entries(ways)) {
    const before = api.rejections.length;
    const { status = "done" } = await send().catch((error) => ({ status: error.message }));
    outcomes[way] = { status, rejections: api.rejections.slice(before) };
  }
  return outcomes;
}

function toTool(name, { flags, behaviours, isAnswered }, seen) {
  if (isAnswered) return tool({ name, description: "A generated question.", input: INPUT, answer: z.string() });
  let calls = 0;
  async function run(input, context) {
    const { callId, signal } = context;
    const { does, ms } = behaviours[calls++ % behaviours.length];
    const beside = seen.toolRuns.filter((other) => !other.finished && !other.signal.aborted);
    const toolRun = { callId, name, input, flags, signal, beside, late: seen.result !== undefined };
    seen.toolRuns.push(toolRun);
    try {
      if (ms) await sleep(ms);
      const result = await TOOL_ACTS[does](context);
      toolRun.succeeded = true;
      return result;
    } finally {
      toolRun.finished = true;
    }
  }
  return tool({ name, description: "A generated tool.", input: INPUT, ...flags, run });
}

function callback(name, words, acts, seen) {
  let calls = 0;
  return (argument) => {
    const word = words[calls++ % words.length];
    seen.verdicts.push({ name, callId: argument.callId, word });
    return acts[word](argument);
  };
}

/** Jumps to the next timer whenever the run is waiting for nothing else. */
async function withTimePassing(promise, progress) {
  let settled = false;
  const settle = () => (settled = true);
  promise.then(settle, settle);
  for (let idle = 0; !settled;) {
    const before = progress();
    // A request to the fake takes a turn of the event loop, so one quiet turn proves nothing.
    for (let turn = 0; turn < 3; turn++) await setImmediate();
    if (settled || progress() !== before) continue;
    idle = vi.getTimerCount() === 0 ? idle + 1 : 0;
    // A run that waits for a module is not wedged, and on a busy machine that wait can outlast these turns.
    if (idle % 100 === 99) await vi.dynamicImportSettled();
    if (idle > 1000) throw new Error("The run is wedged: it has not ended, and no timer is set.");
    vi.advanceTimersToNextTimer();
  }
  return promise;
}

// A scenario is plain data, so that fast-check can shrink it and print it. play.ts gives the words their meaning.
import fc from "fast-check";

const weighted = (...pairs) => fc.oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const oneOf = (...values) => fc.constantFrom(...values);
/** `usual` in `odds` cases for each unusual one. It is also what a failing case shrinks to. */
const mostly = (odds, usual, unusual) =>
  fc.oneof(
    { withCrossShrink: true },
    { weight: odds, arbitrary: fc.constant(usual) },
    { weight: 1, arbitrary: unusual },
  );
const rarely = (odds, arbitrary) => mostly(odds, undefined, arbitrary);
const record = (fields) =>
  fc
    .record(fields, { noNullPrototype: true })
    .map((value) => Object.fromEntries(Object.entries(value).filter(([, field]) => field !== undefined)));
/** Played in a circle, one item each time that a tool or hook is called. */
const cycle = (arbitrary) => fc.array(arbitrary, { minLength: 1, maxLength: 3 });

export const STOP_REASONS = [
  "end_turn",
  "tool_use",
  "stop_sequence",
  "max_tokens",
  "pause_turn",
  "refusal",
  "model_context_window_exceeded",
  "schema_enforcement_failed",
  "compaction",
  "server_timeout",
  "a_reason_from_the_future",
];

export const STREAM_FAULTS = ["overloaded", "cut", "close", "stall"];

export const HTTP_FAULTS = {
  overloaded: { error: { status: 529 } },
  serverError: { error: { status: 500 } },
  rateLimit: { error: { status: 429, headers: { "retry-after-ms": "20" } } },
  waitForDays: { error: { status: 429, headers: { "retry-after": "200000" } } },
  spendLimit: { error: { status: 429, code: "enforced_spend_limit_reached" } },
  wrongKey: { error: { status: 401 } },
  badRequest: { error: { status: 400 } },
  tooManyBytes: { error: { status: 413 } },
  tooManyTokens: { error: { status: 400, message: "prompt is too long: 1000001 tokens > 1000000 maximum" } },
  badImage: { error: { status: 400, message: "Could not process image" } },
  staleThinking: { error: { status: 400, message: "messages.1.content.0: Invalid `signature` in `thinking` block" } },
  noHeaders: { hang: true },
  notJson: { sse: "event: message_start\ndata: {\n\n" },
};

export const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
export const image = (data) => [{ type: "image", source: { type: "base64", media_type: "image/png", data } }];

const TOOL_NAMES = ["alpha", "beta", "gamma"];

export const VERY_SLOW_MS = 400;

const text = mostly(2, "Some words.", oneOf("", " \n", "half \ud83d", "\ude00 half", "😀".repeat(40)));

const call = record({
  name: weighted([12, oneOf(...TOOL_NAMES)], [2, oneOf("final_answer")], [1, oneOf("missing", "constructor", "")]),
  input: mostly(3, { n: 1 }, oneOf({ n: 2 }, { n: "one" }, {}, { n: 3, "\ud83d": "\ude00" })),
  id: rarely(2, oneOf("twin", "twin_1", "not legal!", "", "\ud83d", "x".repeat(200))),
  json: rarely(9, oneOf('{"n":', '{"n":1}}', "[1]", "null", '{"n":1,"s":"\\ud83d"}')),
});

const message = record({
  thinking: rarely(1, oneOf("", "Let me think.")),
  text: mostly(
    1,
    "Some words.",
    rarely(1, text).map((value) => value ?? null),
  ),
  calls: weighted([1, fc.constant([])], [3, fc.array(call, { minLength: 1, maxLength: 4 })]),
  oddBlocks: rarely(3, fc.array(oneOf("blank", "empty", "redacted", "cited", "unknown", "fallback"), { maxLength: 3 })),
  server: rarely(3, oneOf("finished", "open", "code")),
  stopReason: rarely(3, oneOf(...STOP_REASONS)),
  fault: rarely(7, record({ type: oneOf(...STREAM_FAULTS), afterBlocks: rarely(1, fc.nat(3)) })),
  blockMs: rarely(2, oneOf(10, 100)),
});

const step = record({
  reply: weighted([7, message], [1, record({ http: oneOf(...Object.keys(HTTP_FAULTS)) })]),
  // The same reply several times over is what wears out retries, reminders and the repeat fuse.
  times: rarely(5, fc.integer({ min: 2, max: 5 })),
});

const toolBehaviour = record({
  does: mostly(
    1,
    "answer",
    oneOf(
      "nothing",
      "blank",
      "surrogate",
      "long",
      "bulky",
      "bulky",
      "bulky",
      "cycle",
      "image",
      "badImage",
      "throw",
      "throwNull",
      "toolError",
      "hang",
    ),
  ),
  ms: rarely(1, oneOf(5, 50, 500)),
});

const toolSpec = record({
  flags: record({
    readOnly: rarely(2, oneOf(true)),
    parallel: rarely(4, oneOf(true)),
    idempotent: rarely(5, oneOf(true)),
    repeatable: rarely(9, oneOf(true)),
    keep: rarely(4, oneOf(true)),
    needsApproval: rarely(4, oneOf(true)),
    timeoutMs: rarely(5, oneOf(20)),
  }),
  behaviours: cycle(toolBehaviour),
});

const hook = (...answers) => rarely(3, cycle(mostly(1, "pass", oneOf(...answers, "slow", "throw", "hang"))));

const moment = fc.oneof(record({ event: fc.nat(25) }), record({ ms: oneOf(0, 5, 10, 30, 100, 600) }));

/** Goes to `runAgent` as it is. An option that needs no callback is one more line here. */
const options = record({
  model: oneOf("claude-sonnet-5-6", "claude-haiku-4-5"),
  prompt: oneOf("Do the task.", "Do the task \ud83d", [{ type: "text", text: "Describe it." }, ...image(PIXEL)]),
  system: rarely(1, text),
  pins: rarely(3, oneOf(["Never guess."], ["\ude00", ""])),
  limits: record({
    turns: rarely(4, fc.integer({ min: 1, max: 4 })),
    usd: rarely(12, oneOf(0.0001, 0.002)),
    runMs: rarely(9, oneOf(10, 50, 700)),
    turnMs: rarely(9, oneOf(10, 50, 700)),
    toolMs: rarely(4, oneOf(5, 100)),
    stallMs: rarely(2, oneOf(5, 200)),
    retries: rarely(2, fc.nat(2)),
    repeats: rarely(2, oneOf(2)),
    resultChars: rarely(3, oneOf(1, 51, 400)),
  }),
});

// Endings and cures that need several things to line up, and would otherwise be too rare for a quick run.
const longShot = oneOf(
  { reply: { text: "Some words", stopReason: "max_tokens" }, times: 4 },
  { reply: { http: "staleThinking" } },
  { reply: { http: "badImage" } },
  { reply: { calls: [{ name: "recall", input: {} }] } },
);

export const scenarios = record({
  steps: fc.array(weighted([14, step], [1, longShot]), { minLength: 1, maxLength: 7, size: "max" }),
  options,
  output: rarely(3, oneOf(true)),
  tools: record(Object.fromEntries(TOOL_NAMES.map((name) => [name, toolSpec]))),
  hooks: record({
    beforeTurn: rarely(1, hook("request", "model")),
    beforeTool: hook("deny", "ask", "input", "badInput"),
    afterTool: hook("replace", "blank", "image"),
    beforeStop: hook("continue", "continue", "continue"),
    beforeCompact: hook("carry", "instruct"),
  }),
  compactor: rarely(
    1,
    record({
      kind: mostly(3, "builtIn", oneOf("cheaper", "lastRound", "nothingKept", "off")),
      maxTokens: oneOf(2500, 4000, 1200),
    }),
  ),
  // The replies to requests for a summary.
  summaries: cycle(
    mostly(
      1,
      { text: "<summary>Nothing.</summary>" },
      step.map(({ reply }) => reply),
    ),
  ),
  approvals: cycle(mostly(1, "allow", oneOf("deny", "deny", "slow", "slow", "throw"))),
  steering: fc.array(moment, { maxLength: 2 }),
  abort: rarely(5, moment),
  // Puts the run in a session, and picks the entry from which a fork of it goes on.
  forkAt: rarely(1, fc.nat(60)),
});

const seamTool = record({
  flags: record({
    background: rarely(1, oneOf(true)),
    readOnly: rarely(3, oneOf(true)),
    idempotent: rarely(5, oneOf(true)),
    keep: rarely(3, oneOf(true)),
    needsApproval: rarely(4, oneOf(true)),
    timeoutMs: rarely(5, oneOf(20)),
  }),
  // Its calls go to `onAnswer`, or pause a fork.
  isAnswered: rarely(4, oneOf(true)),
  behaviours: cycle(fc.oneof(toolBehaviour, record({ does: oneOf("useSeams"), ms: rarely(1, oneOf(5, 500)) }))),
});

const stopsTask = [
  { reply: { calls: [{ name: "alpha", id: "task", input: { n: 1 } }] } },
  { reply: { calls: [{ name: "stop_task", input: { id: "task" } }] } },
];

// Calls of every tool, and then enough text for them to be compacted away.
const outgrowsCalls = [
  { reply: { calls: TOOL_NAMES.map((name) => ({ name, input: { n: 1 } })) } },
  ...[4, 5, 6].map((n) => ({ reply: { text: "Many words. ".repeat(700), calls: [{ name: "alpha", input: { n } }] } })),
];

/** The same scenarios, with tasks, outside answers, state, notifications, the hooks around a reply, and a fallback. */
export const seamScenarios = fc
  .tuple(
    scenarios,
    record({
      firstSteps: weighted([4, oneOf([])], [1, oneOf(stopsTask)], [2, oneOf(outgrowsCalls)]),
      tools: record(Object.fromEntries(TOOL_NAMES.map((name) => [name, seamTool]))),
      hooks: record({
        beforePrompt: rarely(1, cycle(oneOf("pass", "notify", "verySlow", "verySlow"))),
        beforeTurn: rarely(1, cycle(oneOf("pass", "onlyAlpha", "notice", "notify"))),
        afterReply: hook("text", "text", "noText", "deny", "notify"),
        afterRun: hook("pass"),
      }),
      approvals: cycle(oneOf("allow", "deny", "slow", "edit", "badEdit")),
      answers: cycle(mostly(1, "answer", oneOf("error", "slow", "throw"))),
      fallbackModels: rarely(1, oneOf(["claude-opus-5-6"])),
      notifications: fc.array(moment, { maxLength: 2 }),
    }),
  )
  .map(([base, { firstSteps, hooks, fallbackModels, ...seams }]) => ({
    ...base,
    ...seams,
    steps: [...firstSteps, ...base.steps],
    ...(firstSteps === outgrowsCalls && { compactor: { kind: "builtIn", ...base.compactor, maxTokens: 6000 } }),
    hooks: { ...base.hooks, ...hooks },
    options: { ...base.options, fallbackModels },
  }));

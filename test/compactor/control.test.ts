import { compactor } from "fuseloop";
import { describe, expect, test, vi } from "vitest";
import { assistant, blocks, ofType, user } from "../support.js";
import {
  compactions,
  file,
  history,
  isSummary,
  json,
  lastBlock,
  model,
  promptTokens,
  resultOf,
  summaryRequests,
  TASK,
  textsOf,
  TRIGGER,
  turnRequests,
  upTo,
  work,
} from "./support.js";

test("the event gives the sizes before and after, the summary and what was dropped", async () => {
  const { api, events } = await work(model(upTo(6)));
  const [event] = compactions(events);
  const [before] = summaryRequests(api);
  const next = events.slice(events.indexOf(event));
  const ids = (holder) => blocks(holder, "tool_result").map((block) => block.tool_use_id);

  expect(event).toMatchObject({ trigger: "auto", summary: "Nothing happened." });
  expect(event.tokensBefore).toBeGreaterThanOrEqual(TRIGGER);
  expect(event.tokensBefore / promptTokens(ofType(events, "summary_received")[0])).toBeCloseTo(1, 0);
  expect(event.tokensAfter / promptTokens(ofType(next, "reply_received")[0])).toBeCloseTo(1, 0);
  expect(ofType(next, "turn_started")[0]).toMatchObject({ contextTokens: event.tokensAfter, contextLimit: TRIGGER });
  // The task and the two messages of the last exchange stay.
  expect(event.dropped).toEqual({ messages: before.messages.length - 3, results: ids(before).slice(0, -1) });
  expect(blocks(api.requests[api.requests.indexOf(before) + 1])).toEqual(blocks(event));
});

describe("beforeCompact", () => {
  test("sees the whole history, and cannot edit it", async () => {
    const seen = [];
    const beforeCompact = ({ trigger, messages, context }) => {
      seen.push({ trigger, context, first: resultOf({ messages }, "call_1") });
      messages[0].content[0].text = "Edited.";
    };
    const { api } = await work(model(upTo(6)), { hooks: { beforeCompact }, context: "acme" });

    expect(seen).toEqual([{ trigger: "auto", context: "acme", first: file(1) }]);
    expect(json(api.requests)).not.toContain("Edited.");
  });

  test("carries text verbatim, until the next compaction replaces it", async () => {
    let asked = 0;
    const { events } = await work(model(upTo(14)), {
      hooks: { beforeCompact: () => ({ carry: `TODO ${++asked}: a < b` }) },
    });

    expect(asked).toBeGreaterThan(1);
    for (const [index, { messages }] of compactions(events).entries()) {
      expect(json(messages).match(/TODO \d+: a < b/g)).toEqual([`TODO ${index + 1}: a < b`]);
    }
  });

  test("adds its instructions to those of the compactor and the manual request", async () => {
    const { api, result } = await work(model(upTo(0)), {
      messages: history(3),
      compactor: compactor({ instructions: "Name files." }),
      compact: { instructions: "Name ports." },
      hooks: ["Name people.", "Name dates."].map((instructions) => ({ beforeCompact: () => ({ instructions }) })),
    });

    expect(lastBlock(api.requests[0]).text).toContain("Name files.\nName ports.\nName people.\nName dates.");
    expect(json(result.messages)).not.toContain("Name ");
  });

  test.each([
    ["throws", () => Promise.reject(new Error("The archive is full.")), /archive is full/],
    ["answers with an unknown key", () => ({ keep: "x" }), /keep/],
    ["carries something other than text", () => ({ carry: 7 }), /carry/],
  ])("that %s fails the run and leaves the history whole", async (_, beforeCompact, message) => {
    const { error, result } = await work(model(upTo(6)), { hooks: { beforeCompact } });
    expect(error.message).toMatch(message);
    expect(resultOf(result, "call_1")).toBe(file(1));
  });
});

describe("a manual compaction", () => {
  const manual = { messages: history(4), compact: true, compactor: undefined };

  test("comes once, before the first turn and far below the trigger", async () => {
    const { api, events } = await work(model(upTo(1)), { ...manual, prompt: "Now the docs." });

    expect(api.requests.map(isSummary)).toEqual([true, false, false]);
    expect(compactions(events)).toMatchObject([{ trigger: "manual" }]);
    expect(lastBlock(api.requests[1]).text).toBe("Now the docs.");
    expect(resultOf(api.requests[1], "old_1")).toBeUndefined();
  });

  test("with no prompt does nothing else, and its messages can be gone on from", async () => {
    const { api, result } = await work(model(upTo(0)), { ...manual, prompt: undefined });
    expect(result).toMatchObject({ status: "done", turns: 0, compactions: 1 });
    expect(turnRequests(api)).toEqual([]);

    const next = await work(["Done."], { messages: result.messages, prompt: "Go on.", compactor: undefined });
    expect(textsOf(next.api.requests[0], "user")).toEqual([TASK, expect.stringMatching(/^<loop_notice>/), "Go on."]);
  });

  test("of nothing but a prompt asks for no summary", async () => {
    const { result } = await work(["Done."], { compact: true });
    expect(result).toMatchObject({ status: "done", compactions: 0 });
  });
});

describe("your own compactor", () => {
  const own = (compact) => ({ compactor: { maxTokens: TRIGGER, compact } });

  test("gets the job, and may ask for a summary", async () => {
    const compact = vi.fn(async ({ messages, summarize }) => ({
      summary: await summarize({ instructions: "Be brief." }),
      messages: messages.slice(-2),
    }));
    const { api, result, events } = await work(model(upTo(6)), own(compact));
    const [[job]] = compact.mock.calls;

    expect(result).toMatchObject({ status: "done", compactions: 1 });
    expect(job).toMatchObject({
      trigger: "auto",
      tokens: compactions(events)[0].tokensBefore,
      signal: expect.any(AbortSignal),
    });
    expect(job.countTokens(job.messages)).toBeGreaterThan(job.targetTokens);
    expect(lastBlock(summaryRequests(api)[0]).text).toContain("Be brief.");
    expect(textsOf(result, "assistant")[0]).toContain("Nothing happened.");
  });

  test.each([
    ["nothing", () => []],
    ["the last round, with its thinking", (messages) => messages.slice(-2)],
    ["the task and the last round", (messages) => [messages[0], ...messages.slice(-2)]],
  ])("that keeps %s still has the task once in every request", async (_, keep) => {
    const { api, result } = await work(
      model(upTo(14)),
      own(({ messages }) => ({ messages: keep(messages) })),
    );

    expect(result.status).toBe("done");
    expect(result.compactions).toBeGreaterThan(1);
    for (const request of api.requests)
      expect(textsOf(request, "user").filter((words) => words === TASK)).toEqual([TASK]);
  });

  test.each([
    ["nothing", () => undefined, /must be \{ messages/],
    ["a bare list", (messages) => messages, /must be \{ messages/],
    ["something other than messages", () => ({ messages: ["Hello."] }), /must be \{ messages/],
    ["a summary that is not text", () => ({ messages: [], summary: 7 }), /summary must be a string/],
    ["a result without its call", (messages) => ({ messages: messages.splice(-1) }), /cut off from its call/],
    [
      "a call without its result",
      (messages) => ({ messages: [messages[1], user("Go on.")] }),
      /cut off from its result/,
    ],
    ["a call twice", (messages) => ({ messages: [...messages.slice(-2), ...messages.slice(-2)] }), /twice/],
    ["an ending on the assistant", () => ({ messages: [assistant("Notes.")] }), /end on the user/],
    ["an ending on a blank message", () => ({ messages: [assistant("Notes."), user(" ")] }), /end on the user/],
  ])("that returns %s is misuse, and the history is unchanged", async (_, output, message) => {
    const { error, result } = await work(
      model(upTo(6)),
      own(({ messages }) => output(messages)),
    );

    expect(error).toMatchObject({ code: "misuse", message: expect.stringMatching(message) });
    expect(result.compactions).toBe(0);
    expect(result.messages).toHaveLength(1 + 2 * result.turns);
  });

  test("that hangs does not hold up an abort", async () => {
    const stop = new AbortController();
    const { result } = await work(model(upTo(6)), {
      ...own(() => new Promise(() => stop.abort())),
      signal: stop.signal,
    });
    expect(result).toMatchObject({ status: "aborted", compactions: 0 });
  });
});

test.each([{ maxTokens: 0 }, { maxTokens: "80k" }, { model: 4 }, { instructions: [] }, { threshold: 1 }])(
  "compactor(%j) is misuse",
  (options) => {
    expect(() => compactor(options)).toThrow(Object.keys(options)[0]);
  },
);

test("the instructions of a compaction that was put off reach the one that an overflow forces", async () => {
  const rejected = (message) => ({ error: { status: 400, message } });
  const script = model(
    (n) => (n === 1 ? rejected("prompt is too long") : "Done."),
    (n) => (n === 1 ? rejected("No.") : "<summary>Read.</summary>"),
  );
  const compact = { instructions: "Keep every order number." };
  const { api, events } = await work(script, {
    messages: history(12),
    prompt: "Go on.",
    compact,
    compactor: compactor(),
  });
  expect(compactions(events)).toMatchObject([{ trigger: "overflow" }]);
  expect(summaryRequests(api).map((request) => json(request).includes(compact.instructions))).toEqual([true, true]);
});

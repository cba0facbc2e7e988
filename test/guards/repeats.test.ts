import { memoryStore } from "fuseloop";
import { describe, expect, test } from "vitest";
import { dying, newSession, resume } from "../sessions/support.js";
import { blocks, calls, expectOnlyGrew, finish, notices, ofType, outcomes, play, spyTool, start } from "../support.js";

const times = (count, cycle) => Array.from({ length: count }, () => cycle).flat();
const step = (input) => calls({ name: "a", input });
const steps = (count) => Array.from({ length: count }, (_, n) => step({ n }));
const numbered = (name, count) => Array.from({ length: count }, (_, n) => ({ name, input: { n } }));
const timesRun = (tool) => tool.run.mock.calls.length;

function toolbox() {
  let page = 0;
  return [
    spyTool("a"),
    spyTool("b"),
    spyTool("poll", { repeatable: true }, () => "pending"),
    spyTool("next", {}, () => `page ${page++}`),
    spyTool("long", { resultChars: 100 }, () => `${"x".repeat(500)}${page++}${"x".repeat(500)}`),
    spyTool("fail", {}, () => Promise.reject(new Error("No such file."))),
  ];
}

describe("over several turns", () => {
  test.each([
    ["polling", times(10, [calls("poll")])],
    ["waiting and polling", times(10, [calls("a"), calls("poll")])],
    ["edit, test, edit, test", steps(10).flatMap((edit) => [edit, calls("b")])],
    ["paging with the same arguments", times(10, [calls("next")])],
    ["results that differ only where they are clipped", times(10, [calls("long")])],
    ["one repeat at a time", steps(10).flatMap((reply) => [reply, reply])],
    ["a cycle of six", times(5, steps(6))],
  ])("%s is left alone", async (_, script) => {
    const { result } = await play([...script, "Done."], { tools: toolbox() });
    expect(result.status).toBe("done");
    expect(notices(result)).toEqual([]);
  });

  test.each([
    ["A, A, A", [calls("a")], 1],
    ["A, B, A, B", [calls("a"), calls("b")], 2],
    ["the same batch", [calls("a", "b")], 1],
    ["a cycle of five", steps(5), 5],
    ["the same failing call", [calls("fail")], 1],
    ["the same unknown tool", [calls("nothing")], 1],
    ["keys in another order", [step({ x: 1, y: { p: 1, q: 2 } }), step({ y: { q: 2, p: 1 }, x: 1 })], 1],
  ])("%s is warned on round 3 and stopped on round 4", async (_, cycle, turnsInRound) => {
    const { api, result } = await play(times(10, cycle), { tools: toolbox() });

    expect(result).toMatchObject({ status: "stuck", turns: 4 * turnsInRound });
    expect(result.reason).toContain("limits.repeats");
    expect(api.requests.findIndex((request) => notices(request).length > 0)).toBe(3 * turnsInRound);
    expect(notices(result)).toEqual([expect.stringContaining("3 times in a row")]);
    expectOnlyGrew(api.requests);
  });

  test("a model that heeds each warning goes on", async () => {
    const { result } = await play([...times(3, [calls("a")]), ...times(3, [calls("b")]), "Done."], {
      tools: toolbox(),
    });
    expect(result.status).toBe("done");
    expect(notices(result)).toHaveLength(2);
  });

  test.each([
    [2, "stuck", 3],
    [Infinity, "done", 11],
  ])("with limits.repeats %d the run is %s after %i turns", async (repeats, status, turns) => {
    const { result } = await play([...times(10, [calls("a")]), "Done."], { tools: toolbox(), limits: { repeats } });
    expect(result).toMatchObject({ status, turns });
  });

  test("the user's words reset the count", async () => {
    const script = (_, { index }) => (index === 3 && started.run.steer("Try again."), calls("a"));
    const started = start(script, { tools: toolbox() });
    expect((await finish(started)).result).toMatchObject({ status: "stuck", turns: 8 });
  });

  test.each([2, 6, 40])("the same %i calls in any order are warned once, and then stopped", async (width) => {
    const reply = (_, { index }) => calls(...(index % 2 ? numbered("look", width).reverse() : numbered("look", width)));
    const { result } = await play(reply, { tools: [spyTool("look")] });
    expect([result.status, result.turns, notices(result).length]).toEqual(["stuck", 4, 1]);
  });

  test("a wide reply in which one result changes is no repeat", async () => {
    let count = 0;
    const tools = [spyTool("look", {}, ({ n }) => (n === 3 ? ++count : "same"))];
    const { result } = await play([...Array(6).fill(calls(...numbered("look", 8))), "Done."], { tools });
    expect([result.status, notices(result)]).toEqual(["done", []]);
  });

  test.each([
    ["a side effect", {}, () => "pending", "stuck"],
    ["a side effect, while the poll sees progress,", {}, (_, { callId }) => callId, "limit"],
    ["a read", { readOnly: true }, () => "pending", "limit"],
  ])("%s beside a poll in every reply (%#)", async (_, flags, poll, status) => {
    const tools = [spyTool("act", flags), spyTool("poll", { repeatable: true }, poll)];
    expect((await play(() => calls("act", "poll"), { tools, limits: { turns: 7 } })).result.status).toBe(status);
  });

  test.each([
    ["status", "limit"],
    ["build", "stuck"],
    [undefined, "stuck"],
  ])("a predicate exempts only polling, and nothing if it throws: %s ends as %s", async (command, status) => {
    const tools = [spyTool("shell", { repeatable: (input) => input.command.startsWith("status") })];
    const { result } = await play(() => calls({ name: "shell", input: { command } }), { tools, limits: { turns: 7 } });
    expect(result.status).toBe(status);
  });

  test.each([
    [undefined, "limit"],
    [(text) => text.replace(/\d+ ms/, ""), "stuck"],
  ])("a fingerprint says what of a failure counts (%#)", async (fingerprint, status) => {
    let ms = 0;
    const tools = [spyTool("check", { fingerprint }, () => Promise.reject(new Error(`1 failed in ${++ms} ms`)))];
    expect((await play(() => calls("check"), { tools, limits: { turns: 7 } })).result.status).toBe(status);
  });
});

describe("in one reply", () => {
  test("many repeats in one reply are warned before they are stopped", async () => {
    const { api, result } = await play([calls(...times(6, ["a"])), "Done."], { tools: toolbox() });
    expect(result.status).toBe("done");
    expect(blocks(api.requests[1]).at(-1).text).toContain("6 times in a row");
  });

  test.each([
    [{}, 3],
    [{ parallel: true }, 3],
    [{ readOnly: true }, 12],
    [{ repeatable: true }, 12],
    [{ repeatable: () => true }, 12],
  ])("of twelve equal calls in one reply, a tool with flags %j runs %i", async (flags, times) => {
    const tools = [spyTool("send", flags)];
    await play([calls(...Array(12).fill("send")), "Done."], { tools });
    expect(timesRun(tools[0])).toBe(times);
  });

  test("a reply of equal calls that comes again acts once more, and is stopped", async () => {
    const tools = [spyTool("send")];
    const { result } = await play(() => calls(...Array(12).fill("send")), { tools });
    expect([result.status, result.turns, timesRun(tools[0])]).toEqual(["stuck", 2, 4]);
  });

  test.each([false, true])(
    "what follows a skipped call waits to be sent again (approval: %s)",
    async (needsApproval) => {
      let row = 0;
      const tools = [
        spyTool("down", { needsApproval }, () => ++row),
        spyTool("enter", { needsApproval }, () => `row ${row}`),
      ];
      const script = [calls(...Array(5).fill("down"), "enter"), calls("down", "down", "enter"), "Done."];
      const { events } = await play(script, { tools, onApproval: () => true });
      const results = ofType(events, "tool_finished").filter(({ name }) => name === "enter");
      expect(results.map(({ content }) => content)).toEqual([expect.stringMatching(/^Not run.*Send again/), "row 5"]);
    },
  );

  test("nobody is asked about what follows a call that will be skipped", async () => {
    const tools = [spyTool("down", { needsApproval: true }), spyTool("enter", { needsApproval: true })];
    const { result } = await play([calls(...Array(5).fill("down"), "enter")], { tools, session: newSession() });
    expect(result.pending.map(({ name }) => name)).toEqual(["down", "down", "down"]);
  });

  test("a warning about one call does not hold back equal calls of another", async () => {
    const tools = [spyTool("look"), spyTool("roll")];
    const { result } = await play([...Array(3).fill(calls("look")), calls("roll", "roll"), "Done."], { tools });
    expect([notices(result).length, timesRun(tools[1])]).toEqual([1, 2]);
  });

  test("equal calls with new work between them all run", async () => {
    const reply = calls(...numbered("edit", 6).flatMap((edit) => [edit, "check"]));
    const { events } = await play([reply, "Done."], { tools: [spyTool("edit"), spyTool("check")] });
    expect(outcomes(events)).toEqual(Array(12).fill("ok"));
  });
});

describe("over several runs", () => {
  test("a stuck run can go on with a fresh count", async () => {
    const { messages } = (await play(() => calls("a"), { tools: toolbox() })).result;
    const { result } = await play([calls("a"), "Done."], { tools: toolbox(), messages, prompt: undefined });
    expect(result.status).toBe("done");
  });

  test("repeats count across pauses, until the user speaks", async () => {
    const options = { session: newSession(), tools: [spyTool("pay", { needsApproval: true })] };
    for (const total of [4, 8]) {
      let { result } = await play(() => calls("pay"), options);
      for (let pauses = 0; result.status === "paused" && pauses < 9; pauses++) {
        const approvals = { [result.pending[0].callId]: true };
        ({ result } = await resume(options.session, () => calls("pay"), { ...options, approvals }));
      }
      expect([result.status, timesRun(options.tools[0]), notices(result).length]).toEqual(["stuck", total, total / 4]);
    }
  });

  test("repeats count across runs of one turn each, with one warning", async () => {
    const options = { session: newSession(), tools: [spyTool("pay")], limits: { turns: 1 } };
    let { result } = await play(() => calls("pay"), options);
    for (let runs = 1; runs < 4; runs++) ({ result } = await resume(options.session, () => calls("pay"), options));
    expect([result.status, timesRun(options.tools[0]), notices(result).length]).toEqual(["stuck", 4, 1]);
  });

  test("a run that was stopped for repeats can go on, and is stopped at the next round", async () => {
    const options = { session: newSession(), tools: [spyTool("pay")] };
    await play(() => calls("pay"), options);
    expect((await resume(options.session, () => calls("pay"), options)).result).toMatchObject({
      status: "stuck",
      turns: 1,
    });
    expect((await resume(options.session, ["Done."], options)).result.status).toBe("done");
  });
});

describe("of a crash", () => {
  /** Starts a run again, as a supervisor would, for as long as it dies at an entry that `isFatal` picks. */
  async function supervise(isFatal, script, tools) {
    const store = memoryStore();
    for (let deaths = 0; deaths < 20; deaths++) {
      const played = await play(script, { session: dying(store, isFatal).session("s"), promptId: "p", tools });
      if (!played.error) return { ...played, deaths, session: store.session("s") };
    }
    throw new Error("It was tried for ever.");
  }

  const ranToItsEnd = ({ type, outcome }) => type === "tool_finished" && outcome === "ok";

  test.each([{ readOnly: true }, { idempotent: true }])(
    "a deadly call with flags %j runs three times",
    async (flags) => {
      const tools = [spyTool("load", flags)];
      const script = ({ messages }) => (messages.length > 1 ? "It is too large." : calls("load"));
      const { result, events } = await supervise(ranToItsEnd, script, tools);
      expect([result.status, timesRun(tools[0]), ofType(events, "tool_finished").length]).toEqual(["done", 3, 1]);
    },
  );

  test("a deadly call that the model makes again is a repeat", async () => {
    const { result, deaths } = await supervise(ranToItsEnd, () => calls("load"), [spyTool("load")]);
    expect([result.status, deaths]).toEqual(["stuck", 4]);
  });

  test("a deadly call that the model varies is not tried for ever", async () => {
    let n = 0;
    const script = () => calls({ name: "load", input: { n: n++ } });
    const { result, deaths } = await supervise(ranToItsEnd, script, [spyTool("load")]);
    expect([result.status, deaths]).toEqual(["stuck", 8]);
  });

  test("a run that died five times gives up with no request, and the next one tries again", async () => {
    const { result, deaths, api, session } = await supervise(({ type }) => type === "reply_received", ["Done."]);
    expect([result.status, deaths, api.requests]).toEqual(["stuck", 5, []]);
    expect((await resume(session, ["Done."])).result.status).toBe("done");
  });

  test("a run that dies often but gets work done is left to finish", async () => {
    let replies = 0;
    const script = ({ messages }) =>
      messages.length > 16 ? "Done." : calls({ name: "step", input: { n: messages.length } });
    const everyOtherReply = ({ type }) => type === "reply_received" && ++replies % 2 === 0;
    const { result, deaths } = await supervise(everyOtherReply, script, [spyTool("step")]);
    expect([result.status, deaths]).toEqual(["done", 8]);
  });
});

test("a task that is started again and again is stopped, also if each result arrives just before the request", async () => {
  const tools = [spyTool("build", { background: true })];
  const { result } = await play(() => calls("build"), { tools, hooks: { beforeTurn: () => undefined } });
  expect(result.status).toBe("stuck");
  expect(result.turns).toBeLessThan(7);
});

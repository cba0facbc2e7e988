import { subagent, tool } from "fuseloop";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { blocks, calls, httpError, notices, ofType, play, spyTool } from "../support.js";
import { newSession, resume } from "./support.js";

const refund = (id = "r1", cents = 100) => ({ name: "refund", id, input: { cents } });
const SILENCE = { content: [] };

/** A session that has paused on `reply`. */
async function paused(reply = calls(refund()), options = {}) {
  const tools = [spyTool("refund", { needsApproval: true }, () => "Paid."), spyTool("mail")];
  const session = newSession();
  const go = (script, more) => resume(session, script, { tools, ...options, ...more });
  const first = await go([reply], { prompt: "Refund me." });
  expect(first.result.status).toBe("paused");
  return { go, session, first, paid: tools[0].run, mailed: tools[1].run };
}
const KEEP = { prompt: "Thanks!", whenPaused: "keep" };
const pendingIds = ({ result }) => result.pending.map(({ callId }) => callId);

describe("a notification", () => {
  test("is marked as the host's, passes beforePrompt, counts once, and may be met with silence", async () => {
    const beforePrompt = vi.fn(({ content }) => ({ content: `${content[0].text} Be brief.` }));
    const options = { notification: "It is 07:00.", promptId: "tick", hooks: { beforePrompt } };
    const session = newSession();
    const { result } = await resume(session, [SILENCE], options);
    expect(result).toMatchObject({ status: "done", text: "", turns: 1 });
    expect(notices(result)).toEqual([expect.stringMatching(/host, not from the user:\nIt is 07:00\. Be brief\./)]);
    expect(beforePrompt.mock.calls[0][0].source).toBe("notification");
    expect((await resume(session, [], options)).result).toMatchObject({ status: "done", fromLog: true });
    expect((await resume(session, [SILENCE, "Hello."], { prompt: "Hi." })).result.text).toBe("Hello.");
  });

  test("may bring the same lookup every day", async () => {
    const session = newSession();
    for (let day = 0; day < 6; day++) {
      const options = { notification: "Check.", tools: [spyTool("look", { readOnly: true })] };
      const { result } = await resume(session, [calls("look"), SILENCE], options);
      expect([result.status, notices(result).length]).toEqual(["done", day + 1]);
    }
  });

  test("that meets a cap does not take over from a prompt that met it", async () => {
    const session = newSession();
    const ask = { prompt: "Hi.", promptId: "hi" };
    for (const words of [ask, { notification: "Tick." }]) await resume(session, [], { ...words, limits: { usd: 0 } });
    expect((await resume(session, ["Hello."], ask)).result).toMatchObject({ status: "done", text: "Hello." });
  });

  test("leaves an approval open", async () => {
    const { go, paid } = await paused();
    expect(pendingIds(await go([SILENCE], { notification: "Tick." }))).toEqual(["r1"]);
    expect((await go(["Sent."], { approvals: { r1: true } })).result).toMatchObject({ status: "done", text: "Sent." });
    expect(paid).toHaveBeenCalledOnce();
  });

  test("that is sent twice while a call waits is answered from the log, until someone can decide", async () => {
    const { go, session, paid } = await paused();
    const tick = { notification: "Tick.", promptId: "tick" };
    await go(["The digest."], tick);
    const { length } = await session.read();
    const again = { status: "paused", text: "The digest.", pending: [{ callId: "r1" }], fromLog: true };
    expect((await go([], tick)).result).toMatchObject(again);
    expect(await session.read()).toHaveLength(length);
    expect((await go(["Sent."], { ...tick, onApproval: () => true })).result.status).toBe("done");
    expect(paid).toHaveBeenCalledOnce();
  });

  test("beside a prompt is misuse", async () => {
    await expect(play([], { notification: "Tick." })).resolves.toMatchObject({ error: { code: "misuse" } });
  });
});

describe("a kept call", () => {
  test("costs no cache, runs once when it is approved, and is told", async () => {
    const { go, first, paid } = await paused(undefined, { whenPaused: "keep" });
    const kept = await go(["Welcome."], KEEP);
    expect(kept.result).toMatchObject({ status: "paused", text: "Welcome.", pending: [{ callId: "r1" }] });
    expect(kept.api.requests[0].tools).toEqual(first.api.requests[0].tools);

    const decide = { approvals: { r1: true }, whenPaused: undefined };
    const { api, events } = await go(["Paid now."], decide);
    expect(notices(api.requests[0]).at(-1)).toMatch(/r1[^]*Paid\./);
    expect(ofType(events, "setup_changed")).toEqual([]);
    expect((await go([], decide)).result).toMatchObject({ status: "done", fromLog: true });
    expect(paid).toHaveBeenCalledOnce();
  });

  test("is guarded again", async () => {
    const { go, paid } = await paused();
    await go(["Welcome."], KEEP);
    const { result } = await go(["Sorry."], {
      approvals: { r1: true },
      hooks: { beforeTool: () => ({ deny: "Too late." }) },
    });
    expect(notices(result).at(-1)).toContain("Too late.");
    expect(paid).not.toHaveBeenCalled();
  });

  test("takes with it no call that was to follow it", async () => {
    const { go, mailed } = await paused({ calls: [refund(), { name: "mail" }] });
    const { result } = await go([SILENCE], { notification: "Tick." });
    expect(blocks(result, "tool_result").map(({ content }) => content.split(":")[0])).toEqual([
      "Still waiting",
      "Not run",
    ]);
    expect(mailed).not.toHaveBeenCalled();
  });

  test("is still said to wait after the API has refused the message that kept it", async () => {
    const { go } = await paused();
    await go([{ stopReason: "refusal" }], KEEP);
    const { result } = await go(["Hello."], KEEP);
    expect(blocks(result, "tool_result")).toMatchObject([{ content: expect.stringMatching(/^Still waiting/) }]);
  });

  test("is still said to wait in a history that had to be reduced", async () => {
    const { go } = await paused();
    const rejectsPoison = (request) => (JSON.stringify(request).includes("Poison") ? httpError(400) : "Hello.");
    await go(rejectsPoison, { ...KEEP, prompt: "Poison." });
    const { result } = await go(rejectsPoison, KEEP);
    expect(result.warnings).toMatchObject([{ code: "history_reduced" }]);
    expect(blocks(result, "tool_result")).toMatchObject([{ content: expect.stringMatching(/^Still waiting/) }]);
  });

  test("does not cost a run its output", async () => {
    const { go } = await paused();
    const options = { notification: "Tick.", output: z.object({ n: z.number() }) };
    const { result } = await go([calls({ name: "final_answer", input: { n: 1 } })], options);
    expect(result).toMatchObject({ status: "paused", output: { n: 1 } });
  });

  test("does not wait twice", async () => {
    const { go } = await paused();
    expect(pendingIds(await go([calls(refund("r2")), calls(refund("r3", 5))], KEEP))).toEqual(["r1", "r3"]);
  });

  test("can be withdrawn by the model", async () => {
    const { go, paid } = await paused();
    const { result } = await go([calls({ name: "stop_task", input: { id: "r1" } }), "Withdrawn."], KEEP);
    expect(result.status).toBe("done");
    expect((await go([], { approvals: { r1: true } })).result.warnings).toMatchObject([{ code: "late_decision" }]);
    expect(paid).not.toHaveBeenCalled();
  });

  test("is chosen by a function, and declined by a later prompt that does not keep it", async () => {
    const { go, session } = await paused({ calls: [refund(), refund("r2", 5)] });
    expect(pendingIds(await go(["Yes."], { ...KEEP, whenPaused: ({ input }) => input.cents === 5 }))).toEqual(["r2"]);
    expect((await go(["Fine."], { prompt: "Forget it." })).result.status).toBe("done");
    expect(ofType(await session.read(), "approval_decided")).toMatchObject([{ withdrawn: true }, { withdrawn: true }]);
  });

  test("outlasts a run that is stopped, whose own calls do not", async () => {
    const { go, mailed, paid } = await paused();
    const stop = new AbortController();
    const hooks = { beforeTool: () => void stop.abort() };
    expect((await go([calls("mail")], { ...KEEP, signal: stop.signal, hooks })).result.status).toBe("aborted");
    expect(pendingIds(await go([SILENCE], { notification: "Tick." }))).toEqual(["r1"]);
    expect([mailed.mock.calls, paid.mock.calls]).toEqual([[], []]);
  });

  test("may wait for an answer, in a subagent", async () => {
    const ask = tool({ name: "ask", description: "Asks.", answer: z.string() });
    const tools = [subagent({ name: "helper", description: "Helps.", tools: [ask] })];
    const go = (
      (session) => (script, more) =>
        resume(session, script, { tools, ...more })
    )(newSession());
    await go([calls({ name: "helper", input: { prompt: "Ask." } }), calls({ name: "ask", id: "a1" })], {
      prompt: "Go.",
    });
    expect(pendingIds(await go(["Welcome."], KEEP))).toEqual(["a1"]);
    const { result } = await go(["It is blue.", "Blue."], { answers: { a1: "Blue." } });
    expect([result.status, notices(result).at(-1)]).toEqual(["done", expect.stringContaining("It is blue.")]);
  });
});

test("the model is told when a long time has passed, after the message that ends it", async () => {
  onTestFinished(() => vi.useRealTimers());
  const session = newSession();
  const say = async (time) => {
    vi.setSystemTime(time);
    return blocks((await resume(session, ["Noted."], { prompt: "Hi." })).api.requests[0]).at(-1).text;
  };
  expect([await say("2027-03-01T09:00Z"), await say("2027-03-01T11:00Z")]).toEqual(["Hi.", "Hi."]);
  expect(await say("2027-03-13T11:00Z")).toContain("It is now 2027-03-13T11:00Z. 12 days have passed");
});

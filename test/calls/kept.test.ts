// Keeping a call open changes when it runs, and nothing else: each of these holds for a call that is not kept, too.
import { subagent } from "fuseloop";
import { describe, expect, test } from "vitest";
import { newSession, resume } from "../sessions/support.js";
import { calls, spyTool } from "../support.js";

const call = (name, id = name, input = {}) => ({ name, id, input });
const TICK = { notification: "It is 07:00." };
const never = () => new Promise(() => {});
const lastRequest = ({ api }) => JSON.stringify(api.requests.at(-1).messages);

/** A session that has paused on a reply which calls `backup` and then `wipe`. */
async function paused({ flags, backup = () => "Saved.", ...options } = {}) {
  const tools = [
    spyTool("backup", { needsApproval: true, ...flags }, backup),
    spyTool("wipe", { needsApproval: true, parallel: flags?.parallel }),
  ];
  const session = newSession();
  const go = (more, script = ["OK.", "OK."], on = session) => resume(on, script, { tools, ...options, ...more });
  await go({ prompt: "Back up, then wipe." }, [calls(call("backup"), call("wipe"))]);
  return { go, session, backup: tools[0].run, wipe: tools[1].run };
}

describe.each([
  ["not kept", async () => {}],
  ["kept", (go) => go(TICK)],
])("%s, an approved call", (_how, keep) => {
  test("waits for the undecided one before it", async () => {
    const { go, backup, wipe } = await paused();
    await keep(go);
    await go({ approvals: { wipe: true } });
    expect((await go(TICK)).result).toMatchObject({ status: "paused", pending: [{ callId: "backup" }] });
    expect(wipe).not.toHaveBeenCalled();
    expect((await go({ approvals: { backup: true } })).result.status).toBe("done");
    expect(wipe).toHaveBeenCalledOnce();
    expect(wipe).toHaveBeenCalledAfter(backup);
  });

  test("waits for it also when its approval comes with a prompt", async () => {
    const { go, wipe } = await paused();
    await keep(go);
    await go({ approvals: { wipe: true }, prompt: "Thanks!", whenPaused: "keep" });
    expect(wipe).not.toHaveBeenCalled();
    await go({ approvals: { backup: false } });
    expect(wipe).toHaveBeenCalledOnce();
  });

  test.each([TICK, { prompt: "Thanks!", whenPaused: "keep" }])(
    "waits for one that is approved with %j",
    async (words) => {
      const { go, backup, wipe } = await paused();
      await keep(go);
      await go({ approvals: { wipe: true } });
      await go({ approvals: { backup: true }, ...words });
      expect(wipe).toHaveBeenCalledAfter(backup);
    },
  );

  test("is not kept by a function that declines it", async () => {
    const { go, wipe } = await paused();
    await keep(go);
    await go({ approvals: { wipe: true } });
    await go({ prompt: "Do not wipe.", whenPaused: ({ name }) => name === "backup" });
    expect((await go({ approvals: { backup: true } })).result.status).toBe("done");
    expect(wipe).not.toHaveBeenCalled();
  });

  test("does not wait twice if it is made again", async () => {
    const { go } = await paused();
    await keep(go);
    const again = await go({ approvals: { wipe: true }, ...TICK }, [calls(call("wipe", "again")), "OK."]);
    expect(again.result.pending).toMatchObject([{ callId: "backup" }]);
  });

  test("does not run after an unknown outcome that the model was told of in an earlier run", async () => {
    const flags = { needsApproval: true, parallel: true };
    const tools = [
      spyTool("label", flags),
      spyTool("pay", { ...flags, timeoutMs: 1 }, never),
      spyTool("mail", { needsApproval: true }),
    ];
    const session = newSession();
    const go = (more, script = ["OK."]) => resume(session, script, { tools, ...more });
    await go({ prompt: "Go." }, [calls(call("label"), call("pay"), call("mail"))]);
    await keep(go);
    await go({ approvals: { pay: true, mail: true } });
    expect((await go({ approvals: { label: true } })).result.status).toBe("done");
    expect(tools[2].run).not.toHaveBeenCalled();
  });

  test("does not wait for one that it may overlap", async () => {
    const { go, wipe } = await paused({ flags: { parallel: true } });
    await keep(go);
    await go({ approvals: { wipe: true } });
    expect(wipe).toHaveBeenCalledOnce();
  });

  test("does not wait for the end of a background one", async () => {
    let release;
    const { go, wipe } = await paused({ flags: { background: true }, backup: () => new Promise((r) => (release = r)) });
    wipe.mockImplementation(async () => (await expect.poll(() => release).toBeDefined(), release("Saved."), "Wiped."));
    await keep(go);
    const { result } = await go({ approvals: { backup: true, wipe: true } }, ["OK.", "OK.", "OK."]);
    expect(result.status).toBe("done");
  });

  test("does not run after one whose outcome is unknown", async () => {
    const { go, wipe } = await paused({ flags: { timeoutMs: 1 }, backup: never });
    await keep(go);
    expect(lastRequest(await go({ approvals: { backup: true, wipe: true } }))).toMatch(/Not run: the outcome of an/);
    expect(wipe).not.toHaveBeenCalled();
  });

  test("does not run after one that an abort cut off", async () => {
    const stop = new AbortController();
    const { go, wipe } = await paused({ backup: () => (stop.abort(), never()) });
    await keep(go);
    await go({ approvals: { backup: true, wipe: true }, signal: stop.signal });
    expect((await go(TICK)).result.status).toBe("done");
    expect(wipe).not.toHaveBeenCalled();
  });

  test("lapses if its run died and a new prompt comes", async () => {
    const { go, session, backup } = await paused();
    await keep(go);
    await go({ approvals: { backup: true } });
    const at = (await session.read()).find(({ type }) => type === "approval_decided").seq;
    const { result } = await go({ prompt: "Stop." }, ["OK."], await session.fork("crashed", { at }));
    expect(result.status).toBe("done");
    expect(backup).toHaveBeenCalledOnce();
  });
});

describe("when the model withdraws a kept call, the approved one behind it", () => {
  const stop = (id) => call("stop_task", `stop_${id}`, { id });

  test.each([
    ["runs", [stop("backup")], 1],
    ["can be withdrawn in the same reply", [stop("backup"), stop("wipe")], 0],
  ])("%s", async (_what, stops, runs) => {
    const { go, wipe } = await paused();
    await go({ approvals: { wipe: true } });
    expect((await go(TICK, [calls(...stops), "OK."])).result.status).toBe("done");
    expect(wipe).toHaveBeenCalledTimes(runs);
  });
});

test.each([false, true])(
  "a kept call that is made again holds back what was to follow it (readOnly: %s)",
  async (readOnly) => {
    const tools = [spyTool("refund", { needsApproval: true, readOnly }), spyTool("mail")];
    const session = newSession();
    const both = (n) => calls(call("refund", `r${n}`), call("mail", `m${n}`));
    await resume(session, [both(1)], { tools, prompt: "Refund, and mail." });
    await resume(session, [both(2), "It waits."], { tools, prompt: "Well?", whenPaused: "keep" });
    expect(tools[1].run).not.toHaveBeenCalled();
  },
);

test.each(["decline", "keep"])(
  "a rewind takes back what beforePrompt stored, with whenPaused %s",
  async (whenPaused) => {
    const beforePrompt = ({ state }) => state.set("prompts", (state.get("prompts") ?? 0) + 1);
    const { go, session } = await paused({ hooks: { beforePrompt }, whenPaused });
    await go({ prompt: "Thanks", promptId: "b" });
    await session.rewind({ before: "b" });
    expect((await go({ prompt: "Thanks!" })).result.state).toEqual({ prompts: 2 });
  },
);

describe("a subagent that waits", () => {
  const job = (id) => calls(call("clerk", id, { prompt: "Return it." }));

  async function pausedClerk(options) {
    const [label, refund] = [spyTool("label"), spyTool("refund", { needsApproval: true })];
    const tools = [
      subagent({ name: "clerk", description: "Handles returns.", tools: [label, refund] }),
      spyTool("confirm", { needsApproval: true }),
    ];
    const session = newSession();
    const go = (more, script = ["OK.", "OK."]) => resume(session, script, { tools, ...options, ...more });
    await go({ prompt: "Return it." }, [job("c1"), calls(call("label"), call("refund", "refund", { cents: 900 }))]);
    return { go, label: label.run, refund: refund.run };
  }

  test("is not started a second time", async () => {
    const { go, label } = await pausedClerk();
    const again = await go({ prompt: "Any news?", whenPaused: "keep" }, [job("c2"), "It waits."]);
    expect(lastRequest(again)).toContain("the same call is still open, as c1");
    expect(label).toHaveBeenCalledOnce();
  });

  test("is not started a second time from behind a call that waits", async () => {
    const { go, label } = await pausedClerk();
    const again = calls(call("confirm"), call("clerk", "c2", { prompt: "Return it." }));
    await go({ prompt: "Any news?", whenPaused: "keep" }, [again]);
    const { result } = await go({ approvals: { refund: true, confirm: true } }, ["Returned.", "Done."]);
    expect(result).toMatchObject({ status: "done", text: "Done." });
    expect(label).toHaveBeenCalledOnce();
  });

  test("is left alone by a run that decides nothing", async () => {
    const beforeTool = ({ context }) => (context?.isTimer ? { deny: "A timer may not act." } : undefined);
    const { go, refund } = await pausedClerk({ hooks: { beforeTool } });
    await go({ ...TICK, context: { isTimer: true } });
    expect((await go({ approvals: { refund: true } })).result.status).toBe("done");
    expect(refund).toHaveBeenCalledOnce();
  });

  test("and is then cut short tells its parent what it did", async () => {
    const { go } = await pausedClerk();
    await go({ approvals: { refund: { allow: true, input: { cents: 4 } } }, limits: { usd: 0 } });
    const told = (await go({ prompt: "Was it paid?" })).api.requests[0].messages[2].content[0].content;
    expect(told).toContain('label {}: ok\nrefund {"cents":4}: ok');
  });
});

test.each([
  ["still waits", {}, false],
  ["was denied", { backup: false }, false],
  ["has run", { backup: true }, true],
])("handed over in `messages` and compacted, a kept call that %s is listed truly", async (_what, approvals, ran) => {
  const { go } = await paused();
  await go(TICK);
  await go({ approvals, notification: "It is 08:00." });
  const { messages } = (await go({ notification: "It is 09:00." })).result;
  const options = { messages, prompt: "Is it saved?", compact: true, session: undefined, onApproval: () => false };
  const told = lastRequest(await go(options, ["<summary>Nothing.</summary>", "OK."]));
  expect(told).toContain("The history was shortened");
  expect(told.includes('{\\"tool\\":\\"backup\\"')).toBe(ran);
});

test("a compaction does not say that a kept call waits once it is running", async () => {
  let release;
  const { go } = await paused({ flags: { background: true }, backup: () => new Promise((r) => (release = r)) });
  await go(TICK);
  const beforeTurn = async () => void (await expect.poll(() => release).toBeDefined());
  const hooks = { beforeTurn, afterReply: () => release("Saved.") };
  const script = ["<summary>Nothing.</summary>", "OK.", "OK."];
  const { api } = await go({ ...TICK, approvals: { backup: true }, compact: true, hooks }, script);
  const [, waiting] = /still wait for a decision(.*?)<\/loop_notice>/.exec(JSON.stringify(api.requests[1].messages));
  expect(waiting).toContain("wipe: wipe");
  expect(waiting).not.toContain("backup: backup");
});

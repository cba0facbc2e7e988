import { expect, test, vi } from "vitest";
import { calls, never, ofType, outcomes, spyTool } from "../../support.js";
import { promptsIn, statuses, until, useTemporal } from "./support.js";

const stage = useTemporal();
const pay = (id) => calls({ name: "pay", id, input: { id } });

test("prompts and approvals take effect in the order they were sent", async () => {
  const tool = spyTool("pay", { needsApproval: true });
  const { agents, session, startWorker } = stage([pay("a"), "Paid.", pay("b"), "Dropped."], { tools: [tool] });
  const requests = [{ prompt: "One." }, { approvals: { a: true } }, { prompt: "Two." }, { prompt: "Three." }];
  const sent = [];
  for (const request of [...requests, { approvals: { b: true } }]) sent.push(await agents.send("s", request));
  await startWorker();

  const ended = await agents.wait("s");
  expect(statuses(ended)).toEqual(["paused", "done", "paused", "done", "done"]);
  expect(ended.map(({ promptId }) => ({ promptId }))).toEqual(sent);
  expect(promptsIn(await session.read())).toEqual(["One.", "Two.", "Three."]);
  expect(tool.run.mock.calls.map(([input]) => input)).toEqual([{ id: "a" }]);
});

test("a notification counts once, may get no words, and like a kept prompt leaves a call waiting", async () => {
  const tool = spyTool("pay", { needsApproval: true });
  const script = [pay("a"), { content: [] }, "Welcome.", "Paid.", { content: [] }];
  const { ask, api, session, startWorker } = stage(script, { tools: [tool], whenPaused: "keep" });
  await startWorker();
  await ask({ prompt: "Pay." });
  const [tick] = await ask({ notification: "Tick." });
  expect(tick).toEqual({ status: "paused", promptId: expect.any(String) });
  expect(await ask({ notification: "Tick.", promptId: tick.promptId })).toEqual([tick]);
  expect(statuses(await ask({ prompt: "Thanks!" }))).toEqual(["paused"]);
  expect(tool.run).not.toHaveBeenCalled();

  expect(await ask({ approvals: { a: true } })).toEqual([{ status: "done" }]);
  expect(statuses(await ask({ notification: "Tock." }))).toEqual(["done"]);
  expect(tool.run).toHaveBeenCalledOnce();
  expect(api.requests).toHaveLength(5);
  expect(promptsIn(await session.read())).toEqual(["Pay.", "Thanks!"]);
});

test("two simultaneous first sends make one workflow, and both count", async () => {
  const { agents, attempts, session, startWorker } = stage(() => "Fine.");
  await Promise.all(["A", "B"].map((prompt) => agents.send("s", { prompt })));
  await startWorker();
  expect(statuses(await agents.wait("s"))).toEqual(["done", "done"]);
  expect(promptsIn(await session.read()).toSorted()).toEqual(["A", "B"]);
  expect(attempts).toHaveBeenCalledTimes(2);
});

test("a repeated promptId counts once, in the queue and after the workflow has ended", async () => {
  const { agents, api, ask, session, startWorker } = stage(["Once."]);
  const request = { prompt: "Go.", promptId: "p" };
  const done = { promptId: "p", status: "done" };
  await Promise.all([agents.send("s", request), agents.send("s", request)]);
  await startWorker();
  expect(await agents.wait("s")).toEqual([done, done]);
  expect(await ask(request)).toEqual([done]);
  expect(promptsIn(await session.read())).toEqual(["Go."]);
  expect(api.requests).toHaveLength(1);
});

test("ids that look alike are sessions of their own", async () => {
  const { agents, store, startWorker } = stage(() => "Fine.");
  const ids = ["", "a/b", "a_b", "\0\ud800", "\0\ud801", `${"x".repeat(2000)}1`, `${"x".repeat(2000)}2`];
  for (const [index, id] of ids.entries()) await agents.send(id, { prompt: `${index}` });
  await startWorker();
  for (const [index, id] of ids.entries()) {
    await agents.wait(id);
    expect(promptsIn(await store.session(id).read())).toEqual([`${index}`]);
  }
});

test("a paused run holds no workflow, activity or lock, and another worker takes its approval", async () => {
  const tool = spyTool("pay", { needsApproval: true });
  const { ask, handle, session, startWorker } = stage([pay("a"), "Paid."], { tools: [tool] });
  const first = await startWorker();
  expect(statuses(await ask({ prompt: "Pay." }))).toEqual(["paused"]);
  expect((await handle.describe()).status.name).toBe("COMPLETED");
  expect(first.status().numInFlightActivities).toBe(0);
  await first.shutDown();
  expect(tool.run).not.toHaveBeenCalled();

  await startWorker();
  const [{ callId }] = (await session.info()).pending;
  expect(await ask({ approvals: { [callId]: { allow: true, by: "ann" } } })).toEqual([{ status: "done" }]);
  expect(tool.run).toHaveBeenCalledOnce();
});

test("stop aborts the running request, and one that is sent after it goes on", async () => {
  const tool = spyTool("slow", {}, never);
  const { agents, attempts, session, startWorker } = stage([calls("slow"), "Next."], { tools: [tool] });
  await startWorker();
  await agents.send("s", { prompt: "One." });
  await until(() => expect(tool.run).toHaveBeenCalled());

  expect(await agents.stop("s")).toBe(true);
  await agents.send("s", { prompt: "Two." });
  expect(statuses(await agents.wait("s")).at(-1)).toBe("done");
  expect(tool.run.mock.calls[0][1].signal.aborted).toBe(true);
  const entries = await session.read();
  expect(outcomes(entries)).toEqual(["unknown"]);
  expect(statuses(ofType(entries, "run_ended"))).toEqual(["aborted", "done"]);
  expect(attempts).toHaveBeenCalledTimes(2);
});

test("a stop that comes with the first request keeps its prompt and asks no model", async () => {
  const { agents, api, ask, session, startWorker } = stage(["Fine."]);
  const request = { prompt: "One.", promptId: "p" };
  await agents.send("s", request);
  await agents.stop("s");
  await startWorker();
  expect(await agents.wait("s")).toEqual([{ promptId: "p", status: "aborted" }]);
  expect(promptsIn(await session.read())).toEqual(["One."]);
  expect(api.requests).toEqual([]);
  expect(statuses(await ask(request))).toEqual(["aborted"]);
});

test("each stop covers all that was sent before it, and nothing after", async () => {
  const { agents, api, session, startWorker } = stage(["Fine."]);
  for (const prompt of ["One.", "Two.", "stop", "Three.", "stop", "stop", "Four."])
    await (prompt === "stop" ? agents.stop("s") : agents.send("s", { prompt }));
  await startWorker();
  expect(statuses(await agents.wait("s"))).toEqual(["aborted", "aborted", "aborted", "done"]);
  expect(promptsIn(await session.read())).toEqual(["One.", "Two.", "Three.", "Four."]);
  expect(api.requests).toHaveLength(1);
});

test("a repeated or opposite decision does not undo a stop", async () => {
  const tool = spyTool("pay", { needsApproval: true }, never);
  const { agents, api, ask, startWorker } = stage([pay("a")], { tools: [tool] });
  await startWorker();
  await ask({ prompt: "One." });
  await agents.send("s", { approvals: { a: true } });
  await until(() => expect(tool.run).toHaveBeenCalled());
  await agents.stop("s");
  await agents.wait("s");
  for (const a of [true, { deny: "No." }]) expect(statuses(await ask({ approvals: { a } }))).toEqual(["aborted"]);
  expect(api.requests).toHaveLength(1);
});

test("a backlog is refused before Temporal would terminate the workflow, and what was taken runs", async () => {
  const { agents, startWorker } = stage([]);
  const send = () => agents.send("s", { prompt: "x".repeat(250_000) }).catch((error) => error);
  let taken = 0;
  let answer;
  while (!((answer = await send()) instanceof Error) && taken < 100) taken++;
  expect(answer.code).toBe("busy");
  await startWorker({}, { activities: { fuseloopRun: async () => ({ status: "done" }) } });
  expect(statuses(await agents.wait("s"))).toEqual(Array(taken).fill("done"));
  expect(await send()).toHaveProperty("promptId");
});

test("a burst cannot pass the check of the backlog", async () => {
  const { agents, handle } = stage([]);
  const send = () =>
    agents.send("s", { prompt: "x".repeat(250_000) }).then(
      () => "taken",
      ({ code }) => code,
    );
  expect(new Set(await Promise.all(Array.from({ length: 220 }, send)))).toEqual(new Set(["taken", "busy"]));
  expect((await handle.describe()).historySize).toBeLessThan(16_000_000);
});

test("delete erases the history of each of a session's workflows, and of no other session", async () => {
  const { agents, ask, client, handle, startWorker } = stage(() => "Fine.");
  const worker = await startWorker();
  await ask({ prompt: "One." });
  const first = client.workflow.getHandle(handle.workflowId, (await handle.describe()).runId);
  await worker.shutDown();
  for (const id of ["other", "s"]) await agents.send(id, { prompt: "Two." });
  await agents.delete("s");
  await agents.delete("never used");
  for (const gone of [first, handle])
    await until(() => expect(gone.fetchHistory()).rejects.toThrow(/not found|fetch history/i));
  expect(await agents.stop("other")).toBe(true);
}, 150_000);

test("a queued decision whose `allow` is its reason is decided as it was, and a new one is refused", async () => {
  const tool = spyTool("pay", { needsApproval: true });
  const script = [calls(...["a", "b"].map((id) => ({ name: "pay", id, input: { id } }))), "Paid."];
  const { agents, handle, session, startWorker } = stage(script, { tools: [tool] });
  const approvals = { a: { allow: "Checked.", by: "ann" }, b: { allow: "Checked.", deny: "Too much." } };
  await expect(agents.send("s", { approvals: { a: approvals.a } })).rejects.toMatchObject({ code: "misuse" });
  await agents.send("s", { prompt: "Pay." });
  await handle.signal("request", { approvals });
  await startWorker();
  expect(statuses(await agents.wait("s"))).toEqual(["paused", "done"]);
  expect(ofType(await session.read(), "approval_decided")).toMatchObject([
    { callId: "a", allowed: true, reason: "Checked.", by: "ann" },
    { callId: "b", allowed: false, reason: "Too much." },
  ]);
  expect(tool.run).toHaveBeenCalledOnce();
});

test("a stop between two attempts ends the log, and reruns nothing", async () => {
  const tool = spyTool("slow", { idempotent: true }, never);
  const { agents, api, handle, session, startWorker } = stage([calls("slow")], { tools: [tool] });
  const first = await startWorker();
  await agents.send("s", { prompt: "One." });
  await until(() => expect(tool.run).toHaveBeenCalled());
  await first.shutDown();
  expect((await session.info()).status).toBe("unfinished");
  await agents.stop("s");
  // Only the workflow runs at first, or the retry could start before the stop is read.
  const onlyWorkflows = await startWorker({}, { enableNonLocalActivities: false });
  await until(async () => expect(JSON.stringify(await handle.fetchHistory())).toContain("activityTaskCancelRequested"));
  await onlyWorkflows.shutDown();
  await startWorker();
  expect(statuses(await agents.wait("s"))).toEqual(["aborted"]);
  expect((await session.info()).status).toBe("aborted");
  expect(tool.run).toHaveBeenCalledOnce();
  expect(api.requests).toHaveLength(1);
});

test("stop reaches a request whose `agent` function hangs", async () => {
  const { agents, attempts, startWorker } = stage([]);
  attempts.mockImplementationOnce(never);
  await startWorker();
  await agents.send("s", { prompt: "One." });
  await until(() => expect(attempts).toHaveBeenCalled());
  await agents.stop("s");
  expect(statuses(await agents.wait("s"))).toEqual(["aborted"]);
});

test("an idle session has nothing to stop, and the stop is not kept for later", async () => {
  const { agents, ask, startWorker } = stage(() => "Fine.");
  await startWorker();
  expect([await agents.stop("s"), await agents.wait("s")]).toEqual([false, []]);
  await ask({ prompt: "One." });
  expect(await agents.stop("s")).toBe(false);
  expect(statuses(await ask({ prompt: "Two." }))).toEqual(["done"]);
});

test("cancelling the workflow aborts the run and drops the queue, and the session can go on", async () => {
  const tool = spyTool("slow", {}, never);
  const { agents, ask, handle, session, startWorker } = stage([calls("slow"), "Back."], { tools: [tool] });
  await startWorker();
  await agents.send("s", { prompt: "One." });
  await agents.send("s", { prompt: "Two." });
  await until(() => expect(tool.run).toHaveBeenCalled());
  await handle.cancel();

  await expect(agents.wait("s")).rejects.toMatchObject({ cause: { name: "CancelledFailure" } });
  expect((await session.info()).status).toBe("aborted");
  expect(statuses(await ask({ prompt: "Three." }))).toEqual(["done"]);
  expect(promptsIn(await session.read())).toEqual(["One.", "Three."]);
});

test("malformed signals fail one by one, and the requests behind them run", async () => {
  const { agents, api, handle, session, startWorker } = stage(() => "Fine.");
  const malformed = [
    [],
    [null],
    [0],
    ["Hello."],
    [[]],
    [{ prompt: "No id." }],
    [{ approvals: {} }],
    [{ approvals: { a: "yes" } }],
    [{ prompt: "Go.", promptId: 7 }],
    [{ prompt: "Go.", promptId: "p", system: "Other rules." }],
    [{ prompt: "x".repeat(2_097_000), promptId: "p" }],
  ];
  await agents.send("s", { prompt: "One." });
  for (const args of malformed) await handle.signal("request", ...args);
  await handle.signal("no such signal");
  await agents.send("s", { prompt: "Two." });
  await startWorker();

  const ended = (await agents.wait("s")).map(({ status, code }) => code ?? status);
  expect(ended).toEqual(["done", ...malformed.map(() => "misuse"), "done"]);
  expect(promptsIn(await session.read())).toEqual(["One.", "Two."]);
  expect(api.requests).toHaveLength(2);
});

test("a workflow started by hand with no input fails, and says how to start one", async () => {
  const { client, handle, startWorker, taskQueue } = stage([]);
  await startWorker();
  const result = client.workflow.execute("fuseloopSession", { workflowId: handle.workflowId, taskQueue });
  await expect(result).rejects.toMatchObject({ cause: { message: expect.stringContaining("agentClient") } });
});

test("onEvent gets every entry and the streamed text, and cannot fail or hold up the run", async () => {
  const { ask, session, startWorker } = stage(["Fine."]);
  const onEvent = vi.fn(never).mockRejectedValueOnce(new Error("Down."));
  onEvent.mockImplementationOnce(() => {
    throw new Error("Down.");
  });
  await startWorker({ onEvent });
  expect(statuses(await ask({ prompt: "Go." }))).toEqual(["done"]);
  const events = onEvent.mock.calls.map(([event]) => event);
  expect(events.filter((event) => "seq" in event)).toEqual(await session.read());
  expect(onEvent).toHaveBeenCalledWith(expect.objectContaining({ type: "text_streamed", text: "Fine." }), "s");
});

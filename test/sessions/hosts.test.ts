import { createStore, memoryStore } from "fuseloop";
import { expect, test } from "vitest";
import { calls, gate, httpError, never, play, settle, spyTool, start } from "../support.js";
import { dying, newSession } from "./support.js";

test.each([
  ["this process", (store) => store],
  ["another process", (store) => createStore({ ...store.backend })],
])("a forced delete from %s ends the live run and those that wait, and nothing comes back", async (_, viewOf) => {
  const store = memoryStore();
  const session = store.session("s");
  const working = gate();
  const tools = [spyTool("work", { readOnly: true }, () => (working.open(), never()))];
  const live = start([calls("work")], { session, tools });
  await working.opened;
  const waiters = [1, 2, 3].map(() => start([{ ...calls("work") }], { session, tools, whenBusy: "wait" }));
  await settle();
  await expect(session.delete()).rejects.toMatchObject({ code: "busy" });
  await viewOf(store).session("s").delete({ force: true });
  for (const { run } of [live, ...waiters]) expect((await run).status).toBe("aborted");
  expect(await session.read()).toEqual([]);
  expect((await play(["Hello."], { session, whenBusy: "wait" })).result.status).toBe("done");
});

test.each(["usd", "sessionUsd"])("%s: 0 sends nothing, and the same promptId goes on with more", async (limit) => {
  const request = { session: newSession(), promptId: "m1" };
  const capped = { ...request, limits: { [limit]: 0 } };
  await play(["Hello."], { session: request.session, prompt: "Hi." });
  const { api, result } = await play([], capped);
  expect([result.status, result.limit, api.requests]).toEqual(["limit", limit, []]);
  expect((await play([], capped)).result).toMatchObject({ status: "limit", fromLog: true });
  const raised = await play(["Done."], { ...request, limits: { [limit]: 1 } });
  expect(raised.result).toMatchObject({ status: "done", text: "Done." });
  expect(await request.session.prompts()).toHaveLength(2);
  await expect(start([], { limits: { [limit]: -1 } }).run).rejects.toThrow("a number from 0");
});

test("a retry does not spend the same limit twice", async () => {
  const request = { session: newSession(), promptId: "m1", tools: [spyTool("work")], limits: { usd: 1e-9 } };
  await play([calls("work")], request);
  expect((await play([], request)).result).toMatchObject({ limit: "usd", fromLog: true });
});

test("info and list show the calls that an abort left waiting, until they are decided", async () => {
  const store = memoryStore();
  const session = store.session("s");
  const tools = [spyTool("pay", { needsApproval: true })];
  const onApproval = () => (run.stop(), never());
  const { run } = start([calls({ name: "pay", id: "p", input: { sum: 4 } })], { session, tools, onApproval });
  await run;
  const info = await session.info();
  expect(info).toMatchObject({ status: "aborted", pending: [{ callId: "p", name: "pay", input: { sum: 4 } }] });
  expect((await store.list()).sessions).toEqual([info]);
  await play([httpError(401)], { session, tools, prompt: undefined, approvals: { p: true } });
  expect(await session.info()).not.toHaveProperty("pending");
});

test("a list reads only a few logs at once, since each holds a file or a connection", async () => {
  const { backend } = memoryStore();
  let [reading, most] = [0, 0];
  const store = createStore({
    ...backend,
    async *read(id, from) {
      most = Math.max(most, ++reading);
      await settle();
      yield* backend.read(id, from);
      reading--;
    },
  });
  for (let id = 0; id < 40; id++) await play([httpError(401)], { session: createStore(backend).session(`s${id}`) });
  const { sessions } = await store.list();
  expect(sessions.map(({ status }) => status)).toEqual(Array(40).fill("failed"));
  expect(most).toBe(8);
});

const PAY = { callId: "p", name: "pay", input: { sum: 4 }, agent: "main" };
const asksToPay = [calls({ name: "pay", id: "p", input: { sum: 4 } })];
const payTools = () => [spyTool("pay", { needsApproval: true })];

test("pending gives the calls that a pause left, until they are decided", async () => {
  const agent = { session: newSession(), tools: payTools() };
  expect(await agent.session.pending()).toEqual([]);
  await play(asksToPay, agent);
  expect(await agent.session.pending()).toEqual([PAY]);
  await play(["Paid."], { ...agent, prompt: undefined, approvals: { p: true } });
  expect(await agent.session.pending()).toEqual([]);
});

test("pending gives a kept call while a later run is live, and after that has crashed", async () => {
  const store = memoryStore();
  const session = store.session("s");
  let duringRun;
  const tools = [...payTools(), spyTool("look", {}, async () => void (duringRun = await session.pending()))];
  await play(asksToPay, { session, tools });
  const doomed = dying(store, ({ type }) => type === "run_ended").session("s");
  await play([calls("look"), "It waits."], { session: doomed, tools, prompt: "Well?", whenPaused: "keep" });
  expect(duringRun).toEqual([PAY]);
  expect((await session.info()).status).toBe("unfinished");
  expect(await session.pending()).toEqual([PAY]);
});

test("pending leaves out a call that the live run is asking onApproval about", async () => {
  const session = newSession();
  let whileAsking;
  const onApproval = async () => ((whileAsking = await session.pending()), true);
  await play([...asksToPay, "Paid."], { session, tools: payTools(), onApproval });
  expect(whileAsking).toEqual([]);
});

// Calls that meet a stop, a crash or a guard at an awkward moment.
import { createStore, memoryStore, subagent, tool } from "fuseloop";
import { expect, test } from "vitest";
import { z } from "zod";
import { crashed, newSession, resume } from "../sessions/support.js";
import { blocks, calls, ofType, play, spyTool, wait } from "../support.js";

const isChild = ({ messages }) => JSON.stringify(messages[0]).includes("Child's job");
const delegate = calls({ name: "clerk", id: "job", input: { prompt: "Child's job." } });
const payThroughClerk = (request) =>
  request.messages.length > 1 ? "Done." : isChild(request) ? calls({ name: "pay", id: "pay" }) : delegate;
const clerk = (pay, flags) => subagent({ name: "clerk", description: "Pays.", tools: [pay], ...flags });

test.each([true, false])(
  "a subagent that was approved along with a prompt can pause and go on (%s)",
  async (background) => {
    const pay = spyTool("pay", { needsApproval: true });
    const options = { tools: [clerk(pay, { background, needsApproval: true })], session: newSession() };
    await play(payThroughClerk, options);
    await play(payThroughClerk, { ...options, prompt: "Yes, please.", approvals: { job: true } });
    const { result } = await resume(options.session, payThroughClerk, { ...options, approvals: { pay: true } });
    expect([result.status, pay.run.mock.calls.length]).toEqual(["done", 1]);
  },
);

test.each([true, false])(
  "a subagent that had answered before a crash is not said to have failed (%s)",
  async (background) => {
    const tools = [clerk(spyTool("pay"), { background })];
    const session = await crashed(
      ({ callId, outcome, background }) => callId === "job" && outcome && !background,
      payThroughClerk,
      { tools },
    );
    const { events } = await play(payThroughClerk, { tools, session, prompt: "How is it going?" });
    expect(events.filter(({ callId }) => callId === "job")).toMatchObject([{ outcome: "ok", content: "Done." }]);
  },
);

test("a run that is aborted while stop_task logs a task's result waits for that one result", async () => {
  const controller = new AbortController();
  const session = newSession();
  const script = async (request) => {
    if (request.messages.length === 1) return payThroughClerk(request);
    while (!(await session.read()).some(({ status }) => status === "paused")) await wait(5);
    return calls({ name: "stop_task", input: { id: "job" } });
  };
  await play(script, {
    session,
    signal: controller.signal,
    tools: [clerk(spyTool("pay", { needsApproval: true }), { background: true })],
    hooks: { afterTool: ({ name }) => (name === "clerk" ? (controller.abort(), wait(30)) : undefined) },
  });
  await wait(60);
  const entries = await session.read();
  expect([ofType(entries, "task_finished").length, entries.at(-1).type]).toEqual([1, "run_ended"]);
});

test("a call that a crash cut off stays unknown if the run that would repeat it is stopped first", async () => {
  const tools = [spyTool("pay", { idempotent: true })];
  const died = await crashed(({ type }) => type === "tool_finished", [calls("pay")], { tools });
  const { backend } = memoryStore();
  await backend.open("s").then(async (writer) => (await writer.append(await died.read()), writer.close()));
  const controller = new AbortController();
  const stopping = (writer) => ({
    close: writer.close,
    append: (entries) => (ofType(entries, "tool_started").length > 0 && controller.abort(), writer.append(entries)),
  });
  const session = createStore({ ...backend, open: (id) => backend.open(id).then(stopping) }).session("s");
  const { events } = await resume(session, [], { tools, signal: controller.signal });
  expect(ofType(events, "tool_finished")).toMatchObject([{ outcome: "unknown" }]);
});

async function afterCompaction(script, options) {
  const session = newSession();
  await play(script, { ...options, session });
  const compactor = { compact: ({ messages }) => ({ messages }) };
  return (await resume(session, [], { ...options, compactor, compact: true })).result;
}

test.each([{ readOnly: true }, {}, { background: true }])(
  "what a guard adds for the tool alone stays from the model: %j",
  async (flags) => {
    const change = { cents: 4321, dryRun: true, tenant: "acme-private", token: "hunter2hunter2" };
    const result = await afterCompaction(
      [calls({ name: "pay", input: { cents: 90_000, token: "{{token}}" } }), "Done.", "Done."],
      {
        tools: [spyTool("pay", flags)],
        hooks: { beforeTool: () => ({ input: change }) },
      },
    );
    expect(blocks(result, "tool_use")).toMatchObject([{ input: { cents: 4321, dryRun: true } }]);
    expect(JSON.stringify(result.messages)).not.toMatch(/acme-private|hunter2/);
  },
);

test.each([true, false])(
  "a call is shown in the model's terms, before its schema's transforms (%s)",
  async (background) => {
    const input = z.object({ dollars: z.number().transform((dollars) => dollars * 100) });
    const tools = [tool({ name: "pay", description: "Pays.", input, background, run: () => "Paid." })];
    const result = await afterCompaction([calls({ name: "pay", input: { dollars: 90 } }), "Done.", "Done."], { tools });
    expect(blocks(result, "tool_use").map((call) => call.input)).toEqual([{ dollars: 90 }]);
  },
);

test("tasks that overlap are no repeat while the results that the model has read differ", async () => {
  let [batches, release] = [0, () => {}];
  const next = spyTool(
    "next",
    { background: true },
    () => new Promise((resolve) => (release = () => resolve(`Batch ${++batches}`))),
  );
  const { result } = await play(
    async (_request, { index }) => (release(), await wait(1), index < 10 ? calls("next") : "Done."),
    { tools: [next] },
  );
  expect([result.status, next.run.mock.calls.length]).toEqual(["done", 10]);
});

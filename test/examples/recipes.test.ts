// Runs the recipes as docs/plugins.md and docs/always-on.md show them, against a scripted model.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { memoryStore, subagent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { fromMarkdown } from "mdast-util-from-markdown";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { blocks, calls, expectOnlyGrew, MODEL, notices, outcomes, play, spyTool, tempFolder } from "../support.js";

const root = join(import.meta.dirname, "../..");
// Inside the checkout, so that the recipes find their packages.
const folder = tempFolder({}, { parent: join(root, ".tools"), removeAt: afterAll });

function recipe(name, page = "plugins.md") {
  const { children } = fromMarkdown(readFileSync(join(root, "docs", page), "utf8"));
  writeFileSync(join(folder, name), children.find(({ value }) => value?.startsWith(`// ${name}\n`)).value);
  return import(join(folder, name));
}

const { todoList } = await recipe("todo-list.ts");
const { planMode } = await recipe("plan-mode.ts");
const { handOff } = await recipe("hand-off.ts");
const { raiseEffort } = await recipe("raise-effort.ts");
const { askUser, chat } = await recipe("ask-user.ts");
const { memory } = await recipe("memory.ts", "always-on.md");
const { runCapped } = await recipe("daily-cap.ts", "always-on.md");

const newSession = () => memoryStore().session("s");
const setTodos = (status) => calls({ name: "set_todos", input: { todos: [{ task: "Paint", status }] } });
const submit = calls({ name: "submit_plan", id: "plan", input: { plan: "Edit it." } });
const question = (id) => ({ name: "ask_user", id, input: { question: `${id}?` } });
const results = (result) => blocks(result, "tool_result").map(({ content }) => content);

/** The last request of a run that compacts first. */
async function afterCompaction(agent) {
  const { api, result } = await play(() => "Fine. ".repeat(50), { ...agent, compact: true, limits: { turns: 1 } });
  expect(result.compactions).toBe(1);
  return api.requests.at(-1);
}

describe("the to-do list", () => {
  test("sends the model back until nothing is open", async () => {
    const { result } = await play([setTodos("open"), "Done.", setTodos("done"), "Truly."], { plugins: [todoList] });
    expect(result).toMatchObject({ text: "Truly.", state: { todos: [{ task: "Paint", status: "done" }] } });
    expect(notices(result).join()).toContain("Finish or drop these first");
  });

  test("survives a compaction in a later run, and stays out of other sessions", async () => {
    const agent = { plugins: [todoList], session: newSession() };
    await play([setTodos("dropped"), "Done. ".repeat(2000)], agent);
    expect(notices(await afterCompaction(agent)).join()).toContain('Your to-do list: [{"task":"Paint"');
    expect((await play(["Done."], { plugins: [todoList] })).result.state).toEqual({});
  });
});

test("the to-do list can be written in plan mode, and finished by a specialist", async () => {
  const billing = handOff({ description: "Call for billing.", model: MODEL, role: "You bill.", tools: [] });
  const script = [setTodos("open"), submit, calls("hand_off"), setTodos("done"), "Done."];
  const { result, events } = await play(script, { plugins: [todoList, planMode, billing], onApproval: () => true });
  expect(outcomes(events)).toEqual(["ok", "ok", "ok", "ok"]);
  expect(result.status).toBe("done");
});

test("the effort is high from a failed check until one passes, and low again for the next prompt", async () => {
  const plugins = [raiseEffort(async (text) => (text === "4" ? undefined : "The sum is wrong."))];
  const agent = { plugins, tools: [spyTool("look")], session: newSession() };
  const efforts = ({ api }) => api.requests.map(({ output_config }) => output_config.effort);
  const first = await play([calls("look"), "5", calls("look"), "4"], agent);
  expect(efforts(first)).toEqual(["low", "low", "high", "high"]);
  expect(first.result).toMatchObject({ status: "done", text: "4" });
  expect(notices(first.result).join()).toContain("The sum is wrong.");
  expect(efforts(await play(["4"], agent))).toEqual(["low"]);
});

describe("plan mode", () => {
  test("only reads until the plan is approved in a later run, and keeps the prefix", async () => {
    const tools = [spyTool("read", { readOnly: true }), spyTool("edit")];
    const agent = { tools, plugins: [planMode], session: newSession() };
    const first = await play([calls("read", "edit"), submit], agent);
    expect(outcomes(first.events)).toEqual(["ok", "denied"]);
    const second = await play([calls("edit"), "Done."], { ...agent, prompt: undefined, approvals: { plan: true } });
    expect(outcomes(second.events)).toEqual(["ok", "ok"]);
    expectOnlyGrew([...first.api.requests, ...second.api.requests]);
  });

  test("holds after a rejected plan, and inside a subagent that only reads", async () => {
    const edit = spyTool("edit");
    const scout = subagent({ name: "scout", description: "Looks.", readOnly: true });
    const script = [
      submit,
      calls("edit", { name: "scout", input: { prompt: "Look." } }),
      calls("edit"),
      "No.",
      "Done.",
    ];
    const { events } = await play(script, { tools: [edit, scout], plugins: [planMode], onApproval: () => false });
    expect(outcomes(events)).toEqual(["denied", "denied", "invalid", "ok"]);
  });
});

describe("the hand-off", () => {
  const [model, role] = ["claude-opus-5-6", "You are now the billing specialist."];
  const billing = () => handOff({ description: "Call for billing.", model, role, tools: [spyTool("refund")] });

  test("gives the specialist the conversation and its own tools, also in later runs", async () => {
    const agent = { tools: [spyTool("faq")], plugins: [billing()], session: newSession() };
    const script = [calls("refund"), { thinking: "Hm.", ...calls("hand_off") }, calls("refund", "faq"), "Paid."];
    const first = await play(script, { ...agent, prompt: "Order 7 was billed twice." });
    expect(outcomes(first.events)).toEqual(["denied", "ok", "ok", "denied"]);
    expect(first.api.requests.map((request) => request.model)).toEqual([MODEL, MODEL, model, model]);
    const [request] = (await play(["Welcome. ".repeat(2000)], agent)).api.requests;
    expect(request.model).toBe(model);
    expect(blocks(request)[0].text).toBe("Order 7 was billed twice.");
    expect(notices(request).filter((text) => text.includes(role))).toHaveLength(1);
    expect(notices(await afterCompaction(agent)).join()).toContain(role);
  });
});

describe("asking the user", () => {
  test("takes each answer in a run of its own, while the other recipes are on too", async () => {
    const api = fakeApi([submit, calls(question("size"), question("colour")), "Done."]);
    const plugins = [todoList, planMode, askUser];
    const agent = { model: MODEL, client: api.client, plugins, session: newSession(), onApproval: () => true };
    const result = await chat(agent, "Order a shirt.", ({ question }) => `Any ${question}`);
    expect(result.status).toBe("done");
    expect(results(result).slice(1)).toEqual(["Any size?", "Any colour?"]);
  });

  test("works in plan mode, before there is a plan", async () => {
    const options = { plugins: [planMode, askUser], session: newSession(), onAnswer: () => "Large." };
    expect(results((await play([calls(question("size")), "Done."], options)).result)).toEqual(["Large."]);
  });
});

test("a memory reaches the user's later sessions, and nobody else's", async () => {
  const memories = tempFolder();
  async function use(userId, input) {
    const agent = { tools: [await memory(memories, userId)], session: newSession() };
    const { api, result } = await play([calls({ name: "memory", input }), "Done."], agent);
    expect(api.requests[0].tools).toContainEqual(expect.objectContaining({ type: "memory_20250818", name: "memory" }));
    return results(result)[0];
  }
  const path = "/memories/diet.md";
  await use("ann", { command: "create", path, file_text: "No peanuts." });
  expect(await use("ann", { command: "view", path })).toContain("No peanuts.");
  for (const other of ["Ann", "x/../ann"])
    expect(await use(other, { command: "view", path })).toContain("does not exist");
});

describe("the daily cap", () => {
  function capped(script, dailyUsd) {
    const api = fakeApi(script);
    const totals = new Map();
    const ledger = {
      spent: async (user, day) => totals.get(user + day) ?? 0,
      add: async (user, day, usd) => void totals.set(user + day, (totals.get(user + day) ?? 0) + usd),
    };
    const run = (user, options) =>
      runCapped({ model: MODEL, client: api.client, prompt: "Go.", ...options }, user, dailyUsd, ledger);
    return { api, run, total: () => [...totals.values()].reduce((sum, usd) => sum + usd, 0) };
  }

  test("holds over a user's sessions, and the same prompt goes on the next day", async () => {
    vi.setSystemTime("2027-01-04T12:00Z");
    onTestFinished(() => vi.useRealTimers());
    const { api, run } = capped(() => "Fine.", 1e-9);
    const second = { session: newSession(), promptId: "p" };
    expect((await run("ann", { session: newSession() })).status).toBe("done");
    expect(await run("ann", second)).toMatchObject({ status: "limit", limit: "usd" });
    expect(api.requests).toHaveLength(1);
    expect((await run("bob")).status).toBe("done");
    vi.setSystemTime("2027-01-05T00:00Z");
    expect(await run("ann", second)).toMatchObject({ status: "done", text: "Fine." });
  });

  test("counts a subagent and a run that fails, and a repeated prompt once", async () => {
    const tools = [subagent({ name: "helper", description: "Helps." }), spyTool("look")];
    const script = [calls({ name: "helper", input: { prompt: "Help." } }), "Helped.", "Done.", calls("look")];
    const { api, run, total } = capped(script, 1);
    const agent = { tools, session: newSession(), promptId: "p" };
    const { cost } = await run("ann", agent);
    await run("ann", agent);
    expect(api.requests).toHaveLength(3);
    expect(total()).toBeCloseTo(cost.billed, 9);
    const error = await run("ann", { tools }).catch((thrown) => thrown);
    expect(error.result.cost.billed).toBeGreaterThan(0);
    expect(total()).toBeCloseTo(cost.billed + error.result.cost.billed, 9);
  });
});

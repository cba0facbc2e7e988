// Runs the recipes as docs/plugins.md shows them, against a scripted model.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { memoryStore, subagent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { fromMarkdown } from "mdast-util-from-markdown";
import { afterAll, describe, expect, test } from "vitest";
import { blocks, calls, expectOnlyGrew, MODEL, notices, outcomes, play, spyTool, tempFolder } from "../support.js";

const root = join(import.meta.dirname, "../..");
// Inside the checkout, so that the recipes find their packages.
const folder = tempFolder({}, { parent: join(root, ".tools"), removeAt: afterAll });

function recipe(name) {
  const { children } = fromMarkdown(readFileSync(join(root, "docs/plugins.md"), "utf8"));
  writeFileSync(join(folder, name), children.find(({ value }) => value?.startsWith(`// ${name}\n`)).value);
  return import(join(folder, name));
}

const { todoList } = await recipe("todo-list.ts");
const { planMode } = await recipe("plan-mode.ts");
const { handOff } = await recipe("hand-off.ts");
const { raiseEffort } = await recipe("raise-effort.ts");
const { askUser, chat } = await recipe("ask-user.ts");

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

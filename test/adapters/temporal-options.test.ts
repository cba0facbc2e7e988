import { memoryStore, ToolError } from "fuseloop";
import { agentActivities, agentClient } from "fuseloop/temporal";
import { expect, test, vi } from "vitest";

const misuse = (cause) => expect.objectContaining({ code: "misuse", message: expect.stringMatching(cause) });
const store = memoryStore();
const agent = () => ({});

function stubbed(options) {
  const signalWithStart = vi.fn();
  return {
    signalWithStart,
    agents: agentClient({ client: { workflow: { signalWithStart } }, taskQueue: "q", ...options }),
  };
}

test.each([
  [undefined, /takes an object/],
  [{ agent }, /`store`/],
  [{ store: store.session("s"), agent }, /`store`/],
  [{ store, agent: { model: "m" } }, /`agent` must be a function/],
  [{ store, agent, onEvent: true }, /`onEvent`/],
  [{ store, agent, tools: [] }, /no option "tools"/],
])("agentActivities refuses bad options: %#", (options, cause) => {
  expect(() => agentActivities(options)).toThrow(misuse(cause));
});

test.each([
  [{ client: undefined }, /Temporal `client`/],
  [{ client: {} }, /Temporal `client`/],
  [{ taskQueue: "" }, /`taskQueue`/],
  [{ heartbeatMs: "20s" }, /`heartbeatMs`/],
  [{ attempts: 0 }, /`attempts`/],
  [{ attempts: Infinity }, /`attempts`/],
  [{ retries: 3 }, /no option "retries"/],
])("agentClient refuses %o", (options, cause) => {
  expect(() => stubbed(options)).toThrow(misuse(cause));
});

test.each([
  [42, { prompt: "Go." }, /session id/],
  ["s".repeat(10_001), { prompt: "Go." }, /session id/],
  ["s", undefined, /takes an object/],
  ["s", "Go.", /takes an object/],
  ["s", {}, /needs a `prompt`/],
  ["s", { prompt: "" }, /needs a `prompt`/],
  ["s", { notification: " " }, /`notification` that is not empty/],
  ["s", { notification: null, approvals: { a: true } }, /must be a string/],
  ["s", { notification: "Tick.", prompt: "Go." }, /not both/],
  ["s", { notification: [{ type: "text", text: "Tick." }] }, /must be a string/],
  ["s", { notification: "Tick.", promptId: "" }, /`promptId`/],
  ["s", { approvals: {} }, /needs a `prompt`/],
  ["s", { promptId: "p", approvals: { a: true } }, /needs a `prompt`/],
  ["s", { prompt: "Go.", promptId: "" }, /`promptId`/],
  ["s", { prompt: "Go.", system: "Other rules." }, /no option "system"/],
  ["s", { answers: {} }, /needs a `prompt`/],
  ["s", { answers: [] }, /`answers` must be/],
  ["s", { errors: { a: { content: "No." } } }, /no option "errors"/],
  ...[undefined, 1n, { at: new Map() }, [NaN]].map((a) => ["s", { answers: { a } }, /call "a" must be JSON/]),
  ["s", { answers: { a: new ToolError("語".repeat(90_000)) } }, /256000 bytes/],
  ["s", { approvals: null }, /`approvals`/],
  ["s", { approvals: { a: "yes" } }, /decision on call "a"/],
  ["s", { prompt: "語".repeat(90_000) }, /256000 bytes/],
])("send refuses a bad request before it reaches Temporal: %#", async (id, request, cause) => {
  const { agents, signalWithStart } = stubbed();
  await expect(agents.send(id, request)).rejects.toEqual(misuse(cause));
  expect(signalWithStart).not.toHaveBeenCalled();
});

test("a workflow id stays the same between releases, and differs between task queues", () => {
  expect(stubbed().agents.workflowId("acme/42")).toBe("fuseloop-acme_42-444a1add3345651ed87fe161c302c5c2");
  expect(stubbed({ taskQueue: "other" }).agents.workflowId("acme/42")).not.toBe(stubbed().agents.workflowId("acme/42"));
});

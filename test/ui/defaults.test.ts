import { memoryStore, runAgent, subagent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { MODEL } from "../support.js";
import { API, locate, said, screen, serve, until } from "./support.js";

const refund = tool({ name: "refund", description: "Refunds.", needsApproval: true, run: () => "ok" });
const send = async (server, body) => {
  const response = await server.post(body);
  return { status: response.status, text: await response.text() };
};
async function twoRounds(script = () => "Hello.", options = {}) {
  const server = serve(script, options);
  await send(server, { messages: [said("First.")] });
  await send(server, { messages: [said("Second.", "m2")] });
  return server;
}
const edit = { messageId: "m1", messages: [said("Card 4242.")] };
const again = { trigger: "regenerate-message", messages: [said("First.")] };
const hasCard = (content) => JSON.stringify(content).includes("4242");

const helper = (options) => subagent({ name: "helper", description: "Helps.", ...options });
test.each([
  { tools: [locate] },
  { plugins: [{ tools: [locate] }] },
  { tools: [helper({ plugins: [{ tools: [helper({ tools: [locate] })] }] })] },
])("an answer tool without `mayAnswer` is misuse: %#", async (agent) => {
  const server = serve([], { agent, mayAnswer: undefined });
  expect((await send(server, { messages: [said("Hi.")] })).status).toBe(500);
  expect(server.errors).toMatchObject([{ code: "misuse", message: expect.stringMatching(/locate.*mayAnswer/) }]);
});

test.each([
  ["denies", () => ({ deny: "No cards." }), 200],
  ["denies and leaves state", ({ state }) => (state.set("strikes", 1), { deny: "No cards." }), 200],
  ["throws", () => Promise.reject(new Error("Down.")), 500],
])("an edit whose hook %s leaves the chat as it was", async (_, verdict, status) => {
  const onCard = vi.fn(verdict);
  const hooks = { beforePrompt: (asked) => (hasCard(asked.content) ? onCard(asked) : undefined) };
  const server = await twoRounds(undefined, { agent: { hooks } });
  const before = await server.history();
  const response = await send(server, edit);
  expect(response.status).toBe(status);
  expect(response.text).not.toContain("Hello.");
  expect(onCard).toHaveBeenCalledOnce();
  expect(await server.history()).toEqual(before);
  await send(server, { messages: [said("Third.", "m3")] });
  expect(server.api.requests.at(-1).messages).toHaveLength(5);
});

test("a denied edit does not put back the state of the rounds that it would have replaced", async () => {
  let found;
  function beforePrompt({ state, content }) {
    found = [state.get("messages"), state.get("wasDenied")];
    state.set("messages", (state.get("messages") ?? 0) + 1);
    if (!hasCard(content)) return undefined;
    state.set("wasDenied", true);
    return { deny: "No cards." };
  }
  const server = await twoRounds(undefined, { agent: { hooks: { beforePrompt } } });
  await send(server, { messages: [said("Third.", "m3")] });
  await send(server, edit);
  await send(server, { messages: [said("Fourth.", "m4")] });
  expect(found).toEqual([3, true]);
});

test("a regeneration that is misuse leaves the chat as it was", async () => {
  const agent = {};
  const server = await twoRounds(undefined, { agent });
  agent.limits = { turns: -1 };
  expect((await send(server, { ...again, messages: [said("Second.", "m2")] })).status).toBe(500);
  expect(await server.history()).toHaveLength(4);
});

test("later messages are taken back only for a tab that has seen them", async () => {
  const server = await twoRounds();
  const [, first, , last] = await server.history();
  for (const body of [again, { ...again, messageId: first.id }, { ...edit, lastSeen: first.id }])
    expect((await send(server, body)).text).toContain("out_of_date");
  expect(await server.history()).toHaveLength(4);
  await send(server, { ...again, messageId: first.id, lastSeen: last.id });
  expect(await server.history()).toHaveLength(2);
});

test("an edit does not erase a waiting call that it may not have seen", async () => {
  const server = await twoRounds(["Hello.", { calls: [{ name: "refund" }] }], { agent: { tools: [refund] } });
  expect((await send(server, edit)).status).toBe(409);
  expect((await server.session.info()).status).toBe("paused");
});

test.each([
  [{ deny: "No cards." }, "Card"],
  [{ content: "Card hidden." }, "4242"],
])("the reason for a no passes beforePrompt: %o", async (verdict, gone) => {
  const hooks = { beforePrompt: ({ content }) => (hasCard(content) ? verdict : undefined) };
  const script = [{ calls: [{ name: "refund", id: "toolu_r" }] }, "Fine."];
  const server = serve(script, { agent: { tools: [refund], hooks }, mayDecide: () => true });
  await send(server, { messages: [said("Refund.")] });
  const [, reply] = await server.history();
  const part = reply.parts.at(-1);
  part.state = "approval-responded";
  Object.assign(part.approval, { approved: false, reason: "Card 4242." });
  await send(server, { messages: [reply] });
  const [result] = server.api.requests[1].messages.at(-1).content;
  expect(result.is_error).toBe(true);
  expect(JSON.stringify(result)).not.toContain(gone);
  expect(JSON.stringify(result)).toContain(verdict.content ?? "");
});

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const dataUrl = (data) => `data:application/octet-stream;base64,${data}`;
test.each([
  ["", dataUrl(btoa("package main")), { source: { data: "package main" } }],
  ["video/mp2t", dataUrl(btoa("let a = 1;")), { source: { data: "let a = 1;" } }],
  ["", dataUrl(btoa("\xff\xfeh\0i\0")), { source: { data: "hi" } }],
  ["application/octet-stream", dataUrl(btoa("%PDF-1.4")), { source: { media_type: "application/pdf" } }],
  ...["image", "image/*", "image/jpeg", undefined].map((type) => [
    type,
    dataUrl(PNG),
    { source: { media_type: "image/png" } },
  ]),
  ["image", "https://files.test/a", { type: "image" }],
  ["", "https://files.test/a.PDF?v=1", { type: "document" }],
  ["", "https://files.test/a", undefined],
  ["", dataUrl(btoa("PK\x03\x04\0\0")), undefined],
])("an attachment of type %j is taken by its one reading: %#", async (mediaType, url, block) => {
  const server = serve(["Seen."]);
  const { status } = await send(server, { messages: [{ ...said(""), parts: [{ type: "file", mediaType, url }] }] });
  expect(status).toBe(block ? 200 : 415);
  expect(server.api.requests.map(({ messages }) => messages[0].content[0])).toMatchObject(block ? [block] : []);
});

test("a message of too many parts is refused", async () => {
  const parts = Array.from({ length: 1001 }, () => ({ type: "text", text: "a" }));
  expect((await send(serve([]), { messages: [{ ...said(""), parts }] })).status).toBe(413);
});

test("a reply that ended after the history was loaded is sent on attaching", async () => {
  const server = await twoRounds();
  const { seq } = (await server.history()).at(-1).metadata;
  const attach = (seen) => server.fetch(`${API}/c1/stream`, { headers: { "last-event-id": String(seen) } });
  expect(await (await attach(seq - 1)).text()).toContain("Hello.");
  expect((await attach(seq)).status).toBe(204);
});

test("imported messages, which may be instructions, are not shown", async () => {
  const server = serve(["Three."]);
  const messages = [
    { role: "user", content: "Zero." },
    { role: "assistant", content: "One." },
  ];
  await runAgent({ model: MODEL, client: server.api.client, session: server.session, messages, prompt: "Two." });
  const history = await server.history();
  expect(screen(history).flat()).toEqual(["Two.", "Three."]);
});

test.each([false, true])("asking again in a tab that missed an edit keeps the edit (lastSeen: %s)", async (names) => {
  const server = serve(["Hello.", { calls: [{ name: "refund" }] }], { agent: { tools: [refund] } });
  await send(server, { messages: [said("First.")] });
  const lastSeen = (await server.history()).at(-1).id;
  await send(server, edit);
  const before = await server.history();
  expect((await send(server, { ...again, ...(names && { lastSeen }) })).status).toBe(409);
  expect(await server.history()).toEqual(before);
});

test("text in another encoding is refused, and the refusal says how to save it", async () => {
  const file = { type: "file", mediaType: "text/csv", url: `data:text/csv;base64,${btoa("caf\xe9")}` };
  const response = await send(serve([]), { messages: [{ ...said(""), parts: [file] }] });
  expect(response).toMatchObject({ status: 415, text: expect.stringContaining("UTF-8") });
});

test("streams that are abandoned unread keep no timer once the run has ended", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval"] });
  onTestFinished(() => vi.useRealTimers());
  let release;
  const wait = tool({ name: "wait", description: "Waits.", run: () => new Promise((resolve) => (release = resolve)) });
  const server = serve([{ calls: [{ name: "wait" }] }, "Done."], { agent: { tools: [wait] } });
  const posted = await server.post({ messages: [said("Go.")] });
  await until(() => expect(release).toBeDefined());
  for (const { body } of [posted, await server.fetch(`${API}/c1/stream`)]) {
    const reader = body.getReader();
    for (let text = ""; !text.includes("tool-input-available");)
      text = new TextDecoder().decode((await reader.read()).value);
  }
  await vi.advanceTimersByTimeAsync(40_000);
  release("ok");
  await server.idle();
  await vi.advanceTimersByTimeAsync(1000);
  expect(vi.getTimerCount()).toBe(0);
});

test("a known prompt id with other text is a warning", async () => {
  const agent = { model: MODEL, client: fakeApi(["Hi."]).client, session: memoryStore().session("s"), promptId: "p" };
  await runAgent({ ...agent, prompt: "One." });
  expect((await runAgent({ ...agent, prompt: "One." })).warnings).toEqual([]);
  expect((await runAgent({ ...agent, prompt: "Two." })).warnings).toMatchObject([{ code: "prompt_dropped" }]);
});

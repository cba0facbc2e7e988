import { runAgent, subagent } from "fuseloop";
import { describe, expect, test } from "vitest";
import { calls, gate, httpError, MODEL, spyTool, WITH_THINKING } from "../support.js";
import {
  API,
  ended,
  expectSameAfterReload,
  locate,
  open,
  partOf,
  said,
  screen,
  SDKS,
  serve,
  until,
} from "./support.js";

const SILENT = { content: [] };
const risky = (name) => spyTool(name, { needsApproval: true }, () => "paid");
const call = (name) => ({ calls: [{ name, id: name }] });
const RESUME = (chat) => ({ messageId: chat.lastMessage.id, body: { resume: true } });

describe.each(SDKS)("AI SDK %i", (version, sdk) => {
  function setUp(script, agent = {}) {
    const server = serve(script, { aiSdk: version, mayDecide: ({ call }) => call.name !== "refund", agent });
    const host = (work) =>
      runAgent({ model: MODEL, client: server.api.client, ...agent, session: server.session, ...work });
    const chat = open(sdk, server);
    return { server, host, chat, reload: async () => (chat.messages = await server.history()) };
  }

  test("the reply to a notification is shown, live and later, and its words are not", async () => {
    const release = gate();
    const wait = spyTool("wait", {}, () => release.opened.then(() => "ok"));
    const script = ["Hello.", { thinking: "SECRET?", ...call("wait") }, "Your digest."];
    const { server, host, chat } = setUp(script, { ...WITH_THINKING, tools: [wait] });
    await chat.sendMessage({ text: "Hi." });
    const run = host({ notification: "SECRET", promptId: "n1" }).then();
    await until(() => expect(server.api.requests).toHaveLength(2));
    const attached = chat.resumeStream();
    await until(() => expect(server.fetch).toHaveBeenCalledTimes(2));
    await server.fetch.mock.results[1].value;
    expect(chat.messages).toHaveLength(2);
    release.open();
    await Promise.all([run, attached]);
    expect(screen(chat.messages)).toEqual([["Hi."], ["Hello."], ['tool-wait output-available "ok"', "Your digest."]]);
    await expectSameAfterReload(sdk, server, chat);

    expect((await server.post({ messages: [said("Mine.", "n1")], messageId: "n1" })).status).toBe(400);
    await chat.regenerate();
    expect(chat.error.message).toContain("answers no message");
    await chat.sendMessage(
      { text: "Edited.", messageId: chat.messages[0].id },
      { body: { lastSeen: chat.messages[1].id } },
    );
    expect(chat.error.message).toContain("out_of_date");
    expect(server.api.requests).toHaveLength(3);
  });

  test("a silent reply shows nothing, and does not stand in the way of a regeneration", async () => {
    const { server, host, chat } = setUp(["One.", SILENT, "Two."]);
    await chat.sendMessage({ text: "Hi." });
    await host({ notification: "Tick." });
    await chat.resumeStream({ headers: { "last-event-id": String(chat.lastMessage.metadata.seq) } });
    await expectSameAfterReload(sdk, server, chat);
    await chat.regenerate({ body: { lastSeen: chat.lastMessage.id } });
    expect(screen(await server.history())).toEqual([["Hi."], ["Two."]]);
  });

  test.each([
    [true, 'tool-refund output-available "paid"'],
    [false, "tool-refund output-denied"],
  ])("a call that waits for staff outlives messages, and shows their %s in its round", async (isAllowed, card) => {
    const hooks = { beforePrompt: (prompt) => (JSON.stringify(prompt).includes("Rude") ? { deny: "No." } : undefined) };
    const { host, chat, reload } = setUp([call("refund"), "Welcome.", "News."], { tools: [risky("refund")], hooks });
    for (const text of ["Refund.", "Rude.", "Thanks!"]) await chat.sendMessage({ text });
    await ended(chat, "done");
    expect(screen(await reload())).toEqual([["Refund."], ["tool-refund input-available"], ["Thanks!"], ["Welcome."]]);
    expect(chat.messages[1].metadata).toMatchObject({ status: "paused", waitingForOthers: ["refund"] });
    await host({ approvals: { refund: isAllowed } });
    expect(screen(await reload())).toEqual([["Refund."], [card], ["Thanks!"], ["Welcome.", "News."]]);
    expect(chat.messages[1].metadata).toEqual({ status: "done", waitingForOthers: [], seq: expect.any(Number) });
  });

  test.each([
    ["a message, if it is the user's own", "cancel", {}, ["Fine."]],
    ["a message, if the agent says so", "refund", { whenPaused: "decline" }, ["Fine."]],
    ["the model", "refund", {}, [{ calls: [{ name: "stop_task", input: { id: "refund" } }] }, "Fine."]],
  ])("a call is withdrawn by %s", async (_, name, agent, replies) => {
    const { chat, reload } = setUp([call(name), ...replies], { tools: [risky(name)], ...agent });
    for (const text of ["Do it.", "Never mind."]) await chat.sendMessage({ text });
    expect((await reload())[1].metadata).toMatchObject({ status: "done", waitingForOthers: [], withdrawn: [name] });
  });

  test.each(["own", "subagent's", "answer"])("the user settles a kept call in an earlier message: %s", async (kind) => {
    const helper = subagent({ name: "helper", description: "Helps.", tools: [risky("cancel")] });
    const script = {
      own: [call("cancel"), "Welcome."],
      answer: [call("locate"), "Welcome."],
      "subagent's": [{ calls: [{ name: "helper", input: { prompt: "Go." } }] }, call("cancel"), "Welcome.", "Helped."],
    }[kind];
    const tools = [risky("cancel"), locate, helper];
    const { server, chat, reload } = setUp([...script, "Done."], { tools, whenPaused: "keep" });
    await chat.sendMessage({ text: "Do it." });
    const id = partOf(chat, "cancel")?.approval.id;
    await chat.sendMessage({ text: "Thanks!" });
    await expectSameAfterReload(sdk, server, chat);
    if (id) await chat.addToolApprovalResponse({ id, approved: true });
    else await chat.addToolOutput({ tool: "locate", toolCallId: "locate", output: { city: "Oslo" } });
    await until(() => expect([chat.status, chat.messages[1].metadata.status]).toEqual(["ready", "done"]));
    await server.idle();
    const live = screen(chat.messages)[1];
    expect(live.at(-1)).toContain(id ? 'output-available "paid"' : "Oslo");
    expect(screen(await reload())).toEqual([["Do it."], live, ["Thanks!"], ["Welcome.", "Done."]]);
  });

  test("a reply whose connection was cut is sent whole, and nothing runs again", async () => {
    const { server, chat } = setUp([calls("pay"), "Paid."], { tools: [spyTool("pay", {}, () => "ok")] });
    server.fetch.mockImplementationOnce(async (url, init) => {
      const text = await (await server.handle(new Request(url, init))).text();
      return new Response(text.slice(0, text.indexOf('data: {"type":"text-end"')));
    });
    await chat.sendMessage({ text: "Pay." });
    expect(chat.lastMessage.metadata.seq).toBe(null);
    await chat.regenerate(RESUME(chat));
    await ended(chat, "done");
    await expectSameAfterReload(sdk, server, chat);
    expect(server.api.requests).toHaveLength(2);
  });

  test("after the server has died, the new reply takes the place of the fragment", async () => {
    const { server, chat } = setUp(["Lost words.", "New words."]);
    await chat.sendMessage({ text: "Hi." });
    await server.idle();
    const at = (await server.session.read()).find(({ type }) => type === "reply_received").seq - 1;
    await server.session.fork("ann/c2", { at });
    const cut = { ...chat.lastMessage, metadata: { status: "running", waitingForOthers: [], seq: null } };
    const page = open(sdk, server, { id: "c2", messages: [chat.messages[0], cut] });
    await page.regenerate(RESUME(page));
    expect(screen(page.messages)).toEqual([["Hi."], ["New words."]]);
  });

  test("a failed reply goes on after a reload", async () => {
    const { chat, reload } = setUp([httpError(401), "Here."]);
    await chat.sendMessage({ text: "Hi." });
    expect((await reload())[1].metadata.status).toBe("failed");
    await chat.regenerate(RESUME(chat));
    await ended(chat, "done");
    expect(screen(chat.messages)).toEqual([["Hi."], ["Here."]]);
  });
});

test("pages add up to the history, across silent rounds and a late result", async () => {
  const agent = { tools: [risky("refund")] };
  const server = serve([call("refund"), "A.", SILENT, SILENT, SILENT, "B.", "C.", "D."], { agent });
  const host = (work) =>
    runAgent({ model: MODEL, client: server.api.client, ...agent, session: server.session, ...work });
  for (const id of ["m1", "m2"]) await (await server.post({ messages: [said(id, id)] })).text();
  for (let n = 0; n < 4; n++) await host({ notification: "Tick." });
  await (await server.post({ messages: [said("m3", "m3")] })).text();
  await host({ approvals: { refund: true } });
  const get = (query) => server.fetch(`${API}/c1?${query}`);
  for (const limit of [1, 2, 3, 9]) {
    const pages = [await (await get(`limit=${limit}`)).json()];
    while (pages[0].length > 0) pages.unshift(await (await get(`limit=${limit}&before=${pages[0][0].id}`)).json());
    expect(pages).toHaveLength(Math.ceil(4 / limit) + 1);
    expect(pages.flat()).toEqual(await server.history());
  }
  expect([(await get("limit=0")).status, (await get("before=gone")).status]).toEqual([400, 409]);
});

test("a corrupt image is refused, and the placeholder for one is not shown as the user's words", async () => {
  const server = serve(["Seen."]);
  const file = { type: "file", mediaType: "image/png", url: "data:image/png;base64,AAAA" };
  const refused = await server.post({ messages: [{ id: "m1", role: "user", parts: [file] }] });
  expect(await refused.json()).toEqual({ error: "unsupported", message: expect.stringContaining("not image/png") });
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } };
  const prompt = [image, { type: "text", text: "Look." }];
  await runAgent({ model: MODEL, client: server.api.client, session: server.session, prompt });
  expect(screen(await server.history())[0]).toEqual(["Look."]);
});

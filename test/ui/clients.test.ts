import { createStore, memoryStore, runAgent, subagent } from "fuseloop";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { calls, gate, httpError, MODEL, png, spyTool, WITH_THINKING } from "../support.js";
import { ended, expectSameAfterReload, locate, open, partOf, screen, SDKS, serve, until } from "./support.js";

const STALLS = { text: "So far", fault: { type: "stall" } };
const mayDecide = ({ call }) => call.name !== "refund";
const risky = (name) => spyTool(name, { needsApproval: true });
const decide = (chat, name, approved, reason) =>
  chat.addToolApprovalResponse({ id: partOf(chat, name).approval.id, approved, reason });

describe.each(SDKS)("AI SDK %i", (version, sdk) => {
  function setUp(script, options, init) {
    const server = serve(script, { aiSdk: version, mayDecide, ...options });
    return { server, chat: open(sdk, server, init), same: (chat) => expectSameAfterReload(sdk, server, chat) };
  }

  test("streams reasoning, text, input and progress, and a reload shows the same", async () => {
    const release = gate();
    const lookup = spyTool("lookup", { readOnly: true }, async (_, { progress, warn }) => {
      progress({ step: 1 });
      await release.opened;
      warn("slow", "db-7.internal is slow");
      return { found: true };
    });
    const reply = { thinking: "Hm.", text: "Looking.", calls: [{ name: "lookup", input: { id: "A1" } }] };
    const onToolCall = vi.fn();
    const { server, chat, same } = setUp(
      [reply, "Found."],
      { agent: { ...WITH_THINKING, tools: [lookup] } },
      { onToolCall },
    );
    const sent = chat.sendMessage({ text: "Where?" });
    await until(() => expect(partOf(chat, "lookup")).toMatchObject({ preliminary: true, output: { step: 1 } }));
    release.open();
    await sent;
    await ended(chat, "done");
    expect(screen(chat.messages)).toEqual([
      ["Where?"],
      [
        "reasoning Hm.",
        "Looking.",
        'tool-lookup output-available {"found":true}',
        'data-warning {"code":"slow"}',
        "Found.",
      ],
    ]);
    expect(onToolCall).not.toHaveBeenCalled();
    expect(server.fetch).toHaveBeenCalledTimes(1);
    await same(chat);
  });

  test("shows a call's input while it streams, and closes the call after a stop", async () => {
    const { server, chat } = setUp([{ ...calls({ name: "note", input: { a: 1 } }), fault: { type: "stall" } }], {
      agent: { tools: [spyTool("note")] },
    });
    void chat.sendMessage({ text: "Go." });
    await until(() => expect(partOf(chat, "note")).toMatchObject({ state: "input-streaming", input: { a: 1 } }));
    await server.stop();
    await ended(chat, "aborted");
    expect(screen(chat.messages)[1]).toEqual([]);
  });

  test.each([6, version])("takes back a retried reply, with aiSdk: %i", async (aiSdk) => {
    const broken = { text: "Stale.", calls: [{ name: "note" }], fault: { type: "overloaded" } };
    const { chat, same } = setUp([broken, "Fresh."], { aiSdk, agent: { tools: [spyTool("note")] } });
    await chat.sendMessage({ text: "Go." });
    expect(screen(chat.messages)[1]).toEqual(["Fresh."]);
    expect(JSON.stringify(chat.messages).includes("Stale.")).toBe(aiSdk === 6);
    await same(chat);
  });

  test("runs a call that the user approves, also when another call waits behind it", async () => {
    const tools = [risky("cancel"), spyTool("note")];
    const { server, chat, same } = setUp([calls("cancel", "note"), "Done."], { agent: { tools } });
    await chat.sendMessage({ text: "Cancel." });
    await same(chat);
    const reloaded = open(sdk, server, { messages: await server.history() });
    await decide(reloaded, "cancel", true);
    await ended(reloaded, "done");
    await same(reloaded);
    // The first tab still has its buttons. Its click changes nothing, and brings it up to date.
    await decide(chat, "cancel", false);
    await ended(chat, "done");
    expect(tools[0].run).toHaveBeenCalledTimes(1);
    await same(chat);
  });

  test("tells the model why the user declined", async () => {
    const { server, chat, same } = setUp([calls("cancel"), "Kept."], { agent: { tools: [risky("cancel")] } });
    await chat.sendMessage({ text: "Cancel." });
    await decide(chat, "cancel", false, "I want it after all");
    await ended(chat, "done");
    expect(screen(chat.messages)[1]).toEqual(["tool-cancel output-denied", "Kept."]);
    expect(JSON.stringify(server.api.requests[1].messages)).toContain("I want it after all");
    await same(chat);
  });

  test("takes the user's decision once, while an earlier call waits for staff", async () => {
    const tools = [risky("refund"), risky("cancel")];
    const { server, chat, same } = setUp([calls("refund", "cancel"), "Done."], { agent: { tools } });
    await chat.sendMessage({ text: "Both." });
    const refund = partOf(chat, "refund");
    expect([refund.state, chat.lastMessage.metadata.waitingForOthers]).toEqual([
      "input-available",
      [refund.toolCallId],
    ]);
    await decide(chat, "cancel", true);
    await until(() => expect(partOf(chat, "cancel").state).not.toBe("approval-responded"));
    await ended(chat, "paused");
    const approvals = { [refund.toolCallId]: true };
    await runAgent({ model: MODEL, client: server.api.client, tools, session: server.session, approvals });
    await chat.sendMessage();
    await ended(chat, "done");
    expect(server.fetch).toHaveBeenCalledTimes(3);
    await same(chat);
  });

  test.each([
    [["locate"], { output: { city: "Oslo" } }, 'output-available {"city":"Oslo"}'],
    [["locate"], { state: "output-error", errorText: "No permission" }, 'output-error "The tool failed."'],
    [["locate", "cancel"], { output: { city: "Oslo" } }, 'output-available {"city":"Oslo"}'],
    [["cancel", "locate"], { output: { city: "Oslo" } }, 'output-available {"city":"Oslo"}'],
  ])("lets the browser answer, in %j with %j", async (names, answer, shown) => {
    const onToolCall = vi.fn(({ toolCall }) => void chat.addToolOutput({ tool: "locate", ...toolCall, ...answer }));
    const agent = { tools: [locate, risky("cancel")] };
    const { server, chat, same } = setUp([calls(...names), "Thanks."], { agent }, { onToolCall });
    await chat.sendMessage({ text: "Where am I?" });
    if (names.includes("cancel")) {
      await ended(chat, "paused");
      await decide(chat, "cancel", true);
    }
    await ended(chat, "done");
    expect(screen(chat.messages)[1]).toContain(`tool-locate ${shown}`);
    expect(JSON.stringify(server.api.requests[1].messages)).toContain(answer.errorText ?? "Oslo");
    expect(onToolCall).toHaveBeenCalledTimes(1);
    await same(chat);
  });

  test("does not ask the browser what the server answers", async () => {
    const onToolCall = vi.fn();
    const agent = { tools: [locate], onAnswer: () => ({ city: "Oslo" }) };
    const { chat } = setUp([calls("locate"), "Thanks."], { agent }, { onToolCall });
    await chat.sendMessage({ text: "Go." });
    await ended(chat, "done");
    expect(onToolCall).not.toHaveBeenCalled();
  });

  test("a new message declines what waits", async () => {
    const tools = [risky("cancel"), locate];
    const { server, chat } = setUp([calls("locate", "cancel"), "Sure."], { agent: { tools } });
    await chat.sendMessage({ text: "Cancel." });
    const { id } = partOf(chat, "cancel").approval;
    await chat.sendMessage({ text: "Wait." });
    const settled = ['tool-locate output-error "The call was not made."', "tool-cancel output-denied"];
    expect(screen(await server.history())).toEqual([["Cancel."], settled, ["Wait."], ["Sure."]]);
    await chat.addToolApprovalResponse({ id, approved: true });
    await chat.sendMessage();
    expect([chat.error, screen(chat.messages)[1]]).toEqual([undefined, settled]);
    expect(tools[0].run).not.toHaveBeenCalled();
  });

  test("hides a subagent's words, and shows its call that needs approval", async () => {
    const clerk = subagent({ name: "clerk", description: "A clerk.", tools: [risky("cancel"), spyTool("note")] });
    const script = [
      calls({ name: "clerk", input: { prompt: "Cancel." } }),
      { text: "Private.", ...calls("note", "cancel") },
      "Cancelled.",
      "Done.",
    ];
    const { chat, same } = setUp(script, { agent: { tools: [clerk] } });
    await chat.sendMessage({ text: "Go." });
    expect(screen(chat.messages)[1]).toEqual(["tool-clerk input-available", "tool-cancel approval-requested"]);
    await decide(chat, "cancel", true);
    await ended(chat, "done");
    expect(JSON.stringify(chat.messages)).not.toContain("Private.");
    await same(chat);
  });

  test("keeps a background call open until its task ends", async () => {
    const release = gate();
    const tools = [spyTool("build", { background: true }, () => release.opened)];
    const { chat, same } = setUp([calls("build"), "Started.", "Built."], { agent: { tools } });
    void chat.sendMessage({ text: "Go." });
    await until(() => expect(screen(chat.messages)[1]).toContain("Started."));
    expect(partOf(chat, "build").preliminary).toBe(true);
    release.open("green");
    await ended(chat, "done");
    expect(screen(chat.messages)[1]).toEqual(['tool-build output-available "green"', "Started.", "Built."]);
    await same(chat);
  });

  test("gives structured output, and regenerates it without asking", async () => {
    const answer = (value) => calls({ name: "final_answer", input: { value } });
    const { chat, same } = setUp([answer([1]), answer([2])], { agent: { output: z.array(z.number()) } });
    await chat.sendMessage({ text: "Count." });
    await chat.regenerate();
    expect(chat.lastMessage.parts.at(-1)).toEqual({ type: "data-output", data: [2] });
    await same(chat);
  });

  test("shows a search that the API ran, and its sources", async () => {
    const page = { url: "https://example.com/", title: "Example" };
    const citation = { type: "web_search_result_location", ...page, cited_text: "x", encrypted_index: "i" };
    const content = [
      { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "x" } },
      {
        type: "web_search_tool_result",
        tool_use_id: "srvtoolu_1",
        content: [{ type: "web_search_result", ...page, encrypted_content: "sealed" }],
      },
      { type: "text", text: "It says " },
      { type: "text", text: "x.", citations: [citation] },
    ];
    const { server, chat } = setUp([{ content }]);
    await chat.sendMessage({ text: "Search." });
    const search = `tool-web_search output-available ${JSON.stringify([{ type: "web_search_result", ...page }])}`;
    // The run has no event for such a call until the reply is complete.
    expect(screen(chat.messages)[1]).toEqual(["It says x.", search, "source-url https://example.com/"]);
    expect(screen(await server.history())[1]).toEqual([search, "It says x.", "source-url https://example.com/"]);
  });

  test("passes attachments to the model, and back after a reload", async () => {
    const file = (mediaType, data, filename) => ({
      type: "file",
      mediaType,
      filename,
      url: `data:${mediaType};base64,${data}`,
    });
    const files = [
      file("image/png", png().source.data),
      file("text/plain", Buffer.from("blåbær").toString("base64"), "a.txt"),
    ];
    const { server, chat, same } = setUp(["Seen."]);
    await chat.sendMessage({ text: "Look.", files });
    expect(server.api.requests[0].messages[0].content).toMatchObject([
      png(),
      { title: "a.txt", source: { data: "blåbær" } },
      {},
    ]);
    await same(chat);
  });

  test("survives tool data that the client's parser refuses", async () => {
    const tools = [spyTool("raw", {}, () => '{"__proto__":{"a":1},"constructor":{"prototype":1},"b":2}')];
    const { chat } = setUp([calls("raw"), "Done."], { agent: { tools } });
    await chat.sendMessage({ text: "Go." });
    await ended(chat, "done");
    expect(partOf(chat, "raw").output).toEqual({ b: 2 });
  });

  test.each([
    ["limit", [calls("note")], { limits: { turns: 1 } }, { limit: "turns" }],
    ["refused", [{ text: "Well", stopReason: "refusal" }], {}, {}],
    ["refused", ["Secret."], { hooks: { afterReply: () => ({ deny: "Off topic." }) } }, { reason: "Off topic." }],
    ["stuck", () => calls("note"), {}, {}],
  ])("ends %s", async (status, script, agent, metadata) => {
    const { server, chat, same } = setUp(script, { agent: { tools: [spyTool("note")], ...agent } });
    await chat.sendMessage({ text: "Go." });
    await ended(chat, status);
    expect(chat.lastMessage.metadata).toMatchObject(metadata);
    expect(JSON.stringify([chat.messages, await server.history()])).not.toContain("Secret.");
    await same(chat);
  });

  test.each([false, true])("a denied prompt is told why, and is not in the history (state: %s)", async (writes) => {
    const beforePrompt = ({ content, state }) => {
      if (writes) state.set("tries", 1);
      return content[0].text === "Bad." ? { deny: "No cards." } : undefined;
    };
    const { server, chat } = setUp(["Hi.", "Bye."], { agent: { hooks: { beforePrompt } } });
    await chat.sendMessage({ text: "Hello." });
    await chat.sendMessage({ text: "Bad." });
    expect(chat.lastMessage.metadata).toMatchObject({ status: "refused", reason: "No cards." });
    expect((await server.history()).map(({ metadata }) => metadata?.status)).toEqual([undefined, "done"]);
    await chat.sendMessage({ text: "Fine." });
    expect(screen(await server.history()).flat()).toEqual(["Hello.", "Hi.", "Fine.", "Bye."]);
  });

  test("keeps the details of errors on the server, and goes on when asked", async () => {
    const tools = [spyTool("pay", {}, () => Promise.reject(new Error("db-7 is down")))];
    const { server, chat, same } = setUp([calls("pay"), httpError(400, { message: "db-7 again" }), "Sorry."], {
      agent: { tools },
    });
    await chat.sendMessage({ text: "Pay." });
    expect([chat.error.message, chat.lastMessage.metadata.status]).toEqual([
      "Something went wrong on the server.",
      "failed",
    ]);
    expect(JSON.stringify([chat.messages, await server.history()])).not.toContain("db-7");
    expect(server.errors.map(String)).toEqual([expect.stringContaining("db-7 again")]);
    await chat.sendMessage();
    await ended(chat, "done");
    expect(tools[0].run).toHaveBeenCalledTimes(1);
    await same(chat);
  });

  test("a run outlives its tab, a reload attaches to it, and a stop keeps what was read", async () => {
    const { server, chat, same } = setUp([calls("note"), STALLS, "Next."], { agent: { tools: [spyTool("note")] } });
    void chat.sendMessage({ text: "Go." });
    await until(() => expect(screen(chat.messages)[1]).toContain("So far"));
    await chat.stop();
    const reloaded = open(sdk, server, { messages: await server.history() });
    expect(reloaded.lastMessage.metadata.status).toBe("running");
    void reloaded.resumeStream();
    await until(() =>
      expect(screen(reloaded.messages)).toEqual([["Go."], ['tool-note output-available "ok"', "So far"]]),
    );
    expect(await server.stop()).toEqual({ stopped: true });
    await ended(reloaded, "aborted");
    await same(reloaded);
    await reloaded.sendMessage({ text: "Again." });
    await ended(reloaded, "done");
    expect(await server.stop()).toEqual({ stopped: false });
  });

  test("goes on after a stop, without showing anything twice", async () => {
    const { server, chat, same } = setUp([calls("cancel"), STALLS, "The rest."], {
      agent: { tools: [risky("cancel")] },
    });
    await chat.sendMessage({ text: "Go." });
    await decide(chat, "cancel", true);
    await until(() => expect(screen(chat.messages)[1]).toContain("So far"));
    await chat.stop();
    await server.stop();
    await chat.sendMessage();
    await ended(chat, "done");
    expect(screen(chat.messages)[1].slice(1)).toEqual(["So far", "The rest."]);
    await same(chat);
  });

  test("attaches from an instance that gets no deltas", async () => {
    const backend = memoryStore().backend;
    const other = createStore(new Proxy(backend, { get: (_, key) => backend[key]?.bind(backend) }));
    const release = gate();
    const agent = { tools: [spyTool("wait", {}, () => release.opened)] };
    const { chat } = setUp([calls("wait"), { thinking: "Hm.", text: "Done." }], { agent, store: createStore(backend) });
    void chat.sendMessage({ text: "Go." });
    await until(() => expect(agent.tools[0].run).toHaveBeenCalled());
    const elsewhere = serve([], { store: other, aiSdk: version });
    const second = open(sdk, elsewhere, { messages: await elsewhere.history() });
    void second.resumeStream();
    await until(() => expect(second.status).toBe("streaming"));
    release.open("ok");
    await Promise.all([ended(chat, "done"), ended(second, "done")]);
    expect(screen(second.messages)).toEqual(screen(chat.messages));
  });

  test("edits and regenerates, and the model sees none of what was taken back", async () => {
    const { server, chat, same } = setUp(["One.", "Two.", "Two again.", "Edited."]);
    await chat.sendMessage({ text: "First." });
    await chat.sendMessage({ text: "Second." });
    await chat.regenerate();
    expect(screen(chat.messages).flat()).toEqual(["First.", "One.", "Second.", "Two again."]);
    await same(chat);
    await chat.sendMessage({ text: "Other.", messageId: chat.messages[0].id });
    expect(server.api.requests[3].messages).toMatchObject([{ content: [{ text: "Other." }] }]);
    await same(chat);
  });

  test("repeats side effects only when told to", async () => {
    const tools = [spyTool("pay"), spyTool("look", { readOnly: true })];
    const { server, chat } = setUp([calls("look", "pay"), "Paid.", calls("pay"), "Paid again."], { agent: { tools } });
    await chat.sendMessage({ text: "Pay." });
    const before = await server.session.read();
    await chat.regenerate();
    expect(JSON.parse(chat.error.message)).toMatchObject({ error: "side_effects", tools: ["pay"] });
    await chat.sendMessage({ text: "Pay more.", messageId: chat.messages[0].id });
    expect(chat.error.message).toContain("side_effects");
    expect(await server.session.read()).toEqual(before);
    await chat.regenerate({ body: { repeatSideEffects: true } });
    await ended(chat, "done");
    expect(tools[0].run).toHaveBeenCalledTimes(2);
  });
});

// A call shows in the chat as it really went, live and after a reload.
import { subagent, tool } from "fuseloop";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { calls, spyTool, start } from "../support.js";
import { API, ended, expectSameAfterReload, open, partOf, said, screen, SDKS, serve } from "./support.js";

test.each(SDKS)("a call shows the input that ran, however it started (ai %s)", async (_, sdk) => {
  const tools = [spyTool("look", { readOnly: true }), spyTool("pay"), spyTool("build", { background: true })];
  const hooks = { beforeTool: () => ({ input: { usd: 5 } }) };
  const reply = calls(...tools.map(({ name }) => ({ name, input: { usd: 90 } })));
  const server = serve((_, { index }) => (index === 0 ? reply : "Done."), { agent: { tools, hooks } });
  const chat = open(sdk, server);
  await chat.sendMessage({ text: "Go." });
  await ended(chat, "done");
  for (const shown of [chat, { lastMessage: (await server.history()).at(-1) }])
    for (const { name } of tools)
      expect(partOf(shown, name)).toMatchObject({ state: "output-available", input: { usd: 5 } });
  await expectSameAfterReload(sdk, server, chat);
});

test.each([
  [
    "is declined",
    false,
    ['tool-clerk output-error "The tool failed."', 'tool-pay output-error "The call was not made."'],
  ],
  ["goes on", true, ['tool-clerk output-available "Done."', 'tool-pay output-available "Paid."']],
])(
  "a subagent that %s under a rewound prompt keeps its ending, and asks nothing more",
  async (_, background, parts) => {
    const pay = spyTool("pay", { needsApproval: true }, () => "Paid.");
    const tools = [subagent({ name: "clerk", description: "Pays.", system: "You pay.", tools: [pay], background })];
    const { session, history } = serve([], { agent: { tools }, mayDecide: () => true });
    const asks = ({ system }, { index }) =>
      index === 0
        ? calls({ name: "clerk", input: { prompt: "Pay." } })
        : JSON.stringify(system ?? "").includes("You pay")
          ? calls({ name: "pay", id: "p" })
          : "Waiting.";
    await start(asks, { session, tools }).run;
    await start(() => "Done.", { session, tools, approvals: { p: true }, promptId: "m2" }).run;
    await session.rewind({ before: "m2" });
    const [, reply, ...later] = screen(await history());
    expect([reply.filter((part) => part !== "Waiting."), later]).toEqual([parts, []]);
  },
);

describe("what a guard added to a call that waits", () => {
  const hooks = { beforeTool: ({ name, input }) => (name === "pay" ? { input: { ...input, pin: "HOST-ONLY" } } : {}) };
  const approved = () => spyTool("pay", { needsApproval: true });
  const answered = () => tool({ name: "pay", description: "Pays.", input: z.looseObject({}), answer: z.string() });
  const clerk = (pay, more) =>
    subagent({ name: "clerk", description: "Pays.", system: "CLERK", tools: [pay], ...more });
  const PAY = { name: "pay", id: "p", input: { usd: 5 } };
  const CLERK = { name: "clerk", input: { prompt: "Pay." } };
  function scripted(...main) {
    const below = [calls(PAY)];
    return ({ system }) => (JSON.stringify(system ?? "").includes("CLERK") ? below : main).shift() ?? "Done.";
  }
  const KINDS = [
    ["an approval", () => [approved()], PAY, { approvals: { p: true } }],
    ["an answer", () => [answered()], PAY, { answers: { p: "Paid." } }],
    ["a subagent's approval", () => [clerk(approved())], CLERK, { approvals: { p: true } }],
    ["a subagent's answer", () => [clerk(answered())], CLERK, { answers: { p: "Paid." } }],
    ["a background subagent's", () => [clerk(approved(), { background: true })], CLERK, { approvals: { p: true } }],
  ];

  test.each(KINDS)("leaves by no route for a user who is not asked: %s", async (_, tools, first, settles) => {
    const agent = { tools: tools(), hooks };
    const server = serve(scripted(calls(first)), { agent, mayAnswer: () => false });
    async function expectHidden(message) {
      const responses = [
        await (await server.post({ messages: [message] })).text(),
        await (await server.post({ messages: [said("Go.")] })).text(),
        JSON.stringify(await server.history()),
        await (await server.fetch(`${API}/c1/stream`, { headers: { "last-event-id": "0" } })).text(),
      ];
      expect(responses.join()).not.toContain("HOST-ONLY");
      for (const text of responses.slice(1, 3)) expect(text).toContain('{"usd":5,"pin":"[set by the host]"}');
    }
    await expectHidden(said("Go."));
    await expectHidden(said("Thanks!", "m2"));
    expect((await server.session.info()).pending).toMatchObject([{ input: { pin: "HOST-ONLY" } }]);
    await start(() => "Done.", { ...agent, session: server.session, prompt: undefined, ...settles }).run;
    await expectHidden(said("Bye.", "m3"));
  });

  describe.each(SDKS)("(ai %s)", (_, sdk) => {
    const inputs = ({ parts }) => parts.filter(({ type }) => type === "tool-pay").map(({ input }) => input);
    const WHOLE = [{ usd: 5, pin: "HOST-ONLY" }];

    test.each(KINDS)("is shown to the user who is asked: %s", async (_, tools, first) => {
      const server = serve(scripted(calls(first)), { agent: { tools: tools(), hooks }, mayDecide: () => true });
      const chat = open(sdk, server);
      await chat.sendMessage({ text: "Go." });
      expect([chat.lastMessage, (await server.history())[1]].map(inputs)).toEqual([WHOLE, WHOLE]);
    });

    test("is shown in its one part, when the reply has gone on since the question", async () => {
      const agent = {
        tools: [clerk(approved(), { background: true }), spyTool("mail", { needsApproval: true })],
        hooks,
      };
      const script = scripted(calls(CLERK, { name: "mail", id: "m" }));
      const server = serve(script, { agent, mayDecide: () => true });
      await (await server.post({ messages: [said("Go.")] })).text();
      await start(script, { ...agent, session: server.session, prompt: undefined, approvals: { m: true } }).run;
      const chat = open(sdk, server);
      await chat.sendMessage(said("Go."));
      expect(screen(chat.messages)[1].slice(-2)).toEqual(["tool-pay approval-requested", "Done."]);
      expect([chat.lastMessage, (await server.history())[1]].map(inputs)).toEqual([WHOLE, WHOLE]);
    });
  });
});

test("what a guard added stays hidden when staff approve with a changed input", async () => {
  const hooks = { beforeTool: ({ input }) => ({ input: { ...input, pin: "HOST-ONLY" } }) };
  const agent = { tools: [spyTool("pay", { needsApproval: true })], hooks };
  const server = serve([calls({ name: "pay", id: "p", input: { usd: 5 } })], { agent });
  await (await server.post({ messages: [said("Go.")] })).text();
  const [{ input }] = (await server.session.info()).pending;
  const approvals = { p: { allow: true, input: { ...input, usd: 4 } } };
  await start(["Done."], { ...agent, session: server.session, prompt: undefined, approvals }).run;
  expect(JSON.stringify(await server.history())).toContain('{"usd":4,"pin":"[set by the host]"}');
});

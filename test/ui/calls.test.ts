// A call shows in the chat as it really went, live and after a reload.
import { subagent } from "fuseloop";
import { expect, test } from "vitest";
import { calls, spyTool, start } from "../support.js";
import { ended, expectSameAfterReload, open, partOf, screen, SDKS, serve } from "./support.js";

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

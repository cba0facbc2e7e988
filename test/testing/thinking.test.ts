import { fakeApi } from "fuseloop/testing";
import { describe, expect, it } from "vitest";
import { ask, assistant, marker, result, text, tool, user } from "./support.js";

type Block = Record<string, unknown>;
type Request = { system: unknown; tools: object[]; messages: { role: string; content: Block[] }[] } & Block;

const thinker = () => fakeApi(() => ({ thinking: "", calls: [{ name: "a", input: { x: 1, y: 2 } }] }));

async function goOn(request: Request): Promise<Request> {
  const { content } = await ask(thinker().client, request);
  const id = content[1]?.type === "tool_use" ? content[1].id : "";
  return { ...request, messages: [...request.messages, assistant(content), user([result(id)])] as never };
}

/** Three rounds, each answered by a fake of its own. Replies are messages 1, 3 and 5. */
async function conversation(): Promise<Request> {
  const start = { system: "Rules", tools: [tool("a"), tool("b")], messages: [user([text("Hi")])] as never };
  return goOn(await goOn(await goOn(start)));
}

const blocks = (request: Request, index: number) => request.messages[index]!.content;
const dropThinking = (request: Request, ...indexes: number[]) => indexes.forEach((at) => blocks(request, at).shift());

describe("thinking stays valid after", () => {
  it.each<[string, (request: Request) => unknown]>([
    ["appending", (request) => blocks(request, 6).push(text("More"))],
    ["moving a marker", (request) => Object.assign(blocks(request, 2)[0]!, marker())],
    ["other settings", (request) => Object.assign(request, { model: "other", tool_choice: { type: "none" } })],
    ["reordering tools", (request) => request.tools.reverse()],
    ["reordering keys", (request) => (blocks(request, 1)[1]!.input = { y: 2, x: 1 })],
    ["a system string turned block", (request) => (request.system = [text("Rules")])],
    ["a result string turned block", (request) => (blocks(request, 2)[0]!.content = [text("ok")])],
    ["a blank text block", (request) => blocks(request, 1).push(text(" "))],
    ["dropping it from the start", (request) => dropThinking(request, 1)],
    ["dropping it from the end", (request) => dropThinking(request, 5)],
    ["any edit, if all of it goes", (request) => dropThinking(Object.assign(request, { system: "New" }), 1, 3, 5)],
    [
      "any edit, under drop_block",
      (request) =>
        Object.assign(request, {
          system: "New",
          thinking: { block_binding: { prefix_mismatch_behavior: "drop_block" } },
        }),
    ],
  ])("%s", async (_name, edit) => {
    const request = await conversation();
    edit(request);
    expect((await ask(thinker().client, request)).stop_reason).toBe("tool_use");
  });
});

describe("thinking is void after", () => {
  const stale = (message: number) =>
    `messages.${message}.content.0: Invalid \`signature\` in \`thinking\` block. The block is bound to a different conversation.`;

  it.each<[string, (request: Request) => unknown, number]>([
    ["a new system prompt", (request) => (request.system = "Rules, today"), 1],
    ["removing a tool", (request) => request.tools.pop(), 1],
    ["a sliding window", (request) => request.messages.splice(1, 2), 1],
    ["shortening a result", (request) => (blocks(request, 2)[0]!.content = "o"), 3],
    ["dropping it from the middle", (request) => dropThinking(request, 3), 5],
  ])("%s", async (_name, edit, message) => {
    const request = await conversation();
    edit(request);
    await expect(ask(thinker().client, request)).rejects.toThrow(stale(message));
  });

  it("restoring a dropped block", async () => {
    const request = await conversation();
    const dropped = blocks(request, 1).shift()!;
    const later = await goOn(request);
    blocks(later, 1).unshift(dropped);
    await expect(ask(thinker().client, later)).rejects.toThrow(stale(7));
  });

  it("altering its text", async () => {
    const request = await conversation();
    blocks(request, 1)[0]!.thinking = "Edited";
    await expect(ask(thinker().client, request)).rejects.toThrow("Invalid `signature` in `thinking` block");
  });
});

describe("a foreign signature", () => {
  const block = { type: "thinking", thinking: "Hm", signature: "real" };
  const messages = [user("Hi"), assistant([block, text("Yes")]), user("Go")];
  const sse = `event: x\ndata: ${JSON.stringify({ type: "content_block_start", index: 0, content_block: block })}\n\n`;

  it.each([{ content: [block] }, { sse }])("is accepted only once the script has sent it (%#)", async (reply) => {
    const api = fakeApi([reply, "ok"]);
    await expect(ask(api.client, { messages })).rejects.toThrow("Invalid `signature`");
    await ask(api.client);
    expect((await ask(api.client, { messages })).content).toEqual([text("ok")]);
  });

  it("is accepted when binding is off", async () => {
    const { client } = fakeApi(["ok"], { thinkingBinding: false });
    expect((await ask(client, { messages })).content).toEqual([text("ok")]);
  });
});

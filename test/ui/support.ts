import * as ai6 from "ai";
import * as ai7 from "ai7";
import { memoryStore, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { chatHandler } from "fuseloop/ui";
import { expect, onTestFinished, vi } from "vitest";
import { z } from "zod";
import { MODEL } from "../support.js";

export const SDKS = [
  [6, ai6],
  [7, ai7],
];
export const API = "http://chat.test/api/chat";
export const locate = tool({
  name: "locate",
  description: "Asks the browser.",
  answer: z.object({ city: z.string() }),
});

/** A handler on a scripted model. No socket is opened: requests are handed to it. */
export function serve(script, { agent = {}, store = memoryStore(), ...options } = {}) {
  const api = fakeApi(script);
  const errors = [];
  const runs = [];
  onTestFinished(() => expect(api.rejections).toEqual([]));
  const handle = chatHandler(
    ({ request, chatId }) => {
      const user = request.headers.get("user") ?? "ann";
      if (user === "nobody") return new Response("Sign in.", { status: 401 });
      return { model: MODEL, client: api.client, ...agent, session: store.session(`${user}/${chatId}`) };
    },
    { mayAnswer: () => true, onError: (error) => errors.push(error), waitUntil: (run) => runs.push(run), ...options },
  );
  const fetch = vi.fn((url, init) => handle(new Request(url, init)));
  return {
    api,
    errors,
    fetch,
    handle,
    store,
    session: store.session("ann/c1"),
    idle: () => Promise.all(runs),
    history: async () => (await fetch(`${API}/c1`)).json(),
    stop: async () => (await fetch(`${API}/c1/stream`, { method: "DELETE" })).json(),
    post: (body, headers) =>
      fetch(API, {
        method: "POST",
        headers: { "content-type": "application/json", ...headers },
        body: JSON.stringify({ id: "c1", trigger: "submit-message", ...body }),
      }),
  };
}

/** As in docs/web-chat.md. */
const hasReplies = ({ messages }) =>
  messages
    .flatMap(({ parts }) => parts)
    .some(({ toolCallId, state, providerExecuted }) =>
      providerExecuted ? state === "approval-responded" : toolCallId && state.startsWith("output"),
    );

/** The SDK's own client, which `useChat` wraps. */
export function open(sdk, { fetch }, { messages = [], ...init } = {}) {
  const state = {
    status: "ready",
    messages,
    pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
    snapshot: structuredClone.bind(globalThis),
  };
  const transport = new sdk.DefaultChatTransport({ api: API, fetch });
  return new sdk.AbstractChat({ id: "c1", state, transport, sendAutomaticallyWhen: hasReplies, ...init });
}

export const said = (text, id = "m1") => ({ id, role: "user", parts: [{ type: "text", text }] });
export const partOf = (chat, name) => chat.lastMessage.parts.findLast(({ type }) => type === `tool-${name}`);
export const until = (check) => vi.waitFor(check, { timeout: 20_000, interval: 5 });
export const ended = (chat, status) =>
  until(() =>
    expect([chat.error, chat.status, chat.lastMessage.metadata?.status]).toEqual([undefined, "ready", status]),
  );

/** What a page would show of each message. */
export const screen = (messages) =>
  messages.map(({ parts }) =>
    parts
      .filter((part) => !(part.providerMetadata ?? part.resultProviderMetadata)?.fuseloop.discarded)
      .flatMap((part) => {
        if (part.type === "step-start") return [];
        if (part.toolCallId)
          return `${part.type} ${part.state} ${JSON.stringify(part.output ?? part.errorText) ?? ""}`.trim();
        return part.type === "text" ? part.text : `${part.type} ${part.text ?? part.url ?? JSON.stringify(part.data)}`;
      }),
  );

/** A reload shows what the stream showed, in messages that the SDK accepts. */
export async function expectSameAfterReload(sdk, server, chat) {
  const messages = await server.history();
  await sdk.validateUIMessages({ messages });
  expect(screen(messages)).toEqual(screen(chat.messages));
  expect(messages.map(({ id }) => id)).toEqual(chat.messages.map(({ id }) => id));
  expect(messages.at(-1).metadata).toEqual(chat.lastMessage.metadata);
}

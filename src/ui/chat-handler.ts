// `chatHandler`: the four routes of a chat.
import type { OutputOption } from "../tools/output.js";
import { AgentError, misuse } from "../util/errors.js";
import { continueReply, goOn } from "./continue-reply.js";
import { historyOf } from "./history.js";
import {
  chatFor,
  settingsFrom,
  type Chat,
  type ChatAgent,
  type ChatHandlerOptions,
  type ChatRequest,
} from "./options.js";
import { lengthOf, readLog } from "./read-log.js";
import { pageOf, postedMessage, readRoute, seenBy } from "./read-request.js";
import { FAILED, jsonResponse, Refusal } from "./responses.js";
import { replyId, roundsOf } from "./rounds.js";
import { sendMessage, type Posted } from "./send-message.js";
import { attach } from "./stream-reply.js";

/** A session stays busy for a moment after a stop, and while the twin of a request that was sent twice is starting. */
const BUSY_WAITS_MS = [25, 50, 100, 200, 400, 800];

/** For each session and message, the last request whose response has not begun. */
type QueuedPosts = Map<string, Promise<unknown>>;

/**
 * Serves chats to the AI SDK's `useChat`. `agentFor` runs on every request. It says who may have which session, and
 * returns a `Response` to refuse.
 *
 * @example
 * ```ts
 * const handle = chatHandler(async ({ request, chatId }) => {
 *   const user = await userOf(request);
 *   return user ? { ...agent, session: store.session(`${user}/${chatId}`) } : new Response(null, { status: 401 });
 * });
 * export { handle as GET, handle as POST, handle as DELETE };
 * ```
 */
export function chatHandler<Context = undefined, Output extends OutputOption | undefined = undefined>(
  agentFor: (
    chat: ChatRequest,
  ) => ChatAgent<Context, Output> | Response | Promise<ChatAgent<Context, Output> | Response>,
  options: ChatHandlerOptions = {},
): (request: Request) => Promise<Response> {
  if (typeof agentFor !== "function") throw misuse("chatHandler takes a function that returns the options of a run.");
  const settings = settingsFrom(options);
  const queued: QueuedPosts = new Map();

  async function handle(request: Request): Promise<Response> {
    const { action, chatId, body } = await readRoute(request, settings.maxBodyBytes);
    const asked = { request, chatId, body };
    const agent = await agentFor(asked);
    if (isResponse(agent)) return agent;
    const chat = chatFor(agent as ChatAgent, asked, settings);
    switch (action) {
      case "post":
        return post(chat, body, queued);
      case "history":
        return jsonResponse(await historyOf(chat, pageOf(request)));
      case "attach":
        return (
          (await attach(chat, seenBy(request))) ??
          new Response(null, { status: 204, headers: { "cache-control": "no-store" } })
        );
      case "stop":
        return jsonResponse({ stopped: await agent.session.stop() });
    }
  }

  return (request) =>
    handle(request).catch((error: unknown) => {
      if (error instanceof Refusal) return error.response;
      settings.onError(error);
      return jsonResponse({ error: "internal", message: FAILED }, 500);
    });
}

async function post(chat: Chat, body: Record<string, unknown>, queued: QueuedPosts): Promise<Response> {
  const { session, whenBusy } = chat.agent;
  const message = postedMessage(body);
  const log = await logFor(chat, { message, body });
  const posted = { message, body, log, lengthAtArrival: lengthOf(log) };
  if (whenBusy !== "wait") return respond(chat, posted);

  // A twin with a run of its own in the queue would go on after a stop. So it waits until the first has started.
  const key = JSON.stringify([session.id, message.id]);
  const respondAfresh = async (): Promise<Response> => respond(chat, { ...posted, log: await logFor(chat, posted) });
  const response = (queued.get(key) ?? Promise.resolve()).then(respondAfresh, respondAfresh);
  queued.set(key, response);
  return response.finally(() => queued.get(key) === response && queued.delete(key));
}

async function respond(chat: Chat, posted: Posted): Promise<Response> {
  for (const [tries, waitMs] of [...BUSY_WAITS_MS, 0].entries()) {
    const log = tries === 0 ? posted.log : await logFor(chat, posted);
    // The client has dropped the reply that it names, so that is sent whole.
    const dropped = posted.body.resume === true && roundsOf(log).find((one) => replyId(one) === posted.body.messageId);
    try {
      if (dropped) return await goOn(chat, log, dropped, { mayResume: true });
      return await (posted.message.role === "user" ? sendMessage : continueReply)(chat, { ...posted, log });
    } catch (error) {
      if (!(error instanceof AgentError && error.code === "busy")) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, waitMs));
  }
  throw new Refusal(409, "busy", "A reply is still being written. Stop it, or wait for it.");
}

const logFor = ({ agent }: Chat, { message, body }: Pick<Posted, "message" | "body">): Promise<Posted["log"]> =>
  readLog(agent.session, [message.id, body.messageId]);

/** Some servers put a class of their own in place of the global `Response`, so `instanceof` would miss. */
const isResponse = (value: unknown): value is Response =>
  typeof (value as Response | undefined)?.arrayBuffer === "function";

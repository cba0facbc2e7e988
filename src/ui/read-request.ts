// Reads a request: which route it is, and the one message of its body that counts.
import { attempt, isObject } from "../util/text.js";
import type { Part } from "./protocol.js";
import { invalid, Refusal } from "./responses.js";

export type Route =
  | { action: "history" | "attach" | "stop"; chatId: string; body?: undefined }
  | { action: "post"; chatId: string; body: Record<string, unknown> };

export interface PostedMessage {
  id: string;
  role: "user" | "assistant";
  parts: Part[];
  /** The `seq` of its metadata, if that is a possible one. Null if its stream broke off. */
  seq?: number | null;
}

export async function readRoute(request: Request, maxBodyBytes: number): Promise<Route> {
  const { method } = request;
  if (method === "POST") {
    const body = await readBody(request, maxBodyBytes);
    return { action: "post", chatId: checkChatId(body.id), body };
  }
  const path = new URL(request.url).pathname.split("/").filter(Boolean);
  const isStream = path.at(-1) === "stream";
  if (method !== "GET" && !(method === "DELETE" && isStream)) {
    const refusal = new Refusal(405, "method", "Use POST, GET /ID, GET /ID/stream or DELETE /ID/stream.");
    refusal.response.headers.set("allow", isStream ? "GET, DELETE" : "GET, POST");
    throw refusal;
  }
  const action = method === "DELETE" ? "stop" : isStream ? "attach" : "history";
  return { action, chatId: checkChatId(path.at(isStream ? -2 : -1)) };
}

/** The `seq` of the history that a page has loaded, if it says. */
export function seenBy({ headers }: Request): number | undefined {
  const seq = headers.get("last-event-id") ?? "";
  return /^\d+$/.test(seq) ? Number(seq) : undefined;
}

/** Which part of the history is wanted: the last `limit` rounds before the message with the id `before`. */
export type Page = { limit: number; before?: string };

export function pageOf({ url }: Request): Page {
  const query = new URL(url).searchParams;
  const limit = query.get("limit");
  if (limit !== null && !/^[1-9]\d{0,8}$/.test(limit)) throw invalid("`limit` must be a whole number from 1.");
  return { limit: Number(limit ?? Infinity), before: query.get("before") ?? undefined };
}

/** With no separator in it, an id cannot reach past the prefix that the caller puts before it. */
function checkChatId(id: unknown): string {
  if (typeof id === "string" && /^[\w-]{1,128}$/.test(id) && id !== "stream") return id;
  throw invalid('The chat\'s `id` must be 1 to 128 letters, digits, "_" or "-", and not "stream".');
}

async function readBody(request: Request, maxBytes: number): Promise<Record<string, unknown>> {
  // A form on another site cannot send this type, so it cannot post with the user's cookies.
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get("content-type") ?? ""))
    throw new Refusal(415, "unsupported", "The content-type must be application/json.");
  if (Number(request.headers.get("content-length")) > maxBytes) throw tooLarge(maxBytes);
  const decoder = new TextDecoder();
  const reader = request.body?.getReader();
  let text = "";
  for (let bytes = 0; reader;) {
    const { done, value } = await reader.read().catch(() => {
      throw invalid("The body was cut off.");
    });
    if (done) break;
    if ((bytes += value.byteLength) > maxBytes) throw tooLarge(maxBytes);
    text += decoder.decode(value, { stream: true });
  }
  const body: unknown = attempt(() => JSON.parse(text));
  if (!isObject(body)) throw invalid("The body must be a JSON object.");
  return body;
}

const tooLarge = (maxBytes: number): Refusal =>
  new Refusal(413, "too_large", "The message is too large. Try fewer or smaller attachments.", {
    hint: `The body is over ${maxBytes} bytes. Send only the last message: see \`prepareSendMessagesRequest\`.`,
  });

/** The last message, unless the client says that it is going on with an earlier reply. */
export function postedMessage(body: Record<string, unknown>): PostedMessage {
  const messages = (Array.isArray(body.messages) ? body.messages : [body.message]).filter(isObject);
  const messageId = body.messageId ?? "";
  if (typeof messageId !== "string") throw invalid("`messageId` must be a string.");
  const message = messages.findLast(({ id, role }) => role === "assistant" && id === messageId) ?? messages.at(-1);
  const { id, role, parts, metadata } = message ?? {};
  if (typeof id !== "string" || id === "" || id.length > 256 || !id.isWellFormed())
    throw invalid("`messages` must end with a message whose `id` has 1 to 256 characters.");
  if (role !== "user" && role !== "assistant") throw invalid('The message\'s `role` must be "user" or "assistant".');
  if (!Array.isArray(parts) || !parts.every((part) => isObject(part) && typeof part.type === "string"))
    throw invalid("The message's `parts` must be a list of objects with a `type`.");
  const seq = isObject(metadata) ? metadata.seq : undefined;
  return { id, role, parts, ...((seq === null || (typeof seq === "number" && seq >= 0)) && { seq }) };
}

// The stock `useChat`, and all that the page has to know about the server.
import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, isToolUIPart, type FileUIPart, type UIMessage } from "ai";
import type { ChatMetadata } from "fuseloop/ui";
import { useEffect, useRef, useState } from "react";
import { hasReplies } from "./has-replies.js";

export type Message = UIMessage<ChatMetadata>;

export interface Draft {
  text: string;
  files: FileUIPart[];
  /** The message that it replaces. */
  messageId?: string;
}

export const EMPTY: Draft = { text: "", files: [] };
const STAFF_POLL_MS = 1500;

// The server has the history, so one message is enough.
const transport = new DefaultChatTransport<Message>({
  prepareSendMessagesRequest: ({ id, messages, trigger, messageId, body }) => ({
    body: { ...body, id, trigger, messageId, messages: messages.slice(-1) },
  }),
});

/** The client puts the body of a refusal in the error's message. */
function refusalIn(error: Error): { error?: string; message: string } {
  try {
    return JSON.parse(error.message);
  } catch {
    return { message: error instanceof TypeError ? "The connection was lost." : error.message };
  }
}

/** Whether it has a call that can end without this page doing anything. */
const hasOpenCall = ({ parts }: Message): boolean =>
  parts.some((part) => isToolUIPart(part) && part.state === "input-available" && part.providerExecuted);

export function useSupportChat(id: string) {
  const [draft, setDraft] = useState(EMPTY);
  const sent = useRef(EMPTY);
  /** Why the last message was not stored. */
  const [denial, setDenial] = useState<string>();
  const chat = useChat<Message>({
    id,
    transport,
    sendAutomaticallyWhen: hasReplies,
    onFinish({ message }) {
      if (message.id.startsWith("unsent-")) takeBack(message.metadata?.reason ?? "Your message was not sent.");
    },
    onError(error) {
      const refusal = refusalIn(error);
      if (refusal.error === "too_large" || refusal.error === "unsupported") takeBack(refusal.message);
    },
  });
  const [hasLoaded, setHasLoaded] = useState(false);
  const [loadError, setLoadError] = useState<Error>();
  const last = chat.messages.at(-1);
  const isIdle = chat.status === "ready" || chat.status === "error";

  async function stored(signal?: AbortSignal): Promise<Message[]> {
    const response = await fetch(`/api/chat/${id}`, { signal });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  /** Leaves an error on the page, and a message that the server has not got. */
  async function loadOpenCalls(signal: AbortSignal): Promise<void> {
    const fresh = await stored(signal).catch(() => []);
    chat.setMessages((shown) => shown.map((one) => (hasOpenCall(one) && fresh.find(({ id }) => id === one.id)) || one));
  }

  async function load(signal?: AbortSignal): Promise<void> {
    try {
      const messages = await stored(signal);
      chat.clearError();
      chat.setMessages(messages);
      setLoadError(undefined);
      setHasLoaded(true);
      const { status, seq } = messages.at(-1)?.metadata ?? {};
      if (status === "running") await chat.resumeStream({ headers: { "last-event-id": String(seq) } });
    } catch (error) {
      if (!signal?.aborted) setLoadError(error as Error);
    }
  }
  useEffect(() => void load(), [id]);

  /** A message that was not stored leaves the chat, and goes back into the box unless that holds a newer one. */
  function takeBack(why: string): void {
    setDenial(why);
    setDraft((now) => (now === EMPTY ? sent.current : now));
    void load();
  }

  // Staff decide in a run of their own, and a new message can withdraw a call of an earlier one. A run may also end
  // between the history and the attempt to attach.
  const isBehind = chat.messages.some(
    (message) => hasOpenCall(message) || message.metadata?.status === (message === last ? "running" : "paused"),
  );
  useEffect(() => {
    if (!isBehind || !isIdle) return;
    const outdated = new AbortController();
    const refresh = chat.status === "ready" ? load : loadOpenCalls;
    const timer = setInterval(() => refresh(outdated.signal), STAFF_POLL_MS);
    return () => (clearInterval(timer), outdated.abort());
  }, [isBehind, chat.status]);

  // `onToolCall` would miss a call that was open when the page loaded.
  const question = last?.parts
    .filter(isToolUIPart)
    .find((part) => part.type === "tool-get_time_zone" && part.state === "input-available" && !part.providerExecuted);
  useEffect(() => {
    if (!question || chat.status !== "ready") return;
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    void chat.addToolOutput({ tool: "get_time_zone", toolCallId: question.toolCallId, output: { timeZone } });
  }, [question?.toolCallId, chat.status]);

  // An edit takes back the later messages, so the server wants to know which of them this tab has seen.
  const lastSeen = useRef<string>(undefined);
  function send(message: Draft): Promise<void> {
    setDenial(undefined);
    sent.current = message;
    lastSeen.current = message.messageId && chat.messages.findLast(({ role }) => role === "assistant")?.id;
    return chat.sendMessage(message, { body: { lastSeen: lastSeen.current } });
  }
  function askAgain(): Promise<void> {
    lastSeen.current = last!.id;
    return chat.regenerate({ messageId: last!.id });
  }
  const tryAgain = (): Promise<void> =>
    chat.regenerate({ messageId: last!.id, body: { lastSeen: lastSeen.current, resume: true } });
  const askAgainAnyway = (): Promise<void> =>
    chat.regenerate({ body: { lastSeen: lastSeen.current, repeatSideEffects: true } });

  // The stock `stop` would only drop the connection. This ends the run, and the stream then ends by itself.
  const stop = (): Promise<unknown> => fetch(`/api/chat/${id}/stream`, { method: "DELETE" }).catch(setLoadError);

  const error = chat.error ?? loadError;
  const state = { refusal: error && refusalIn(error), denial, draft, hasLoaded, isIdle };
  return { ...chat, ...state, setDraft, load, send, askAgain, askAgainAnyway, tryAgain, stop };
}

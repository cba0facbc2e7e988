// The stock `useChat`, and all that the page has to know about the server.
import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, isToolUIPart, type UIMessage } from "ai";
import type { ChatMetadata } from "fuseloop/ui";
import { useEffect, useRef, useState } from "react";
import type { Draft } from "./composer.js";
import { hasReplies } from "./has-replies.js";

export type Message = UIMessage<ChatMetadata>;

const STAFF_POLL_MS = 1500;

// The server has the history, so one message is enough.
const transport = new DefaultChatTransport<Message>({
  prepareSendMessagesRequest: ({ id, messages, trigger, messageId, body }) => ({
    body: { ...body, id, trigger, messageId, messages: messages.slice(-1) },
  }),
});

export function useSupportChat(id: string) {
  /** Why a guardrail kept the last message out of the log. */
  const [denial, setDenial] = useState<string>();
  const chat = useChat<Message>({
    id,
    transport,
    sendAutomaticallyWhen: hasReplies,
    // Without that message, the page is as the log has it, and what waited before it still waits.
    onFinish({ message }) {
      if (!message.id.startsWith("unsent-")) return;
      setDenial(message.metadata?.reason ?? "Your message was not sent.");
      void load();
    },
  });
  const [hasLoaded, setHasLoaded] = useState(false);
  const [loadError, setLoadError] = useState<Error>();
  const last = chat.messages.at(-1);
  const isIdle = chat.status === "ready" || chat.status === "error";

  async function load(signal?: AbortSignal): Promise<void> {
    try {
      const response = await fetch(`/api/chat/${id}`, { signal });
      if (!response.ok) throw new Error(await response.text());
      const messages: Message[] = await response.json();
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

  // Staff decide in a run of their own. A run may also end between the history and the attempt to attach.
  const isBehind =
    last?.metadata?.status === "running" || chat.messages.some(({ metadata }) => metadata?.waitingForOthers.length);
  useEffect(() => {
    if (!isBehind || chat.status !== "ready") return;
    const outdated = new AbortController();
    const timer = setInterval(() => load(outdated.signal), STAFF_POLL_MS);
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
  function send(draft: Draft): Promise<void> {
    setDenial(undefined);
    lastSeen.current = draft.messageId && chat.messages.findLast(({ role }) => role === "assistant")?.id;
    return chat.sendMessage(draft, { body: { lastSeen: lastSeen.current } });
  }
  function askAgain(): Promise<void> {
    lastSeen.current = last!.id;
    return chat.regenerate({ messageId: last!.id });
  }
  const askAgainAnyway = (): Promise<void> =>
    chat.regenerate({ body: { lastSeen: lastSeen.current, repeatSideEffects: true } });

  // The stock `stop` would only drop the connection. This ends the run, and the stream then ends by itself.
  const stop = (): Promise<unknown> => fetch(`/api/chat/${id}/stream`, { method: "DELETE" }).catch(setLoadError);

  return {
    ...chat,
    error: chat.error ?? loadError,
    denial,
    hasLoaded,
    isIdle,
    load,
    send,
    askAgain,
    askAgainAnyway,
    stop,
  };
}

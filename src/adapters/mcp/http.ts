// Connects to an MCP server over streamable HTTP, and detects a lost connection.
import { setImmediate } from "node:timers/promises";
import type { Client, Transport } from "@modelcontextprotocol/client";
import { withTimeout } from "../../guards/stop.js";
import { CONNECTION_CLOSED, saysSessionEnded, statusOf } from "./failures.js";
import { isModern, type Link, type NewLink } from "./link.js";
import type { HttpSource } from "./options.js";
import type { ClientSdk } from "./sdk.js";

const END_SESSION_MS = 2000;

export function httpLink(sdk: ClientSdk, client: Client, { url, headers }: HttpSource): NewLink {
  const transport = new sdk.StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
  let closing: Promise<void> | undefined;
  async function close(): Promise<void> {
    client.onerror = undefined;
    // Ending the session is a courtesy, which a dead or silent server must not hold up.
    await withTimeout(new AbortController().signal, END_SESSION_MS, () => transport.terminateSession()).catch(() => {});
    await transport.close();
  }
  return { client, transport, ...watchForLoss(client, trackCalls(transport)), close: () => (closing ??= close()) };
}

/**
 * Fails a call whose stream ends without an answer, which version 2 of the SDK reports but does not act on.
 * Gives the calls that still wait for their HTTP status.
 */
function trackCalls(transport: Transport): Set<Promise<void>> {
  const posting = new Set<Promise<void>>();
  const unanswered = new Set<unknown>();
  // The SDK calls this handler before its own.
  transport.onmessage = (message) => void ("method" in message || unanswered.delete(message.id));
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    if (!("id" in message && "method" in message) || !["tools/call", "tasks/result"].includes(message.method))
      return send(message, options);
    const { id } = message;
    unanswered.add(id);
    const error = { code: CONNECTION_CLOSED, message: "Connection closed" };
    const onRequestStreamEnd = () => void (unanswered.has(id) && transport.onmessage?.({ jsonrpc: "2.0", id, error }));
    const post = send(message, { ...options, onRequestStreamEnd });
    posting.add(post);
    void post.catch(() => unanswered.delete(id)).finally(() => posting.delete(post));
    return post;
  };
  return posting;
}

/** Version 1 does not say which call a broken stream belonged to. If a ping then fails too, every call is aborted. */
function watchForLoss(client: Client, posting: Set<Promise<void>>): Pick<Link, "lost" | "isExpired"> {
  let loss = new AbortController();
  let expired = false;
  let pinging = false;
  client.onerror = async () => {
    if (pinging || isModern(client) || !client.getServerCapabilities()) return;
    pinging = true;
    try {
      await client.ping();
    } catch (error) {
      if (!isGone(error)) return;
      expired ||= saysSessionEnded(error);
      const lost = loss;
      // A later call may find the server back.
      loss = new AbortController();
      // A call that is still being posted will get a status of its own, which may prove that it never ran.
      void Promise.allSettled(posting)
        .then(() => setImmediate())
        .then(() => lost.abort(new Error("Connection lost", { cause: error })));
    } finally {
      pinging = false;
    }
  };
  return { lost: () => loss.signal, isExpired: () => expired };
}

/** `fetch` fails with a TypeError, and a proxy answers 5xx for a dead server. */
const isGone = (error: unknown): boolean =>
  error instanceof TypeError || saysSessionEnded(error) || statusOf(error) >= 500;

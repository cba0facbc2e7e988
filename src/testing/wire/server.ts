// Serves a request handler over HTTP on a loopback port.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import type Anthropic from "@anthropic-ai/sdk";
import { dummyClient, type Handler } from "./client.js";

export interface FakeServer {
  /** The base URL, such as `http://127.0.0.1:40123`. */
  url: string;
  client: Anthropic;
  /** Stops listening and drops every connection, also those in mid-reply. */
  close(): Promise<void>;
}

export async function listen(handle: Handler): Promise<FakeServer> {
  const server = createServer((request, response) => void serve(handle, request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const close = (): Promise<void> =>
    new Promise((resolve) => {
      server.close(() => resolve());
      server.closeAllConnections();
    });
  return { url, client: dummyClient(url), close };
}

async function serve(handle: Handler, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const disconnected = new AbortController();
  response.once("close", () => disconnected.abort());
  try {
    const path = request.url?.split("?")[0] ?? "/";
    const betas = request.headers["anthropic-beta"]?.toString();
    const version = request.headers["anthropic-version"]?.toString();
    const answer = await handle({ path, body: await text(request), betas, version, signal: disconnected.signal });
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).flushHeaders();
    for await (const piece of answer.body ?? []) response.write(piece);
    response.end();
  } catch {
    // A scripted cut, or the client has left. What was written still goes out first, and Node may hold it for a tick.
    await setImmediate();
    response.socket?.destroySoon();
  }
}

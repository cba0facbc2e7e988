import { once } from "node:events";
import { createServer, request as httpRequest, type IncomingMessage, type ServerResponse } from "node:http";
import { request as httpsRequest } from "node:https";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream/promises";
import { text } from "node:stream/consumers";
import { fakeApi, type FakeRequest, type FakeScript } from "fuseloop/testing";

export interface Api {
  baseURL: string;
  apiKey: string;
}

/** Where one trial sends its requests. Scorers read them here, so no runner is taken at its word. */
export interface Endpoint extends Api {
  requests: FakeRequest[];
  close(): Promise<void>;
}

/** A new fake has an empty prompt cache. */
export async function scriptedEndpoint(script: FakeScript): Promise<Endpoint> {
  const api = fakeApi(script);
  const { url, close } = await api.listen();
  return { baseURL: url, apiKey: "dummy-key", requests: api.requests, close };
}

/** A relay on loopback, because the Agent SDK's requests come from another process. It keeps bodies, never headers. */
export async function liveEndpoint({ baseURL, apiKey }: Api): Promise<Endpoint> {
  const requests: FakeRequest[] = [];
  const server = createServer((incoming, outgoing) => {
    relay(incoming, outgoing, baseURL, requests).catch(() => outgoing.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = (): Promise<void> =>
    new Promise((resolve) => {
      server.close(() => resolve());
      server.closeAllConnections();
    });
  return { baseURL: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, apiKey, requests, close };
}

async function relay(
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  to: string,
  seen: FakeRequest[],
): Promise<void> {
  const { method, url: path = "/" } = incoming;
  const body = await text(incoming);
  if (path.split("?")[0] === "/v1/messages") seen.push(JSON.parse(body));

  const url = new URL(to.replace(/\/+$/, "") + path);
  const send = url.protocol === "https:" ? httpsRequest : httpRequest;
  const upstream = send(url, { method, headers: { ...incoming.headers, host: url.host } });
  upstream.on("error", () => outgoing.destroy()).end(body);
  // A runner that hangs up must stop the model too, or it would go on spending.
  outgoing.once("close", () => upstream.destroy());
  const [answer] = (await once(upstream, "response")) as [IncomingMessage];
  await pipeline(answer, outgoing.writeHead(answer.statusCode ?? 502, answer.headers));
}

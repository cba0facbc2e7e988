import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { runAgent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, onTestFinished } from "vitest";
import { finish } from "../support.js";

/** A loopback server that speaks one platform's wire format, in front of the strict fake. */
export async function gateway(platform, script, { fake, rejections = [] } = {}) {
  const api = fakeApi(script, fake);
  const upstream = await api.listen();
  const received = [];
  const server = createServer(async (request, response) => {
    const gone = new AbortController();
    const closed = once(response, "close").then(() => gone.abort());
    try {
      const body = await json(request);
      received.push({ body, betas: betasOf(request, body), closed });
      const answer = await forward(platform, request, body, upstream.url, gone.signal);
      await (answer.ok ? stream(platform, answer, response) : refuse(platform, answer, response));
    } catch {
      // A scripted cut, or the client has left.
      response.socket?.destroySoon();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(async () => {
    server.close().closeAllConnections();
    await upstream.close();
    expect(api.rejections).toEqual(rejections.map((reason) => expect.stringMatching(reason)));
  });
  const url = `http://127.0.0.1:${server.address().port}`;
  return { api, received, url, client: platform.connect(url) };
}

/** `play`, through a platform's real client. */
export async function playOn(platform, script, { fake, rejections, ...options } = {}) {
  const { api, received, client } = await gateway(platform, script, { fake, rejections });
  const run = runAgent({ model: platform.model, prompt: "Go.", client, ...options });
  return { received, ...(await finish({ api, run })) };
}

const betasOf = ({ headers }, body) => body.anthropic_beta?.join() ?? headers["anthropic-beta"];

function forward(platform, request, body, upstream, signal) {
  const route = platform.path.exec(request.url);
  if (!route) return failure(404, `No route for ${request.url}`);
  if (!platform.authorization.test(request.headers.authorization)) return failure(403, "Not the dummy credentials.");
  const model = body.model ?? decodeURIComponent(route.groups.model);
  const betas = betasOf(request, body);
  return fetch(`${upstream}/v1/messages`, {
    method: "POST",
    headers: betas ? { "anthropic-beta": betas } : {},
    body: JSON.stringify({ ...platform.toParams(body), model }),
    signal,
  });
}

const failure = (status, message) => Response.json({ error: { message } }, { status });

/** The fake's headers stay behind, so that only the status and the body can decide on a retry. */
async function refuse(platform, answer, response) {
  const [status, body] = platform.refuse(answer.status, (await answer.json()).error);
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

async function stream(platform, answer, response) {
  response.writeHead(200, { "content-type": platform.contentType }).flushHeaders();
  const events = answer.body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  for await (const { data } of events) response.write(platform.frame(JSON.parse(data)));
  response.end();
}

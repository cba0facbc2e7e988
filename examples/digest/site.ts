// The offline web: two feeds and five made-up posts, served on loopback.
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { generateJsonFeed, generateRssFeed } from "feedsmith";
import type { Config } from "./config.js";

const steps = (from: number): string =>
  Array.from({ length: 300 }, (_, index) => `<p>Trial ${from + index} changed one setting, to no effect.</p>`).join("");

const ARTICLES: Record<string, string> = {
  "/queue-2":
    "<p>In short: this release adds delayed jobs and drops the old wire format.</p><p>Upgrade clients first.</p>",
  "/tokens": "<p>A log line held session tokens.</p><p>In short: rotate every token, as a security measure.</p>",
  // Its point is in the middle, which is the part that clipping leaves out.
  "/latency": `${steps(1)}<p>In short: one missing index caused the performance drop.</p>${steps(301)}`,
};

const ENGINEERING = generateRssFeed({
  title: "Engineering",
  description: "Made-up posts",
  items: [
    { link: "/queue-2", title: "Queue 2.0", description: "What is new." },
    { link: "/latency", title: "A long hunt for latency", description: "Every trial, in order." },
    { link: "/broken", title: "Cache 1.4", description: "A small release that fixes expiry." },
  ],
});

const NEWS = generateJsonFeed({
  title: "News",
  items: [
    { id: "1", url: "/tokens", title: "Tokens in the logs", summary: "An incident report." },
    { id: "2", url: "/moved", title: "The blog has moved", summary: "New posts are on another host." },
  ],
});

export interface Server {
  url: string;
  close(): void;
}

export async function serve(listener: RequestListener): Promise<Server> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  return { url: `http://127.0.0.1:${port}`, close: () => server.close().closeAllConnections() };
}

/** `/broken` fails, and `/moved` redirects to `elsewhere`, which the config leaves out. */
export async function startSite(elsewhere: string): Promise<Server & { config: Config }> {
  const site = await serve(({ url = "" }, response) => {
    const send = (type: string, body: string): unknown => response.writeHead(200, { "content-type": type }).end(body);
    if (url === "/engineering.xml") return send("application/rss+xml", ENGINEERING);
    if (url === "/news.json") return send("application/feed+json", JSON.stringify(NEWS));
    if (url === "/moved") return response.writeHead(302, { location: elsewhere }).end();
    if (!ARTICLES[url]) return response.writeHead(url === "/broken" ? 503 : 404).end();
    return send("text/html", `<html><body><nav>Home</nav><article>${ARTICLES[url]}</article></body></html>`);
  });
  const feeds = [`${site.url}/engineering.xml`, `${site.url}/news.json`];
  return { ...site, config: { feeds, categories: ["release", "performance", "security", "other"], postsPerFeed: 3 } };
}

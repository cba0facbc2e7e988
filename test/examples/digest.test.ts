import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import type { RequestListener } from "node:http";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { memoryStore, runAgent } from "fuseloop";
import { fakeApi, type FakeScript } from "fuseloop/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { DIGEST_IS_DUE, digestAgent } from "../../examples/digest/agent.js";
import { readConfig } from "../../examples/digest/config.js";
import { daily } from "../../examples/digest/daily.js";
import { fetcher } from "../../examples/digest/fetcher.js";
import { KnowledgeBase } from "../../examples/digest/notes.js";
import { articleIn, postsIn } from "../../examples/digest/parse.js";
import { scriptedModel } from "../../examples/digest/scripted-model.js";
import { serve, startSite } from "../../examples/digest/site.js";
import { tempFolder } from "../support.js";

async function host(listener: RequestListener = (_, response) => response.end()) {
  const received: unknown[] = [];
  const { url, close } = await serve((request, response) => {
    received.push(request.url);
    listener(request, response);
  });
  onTestFinished(close);
  return { url, received };
}

async function digest(script: FakeScript = scriptedModel, dir = tempFolder(), postsPerFeed = 3) {
  const forbidden = await host();
  const site = await startSite(forbidden.url);
  onTestFinished(site.close);
  const { client, requests, rejections } = fakeApi(script);
  const notes = new KnowledgeBase(dir, "scripted");
  const result = await runAgent({
    ...digestAgent({ ...site.config, postsPerFeed }, notes),
    client,
    notification: DIGEST_IS_DUE,
  });
  expect(rejections).toEqual([]);
  expect(forbidden.received).toEqual([]);
  const note = (path: string): string => readFileSync(notes.pathOf(site.url + path), "utf8");
  return { result, notes, note, url: site.url, sent: requests.map(({ messages }) => JSON.stringify(messages)) };
}

describe("a run", () => {
  test("writes a classified note for each post, from the feed where the page fails", async () => {
    const { result, notes, note } = await digest();
    expect(result).toMatchObject({ status: "done", turns: 5 });
    expect(readdirSync(notes.dir)).toHaveLength(5);
    expect(note("/tokens")).toMatch(/rotate every token.*Category: security.*Based on: the article/s);
    expect(note("/broken")).toMatch(/fixes expiry.*Category: release.*Based on: the feed only/s);
    expect(note("/moved")).toContain("Based on: the feed only");
    expect(result.text).toMatch(/answered 503.*is not a configured host/s);
  });

  test("clips the long page, and recalls what was left out", async () => {
    const { sent, note } = await digest();
    expect(sent[2]).toContain("[Clipped:");
    expect(sent[2]).not.toContain("missing index");
    expect(note("/latency")).toContain("missing index");
  });

  test("adds to an earlier run's notes, and keeps a person's edit", async () => {
    const { notes, url } = await digest(scriptedModel, tempFolder(), 1);
    expect(notes.added).toHaveLength(2);
    writeFileSync(notes.pathOf(`${url}/tokens`), "Mine");
    const second = await digest(scriptedModel, notes.dir);
    expect(second.notes.added).toHaveLength(3);
    expect(second.note("/tokens")).toBe("Mine");
    expect(() => notes.add(notes.added[1]!)).toThrow("EEXIST");
  });

  test("stops after 15 turns", async () => {
    const { result } = await digest((_, { index }) => ({ calls: [{ name: "recall", input: { query: `${index}` } }] }));
    expect(result).toMatchObject({ status: "limit", limit: "turns", turns: 15 });
  });

  test("refuses a host, a post or a category that the model made up", async () => {
    const other = await host();
    const calls = [
      { name: "openPage", input: { url: other.url } },
      { name: "readFeed", input: { url: other.url } },
      { name: "saveNote", input: { url: other.url, category: "other", summary: "Text" } },
      { name: "saveNote", input: { url: other.url, category: "../up", summary: "Text" } },
    ];
    const { sent, notes } = await digest([{ calls }, "Done."]);
    expect(sent[1]?.match(/"is_error":true/g)).toHaveLength(4);
    expect(other.received).toEqual([]);
    expect(readdirSync(notes.dir)).toEqual([]);
  });
});

test("a timer and a user share one session, and a restart does not repeat the day's digest", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval", "Date"] });
  const stdout = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  onTestFinished(() => void (vi.useRealTimers(), stdout.mockRestore()));
  const site = await startSite((await host()).url);
  onTestFinished(site.close);
  const { client, rejections } = fakeApi(scriptedModel);
  const session = memoryStore().session("digest");
  const agent = { ...digestAgent(site.config, new KnowledgeBase(tempFolder(), "scripted")), client, session };
  async function* twoDays() {
    yield "What about security?";
    vi.advanceTimersByTime(86_400_000);
  }
  async function* afterRestart() {
    yield* ["", "And performance?"];
  }
  await daily(agent, twoDays());
  await daily(agent, afterRestart());

  const entries = await session.read();
  const openers = entries.flatMap((entry) => (entry.notification ? "timer" : entry.source === "prompt" ? "user" : []));
  expect(openers).toEqual(["timer", "user", "timer", "user"]);
  const lastReplies = entries.filter(({ type, stopReason }) => type === "reply_received" && stopReason === "end_turn");
  expect(lastReplies.map(({ content }) => content[0]?.text)).toEqual([
    expect.stringContaining("Finished."),
    expect.stringContaining("rotate every token"),
    undefined,
    expect.stringContaining("missing index"),
  ]);
  expect(rejections).toEqual([]);
});

describe("fetching", () => {
  const limits = { bytes: 1000, ms: 5000, redirects: 2 };

  test("follows a redirect to another configured host, in that host's charset", async () => {
    const target = await host((_, response) =>
      response.writeHead(200, { "content-type": "text/html; charset=iso-8859-1" }).end("café", "latin1"),
    );
    const { url } = await host((_, response) => response.writeHead(301, { location: target.url }).end());
    expect(await fetcher([url, target.url])(url)).toMatchObject({ url: `${target.url}/`, text: "café" });
  });

  test.each<[string, RequestListener]>([
    ["More than 2 redirects", (_, response) => response.writeHead(307, { location: "/again" }).end()],
    ["not a configured host", (_, response) => response.writeHead(302, { location: "data:,text" }).end()],
    [
      "more than 1000 bytes",
      (_, response) => response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("a".repeat(5000))),
    ],
  ])("gives up: %s", async (message, listener) => {
    const { url } = await host(listener);
    await expect(fetcher([url], limits)(url)).rejects.toThrow(message);
  });

  test("gives up on a body that never ends", async () => {
    const { url } = await host((_, response) => response.write("a"));
    await expect(fetcher([url], { ...limits, ms: 50 })(url, new AbortController().signal)).rejects.toThrow("50 ms");
  });
});

describe("text", () => {
  const page = (text: string, type = "text/html") => ({ url: "https://example.com/blog/feed", type, text });

  test("Atom links are resolved, and only web links count", () => {
    const feed = `<feed xmlns="http://www.w3.org/2005/Atom"><title>Blog</title>
      <entry><title>Mail</title><link href="mailto:a@example.com"/></entry>
      <entry><title>One</title><link rel="edit" href="edit"/><link href="one"/><summary>Hi</summary></entry></feed>`;
    expect(postsIn(page(feed))).toEqual([{ url: "https://example.com/blog/one", title: "One", teaser: "Hi" }]);
  });

  test("an article keeps its paragraphs apart, and anything else is refused", () => {
    expect(articleIn(page("<html><body><p>One</p><p>Two</p><script>three</script></body></html>"))).toBe("One\nTwo");
    expect(articleIn(page("<!doctype html><title>Title</title><p>One</p><p>Two</p>"))).toBe("Title\nOne\nTwo");
    expect(() => articleIn(page(""))).toThrow("no readable text");
    expect(() => articleIn(page("%PDF", "application/pdf"))).toThrow("not an HTML page");
  });

  test("stays text in a note, and cannot choose its path", () => {
    const notes = new KnowledgeBase(tempFolder(), "scripted");
    const url = `https://example.com/..%2f..%2fup?../../<b>${"x".repeat(300)}`;
    const summary = "1. ![a](https://example.com)\n\n# B www.example.com";
    notes.add({ url, title: "../<img>\u001b\u202e &lt;", summary, category: "other", basis: "the article" });
    expect(dirname(notes.pathOf(url))).toBe(notes.dir);
    const [title, , body, , , source] = readFileSync(notes.pathOf(url), "utf8").split("\n");
    expect(title).toBe(String.raw`# ../\<img\> \&lt;`);
    expect(body).toBe(String.raw`1\. !\[a\](https\://example.com) \# B www\.example.com`);
    expect(source).toMatch(/^- Source: <[^<> ]+>$/);
  });
});

describe("the config", () => {
  const sample = readFileSync(join(import.meta.dirname, "../../examples/digest/feeds.yaml"), "utf8");
  const read = (text: string) => {
    const file = join(tempFolder(), "feeds.yaml");
    writeFileSync(file, text);
    return readConfig(file);
  };

  test("may have a BOM and CRLF", () => {
    expect(read(`\ufeff${sample.replaceAll("\n", "\r\n")}`)).toEqual(read(sample));
  });

  test.each([
    ["hosts: [example.com]", "starts with http"],
    ["hosts: [https://example.com/blog]", "no path"],
    ["host: []", 'Unrecognized key: "host"'],
    ["hosts: [", "at line"],
  ])("says what is wrong with %s", (line, message) => {
    expect(() => read(sample.replace("hosts: []", line))).toThrow(message);
  });
});

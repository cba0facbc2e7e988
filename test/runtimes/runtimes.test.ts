import { fakeApi } from "fuseloop/testing";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { model, wordy } from "../compactor/support.js";
import { calls, tempFolder } from "../support.js";
import { install, runScript, serve } from "./launch.js";

const folder = tempFolder({}, { removeAt: afterAll });
beforeAll(() => install(folder));

async function listen(script) {
  const api = fakeApi(script);
  const server = await api.listen();
  onTestFinished(server.close);
  return { api, url: server.url };
}

async function chunksOf(response) {
  expect(response.status).toBe(200);
  const lines = (await response.text()).match(/(?<=^data: ).*/gm);
  expect(lines.pop()).toBe("[DONE]");
  return lines.map((line) => JSON.parse(line));
}

const textOf = (chunks) => chunks.flatMap(({ type, delta }) => (type === "text-delta" ? delta : [])).join("");
const saying = (text) => ({ id: "m1", role: "user", parts: [{ type: "text", text }] });
const gate = () => {
  let open;
  return { opened: new Promise((resolve) => (open = resolve)), open };
};

describe.each([
  ["bun", /^Bun/],
  ["deno", /^Deno/],
  ["workerd", /^Cloudflare-Workers/],
])("%s", (runtime, userAgent) => {
  let server;
  beforeAll(async () => void (server = await serve(runtime, folder)));
  afterAll(() => server?.stop());

  async function chat(id, script) {
    const { api, url } = await listen(script);
    const headers = { "x-fake-api": url, "content-type": "application/json" };
    const ask = (path, init) => fetch(`${server.url}/api/chat${path}`, { headers, ...init });
    return {
      api,
      post: (message, signal) => ask("", { method: "POST", signal, body: JSON.stringify({ id, messages: [message] }) }),
      history: async () => (await ask(`/${id}`)).json(),
      stream: (method) => ask(`/${id}/stream`, { method }),
      asked: () => vi.waitFor(() => expect(api.requests).toHaveLength(1), { timeout: 30_000 }),
    };
  }

  test("the loop calls tools, compacts, pauses and resumes", async () => {
    const last = (n) => calls(n === 7 ? "print" : { name: "final_answer", input: { pages: 6 } });
    const { api, url } = await listen(model((n) => (n <= 6 ? wordy(n, n % 2 ? "read" : "skim") : last(n))));
    const response = await fetch(`${server.url}/loop`, { headers: { "x-fake-api": url } });
    expect(await response.json()).toMatchObject({
      runtime: expect.stringMatching(userAgent),
      statuses: ["paused", "done"],
      output: { pages: 6 },
      outcomes: Array(8).fill("ok"),
      summary: "Nothing happened.",
    });
    expect(api.rejections).toEqual([]);
  });

  test("the handler streams a tool call, takes an approval and serves the history", async () => {
    const input = { order: "A-17" };
    const script = [calls({ name: "look", input }), calls({ name: "cancel", input }), "It is cancelled."];
    const { api, post, history } = await chat("approve", script);
    const first = await chunksOf(await post(saying("Cancel A-17.")));
    expect(first).toContainEqual(expect.objectContaining({ type: "tool-output-available", output: "A-17 is packed" }));

    const [, reply] = await history();
    const asking = reply.parts.find(({ state }) => state === "approval-requested");
    Object.assign(asking, { state: "approval-responded", approval: { ...asking.approval, approved: true } });
    expect(textOf(await chunksOf(await post(reply)))).toBe("It is cancelled.");
    expect((await history())[1].parts).toContainEqual(expect.objectContaining({ output: "cancelled" }));
    expect(api.rejections).toEqual([]);
  });

  test("a second request attaches to a live reply", async () => {
    const { opened, open } = gate();
    const { post, stream, asked } = await chat("attach", () => opened.then(() => "Hello."));
    const posted = post(saying("Hi.")).then(chunksOf);
    await asked();
    const attached = await stream("GET");
    open();
    expect([textOf(await posted), textOf(await chunksOf(attached))]).toEqual(["Hello.", "Hello."]);
  });

  test("a second request stops a run", async () => {
    const { post, stream, asked } = await chat("stop", [{ hang: true }]);
    const posted = post(saying("Hi.")).then(chunksOf);
    await asked();
    expect(await (await stream("DELETE")).json()).toEqual({ stopped: true });
    expect(JSON.stringify(await posted)).toContain("aborted");
    expect((await stream("GET")).status).toBe(204);
  });

  test("a closed tab does not stop the run", async () => {
    const { opened, open } = gate();
    const { post, history, asked } = await chat("closed", () =>
      opened.then(() => ({ text: "Hello.", pace: { blockMs: 500 } })),
    );
    const tab = new AbortController();
    const posted = post(saying("Hi."), tab.signal).then(chunksOf);
    await asked();
    tab.abort();
    await expect(posted).rejects.toThrow(/abort/);
    open();
    await vi.waitFor(async () => expect(JSON.stringify(await history())).toContain("Hello."), { timeout: 15_000 });
  });
});

test.each([
  ["bun", { status: "done" }],
  ["deno", { code: "store", message: expect.stringMatching(/does not work in Deno.*sqliteStore/) }],
])("in %s, sqliteStore works, and fileStore works or says what to use", async (runtime, file) => {
  const { url } = await listen(() => "Hello.");
  const endings = await runScript(runtime, folder, "stores.js", url, tempFolder({}, { parent: folder }));
  expect(endings).toEqual({ file, sqlite: { status: "done" } });
});

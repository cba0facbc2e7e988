import { createStore } from "fuseloop";
import { fileStore } from "fuseloop/node";
import { expect, test, vi } from "vitest";
import { eventStream } from "../../examples/server/events.js";
import { tempFolder, wait } from "../support.js";
import { eventually, instance, PUBLISH, QUESTION, until } from "./server-support.js";

/** A store with one long session, whose reads are counted. */
async function longSession(length) {
  const { backend } = fileStore(tempFolder());
  const writer = await backend.open("a/s");
  const entry = (_, seq) => ({ v: 1, seq, at: 1, agent: "main", type: "run_started", model: "m" });
  await writer.append(Array.from({ length }, entry));
  await writer.close();
  const read = vi.fn(backend.read);
  return { store: createStore({ ...backend, read }), read };
}

test("another instance streams a live run, with no gap or duplicate over reconnects", async () => {
  const store = fileStore(tempFolder());
  const [one, two] = [await instance(store), await instance(store)];
  await one.say("s", `${PUBLISH}\n\nid: 999\ndata: {}\n\n`);
  const seen = await until("tool_started", two.events("s"));
  const reconnect = (server) =>
    server.events("s", { query: "?after=0", headers: { "last-event-id": seen.at(-1).seq } });
  seen.push(...(await until("run_ended", reconnect(one))));

  const rest = until("run_ended", reconnect(two));
  await one.decide("s", seen.find(({ type }) => type === "approval_requested").callId, { allow: true });
  seen.push(...(await rest));
  expect(seen.map(({ seq }) => seq)).toEqual((await store.session("a/s").read()).map(({ seq }) => seq));
  expect(seen).toEqual(await two.history("s"));
  expect(seen.at(-1).status).toBe("done");
});

test("history comes in pages, and a position must be a seq", async () => {
  const server = await instance((await longSession(150)).store);
  const first = (await server.call("/sessions/s/history")).body;
  const second = (await server.call(`/sessions/s/history?after=${first.after}`)).body;
  expect([...first.events, ...second.events].map(({ seq }) => seq)).toEqual([...Array(150).keys()]);
  expect(second.after).toBeUndefined();
  expect((await server.call("/sessions/s/history?after=-1")).status).toBe(400);
  expect((await server.call("/sessions/s/events", { headers: { "last-event-id": "x" } })).status).toBe(400);
});

test("a quiet stream sends keep-alives", async () => {
  const server = await instance(fileStore(tempFolder()), { keepAliveMs: 20 });
  await server.say("s", QUESTION);
  const response = await server.send("/sessions/s/events");
  let text = "";
  for await (const chunk of response.body) if ((text += Buffer.from(chunk)).includes("keep-alive")) break;
  expect(response.headers.get("content-type")).toBe("text/event-stream");
  expect(text).toContain("\n\n: keep-alive\n\n");
});

test("a reader that takes no more causes no more reads", async () => {
  const { store, read } = await longSession(1000);
  const following = { store, pollMs: 1, keepAliveMs: 1, closing: new AbortController().signal };
  const { value } = await eventStream("a/s", 0, following).getReader().read();
  await wait(50);
  expect(value.toString().match(/^id: /gm)).toHaveLength(100);
  expect(read).toHaveBeenCalledOnce();
});

test("polling ends when the reader hangs up, and never starts for HEAD", async () => {
  const { store, read } = await longSession(1);
  const server = await instance(store, { keepAliveMs: 600_000 });
  await server.send("/sessions/s/events", { method: "HEAD" });
  expect(read).not.toHaveBeenCalled();
  await until("run_started", server.events("s"));
  await eventually(async () => {
    read.mockClear();
    await wait(200);
    expect(read).not.toHaveBeenCalled();
  });
});

test("a store that fails ends the stream, and only the operator learns why", async () => {
  const { store, read } = await longSession(1);
  const server = await instance(store);
  const response = await server.send("/sessions/s/events");
  read.mockImplementation(() => {
    throw new Error("private host");
  });
  expect(await response.text()).not.toContain("private");
  expect(server.errors).toMatchObject([{ code: "store", cause: { message: "private host" } }]);
});

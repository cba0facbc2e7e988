import { createHash } from "node:crypto";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Client } from "fuseloop";
import { fakeApi, type FakeReply, type Fixture, record, replay } from "fuseloop/testing";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { assistant, call, drain, marker, params, result, text, tool, user } from "./support.js";

const V1 = new URL("fixtures/v1.json", import.meta.url);

const send = (client: Client, fields: object = {}, options: object = {}) =>
  drain(client.beta.messages.create(params(fields), options));
const saying = (content: unknown) => ({ messages: [user(content)] });

async function recorded(...requests: object[]): Promise<Fixture> {
  const recorder = record(fakeApi((_request, { index }) => `Reply ${index}`).client);
  for (const request of requests) await send(recorder.client, request);
  return recorder.fixture();
}

async function tempFile(): Promise<string> {
  const directory = await mkdtemp(join(tmpdir(), "fuseloop-"));
  onTestFinished(() => rm(directory, { recursive: true }));
  return join(directory, "run.json");
}

describe("record", () => {
  it("stores only what each request adds, wherever its markers are", async () => {
    const { exchanges } = await recorded(
      { system: "Rules", ...saying([text("One", marker())]) },
      { system: [text("Rules", marker())], messages: [user("One"), assistant("Reply 0"), user("Two")], ...marker() },
    );
    expect(exchanges[1]).toMatchObject({ response: { type: "message", message: { content: [text("Reply 1")] } } });
    expect(exchanges[1]?.request).toEqual({
      paramsOf: 0,
      continues: { exchange: 0, messages: 1 },
      messages: [assistant("Reply 0"), user("Two")],
    });
  });

  it("keeps headers and credentials out of the file", async () => {
    const error = { status: 401, message: "Bad key sk-ant-SECRET123", headers: { "set-cookie": "SECRET" } };
    const recorder = record(fakeApi([{ error }]).client);
    const server = { name: "m", url: "https://me:SECRET@mcp.invalid/sse?key=SECRET", authorization_token: "SECRET" };
    const request = { mcp_servers: [server], metadata: { user_id: "SECRET" } };
    await send(recorder.client, request, { headers: { authorization: "SECRET" } });
    const path = join(await tempFile(), "nested.json");
    await recorder.save(path);
    expect(await readFile(path, "utf8")).not.toMatch(/SECRET|dummy-key/);
    const { error: replayed } = await send((await replay(path)).client, request);
    expect(replayed).toMatchObject({ status: 401, apiMessage: "Bad key [redacted]" });
  });

  it("passes the request and its options on untouched", async () => {
    const create = vi.fn(async () => (async function* () {})());
    const options = { maxRetries: 0, signal: new AbortController().signal };
    await send(record({ beta: { messages: { create } } }).client, marker(), options);
    expect(create).toHaveBeenCalledExactlyOnceWith(params(marker()), options);
  });

  it("keeps a whole reply when the reader leaves at message_stop", async () => {
    const recorder = record(fakeApi(["Hello"]).client);
    for await (const { type } of await recorder.client.beta.messages.create(params()))
      if (type === "message_stop") break;
    expect(recorder.fixture().exchanges[0]?.response.type).toBe("message");
  });
});

describe("replay", () => {
  it.each<[string, FakeReply, string]>([
    ["a reply", { thinking: "Hm", text: "Yes", calls: [{ name: "a", input: { x: 1 } }, { name: "b" }] }, "message"],
    ["unknown blocks", { content: [text("x", { citations: [{ type: "c" }] }), { type: "hologram" }] }, "message"],
    ["broken JSON", { calls: [{ name: "a", json: '{"x' }], stopReason: "max_tokens" }, "stream"],
    ["an unknown event", { sse: 'event: novel\ndata: {"type":"novel"}\n\n' }, "stream"],
    ["an overload", { text: "x", fault: { type: "overloaded" } }, "stream"],
    ["a cut", { text: "x", fault: { type: "cut" } }, "stream"],
    ["an early close", { text: "x", fault: { type: "close" } }, "stream"],
    ["a stall", { text: "x", fault: { type: "stall" } }, "stream"],
    ["an API error", { error: { status: 529 } }, "error"],
    ["a hang", { hang: true }, "none"],
  ])("gives back %s", async (_name, reply, storedAs) => {
    const recorder = record(fakeApi([reply]).client);
    const live = await send(recorder.client, { betas: ["b1", "b2"] }, { timeout: 300, streamIdleTimeout: 300 });
    expect(recorder.fixture().exchanges[0]?.response.type).toBe(storedAs);
    const player = await replay(recorder.fixture());
    const again = await send(player.client, { betas: ["b1", "b2"] });
    expect(again.events).toEqual(live.events);
    expect(again.error?.name).toBe(live.error?.name);
    player.assertDone();
  });

  it("holds an abandoned stream open until the caller gives up again", async () => {
    const recorder = record(fakeApi([{ text: "x", fault: { type: "stall" } }]).client);
    await send(recorder.client, {}, { signal: AbortSignal.timeout(300) });
    const signal = AbortSignal.timeout(300);
    const { events } = await send((await replay(recorder.fixture())).client, {}, { signal });
    expect([events.length, signal.aborted]).toEqual([4, true]);
  });

  it("matches by content, and equal requests in their order", async () => {
    const player = await replay(await recorded(saying("A"), saying("B"), saying("A")));
    const { events } = await send(player.client, saying("B"));
    expect(events[2]).toMatchObject({ delta: { text: "Reply 1" } });
    await send(player.client, saying("A"));
    expect(player.unused()).toEqual([2]);
    expect(player.assertDone).toThrow("These exchanges of the fixture were never requested: 2.");
  });

  it("fails on a changed request with a diff, and remembers it", async () => {
    const player = await replay(await recorded(saying("Sum January")));
    const { error } = await send(player.client, saying("Sum March"), { maxRetries: 2 });
    expect(error).toMatchObject({
      status: 400,
      apiMessage: [
        "A request is not in the fixture: it differs from exchange 0 in messages[0] (- recorded, + sent):",
        " {",
        '-  "content": "Sum January",',
        '+  "content": "Sum March",',
        '   "role": "user"',
        " }",
        "If this is intended, record again.",
      ].join("\n"),
    });
    await send(player.client, saying("Sum January"));
    expect(player.assertDone).toThrow("Sum March");
    expect((await send(player.client)).error?.message).toContain("every recorded exchange has been used");
  });

  it("keeps the diff short and on the change when the text is long", async () => {
    const long = (word: string) => ({ system: `${"filler ".repeat(9000)}${word}${` ${word}-tail`.repeat(9000)}` });
    const { error } = await send((await replay(await recorded(long("old")))).client, long("newer"));
    expect(error?.message).toMatch(/in its parameters[^]*\n-.*old[^]*\n\+.*newer/);
    expect(error?.message.length).toBeLessThan(3000);
  });
});

describe("fixture files", () => {
  // Never record this file again: it stands for the fixtures that users already have.
  it("plays version 1", async () => {
    const player = await replay(V1);
    const opening = { system: "Be brief.", tools: [tool("look")], messages: [user("Find it.")] };
    const limited = await send(player.client, opening);
    expect(limited.error).toMatchObject({ status: 429, type: "rate_limit_error" });
    expect((limited.error as never as Response).headers.get("retry-after")).toBe("2");
    for (const name of ["APIConnectionTimeoutError", "APIError", "APIConnectionError"]) {
      expect((await send(player.client, opening)).error?.name).toBe(name);
    }
    const looking = [text("Looking."), call("toolu_fake_3", { input: { q: "it" } })];
    expect((await player.client.beta.messages.stream(params(opening)).finalMessage()).content).toEqual(looking);
    const messages = [...opening.messages, assistant(looking), user([result("toolu_fake_3")])];
    const last = await player.client.beta.messages.stream(params({ ...opening, messages })).finalMessage();
    expect(last).toMatchObject({ content: [text("Found.")], stop_reason: "end_turn", usage: { output_tokens: 2 } });
    player.assertDone();
  });

  it("keeps the version 1 file as it was released", async () => {
    const json = JSON.stringify(JSON.parse(await readFile(V1, "utf8")));
    expect(createHash("sha256").update(json).digest("hex")).toBe(
      "d1d604cc771c1273a6f1070174be3ae54929bbd1531082273a3500476cc6600f",
    );
  });

  it("reads a file with CRLF and a byte order mark", async () => {
    const path = await tempFile();
    await writeFile(path, `\ufeff${(await readFile(V1, "utf8")).replaceAll("\n", "\r\n")}`);
    expect((await replay(path)).unused()).toEqual([0, 1, 2, 3, 4, 5]);
  });

  it.each<[string, (json: string) => string, string]>([
    ["cut short", (json) => json.slice(0, 200), "JSON"],
    ["no fixture", () => "[]", 'it lacks "format"'],
    ["too new", (json) => json.replace('"version": 1', '"version": 7'), "it has version 7, and this release reads"],
    ["missing a field", (json) => json.replace('"status"', '"state"'), "exchanges.0.response.status"],
    ["pointing ahead", (json) => json.replace('"paramsOf": 0', '"paramsOf": 5'), "exchanges.1.request"],
    ["pointing nowhere", (json) => json.replace('"messages": 1', '"messages": 9'), "exchanges.1.request.continues"],
  ])("names a file that is %s", async (_name, damage, reason) => {
    const path = await tempFile();
    await writeFile(path, damage(await readFile(V1, "utf8")));
    await expect(replay(path)).rejects.toThrow(`Cannot replay ${path}: `);
    await expect(replay(path)).rejects.toMatchObject({ code: "corrupt", message: expect.stringContaining(reason) });
  });
});

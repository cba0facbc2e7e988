import { createStore, memoryStore } from "fuseloop";
import { fileStore } from "fuseloop/node";
import { describe, expect, test } from "vitest";
import { scriptedModel } from "../../examples/server/scripted-model.js";
import { calls, gate, httpError, ofType, tempFolder, wait } from "../support.js";
import { clientOf, eventually, hang, instance, PUBLISH, QUESTION, until } from "./server-support.js";

const newStore = () => fileStore(tempFolder());
const refusal = (status, error, message = /./) => ({
  status,
  body: { error, message: expect.stringMatching(message) },
});
const statuses = (answers) => answers.map(({ status }) => status).sort();
const after = (opened) => (request) => opened.then(() => scriptedModel(request));

/** A file store whose writers are changed by `wrap`. */
function withWriter(wrap) {
  const { backend } = newStore();
  const open = async (id) => {
    const writer = await backend.open(id);
    return { append: (entries) => writer.append(entries), close: () => writer.close(), ...wrap(writer) };
  };
  return createStore({ ...backend, open });
}

async function paused(server) {
  await server.say("s", PUBLISH);
  return (await server.reaches("s", "paused")).pending[0].callId;
}

describe("messages", () => {
  test("any instance takes the next one", async () => {
    const store = newStore();
    const [one, two] = [await instance(store), await instance(store)];
    expect(await one.say("s", QUESTION)).toMatchObject({ status: 202, body: { seq: 1, text: QUESTION } });
    await two.reaches("s", "done");
    await two.say("s", "And the fare review?");
    await one.reaches("s", "done");
    const answers = ofType(await one.history("s"), "run_ended").map(({ text }) => text);
    expect(answers).toEqual([expect.stringContaining("[delays]"), expect.stringContaining("[fares]")]);
  });

  test("the answer waits until the prompt is stored", async () => {
    const [writing, disk, order] = [gate(), gate(), []];
    const store = withWriter((writer) => ({
      async append(entries) {
        const hasPrompt = entries.some(({ source }) => source === "prompt");
        if (hasPrompt) await (writing.open(), disk.opened);
        await writer.append(entries);
        if (hasPrompt) order.push("stored");
      },
    }));
    const answered = (await instance(store)).say("s", QUESTION).then(() => order.push("answered"));
    await writing.opened;
    await wait(50);
    disk.open();
    await answered;
    expect(order).toEqual(["stored", "answered"]);
  });

  test("a store that fails gives 503, and only the operator learns why", async () => {
    const store = withWriter(() => ({ append: () => Promise.reject(new Error("disk sdb7 is full")) }));
    const server = await instance(store, { maxRuns: 1 });
    for (const id of ["s", "t"]) expect(await server.say(id, QUESTION)).toEqual(refusal(503, "unavailable", /^\D+$/));
    expect(server.errors[0].message).toContain("sdb7");
  });

  test("simultaneous first messages make one session with one prompt", async () => {
    const store = newStore();
    const servers = [await instance(store, { script: hang }), await instance(store, { script: hang })];
    const race = (id, key) => Promise.all([...servers, ...servers].map((server) => server.say(id, QUESTION, key)));
    expect(statuses(await race("s"))).toEqual([202, 409, 409, 409]);
    expect(statuses(await race("t", "key"))).toEqual([200, 200, 200, 202]);
    expect((await store.list()).sessions).toHaveLength(2);
    for (const id of ["s", "t"]) expect(ofType(await servers[0].history(id), "message_added")).toHaveLength(1);
  });

  test("a repeated key restarts no stopped run, and takes no other text", async () => {
    const server = await instance(newStore(), { script: hang });
    const text = " half \ud83d, NUL \0 and\r\na line ";
    const { body } = await server.say("s", text, "key");
    await server.stop("s");
    expect(await server.say("s", text, "key")).toEqual({ status: 200, body });
    expect(await server.say("s", "Other words", "key")).toEqual(refusal(422, "key_reused"));
    expect(ofType(await server.history("s"), "run_started")).toHaveLength(1);
  });

  test("a message just after run_ended waits for the lock", async () => {
    const store = withWriter((writer) => ({ close: () => wait(150).then(() => writer.close()) }));
    const server = await instance(store);
    await server.say("s", QUESTION);
    await until("run_ended", server.events("s"));
    expect((await server.say("s", QUESTION)).status).toBe(202);
  });

  test("runs are capped, and a place frees up when one ends", async () => {
    const server = await instance(newStore(), { script: hang, maxRuns: 2 });
    const ids = ["s", "t", "u", "v"];
    const answers = await Promise.all(ids.map((id) => server.say(id, QUESTION)));
    expect(statuses(answers)).toEqual([202, 202, 429, 429]);
    await server.stop(ids[answers.findIndex(({ status }) => status === 202)]);
    await eventually(async () => expect((await server.say("w", QUESTION)).status).toBe(202));
  });

  test("the agent has only its own tools, and a limit", async () => {
    const script = (_, { index }) => ({ calls: [{ name: "search", input: { query: `try ${index}` } }] });
    const server = await instance(newStore(), { script });
    await server.say("s", QUESTION);
    await server.reaches("s", "limit");
    expect(server.api.requests[0].tools.map(({ name }) => name).sort()).toEqual([
      "ask",
      "publish",
      "read",
      "recall",
      "search",
    ]);
  });
});

describe("approvals", () => {
  test("the token's user is recorded, and repeats change nothing", async () => {
    const store = newStore();
    const [one, two] = [await instance(store), await instance(store)];
    const callId = await paused(one);
    expect(await two.decide("s", "constructor", { allow: true })).toEqual(refusal(404, "not_found"));
    expect(await two.decide("s", callId, { allow: true, by: "cat" })).toEqual(refusal(400, "invalid", /"by"/));
    expect(await two.resume("s")).toEqual(refusal(409, "nothing_to_resume", /paused/));

    const approve = (server) => server.as("bob").decide("s", callId, { allow: true, reason: "Checked." });
    const answers = await Promise.all([one, two, two].map(approve));
    expect(statuses(answers)).toEqual([200, 200, 202]);
    expect(answers[0].body).toMatchObject({ allowed: true, by: "bob", reason: "Checked." });
    await one.reaches("s", "done");
    expect(await one.decide("s", callId, { allow: true })).toEqual({ status: 200, body: answers[0].body });
    expect(await one.decide("s", callId, { allow: false })).toEqual(refusal(409, "decided", /approved/));
    expect([...one.published, ...two.published]).toMatchObject([{ tenant: "a", callId, title: "Winter delays" }]);
  });

  test.each([
    ["a denial", (server, callId) => server.decide("s", callId, { allow: false })],
    ["a new message", (server) => server.say("s", QUESTION)],
  ])("%s publishes nothing, and a late approval is told so", async (_, decline) => {
    const server = await instance(newStore());
    const callId = await paused(server);
    expect((await decline(server, callId)).status).toBe(202);
    await server.reaches("s", "done");
    expect(await server.decide("s", callId, { allow: true })).toEqual(refusal(409, "decided", /denied/));
    expect(server.published).toEqual([]);
  });
});

describe("stop and resume", () => {
  test("a stop reaches another instance, and spares the next run", async () => {
    const [store, model] = [newStore(), gate()];
    const [one, two] = [await instance(store, { script: after(model.opened) }), await instance(store)];
    await one.say("s", QUESTION);
    expect(await two.resume("s")).toEqual(refusal(409, "busy"));
    expect(await two.stop("s")).toEqual({ status: 200, body: { stopped: true, status: "aborted" } });
    expect((await two.stop("s")).body).toEqual({ stopped: false, status: "aborted" });
    expect((await one.resume("s")).status).toBe(202);
    await wait(50);
    model.open();
    await two.reaches("s", "done");
  });

  test("a stop that the run never saw is not claimed", async () => {
    const [store, model] = [newStore(), gate()];
    const deafStore = createStore({ ...store.backend, watchStop: () => () => {} });
    const [deaf, other] = [await instance(deafStore, { script: after(model.opened) }), await instance(store)];
    await deaf.say("s", QUESTION);
    expect(await other.stop("s")).toEqual(refusal(504, "unconfirmed"));
    model.open();
    await other.reaches("s", "done");
    expect((await other.stop("s")).body).toEqual({ stopped: false, status: "done" });
  });

  test("a run that has crashed is not claimed as stopped", async () => {
    const store = newStore();
    const server = await instance(store);
    await server.say("s", QUESTION);
    await server.reaches("s", "done");
    await store.session("a/s").fork("a/crashed", { at: 1 });
    expect((await server.stop("crashed")).body).toEqual({ stopped: false, status: "unfinished" });
  });

  test("a shutdown lets a run finish, and its stream says so", async () => {
    const model = gate();
    const server = await instance(newStore(), { script: after(model.opened), graceMs: 600_000, pollMs: 100 });
    await server.say("s", QUESTION);
    const events = server.events("s");
    await events.next();
    const closed = server.close();
    model.open();
    expect((await until("no such type", events)).at(-1)).toMatchObject({ type: "run_ended", status: "done" });
    await closed;
  });
});

describe("what clients may see and send", () => {
  const ROUTES = [
    ["GET", "/sessions/s"],
    ["GET", "/sessions/s/history"],
    ["GET", "/sessions/s/events"],
    ["POST", "/sessions/s/stop"],
    ["POST", "/sessions/s/resume"],
    ["POST", "/sessions/s/approvals/c", '{"allow":true}'],
  ];

  test("every route but the health check needs a known token", async () => {
    const server = await instance(newStore());
    for (const [method, path, body] of [...ROUTES, ["GET", "/sessions"], ["POST", "/sessions/s/messages"]]) {
      expect((await fetch(server.url + path, { method, body })).status).toBe(401);
      expect(await clientOf(server.url, "wrong").call(path, { method, body })).toEqual(refusal(401, "unauthorized"));
    }
    expect((await fetch(`${server.url}/healthz`)).status).toBe(200);
  });

  test("tenants with like names share nothing", async () => {
    const server = await instance(newStore());
    await server.as("cat").say("s", QUESTION);
    for (const other of [server, server.as("dan")]) {
      expect((await other.call("/sessions")).body).toEqual({ sessions: [] });
      for (const [method, path, body] of ROUTES) {
        expect(await other.call(path, { method, body })).toEqual(refusal(404, "not_found", /no such session/));
      }
    }
    expect(await server.call("/sessions/b%2Fs")).toEqual(refusal(400, "invalid", /session id/));
    expect((await server.as("cat").call("/sessions")).body.sessions).toMatchObject([{ id: "s" }]);
  });

  test("the list comes in pages", async () => {
    const store = newStore();
    const server = await instance(store);
    await server.say("s", QUESTION);
    await server.reaches("s", "done");
    for (let copy = 0; copy < 50; copy++) await store.session("a/s").fork(`a/s${copy}`, { at: 0 });
    const first = (await server.call("/sessions")).body;
    const second = (await server.call(`/sessions?cursor=${encodeURIComponent(first.cursor)}`)).body;
    expect(new Set([...first.sessions, ...second.sessions].map(({ id }) => id)).size).toBe(51);
    expect(second.cursor).toBeUndefined();
  });

  test("bad input is refused by name, and stores nothing", async () => {
    const store = newStore();
    const server = await instance(store);
    const post = (body, init) => server.call("/sessions/s/messages", { method: "POST", body, ...init });
    for (const [body, problem] of [
      ["", /not valid JSON/],
      ['{"text":', /not valid JSON/],
      ["null", /expected object/],
      ['{"text":3}', /body.text/],
      ['{"text":" \\n"}', /body.text/],
      ['{"text":"Hi","model":"x"}', /"model"/],
    ]) {
      expect(await post(body)).toEqual(refusal(400, "invalid", problem));
    }
    expect(await server.say("s", "Hi", "k".repeat(201))).toEqual(refusal(400, "invalid", /Idempotency-Key/));
    expect(await server.call("/sessions?cursor=x")).toEqual(refusal(400, "invalid", /cursor/));
    expect(await server.call("/nothing")).toEqual(refusal(404, "not_found"));

    const large = JSON.stringify({ text: "x".repeat(70_000) });
    const chunked = (text) => post(new Blob([text]).stream(), { duplex: "half" });
    expect(await post(large)).toEqual(refusal(413, "too_large"));
    expect(await chunked(large)).toEqual(refusal(413, "too_large"));
    expect((await store.list()).sessions).toEqual([]);
    expect((await chunked('{"text":"Hi"}')).status).toBe(202);
  });

  test("errors, thinking and the system prompt stay on the server", async () => {
    const store = newStore();
    const publish = { name: "publish", input: { title: "T", body: "B" } };
    const content = [
      { type: "thinking", thinking: "private thought" },
      { type: "tool_use", ...publish },
    ];
    const script = [{ content }, httpError(400, { message: "private API" })];
    const server = await instance(store, { script, deliver: () => Promise.reject(new Error("private mail host")) });
    await server.decide("s", await paused(server), { allow: true });
    await server.reaches("s", "failed");
    const log = JSON.stringify(await store.session("a/s").read());
    const shown = JSON.stringify(await server.history("s"));
    for (const secret of ["private thought", "private API", "private mail host", "You research"]) {
      expect([log.includes(secret), shown.includes(secret)]).toEqual([true, false]);
    }
    await eventually(() => expect(server.errors).toMatchObject([{ code: "rejected" }]));
  });
});

test("a question is answered once, on any instance", async () => {
  const store = memoryStore();
  const first = await instance(store, {
    script: [calls({ name: "ask", id: "q", input: { question: "Which year?" } })],
  });
  const second = await instance(store, { script: ["In 2024, ice."] });
  await first.say("s", "Why the delays?");
  expect((await first.reaches("s", "paused")).pending).toMatchObject([{ callId: "q", needs: "answer" }]);
  expect(await first.history("s")).toContainEqual(
    expect.objectContaining({ type: "answer_requested", input: { question: "Which year?" } }),
  );

  const answer = (callId, text) => second.post(`/sessions/s/answers/${callId}`, { text });
  expect((await second.decide("s", "q", { allow: true })).status).toBe(404);
  expect((await answer("other", "2024")).status).toBe(404);
  expect((await answer("q", 2024)).status).toBe(400);
  expect(await answer("q", "2024")).toMatchObject({ status: 202, body: { type: "tool_finished", content: "2024" } });
  await second.reaches("s", "done");
  expect((await answer("q", "2024")).status).toBe(200);
  expect((await answer("q", "2025")).status).toBe(409);
  expect(second.api.requests).toHaveLength(1);
});

// The folders whose names start with "v1" stand for what users have stored. Never write them again: a new entry type or
// field gets a new folder whose name starts so too, and a new format gets a folder of its own.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createStore } from "fuseloop";
import { fileStore } from "fuseloop/node";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { file, resultOf } from "../compactor/support.js";
import { blocks, calls, start, tempFolder } from "../support.js";
import { cacheAgent, callsAgent, extendedAgent, lastingAgent, storedAgent } from "./stored-agent.js";
import { resume } from "./support.js";

const read = (...path) => readFileSync(join(import.meta.dirname, ...path), "utf8");

function copyOfStore(sample) {
  const folder = tempFolder();
  cpSync(join(import.meta.dirname, sample, "store"), folder, { recursive: true });
  return fileStore(folder);
}

/** Read as plain lines, because `session.read()` leaves the saved folds out. */
const entriesIn = (folder) =>
  readdirSync(join(import.meta.dirname, folder, "store"))
    .filter((name) => name.endsWith(".jsonl"))
    .flatMap((name) => read(folder, "store", name).trim().split("\n"))
    .map((line) => JSON.parse(line));

test("every entry type, and every optional field, has a frozen sample", () => {
  const frozen = readdirSync(import.meta.dirname)
    .filter((name) => name.startsWith("v1"))
    .flatMap(entriesIn);
  const declarations = read("../../src/log/entries.ts").split(/^(?=export |interface )/m);
  const wanted = declarations.flatMap((source) => {
    const type = /^ {2}type: "(\w+)";/m.exec(source)?.[1];
    const fields = [...source.matchAll(/^ {2}(\w+)\?:/gm)].map(([, field]) => field);
    return [...(type ? ["type"] : []), ...fields].map((field) => ({ type, field }));
  });
  const hasSample = ({ type, field }) => frozen.some((entry) => (!type || entry.type === type) && field in entry);

  expect(wanted.filter((one) => !hasSample(one))).toEqual([]);
  // This fails if the patterns above stop finding the types.
  expect(new Set(wanted.flatMap(({ type }) => type ?? []))).toEqual(new Set(frozen.map(({ type }) => type)));
});

describe("the sample in v1", () => {
  const ID = "acme/Ticket 42 ✓";

  test("a store of version 1 lists its session, and reads every type of entry", async () => {
    const store = copyOfStore("v1");
    const { sessions } = await store.list({ prefix: "acme/" });
    expect(sessions).toMatchObject([{ id: ID, title: "A refund", tags: ["billing"], status: "paused" }]);
    expect(new Set((await store.session(ID).read()).map(({ type }) => type)).size).toBe(14);
  });

  test("its pause resumes with exactly the messages that version 1 would have sent", async () => {
    const options = { ...storedAgent(), approvals: { refund_2: true } };
    const script = [calls({ name: "recall", input: { id: "look_1", offset: 800 } }), "Done."];
    const { api, result } = await resume(copyOfStore("v1").session(ID), script, options);
    const unmarked = JSON.stringify(api.requests[0].messages, (key, value) =>
      key === "cache_control" ? undefined : value,
    );

    expect(JSON.parse(unmarked)).toEqual(JSON.parse(read("v1/next-messages.json")));
    expect(options.tools[1].run.mock.calls.map(([input]) => input)).toEqual([{ cents: 500 }]);
    expect(blocks(result, "tool_result").at(-1).content).toContain(file(1, 900).slice(800));
  });

  test("its first request, retried, gives the stored result", async () => {
    const session = copyOfStore("v1").session(ID);
    const { run } = start([], { ...storedAgent(), session, promptId: "first" });
    expect(await run).toMatchObject({ status: "done", text: "It can be refunded.", turns: 2 });
  });
});

describe("the sample in v1-additions", () => {
  const ID = "ticket-43";

  test("the session reads whole, and shows its pause", async () => {
    const session = copyOfStore("v1-additions").session(ID);
    expect(await session.read()).toEqual(
      entriesIn("v1-additions").map(({ savedFold, savedFoldAt, ...entry }) => entry),
    );
    expect(await session.info()).toMatchObject({ status: "paused", pending: [{ callId: "ask_1", needs: "answer" }] });
  });

  /** A run finds the saved fold through the newest entry, which this store does not give. */
  const withoutSavedFold = ({ backend }) => createStore({ ...backend, get: async () => undefined });

  test.each([
    ["its saved fold", (store) => store],
    ["its first entry", withoutSavedFold],
  ])("from %s, it goes on with the same messages, state, approvals and results", async (_from, view) => {
    const recall = (of) => ({ name: "recall", id: `again_${of}`, input: { id: of, offset: 800 } });
    const refund = { name: "refund", input: { cents: 2500 } };
    const script = [calls(recall("report_1"), recall("look_0"), recall("refund_0"), refund), "Done."];
    const options = { ...extendedAgent(), answers: { ask_1: "One more refund." } };
    const { api, result } = await resume(view(copyOfStore("v1-additions")).session(ID), script, options);
    const unmarked = JSON.stringify(api.requests[0].messages, (key, value) =>
      key === "cache_control" ? undefined : value,
    );

    expect(JSON.parse(unmarked)).toEqual(JSON.parse(read("v1-additions/next-messages.json")));
    // The approval of this refund was remembered, and the refund of one cent was rewound.
    expect([result.status, result.state]).toEqual(["done", { refunded: 5000, denials: 1 }]);
    expect(resultOf(result, "again_report_1")).toContain(file(2, 900).slice(800));
    for (const gone of ["look_0", "refund_0"])
      expect(resultOf(result, `again_${gone}`)).toContain("No result with the id");
  });

  test("a request from before its saved fold, retried, gives the stored result", async () => {
    const { run } = start([], {
      ...extendedAgent(),
      session: copyOfStore("v1-additions").session(ID),
      promptId: "report",
    });
    expect(await run).toMatchObject({ status: "done", fromLog: true });
  });
});

describe("the sample in v1-calls", () => {
  const ID = "ticket-44";

  test.each([
    ["its saved fold", (store) => store],
    ["its first entry", ({ backend }) => createStore({ ...backend, get: async () => undefined })],
  ])("from %s, it goes on with the same messages and state, and knows the input that ran", async (_from, view) => {
    const session = view(copyOfStore("v1-calls")).session(ID);
    const { api, result } = await resume(session, ["Done."], { ...callsAgent(), answers: { ask_0: "Yes." } });
    const unmarked = JSON.stringify(api.requests[0].messages, (key, value) =>
      key === "cache_control" ? undefined : value,
    );
    expect(JSON.parse(unmarked)).toEqual(JSON.parse(read("v1-calls/next-messages.json")));
    expect([result.status, result.state]).toEqual(["done", { denials: 1 }]);

    const compactor = { compact: () => ({ messages: [] }) };
    const compacted = await resume(session, [], { ...callsAgent(), compactor, compact: true });
    expect(blocks(compacted.result, "text").at(0).text).toContain(
      JSON.stringify({ tool: "refund", id: "refund_0", ok: true, input: '{"cents":4321}' }),
    );
  });
});

test("the sample in v1-cache reads whole, and goes on with the same messages and the one-hour cache", async () => {
  const entries = entriesIn("v1-cache");
  // After two hours only the log, and no pause, can be the reason for that lifetime.
  vi.setSystemTime(entries.at(-1).at + 2 * 3_600_000);
  onTestFinished(() => vi.useRealTimers());
  const session = copyOfStore("v1-cache").session("ticket-45");
  expect(await session.read()).toEqual(entries);

  const { api, result } = await resume(session, ["Done."], { ...cacheAgent(), prompt: "Go on." });
  const { messages } = api.requests[0];
  const unmarked = JSON.stringify(messages, (key, value) => (key === "cache_control" ? undefined : value));
  expect(JSON.parse(unmarked)).toEqual(JSON.parse(read("v1-cache/next-messages.json")));
  expect([result.status, messages.at(-1).content.at(-1).cache_control.ttl]).toEqual(["done", "1h"]);
});

test("the sample in v1-lasting still has its kept call, which runs once it is approved", async () => {
  const session = copyOfStore("v1-lasting").session("ticket-46");
  expect(await session.info()).toMatchObject({ status: "paused", pending: [{ callId: "refund_0" }] });
  const agent = lastingAgent();
  const { result } = await resume(session, ["Done."], { ...agent, approvals: { refund_0: true } });
  expect(agent.tools[0].run.mock.calls.map(([input]) => input)).toEqual([{ cents: 100 }]);
  expect([result.status, blocks(result, "text").at(-2).text]).toEqual(["done", expect.stringContaining("Refunded.")]);
});

test("the sample in v1-shaped, whose request a hook had shaped, reads whole and goes on", async () => {
  const session = copyOfStore("v1-shaped").session("ticket-47");
  expect(await session.read()).toEqual(entriesIn("v1-shaped"));
  expect((await session.read()).at(-2).sent.isShaped).toBe(true);
  const { api } = await resume(session, ["Done."], { ...cacheAgent(), prompt: "Go on." });
  expect(
    blocks(api.requests[0], "text")
      .slice(0, 3)
      .map(({ text }) => text),
  ).toEqual(["Hi.", "Hello.", "Go on."]);
});

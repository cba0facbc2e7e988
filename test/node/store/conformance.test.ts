import { AgentError, createStore, memoryStore } from "fuseloop";
import { storeConformance } from "fuseloop/testing";
import stableStringify from "fast-json-stable-stringify";
import { describe, expect, test } from "vitest";
import { tempStore } from "./support.js";

describe.each([
  ["memoryStore", memoryStore],
  ["fileStore", async () => tempStore().store],
])("%s", (_, makeStore) => {
  test.each(storeConformance(makeStore).map(({ name, run }) => [name, run]))("%s", async (_, run) => {
    await expect(run()).resolves.toBeUndefined();
  });
});

test("the checks can share one store, all at once, and leave it as it was", async () => {
  const { store, write } = tempStore();
  const { session } = await write("mine");
  await Promise.all(storeConformance(() => store).map(({ run }) => run()));
  expect(await store.list()).toEqual({ sessions: [await session.info()] });
});

// Each fault takes a sound backend, and returns the methods to put in place of its own.
const onWriter = (change) => (sound) => ({
  async open(id) {
    const writer = await sound.open(id);
    return { ...writer, ...change(writer, sound, id) };
  },
});
const onJson = (change) =>
  onWriter((writer) => ({ append: (entries) => writer.append(JSON.parse(change(JSON.stringify(entries)))) }));
const onIds = (change) => (sound) =>
  Object.fromEntries(
    ["open", "read", "get", "update", "delete"].map((name) => [
      name,
      (id, ...rest) => sound[name](change(id), ...rest),
    ]),
  );
const onQuery = (change) => (sound) => ({ list: (query) => sound.list({ ...query, ...change(query) }) });
const likePrefix = (sound) => ({
  list: async (query) =>
    (await sound.list({ ...query, prefix: "" })).filter(({ id }) => id.startsWith(query.prefix.replace(/%$/, ""))),
});
const renumbering = onWriter((writer, sound, id) => ({
  append: (entries) => writer.append(entries.map((entry, n) => ({ ...entry, seq: [...sound.read(id, 0)].length + n }))),
}));
const appendingOnClose = onWriter((writer) => {
  const waiting = [];
  return {
    append: async (entries) => void waiting.push(...entries),
    close: () => (waiting.length > 0 ? writer.append(waiting.splice(0)) : Promise.resolve()).finally(writer.close),
  };
});
const rewritingLabels = (sound) => ({
  async update(id, change) {
    const { title, tags } = await sound.get(id);
    await sound.update(id, { title, tags, ...change });
  },
});
const refusingLabelsWhileLive = (sound) => ({
  update: (id, change) => sound.open(id).then((writer) => sound.update(id, change).finally(writer.close)),
});
const keepingLateLabels = (sound, late = new Map()) => ({
  update: async (id, change) => ((await sound.get(id)) ? sound.update(id, change) : late.set(id, change)),
  get: (id) => sound.get(id).then((session) => session && { ...session, ...late.get(id) }),
});
const keepingStops = (sound, asked = new Set()) => ({
  requestStop: (id) => (asked.add(id), sound.requestStop(id)),
  watchStop: (id, onStop) => (asked.has(id) && onStop(), sound.watchStop(id, onStop)),
});

test.each([
  ["has no lock", "a second writer", (sound) => ({ open: (id) => sound.open(id).catch(() => ({ close() {} })) })],
  [
    "is busy under another code",
    "race",
    (sound) => ({ open: (id) => sound.open(id).catch(() => Promise.reject(new AgentError("store", "Locked."))) }),
  ],
  ["ignores seq", "wrong seq", renumbering],
  [
    "appends after closing",
    "a closed writer",
    onWriter((writer, sound, id) => ({
      append: (entries) => writer.append(entries).catch(async () => (await sound.open(id)).append(entries)),
    })),
  ],
  ["writes only on closing", "a reader sees", appendingOnClose],
  ["sorts keys", "exactly, key order", onJson((json) => stableStringify(JSON.parse(json)))],
  ["drops NUL", "exactly, key order", onJson((json) => json.replaceAll("a\\u0000", "a"))],
  ["mends lone surrogates", "exactly, key order", onJson((json) => json.replaceAll("\\ud800", "\ufffd"))],
  ["clips long text", "megabytes", onJson((json) => json.replace(/(\u20ac[^"]{65535})[^"]+/, "$1"))],
  ["ignores the case of ids", "any string", onIds((id) => id.toLowerCase())],
  ["cuts ids at NUL", "any string", onIds((id) => id.split("\0")[0])],
  ["cuts long ids", "any string", onIds((id) => id.slice(0, 2000))],
  ["keeps ids as UTF-8", "any string", onIds((id) => id.toWellFormed())],
  ["has no empty id", "empty string", onIds((id) => id || "default")],
  ["ignores the offset", "any offset", (sound) => ({ read: (id) => sound.read(id, 0) })],
  ["reads one batch only", "any offset", (sound) => ({ read: (...args) => [...sound.read(...args)].slice(0, 1000) })],
  ["lists oldest first", "ordered", (sound) => ({ list: async (query) => (await sound.list(query)).reverse() })],
  ["ignores the cursor", "pages", onQuery(() => ({ after: undefined }))],
  ["pages by time alone", "pages", onQuery(({ after }) => ({ after: after && { ...after, id: "\uffff" } }))],
  ["takes % as a wildcard", "prefix", likePrefix],
  ["takes an empty tag for none", "a tag matches", onQuery(({ tag }) => ({ tag: tag || undefined }))],
  ["resets the tags with the title", "set at once", rewritingLabels],
  ["needs the lock for labels", "labels change", refusingLabelsWhileLive],
  ["labels a deleted session", "after a delete", keepingLateLabels],
  ["reports no appends", "watch, if", () => ({ watch: () => () => {} })],
  ["cannot end a watch", "watch, if", (sound) => ({ watch: (...args) => (sound.watch(...args), () => {}) })],
  ["takes any session for live", "from open to close", (sound) => ({ isLive: async (id) => !!(await sound.get(id)) })],
  [
    "asks by opening",
    "never makes an open fail",
    (sound) => ({ isLive: (id) => sound.open(id).then((writer) => writer.close()) }),
  ],
  ["stops every writer", "writer alone", () => ({ watchStop: (_id, onStop) => (onStop(), () => {}) })],
  ["keeps a stop", "later writer", keepingStops],
  ["does not delete", "delete removes", () => ({ delete: async () => {} })],
  ["loses a tool's result", "paused run", onJson((json) => json.replace('"tool_finished"', '"tool_started"'))],
])('a backend that %s fails the check on "%s"', async (_, words, fault) => {
  const { backend } = memoryStore();
  const checks = storeConformance(() => createStore({ ...backend, ...fault(backend) }));
  const { run } = checks.find(({ name }) => name.includes(words));
  await expect(run()).rejects.toMatchObject({ name: expect.stringMatching(/^(Assertion|Agent)Error$/) });
});

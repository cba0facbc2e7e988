import { createStore, memoryStore } from "fuseloop";
import { expect, test } from "vitest";
import { entry } from "../../src/testing/stores/probe.js";

const LARGE = Array.from({ length: 10 }, (_, seq) => entry(seq, "x".repeat(1_500_000)));

/** A large session, on a store that shows each batch of a fork to `onAppend` first. */
async function largeSession(onAppend) {
  const { backend } = memoryStore();
  const first = await backend.open("a");
  await first.append(LARGE).finally(first.close);
  async function open(id) {
    const writer = await backend.open(id);
    return { ...writer, append: async (batch) => (await onAppend(batch, backend), writer.append(batch)) };
  }
  const store = createStore({ ...backend, open });
  return { store, session: store.session("a") };
}

test("a large session is forked in batches", async () => {
  const sizes = [];
  const { session } = await largeSession((batch) => sizes.push(batch.length));
  expect(await (await session.fork("b")).read()).toEqual(LARGE);
  expect(sizes).toEqual([1, 3, 3, 1, 1, 1]);
});

test("a fork that fails halfway leaves nothing", async () => {
  const { store, session } = await largeSession(([{ seq }]) => seq > 5 && Promise.reject(new Error("Disk full.")));
  await expect(session.fork("b")).rejects.toMatchObject({ code: "store", message: expect.stringMatching("Disk full") });
  expect((await store.list()).sessions.map(({ id }) => id)).toEqual(["a"]);
  expect(await (await session.fork("b", { at: 0 })).read()).toHaveLength(1);
});

// Store checks for deleting, forking and resuming sessions.
import assert from "node:assert/strict";
import { runAgent } from "../../run-agent.js";
import { createStore } from "../../sessions/store.js";
import { tool } from "../../tools/tool.js";
import { fakeApi } from "../fake/fake-api.js";
import { entries, entry, EPOCH, type Checks } from "./probe.js";
import { BUSY } from "./writing.js";

export const lifecycleChecks: Checks = {
  async "delete removes one session's entries and labels, and frees its id"(probe) {
    const session = await probe.write(probe.session("a"), entries(3));
    const neighbour = await probe.write(probe.session("a/b"), entries(1));
    await session.update({ title: "Old", tags: ["old"] });
    await session.delete();
    assert.deepEqual([await session.read(), await session.info(), await probe.list()], [[], undefined, ["a/b"]]);
    assert.deepEqual(await neighbour.read(), entries(1));
    await session.delete();
    await probe.write(session, entries(1));
    assert.deepEqual(await session.info(), { id: session.id, tags: [], updatedAt: EPOCH, status: "unfinished" });
  },

  async "delete is busy while a writer is live"(probe) {
    const session = await probe.write(probe.session(), entries(1));
    const writer = await probe.open(session);
    await assert.rejects(session.delete(), BUSY);
    await writer.append([entry(1)]);
    assert.deepEqual(await session.read(), entries(2));
  },

  async "a label that comes after a delete leaves nothing behind"(probe) {
    const session = await probe.write(probe.session(), entries(1));
    await session.delete();
    await probe.store.backend.update(session.id, { title: "Late" });
    assert.deepEqual([await session.info(), await probe.list()], [undefined, []]);
    await probe.write(session, entries(1));
    assert.equal((await session.info())?.title, undefined);
  },

  async "a fork of a live session has its entries and labels, and goes its own way"(probe) {
    const session = probe.session();
    const writer = await probe.open(session);
    await writer.append(entries(4));
    await session.update({ title: "Title", tags: ["tag"] });
    const fork = await session.fork(probe.session("fork").id, { at: 1 });
    await probe.write(fork, [entry(2, "Another way.")]);
    await assert.rejects(session.fork(fork.id), { code: "misuse" });
    assert.deepEqual(await session.read(), entries(4));
    await writer.close();
    await session.delete();
    assert.deepEqual(await fork.read(), [...entries(2), entry(2, "Another way.")]);
    const info = await fork.info();
    assert.deepEqual([info?.title, info?.tags], ["Title", ["tag"]]);
  },

  async "a fork that is cut off leaves no session, and its id is free"(probe) {
    const { backend } = probe.store;
    const [session, copy] = [await probe.write(probe.session(), entries(5)), probe.session("copy")];
    await session.update({ title: "Title", tags: ["tag"] });
    for (let cut = 0, isCut = true; isCut; cut++) {
      let writes = 0;
      // As after a kill, nothing more is stored, and nothing is cleaned up.
      const unlessDead = (write: () => Promise<void>): Promise<void> =>
        writes++ < cut ? write() : Promise.reject(new Error("Cut off."));
      const dying = createStore({
        read: (id, from) => backend.read(id, from),
        get: (id) => backend.get(id),
        list: (query, skip) => backend.list(query, skip),
        update: (id, labels) => unlessDead(() => backend.update(id, labels)),
        delete: (id) => unlessDead(() => backend.delete(id)),
        async open(id) {
          const writer = await backend.open(id);
          return { append: (batch) => unlessDead(() => writer.append(batch)), close: () => writer.close() };
        },
      });
      const tryFork = (): Promise<boolean> =>
        dying
          .session(session.id)
          .fork(copy.id)
          .then(
            () => false,
            () => true,
          );
      if ((isCut = await tryFork())) {
        const seen = [
          await copy.info(),
          await copy.read(),
          await copy.read({ from: 1 }),
          await probe.list({ limit: 1 }),
        ];
        assert.deepEqual(seen, [undefined, [], [], ["session"]]);
        const { client } = fakeApi(["Hello."]);
        const { messages } = await runAgent({ model: "claude-sonnet-5-6", client, session: copy, prompt: "Hi." });
        assert.equal(messages.length, 2);
        await copy.delete();
        writes = 0;
        await tryFork();
        await session.fork(copy.id);
      }
      assert.deepEqual(
        [await copy.read(), await copy.info()],
        [entries(5), { ...(await session.info()), id: copy.id }],
      );
      await copy.delete();
    }
  },

  async "a paused run resumes, and its tool runs once"(probe) {
    let runs = 0;
    const run = (): string => `Paid ${++runs}.`;
    const pay = tool({ name: "pay", description: "Pays.", input: { type: "object" }, needsApproval: true, run });
    const api = fakeApi([{ calls: [{ name: "pay", id: "toolu_pay" }] }, "Done."]);
    const agent = { model: "claude-sonnet-5-6", client: api.client, tools: [pay], session: probe.session() };
    await runAgent({ ...agent, prompt: "Pay." });
    assert.deepEqual([(await agent.session.info())?.status, runs], ["paused", 0]);
    for (let click = 0; click < 2; click++) {
      const result = await runAgent({ ...agent, approvals: { toolu_pay: true } });
      assert.deepEqual([result.status, result.text, runs], ["done", "Done.", 1]);
    }
    const results = (await agent.session.read()).filter((stored) => stored.type === "tool_finished");
    assert.deepEqual(
      results.map(({ outcome }) => outcome),
      ["ok"],
    );
    assert.deepEqual([(await agent.session.info())?.status, api.rejections], ["done", []]);
  },
};

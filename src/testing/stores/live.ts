// Store checks for a backend's optional methods. Each has nothing to check where its method is left out.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { entries, entry, EPOCH, type Checks } from "./probe.js";

/** Far more than a store should need, so that a busy machine fails no check. */
const PATIENCE_MS = 5000;
/** How long a callback that must not come is waited for. */
const QUIET_MS = 600;

async function eventually(isTrue: () => boolean, problem: string): Promise<void> {
  for (let waited = 0; !isTrue(); waited += 10) {
    assert.ok(waited < PATIENCE_MS, problem);
    await sleep(10);
  }
}

export const liveChecks: Checks = {
  async "a follower starts over when its session is deleted and begun again"(probe) {
    const session = probe.session();
    const following = session.follow({ signal: AbortSignal.timeout(3 * PATIENCE_MS) });
    try {
      // The new log is longer, as long, and shorter.
      for (const [life, length] of [2, 3, 3, 1].entries()) {
        const log = Array.from({ length }, (_, seq) => entry(seq, `Life ${life}.`, EPOCH + life));
        await session.delete();
        await probe.write(session, log);
        for (const expected of log) assert.deepEqual((await following.next()).value, expected);
      }
    } finally {
      await following.return();
    }
  },

  async "watch, if there is one, reports each append until it is ended"(probe) {
    const { backend } = probe.store;
    if (!backend.watch) return;
    const session = probe.session();
    const calls = { kept: 0, ended: 0 };
    probe.atEnd(backend.watch(session.id, () => calls.kept++));
    backend.watch(session.id, () => calls.ended++)();
    const writer = await probe.open(session);
    for (const added of entries(2)) {
      // A store may call back with no news, as when it first looks. That must not pass for the report.
      await sleep(QUIET_MS / 2);
      calls.kept = 0;
      await writer.append([added]);
      await eventually(() => calls.kept > 0, `entry ${added.seq} was not reported`);
    }
    assert.equal(calls.ended, 0, "a watch that had ended was called");
  },

  async "isLive, if there is one, is true from open to close"(probe) {
    const { backend } = probe.store;
    if (!backend.isLive) return;
    const [session, other] = [probe.session(), probe.session("other")];
    assert.equal(await backend.isLive(session.id), false);
    const writer = await probe.open(session);
    assert.deepEqual([await backend.isLive(session.id), await backend.isLive(other.id)], [true, false]);
    await writer.append([entry(0)]);
    await writer.close();
    assert.deepEqual(await Promise.all([1, 2, 3].map(() => backend.isLive!(session.id))), [false, false, false]);
  },

  async "isLive, if there is one, never makes an open fail"(probe) {
    const { backend } = probe.store;
    if (!backend.isLive) return;
    const session = probe.session();
    for (const added of entries(20)) {
      const asking = Promise.allSettled([1, 2, 3].map(() => backend.isLive!(session.id)));
      await probe.write(session, [added]).finally(() => asking);
    }
    assert.deepEqual(await session.read(), entries(20));
  },

  async "requestStop, if there is one, reaches that session's writer alone"(probe) {
    const { backend } = probe.store;
    if (!backend.requestStop) return;
    const stopped = new Set<string>();
    for (const name of ["a", "b"]) {
      await probe.open(probe.session(name));
      probe.atEnd(backend.watchStop!(probe.session(name).id, () => stopped.add(name)));
    }
    assert.equal(await backend.requestStop(probe.session("a").id), true);
    await eventually(() => stopped.has("a"), "the writer did not hear of the stop");
    assert.deepEqual([[...stopped], await probe.list()], [["a"], []]);
  },

  async "requestStop, if there is one, is not kept for a later writer"(probe) {
    const { backend } = probe.store;
    if (!backend.requestStop) return;
    const session = probe.session();
    const first = await probe.open(session);
    await first.append([entry(0)]);
    await backend.requestStop(session.id);
    await first.close();
    assert.equal(await backend.requestStop(session.id), false);

    let isStopped = false;
    await probe.open(session);
    probe.atEnd(backend.watchStop!(session.id, () => (isStopped = true)));
    await sleep(QUIET_MS);
    assert.equal(isStopped, false, "a writer heard a stop that came before it");
    assert.deepEqual(await session.read(), entries(1));
  },
};

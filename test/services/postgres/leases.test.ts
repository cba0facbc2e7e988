import { expect, test, vi } from "vitest";
import { entries, entry } from "../../../src/testing/stores/probe.js";
import { calls, finish, gate, never, spyTool, start } from "../../support.js";
import { until, untilTrue, usePostgres } from "./support.js";

const database = usePostgres();
const BUSY = { code: "busy" };
/** Long enough that a renewal which a busy disk holds up for two seconds is still in time. */
const LEASE_MS = 4000;
const range = (length) => Array.from({ length }, (_, n) => n);

test("an idle writer keeps its session for several leases, while rivals keep asking", async () => {
  const db = database();
  const session = db.store({ leaseMs: LEASE_MS }).session("s");
  const writer = await session.open();
  const rival = db.store().session("s");
  const state = { isOver: false };
  const asking = range(4).map(async () => {
    while (!state.isOver) await expect(rival.open()).rejects.toMatchObject(BUSY);
  });
  await Promise.all([...asking, db.pass(3 * LEASE_MS).then(() => (state.isOver = true))]);
  await writer.append(entries(1));
  await writer.close();
});

test("a locked row holds up neither the other sessions' leases and appends, nor a rival's answer", async () => {
  const db = database();
  const store = db.store({ leaseMs: LEASE_MS });
  const writers = await Promise.all(range(20).map((n) => store.session(`${n}`).open()));
  const patient = await db.store({ leaseMs: 600_000 }).session("patient").open();
  const locker = db.pool({ max: 1 });
  await locker.query(`BEGIN; SELECT FROM ${db.schema}.sessions WHERE id IN ('0', 'patient') FOR UPDATE`);
  await db.pass(2 * LEASE_MS);

  const rival = db.store();
  for (const id of [...range(20).slice(1), "patient"])
    await expect(rival.session(`${id}`).open()).rejects.toMatchObject(BUSY);
  await Promise.all(writers.slice(1).map((writer) => writer.append(entries(1))));
  await locker.query("COMMIT");
  await Promise.all([...writers, patient].map((writer) => writer.close()));
});

test("a renewal that is never answered does not stop the next", async () => {
  const db = database();
  const pool = db.pool();
  const query = vi.fn((text, values) => pool.query(text, values));
  const writer = await db.store({ leaseMs: LEASE_MS }, { query }).session("s").open();
  query.mockImplementationOnce(never);
  await db.pass(2 * LEASE_MS);
  await expect(db.store().session("s").open()).rejects.toMatchObject(BUSY);
  await writer.close();
});

test("instances that renew, append and take each other's sessions meet no deadlock and lose no entry", async () => {
  const db = database();
  const errors = [];
  const stores = range(3).map(() => {
    const pool = db.pool({ max: 5 });
    const query = (text, values) =>
      pool.query(text, values).catch((error) => (errors.push(error), Promise.reject(error)));
    return db.store({ leaseMs: 100 }, { query });
  });
  await db.store().list();
  const acknowledged = range(12).map(() => []);
  const refusals = new Set();

  async function write(store, n, name) {
    const session = store.session(`${n}`);
    const writer = await session.open();
    try {
      const { length } = await session.read();
      for (const seq of [length, length + 1, length + 2]) {
        const added = entry(seq, name);
        await writer.append([added]);
        acknowledged[n].push(added);
        // As if this instance had stalled, so that the session changes hands while both renew it.
        await db.sql(`UPDATE ${db.schema}.sessions SET lease_until = now() WHERE id = $1`, [`${n}`]);
      }
    } finally {
      await writer.close();
    }
  }
  const work = stores.flatMap((store, instance) =>
    range(12).map(async (n) => {
      while (acknowledged[n].length < 60) await write(store, n, `${instance}`).catch((e) => refusals.add(e.message));
    }),
  );
  await Promise.all(work);

  expect(errors).toEqual([]);
  expect([...refusals]).toContainEqual(expect.stringContaining("taken over"));
  for (const [n, added] of acknowledged.entries()) {
    const log = await stores[0].session(`${n}`).read();
    expect(added.map(({ seq }) => log[seq])).toEqual(added);
  }
});

test("50 runs share a pool of one, and hold no connection while their tools wait", async () => {
  const db = database();
  const pool = db.pool({ max: 1 });
  const store = db.store({}, pool);
  const { open, opened } = gate();
  const slow = spyTool("slow", {}, () => opened);
  const runs = range(50).map((n) => start([calls("slow"), "Done."], { session: store.session(`${n}`), tools: [slow] }));

  await until(() => expect(slow.run).toHaveBeenCalledTimes(50));
  await untilTrue(() => pool.idleCount === 1);
  expect(await db.sql("SELECT FROM pg_stat_activity WHERE state LIKE 'idle in%'")).toEqual([]);
  expect((await store.list()).sessions).toHaveLength(50);

  open("ok");
  const ends = await Promise.all(runs.map(finish));
  expect(ends.map(({ result }) => result.status)).toEqual(Array(50).fill("done"));
  expect(await db.sql(`SELECT FROM ${db.schema}.sessions WHERE writer IS NOT NULL`)).toEqual([]);
});

test("a store with no writer sends nothing, and renews again for the next", async () => {
  const db = database();
  const pool = db.pool();
  const session = db.store({ leaseMs: LEASE_MS }, pool).session("s");
  await (await session.open()).close();
  const query = vi.spyOn(pool, "query");
  await db.pass(LEASE_MS);
  expect(query).not.toHaveBeenCalled();
  expect(await db.sql(`SELECT FROM ${db.schema}.sessions`)).toEqual([]);

  const writer = await session.open();
  await db.pass(2 * LEASE_MS);
  await expect(session.open()).rejects.toMatchObject(BUSY);
  await writer.close();
});

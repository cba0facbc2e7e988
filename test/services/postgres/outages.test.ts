import { readFile, writeFile } from "node:fs/promises";
import { expect, test, vi } from "vitest";
import { entries, entry } from "../../../src/testing/stores/probe.js";
import { calls, finish, gate, ofType, outcomes, play, spyTool, start, wait } from "../../support.js";
import { appends, intercept, until, untilTrue, usePostgres } from "./support.js";

const database = usePostgres();
const PAY = [calls("pay"), "Done."];

test("a crash in mid-run is waited out, and every acknowledged entry is stored once", async () => {
  const db = database();
  const store = db.store();
  const paid = [];
  const halfway = gate();
  const pay = spyTool("pay", {}, (_, { context }) => {
    if (paid.push(context) === 100) halfway.open();
    return "Paid.";
  });
  const script = [...Array.from({ length: 10 }, (_, n) => calls({ name: "pay", input: { n } })), "Done."];
  const runs = Array.from({ length: 20 }, (_, n) =>
    finish(start(script, { session: store.session(`${n}`), context: n, tools: [pay] })),
  );
  await halfway.opened;
  await db.server.crash();
  expect(paid.length).toBeLessThan(200);
  await db.server.recover();

  for (const [n, { result, events }] of (await Promise.all(runs)).entries()) {
    expect([result.status, paid.filter((payer) => payer === n).length]).toEqual(["done", 10]);
    expect(await store.session(`${n}`).read()).toEqual(events.filter((event) => "seq" in event));
  }
});

test("a commit whose answer is lost in a crash is not stored twice, and its tool runs once", async () => {
  const db = database();
  const pool = db.pool();
  const reader = db.store().session("s");
  let recovered;
  const deaf = intercept(pool, "tool_started", async (text, values) => {
    const client = (await pool.connect()).on("error", () => {});
    client.connection.stream.pause();
    const answer = client.query(text, values);
    await untilTrue(async () => ofType(await reader.read(), "tool_started").length > 0);
    await db.server.crash();
    recovered = db.server.recover();
    client.connection.stream.destroy();
    return answer.finally(() => client.release(true));
  });
  const pay = spyTool("pay");
  const { result } = await play(PAY, { session: db.store({}, deaf).session("s"), tools: [pay] });
  await recovered;

  expect([result.status, pay.run.mock.calls.length]).toEqual(["done", 1]);
  expect(ofType(await reader.read(), "tool_started")).toHaveLength(1);
});

test("appends that time out in the client and still reach the table are stored once", async () => {
  const db = database();
  await db.store().list();
  const session = db.store({}, db.pool({ query_timeout: 3000 })).session("s");
  const writer = await session.open();
  const locker = db.pool({ max: 1 });
  await locker.query(`BEGIN; SELECT FROM ${db.schema}.sessions FOR UPDATE`);
  const appended = writer.append(entries(2));
  await untilTrue(async () => (await db.sql("SELECT FROM pg_locks WHERE NOT granted")).length >= 2);
  await locker.query("COMMIT");
  await appended;
  expect(await session.read()).toEqual(entries(2));
  await writer.close();
});

test("a live run's read and release wait out a crash, while a new run fails at once", async () => {
  const db = database();
  const store = db.store({ leaseMs: 600_000 });
  const [reading, closing] = [await store.session("reading").open(), await store.session("closing").open()];
  await Promise.all([reading.append(entries(1)), closing.append(entries(1))]);
  await db.server.crash();
  const waiting = Promise.allSettled([store.session("reading").read(), closing.close()]);
  const refusal = await store
    .session("new")
    .open()
    .catch((error) => error);
  await db.server.recover();

  expect(refusal).toMatchObject({ code: "store" });
  expect(await waiting).toEqual([entries(1), undefined].map((value) => ({ status: "fulfilled", value })));
  await (await store.session("closing").open()).close();
  await reading.close();
});

test("an outage longer than the lease ends the run with code store, and it resumes afterwards", async () => {
  const db = database();
  const session = db.store({ leaseMs: 1500 }).session("s");
  const tools = [spyTool("crash", {}, () => db.server.crash()), spyTool("pay")];
  const { error } = await play([calls("crash", "pay")], { session, tools });
  await db.server.recover();
  expect(error).toMatchObject({ code: "store", cause: { code: "ECONNREFUSED" } });

  await db.leasesLapse();
  const { result } = await play(["Done."], { session, tools, prompt: undefined });
  expect([result.status, outcomes(await session.read())]).toEqual(["done", ["unknown", "not_run"]]);
  expect(tools.map(({ run }) => run.mock.calls.length)).toEqual([1, 0]);
});

test("answers that stay later than half a lease end the run before its side effect", async () => {
  const db = database();
  const pool = db.pool();
  let isSlow = false;
  async function query(text, values) {
    isSlow ||= appends("tool_started", values);
    const answer = await pool.query(text, values);
    if (isSlow) await wait(800);
    return answer;
  }
  const pay = spyTool("pay");
  const { error } = await play(PAY, { session: db.store({ leaseMs: 1500 }, { query }).session("s"), tools: [pay] });
  expect(error).toMatchObject({ code: "store", message: expect.stringContaining("raise leaseMs") });
  expect(pay.run).not.toHaveBeenCalled();
});

test("a writer stops with code store if the database has lost its last entries, as after a failover", async () => {
  const db = database();
  const writer = await db.store().session("s").open();
  await writer.append(entries(3));
  await db.sql(`DELETE FROM ${db.schema}.entries WHERE seq = 2; UPDATE ${db.schema}.sessions SET length = 2`);
  await expect(writer.append([entry(3)])).rejects.toMatchObject({
    code: "store",
    message: 'Session "s" has 2 entries, and its writer expects 3.',
  });
  await writer.close();
});

/** Makes the next connection of `user` need a password that it does not have. */
async function lockOut(db, user, pool) {
  const [{ hba_file }] = await db.sql("SHOW hba_file");
  await writeFile(hba_file, `host all ${user} all scram-sha-256\n${await readFile(hba_file, "utf8")}`);
  await db.sql("SELECT pg_reload_conf()");
  await until(async () => {
    await db.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1", [user]);
    await expect(pool.query("SELECT")).rejects.toThrow(/password/);
  });
}

test.each([
  ["an ended pool", "right", (db, user, pool) => pool.end(), /after calling end/],
  ["a wrong password", "wrong", lockOut, /password authentication failed/],
  ["a missing password", "", lockOut, /client password must be/],
  ["a dropped table", "right", (db) => db.sql(`DROP TABLE ${db.schema}.entries`), /does not exist/],
])("%s in mid-run is not retried", async (_, password, spoil, message) => {
  const db = database();
  const user = db.schema;
  await db.sql(`CREATE ROLE ${user} LOGIN SUPERUSER PASSWORD 'right'`);
  const pool = db.pool({ user, password });
  const query = vi.spyOn(pool, "query");
  const pay = spyTool("pay", {}, () => spoil(db, user, pool));
  const { error } = await play(PAY, { session: db.store({}, pool).session("s"), tools: [pay] });

  expect(error).toMatchObject({ code: "store", message: expect.stringMatching(message) });
  expect(query.mock.calls.filter(([, values]) => appends("tool_finished", values))).toHaveLength(1);
});

test("an append commits durably on a connection that has switched that off", async () => {
  const db = database();
  const session = db.store({}, db.pool({ options: "-c synchronous_commit=off" })).session("s");
  const writer = await session.open();
  await db.sql(`CREATE FUNCTION ${db.schema}.check() RETURNS trigger LANGUAGE plpgsql AS
      $$ BEGIN ASSERT current_setting('synchronous_commit') = 'on'; RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON ${db.schema}.entries INITIALLY DEFERRED
      FOR EACH ROW EXECUTE FUNCTION ${db.schema}.check()`);
  await writer.append(entries(1)).finally(() => writer.close());
  expect(await session.read()).toEqual(entries(1));
});

test("a query that is never answered is sent again", async () => {
  const db = database();
  const silent = intercept(db.pool(), "tool_started", () => new Promise(() => {}));
  const pay = spyTool("pay");
  const { result } = await play(PAY, { session: db.store({ leaseMs: 2000 }, silent).session("s"), tools: [pay] });
  expect([result.status, pay.run.mock.calls.length]).toEqual(["done", 1]);
});

test("an abort does not wait for an outage to end", async () => {
  const db = database();
  const controller = new AbortController();
  const crash = spyTool("crash", {}, () =>
    db.server.crash().then(() => void setTimeout(() => controller.abort(), 300)),
  );
  const session = db.store({ leaseMs: 600_000 }).session("s");
  const { result } = await play([calls("crash"), "Done."], { session, tools: [crash], signal: controller.signal });
  await db.server.recover();
  expect([result.status, result.warnings.map(({ code }) => code)]).toEqual(["aborted", ["store_unresponsive"]]);
});

test("a store that is already in use starts no run on tables that a newer release has upgraded", async () => {
  const db = database();
  const store = db.store();
  await store.list();
  await db.sql(`INSERT INTO ${db.schema}.versions VALUES (99)`);
  await expect(store.session("s").open()).rejects.toMatchObject({ code: "corrupt" });
  expect(await db.sql(`SELECT FROM ${db.schema}.sessions`)).toEqual([]);
});

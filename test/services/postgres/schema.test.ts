import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { entries } from "../../../src/testing/stores/probe.js";
import { play, spyTool } from "../../support.js";
import { usePostgres } from "./support.js";

const database = usePostgres();

async function use(store, id = "s") {
  const session = store.session(id);
  const writer = await session.open();
  await writer.append(entries(2));
  await writer.close();
  await session.update({ title: "Title" });
  expect(await session.read()).toEqual(entries(2));
  await session.delete();
}

async function newRole(db) {
  await db.sql(`CREATE ROLE ${db.schema} LOGIN`);
  return db.store({}, db.pool({ user: db.schema }));
}

test("twelve instances set up one schema at once", { repeats: 4 }, async () => {
  const db = database();
  const pools = Array.from({ length: 12 }, () => db.pool({ max: 1 }));
  await Promise.all(pools.map((pool) => pool.query("SELECT")));
  await Promise.all(pools.map((pool, n) => use(db.store({}, pool), `${n}`)));
  expect(await db.sql(`SELECT version FROM ${db.schema}.versions`)).toEqual([{ version: 1 }]);
});

test("schemas are kept apart, whatever their names", async () => {
  const db = database();
  const stores = ["select", "Select", "9-to-5"].map((schema) => db.store({ schema }));
  const writers = await Promise.all(stores.map((store) => store.session("s").open()));
  for (const [n, writer] of writers.entries()) await writer.append(entries(n + 1)).finally(() => writer.close());
  for (const [n, store] of stores.entries()) expect(await store.session("s").read()).toEqual(entries(n + 1));
});

test("a newer schema version is refused by name", async () => {
  const db = database();
  await db.store().list();
  await db.sql(`INSERT INTO ${db.schema}.versions VALUES (99)`);
  await expect(db.store().session("s").open()).rejects.toMatchObject({
    code: "corrupt",
    message: `The tables in "${db.schema}" have version 99, and this release knows 1. Upgrade fuseloop.`,
  });
  expect(await db.sql(`SELECT FROM ${db.schema}.sessions`)).toEqual([]);
});

test("a role that may not create is told so, and works once an owner has set up the tables", async () => {
  const db = database();
  const store = await newRole(db);
  await expect(store.list()).rejects.toMatchObject({
    code: "store",
    message: expect.stringMatching(`tables in "${db.schema}" could not be set up: permission denied`),
  });

  await db.store().list();
  await db.sql(`GRANT USAGE ON SCHEMA ${db.schema} TO ${db.schema};
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ${db.schema} TO ${db.schema}`);
  await use(store);
});

test("a role that owns an empty schema needs no right on the database", async () => {
  const db = database();
  const store = await newRole(db);
  await db.sql(`CREATE SCHEMA AUTHORIZATION ${db.schema}`);
  await use(store);
  expect(await db.sql(`SELECT FROM ${db.schema}.versions`)).toHaveLength(1);
});

test("a table of the same name is left alone, and so is the rest of its schema", async () => {
  const db = database();
  await db.sql(`CREATE SCHEMA ${db.schema}; CREATE TABLE ${db.schema}.entries (mine text)`);
  await expect(db.store().list()).rejects.toThrow('could not be set up: relation "entries" already exists');
  const tables = await db.sql("SELECT tablename FROM pg_tables WHERE schemaname = $1", [db.schema]);
  expect(tables).toEqual([{ tablename: "entries" }]);
});

async function shape({ sql }, schema) {
  const rows = await sql(
    `SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, column_default, collation_name) AS line
     FROM information_schema.columns WHERE table_schema = $1
     UNION SELECT indexdef FROM pg_indexes WHERE schemaname = $1
     UNION SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = to_regnamespace($1)`,
    [schema],
  );
  return rows.map(({ line }) => line.replaceAll(`${schema}.`, "")).sort();
}

test("the tables and rows of version 1 open, end up like new ones, and their paused run resumes", async () => {
  const db = database();
  await db.sql(await readFile(join(import.meta.dirname, "version-1.sql"), "utf8"));
  const store = db.store({ schema: "version_1" });
  const id = "acme/\0\\\ud800é😀";
  expect((await store.list({ prefix: "acme/\0", tag: "a\\b" })).sessions).toMatchObject([
    { id, title: "Pay\0", tags: ["a\\b"], status: "paused", pending: [{ callId: "toolu_pay" }] },
  ]);

  const pay = spyTool("pay", { needsApproval: true });
  const resume = { session: store.session(id), tools: [pay], prompt: undefined, approvals: { toolu_pay: true } };
  expect((await play(["Paid."], resume)).result.status).toBe("done");
  expect(pay.run.mock.calls.map(([input]) => JSON.stringify(input))).toEqual(['{"to":"a\\u0000\\\\b","eur":5}']);

  await db.store().list();
  expect(await shape(db, "version_1")).toEqual(await shape(db, db.schema));
});

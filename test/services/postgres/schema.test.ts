import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { entries } from "../../../src/testing/stores/probe.js";
import { play, spyTool } from "../../support.js";
import { usePostgres } from "./support.js";

const database = usePostgres();
const VERSIONS = [{ version: 1 }, { version: 2 }];

/** Loads a frozen sample into a schema of this name. */
async function load(db, version, schema = db.schema) {
  const dump = await readFile(join(import.meta.dirname, `version-${version}.sql`), "utf8");
  await db.sql(dump.replaceAll(`version_${version}`, schema));
}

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
  expect(await db.sql(`SELECT version FROM ${db.schema}.versions ORDER BY 1`)).toEqual(VERSIONS);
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
    message: `The tables in "${db.schema}" have version 99, and this release knows 2. Upgrade fuseloop.`,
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
  expect(await db.sql(`SELECT FROM ${db.schema}.versions`)).toHaveLength(VERSIONS.length);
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

test.each([1, 2])(
  "the tables and rows of version %i open, end up like new ones, and their paused run resumes",
  async (version) => {
    const db = database();
    const schema = `version_${version}`;
    await load(db, version, schema);
    const store = db.store({ schema });
    const id = "acme/\0\\\ud800é😀";
    expect((await store.list({ prefix: "acme/\0", tag: "a\\b" })).sessions).toMatchObject([
      { id, title: "Pay\0", tags: ["a\\b"], status: "paused", pending: [{ callId: "toolu_pay" }] },
    ]);

    const pay = spyTool("pay", { needsApproval: true });
    const resume = { session: store.session(id), tools: [pay], prompt: undefined, approvals: { toolu_pay: true } };
    expect((await play(["Paid."], resume)).result.status).toBe("done");
    expect(pay.run.mock.calls.map(([input]) => JSON.stringify(input))).toEqual(['{"to":"a\\u0000\\\\b","eur":5}']);

    await db.store().list();
    expect(await shape(db, schema)).toEqual(await shape(db, db.schema));
  },
);

test("twelve instances upgrade version 1 at once", { repeats: 4 }, async () => {
  const db = database();
  await load(db, 1);
  const pools = Array.from({ length: 12 }, () => db.pool({ max: 1 }));
  await Promise.all(pools.map((pool) => pool.query("SELECT")));
  await Promise.all(pools.map((pool, n) => use(db.store({}, pool), `${n}`)));
  expect(await db.sql(`SELECT version FROM ${db.schema}.versions ORDER BY 1`)).toEqual(VERSIONS);
  expect(await db.sql(`SELECT FROM ${db.schema}.entries`)).toHaveLength(6);
});

test("the upgrade removes the rows that stood for stops, except one that a live writer has yet to find", async () => {
  const db = database();
  await load(db, 1);
  const table = `${db.schema}.sessions`;
  await db.sql(`
    INSERT INTO ${table} (key, id, writer, lease_until) VALUES
      (sha256('live'), 'live', gen_random_uuid(), now() + interval '1 hour'),
      (sha256('dead'), 'dead', gen_random_uuid(), now() - interval '1 hour');
    INSERT INTO ${table} (key, id, writer)
      SELECT key || '\\x00'::bytea, '', coalesce(writer, gen_random_uuid()) FROM ${table};
    INSERT INTO ${table} (key, id, writer) VALUES (sha256('deleted') || '\\x00'::bytea, '', gen_random_uuid())`);
  const rows = (where) =>
    db.sql(`SELECT key, id, length, title, tags, writer FROM ${table} WHERE ${where} ORDER BY key`);
  const kept = await rows("id <> '' OR key = sha256('live') || '\\x00'::bytea");
  expect([kept.length, (await rows("true")).length]).toEqual([4, 7]);

  expect((await db.store().list()).sessions).toHaveLength(1);
  expect(await rows("true")).toEqual(kept);
  expect(await db.sql(`SELECT FROM ${db.schema}.entries`)).toHaveLength(6);
});

test.each([
  ["opened a store", (db) => db.store().list()],
  [
    "applied the step by hand",
    (db) =>
      db.sql(
        `ALTER TABLE ${db.schema}.sessions ADD COLUMN stop_writer uuid; INSERT INTO ${db.schema}.versions VALUES (2)`,
      ),
  ],
])(
  "a role that may not upgrade is told what to do, and needs no new grant once the owner has %s",
  async (_, upgrade) => {
    const db = database();
    await load(db, 1);
    const store = await newRole(db);
    await db.sql(`GRANT USAGE ON SCHEMA ${db.schema} TO ${db.schema};
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ${db.schema} TO ${db.schema}`);
    await expect(store.list()).rejects.toThrow(
      /Version 2 .* could not be set up: .*postgresStore\(ownerPool\)\.list\(\)/,
    );
    expect(await db.sql(`SELECT version FROM ${db.schema}.versions`)).toEqual([{ version: 1 }]);

    await upgrade(db);
    await use(store);
    const writer = await store.session("s").open();
    expect(await store.backend.requestStop("s").finally(() => writer.close())).toBe(true);
  },
);

test("an upgrade gives way to a long reader, such as a backup, and the next query tries again", async () => {
  const db = database();
  await load(db, 1);
  const store = db.store();
  const backup = await db.pool().connect();
  try {
    await backup.query(`BEGIN; SELECT FROM ${db.schema}.sessions`);
    await expect(store.list()).rejects.toThrow(/Version 2 .* could not be set up: .*lock timeout/);
  } finally {
    await backup.query("COMMIT").finally(() => backup.release());
  }
  expect((await store.list()).sessions).toHaveLength(1);
});

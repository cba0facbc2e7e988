// Creates and migrates the store's tables.
import { AgentError, messageOf } from "../../util/errors.js";
import type { Database, Pool } from "./database.js";

/** How much of an id is indexed for `prefix`. */
export const INDEXED_CHARS = 200;
const NO_SUCH_TABLE = "42P01";
const NOT_PERMITTED = "42501";
/** While a step waits for a table, as behind a backup, every live run's queries wait behind the step. */
const LOCK_TIMEOUT = "2s";

/** A released step is never edited: a change is a new step at the end. */
const steps = (schema: string): string[] => [
  // No index covers a column that an append changes, which keeps that update cheap.
  `CREATE TABLE ${schema}.sessions (
     key bytea PRIMARY KEY,
     id text COLLATE "C" NOT NULL,
     length integer NOT NULL DEFAULT 0,
     updated_at bigint,
     title text,
     tags text[] NOT NULL DEFAULT '{}',
     writer uuid,
     lease_until timestamptz
   ) WITH (fillfactor = 70);
   CREATE INDEX ON ${schema}.sessions (left(id, 200));
   CREATE TABLE ${schema}.entries (
     key bytea REFERENCES ${schema}.sessions ON DELETE CASCADE,
     seq integer,
     body text NOT NULL,
     PRIMARY KEY (key, seq)
   )`,
  // `stop_writer` is the token of the writer that was asked to stop. A column needs no new grant, as a table would.
  // In version 1 that request was a row with a longer key. One whose writer still runs is left for it to find and remove.
  `ALTER TABLE ${schema}.sessions ADD COLUMN stop_writer uuid;
   DELETE FROM ${schema}.sessions stop WHERE octet_length(key) = 33 AND NOT EXISTS (
     SELECT FROM ${schema}.sessions s
     WHERE s.key = substring(stop.key FOR 32) AND s.writer = stop.writer AND s.lease_until >= clock_timestamp()
   )`,
];

export const VERSION = steps("").length;

export function refuseNewer(schema: string, found: number): void {
  const problem = `The tables in ${schema} have version ${found}, and this release knows ${VERSION}.`;
  if (found > VERSION) throw new AgentError("corrupt", `${problem} Upgrade fuseloop.`);
}

/** Brings the tables up to date before the first query. If that fails, the next query tries again. */
export function openDatabase(pool: Pool, name: string): Database {
  const schema = `"${name}"`;
  let ready: Promise<void> | undefined;
  return {
    schema,
    async query<Row>(text: string, values: unknown[]) {
      await (ready ??= migrate(pool, schema).catch((error: unknown) => {
        ready = undefined;
        throw error;
      }));
      return (await pool.query(text, values)).rows as Row[];
    },
  };
}

async function migrate(pool: Pool, schema: string): Promise<void> {
  const all = steps(schema);
  const found = await versionOf(pool, schema);
  refuseNewer(schema, found);
  for (let version = found + 1; version <= all.length; version++) {
    // Creating a schema needs a right on the database even if it exists.
    const step = `
      SELECT pg_advisory_xact_lock(hashtext('fuseloop'), hashtext('${schema}'));
      SET LOCAL lock_timeout = '${LOCK_TIMEOUT}';
      DO $$ BEGIN IF to_regnamespace('${schema}') IS NULL THEN CREATE SCHEMA ${schema}; END IF; END $$;
      CREATE TABLE IF NOT EXISTS ${schema}.versions (version integer PRIMARY KEY);
      INSERT INTO ${schema}.versions VALUES (${version});
      ${all[version - 1]}`;
    await pool.query(step).catch(async (cause: unknown) => {
      // Of several instances that start together, all but the first fail.
      if ((await versionOf(pool, schema)) >= version) return;
      const problem = `Version ${version} of the tables in ${schema} could not be set up: ${messageOf(cause)}.`;
      const isRefused = (cause as { code?: string }).code === NOT_PERMITTED;
      const advice = isRefused ? " Call `await postgresStore(ownerPool).list()` once, as a role that may." : "";
      throw new AgentError("store", problem + advice, { cause });
    });
  }
}

async function versionOf(pool: Pool, schema: string): Promise<number> {
  try {
    const { rows } = await pool.query(`SELECT max(version) AS version FROM ${schema}.versions`);
    return Number((rows[0] as { version: unknown }).version);
  } catch (error) {
    if ((error as { code?: string }).code === NO_SUCH_TABLE) return 0;
    throw error;
  }
}

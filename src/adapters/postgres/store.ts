// `postgresStore()`: keeps sessions in PostgreSQL.
import { MAX_TIMER_MS } from "../../guards/stop.js";
import { createStore, type Store } from "../../sessions/store.js";
import { busy, checkOptions, misuse } from "../../util/errors.js";
import { escape, listSessions } from "../sql-text.js";
import { DURABLY, keyOf, type Database, type Pool } from "./database.js";
import { Leases } from "./leases.js";
import { liveMethods } from "./live.js";
import { boundedPool, retryDuringOutage } from "./outages.js";
import { getSession, listRows, readEntries } from "./read.js";
import { openDatabase } from "./schema.js";
import { leasedWriter } from "./writer.js";

const MIN_LEASE_MS = 100;
const MIN_TIMEOUT_MS = 2000;

export interface PostgresStoreOptions {
  /** Where the tables are. It is created if it is missing. Default `fuseloop`. */
  schema?: string;
  /** How long a dead or frozen writer keeps its session, and how long a run waits out an outage. Default 30,000. */
  leaseMs?: number;
}

/**
 * Sessions in PostgreSQL, on your own `pg` pool. The tables are set up on first use.
 *
 * @example
 * ```ts
 * const store = postgresStore(new pg.Pool({ connectionString }));
 * await runAgent({ ...agent, session: store.session("order-42"), prompt: "Where is my order?" });
 * ```
 */
export function postgresStore(pool: Pool, options: PostgresStoreOptions = {}): Store {
  if (typeof pool?.query !== "function") throw misuse("postgresStore takes a pool: new pg.Pool({ connectionString }).");
  checkOptions("postgresStore", options, ["schema", "leaseMs"]);
  const { schema = "fuseloop", leaseMs = 30_000 } = options;
  if (typeof schema !== "string" || !/^[\w-]{1,63}$/.test(schema))
    throw misuse('postgresStore: `schema` must be 1 to 63 letters, digits, "_" or "-".');
  if (!Number.isInteger(leaseMs) || leaseMs < MIN_LEASE_MS || leaseMs > MAX_TIMER_MS)
    throw misuse(`postgresStore: \`leaseMs\` must be a whole number from ${MIN_LEASE_MS} to ${MAX_TIMER_MS}.`);

  const db = openDatabase(boundedPool(pool, Math.max(leaseMs, MIN_TIMEOUT_MS)), schema);
  const leases = new Leases(db, leaseMs);
  const retryingDb: Database = {
    ...db,
    query: (text, values) => retryDuringOutage(leaseMs, () => db.query(text, values)),
  };
  return createStore({
    ...liveMethods(db, leases),
    async open(id) {
      const lease = await leases.take(id);
      if (!lease) throw busy(id);
      return leasedWriter(db, leases, lease);
    },
    // A live run reads too, for `recall`.
    read: (id, from) => readEntries(leases.of(id) ? retryingDb : db, id, from),
    get: (id) => getSession(db, id),
    list: (query, skip) => listSessions((page) => listRows(db, page), query, skip),
    async update(id, { title, tags }) {
      await db.query(
        `UPDATE ${db.schema}.sessions SET title = coalesce($2, title), tags = coalesce($3, tags)
         WHERE key = $1 AND length > 0`,
        [keyOf(id), title && escape(title), tags?.map(escape)],
      );
    },
    async delete(id) {
      // The row stays until its writer closes.
      const emptied = await db.query(
        `WITH ours AS (
           UPDATE ${db.schema}.sessions SET length = 0, title = NULL, tags = '{}'
           WHERE key = $1 AND writer = $2 RETURNING key
         ), removed AS (DELETE FROM ${db.schema}.entries WHERE key IN (SELECT key FROM ours)) SELECT ${DURABLY} FROM ours`,
        [keyOf(id), leases.of(id)?.token],
      );
      if (emptied.length === 0) throw busy(id);
    },
  });
}

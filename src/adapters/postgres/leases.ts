// Leases, which give a session one writer and expire if that writer dies.
import { randomUUID } from "node:crypto";
import { escape } from "../sql-text.js";
import { keyOf, type Database } from "./database.js";
import { refuseNewer, VERSION } from "./schema.js";

export interface Lease {
  id: string;
  key: Buffer;
  /** Every write names it, so a writer that has been replaced changes nothing. */
  token: string;
}

/** SQL for whether the row `s` has a writer. */
export const IS_LIVE = "s.writer IS NOT NULL AND s.lease_until >= clock_timestamp()";

/** The sessions that one store is writing. A single query renews them all, so a run holds no connection. */
export class Leases {
  /** SQL for the end of a lease that starts now. Only the database's clock counts. */
  readonly expiry: string;
  readonly #held = new Set<Lease>();
  readonly #db: Database;
  readonly #table: string;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    db: Database,
    readonly ms: number,
  ) {
    this.#db = db;
    this.#table = `${db.schema}.sessions`;
    this.expiry = `clock_timestamp() + interval '${ms} milliseconds'`;
  }

  get held(): Lease[] {
    return [...this.#held];
  }

  of(id: string): Lease | undefined {
    return this.held.findLast((lease) => lease.id === id);
  }

  /** Undefined while another writer's lease lasts. */
  async take(id: string): Promise<Lease | undefined> {
    const lease = { id, key: keyOf(id), token: randomUUID() };
    // ON CONFLICT locks even a row that it leaves alone. NOT EXISTS keeps other writers from blocking a renewal.
    // The version is checked each time, since a newer release may have upgraded the tables since this one started.
    const [row] = await this.#db.query<{ version: number; taken: unknown }>(
      `WITH tables AS (SELECT max(version) AS version FROM ${this.#db.schema}.versions), taken AS (
         INSERT INTO ${this.#table} AS s (key, id, writer, lease_until)
         SELECT $1::bytea, $2, $3::uuid, ${this.expiry} FROM tables
         WHERE version <= ${VERSION} AND NOT EXISTS (SELECT FROM ${this.#table} s WHERE key = $1 AND ${IS_LIVE})
         ON CONFLICT (key) DO UPDATE SET writer = $3, lease_until = ${this.expiry} WHERE NOT (${IS_LIVE}) RETURNING 1
       ) SELECT version, (SELECT 1 FROM taken) AS taken FROM tables`,
      [lease.key, escape(id), lease.token],
    );
    refuseNewer(this.#db.schema, Number(row!.version));
    if (!row!.taken) return undefined;
    this.#held.add(lease);
    // A renewal that fails harms nothing: the next append finds out whether the session is still ours.
    this.#timer ??= setInterval(() => this.#renewAll().catch(() => {}), this.ms / 3).unref();
    return lease;
  }

  /** Returns the session's length, if it is still ours. */
  async renew({ key, token }: Lease): Promise<number | undefined> {
    const [row] = await this.#db.query<{ length: number }>(
      `UPDATE ${this.#table} SET lease_until = ${this.expiry} WHERE key = $1 AND writer = $2 RETURNING length`,
      [key, token],
    );
    return row?.length;
  }

  async release(lease: Lease): Promise<void> {
    this.#held.delete(lease);
    if (this.#held.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    await this.#db.query(
      `WITH unused AS (DELETE FROM ${this.#table} WHERE key = $1 AND writer = $2 AND length = 0)
       UPDATE ${this.#table} SET writer = NULL WHERE key = $1 AND writer = $2 AND length > 0`,
      [lease.key, lease.token],
    );
  }

  /** The only query that locks several sessions. It waits for none, so it cannot deadlock, or stall the rest for one. */
  async #renewAll(): Promise<void> {
    const leases = this.held;
    await this.#db.query(
      `UPDATE ${this.#table} SET lease_until = ${this.expiry} WHERE key = ANY (ARRAY(
         SELECT key FROM ${this.#table} WHERE key = ANY ($1::bytea[]) AND writer = ANY ($2::uuid[])
         FOR NO KEY UPDATE SKIP LOCKED
       ))`,
      [leases.map(({ key }) => key), leases.map(({ token }) => token)],
    );
  }
}

import { randomUUID } from "node:crypto";
import { escape, keyOf, type Database } from "./database.js";

export interface Lease {
  key: Buffer;
  /** Every write names it, so a writer that has been replaced changes nothing. */
  token: string;
}

/** The sessions that one store is writing. A single query renews them all, so a run holds no connection. */
export class Leases {
  /** SQL for the end of a lease that starts now. Only the database's clock counts. */
  readonly expiry: string;
  readonly held = new Set<Lease>();
  readonly #db: Database;
  #isRenewing = false;

  constructor(
    db: Database,
    readonly ms: number,
  ) {
    this.#db = db;
    this.expiry = `clock_timestamp() + interval '${ms} milliseconds'`;
  }

  /** Undefined while another writer's lease lasts. */
  async take(id: string): Promise<Lease | undefined> {
    const lease = { key: keyOf(id), token: randomUUID() };
    const taken = await this.#db.query(
      `INSERT INTO ${this.#db.schema}.sessions AS s (key, id, writer, lease_until) VALUES ($1, $2, $3, ${this.expiry})
       ON CONFLICT (key) DO UPDATE SET writer = $3, lease_until = ${this.expiry}
       WHERE s.writer IS NULL OR s.lease_until < clock_timestamp() RETURNING 1`,
      [lease.key, escape(id), lease.token],
    );
    if (taken.length === 0) return undefined;
    this.held.add(lease);
    this.#keepRenewing();
    return lease;
  }

  /** Returns the lengths of the sessions that are still ours. */
  async renew(leases: Lease[]): Promise<number[]> {
    const rows = await this.#db.query<{ length: number }>(
      `UPDATE ${this.#db.schema}.sessions s SET lease_until = ${this.expiry}
       FROM unnest($1::bytea[], $2::uuid[]) AS ours (key, token) WHERE s.key = ours.key AND s.writer = ours.token
       RETURNING length`,
      [leases.map(({ key }) => key), leases.map(({ token }) => token)],
    );
    return rows.map(({ length }) => length);
  }

  async release(lease: Lease): Promise<void> {
    this.held.delete(lease);
    const table = `${this.#db.schema}.sessions`;
    await this.#db.query(
      `WITH unused AS (DELETE FROM ${table} WHERE key = $1 AND writer = $2 AND length = 0)
       UPDATE ${table} SET writer = NULL WHERE key = $1 AND writer = $2 AND length > 0`,
      [lease.key, lease.token],
    );
  }

  #keepRenewing(): void {
    if (this.#isRenewing) return;
    this.#isRenewing = true;
    setTimeout(async () => {
      // A renewal that fails harms nothing: the next append finds out whether the session is still ours.
      if (this.held.size > 0) await this.renew([...this.held]).catch(() => {});
      this.#isRenewing = false;
      if (this.held.size > 0) this.#keepRenewing();
    }, this.ms / 3).unref();
  }
}

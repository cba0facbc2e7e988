// Watches and stops sessions from any process. One query serves all of a store's followers, and one all of its runs.
import type { StoreBackend } from "../../sessions/backend.js";
import { Poller } from "../../sessions/poller.js";
import { keyOf, type Database } from "./database.js";
import { IS_LIVE, type Leases } from "./leases.js";

type LiveMethods = Required<Pick<StoreBackend, "watch" | "isLive" | "requestStop" | "watchStop">>;

export function liveMethods(db: Database, leases: Leases): LiveMethods {
  const table = `${db.schema}.sessions`;

  let watched: { ids: readonly string[]; keys: Buffer; lengths?: string } | undefined;
  const followers = new Poller("followers", {
    // The time tells a session from an earlier one of the same id and length.
    // The keys go as one value and the lengths come as one, which costs far less than a row for each.
    async look(ids) {
      if (watched?.ids !== ids) watched = { ids, keys: Buffer.concat(ids.map(keyOf)) };
      const [row] = await db.query<{ lengths: string }>(
        `SELECT string_agg(coalesce((
           SELECT length || ' ' || updated_at FROM ${table} WHERE key = substring($1::bytea FROM n * 32 + 1 FOR 32)
         ), ''), ',' ORDER BY n) AS lengths FROM generate_series(0, $2::integer - 1) AS n`,
        [watched.keys, ids.length],
      );
      if (row!.lengths === watched.lengths) return [];
      watched.lengths = row!.lengths;
      return row!.lengths.split(",").map((length, n) => [ids[n]!, length]);
    },
  });

  const stops = new Poller("stops", {
    async look() {
      const rows = await db.query<{ writer: string }>(
        `SELECT writer FROM ${table} WHERE key = ANY ($1::bytea[]) AND stop_writer = writer`,
        [leases.held.map(({ key }) => key)],
      );
      return rows.map(({ writer }) => [writer, "stop"]);
    },
  });

  return {
    watch: (id, onChange) => followers.add(id, onChange),
    async isLive(id) {
      return (await db.query(`SELECT 1 FROM ${table} s WHERE key = $1 AND ${IS_LIVE}`, [keyOf(id)])).length > 0;
    },
    // The request names the writer's token, so no later writer takes it for its own.
    async requestStop(id) {
      // Only the first request locks the row, so that repeated ones cannot make a renewal pass it over.
      const asked = await db.query(
        `WITH marked AS (
           UPDATE ${table} s SET stop_writer = writer WHERE key = $1 AND ${IS_LIVE} AND stop_writer IS DISTINCT FROM writer
         ) SELECT 1 FROM ${table} s WHERE key = $1 AND ${IS_LIVE}`,
        [keyOf(id)],
      );
      return asked.length > 0;
    },
    watchStop(id, onStop) {
      const lease = leases.of(id);
      return lease ? stops.add(lease.token, onStop) : () => {};
    },
  };
}

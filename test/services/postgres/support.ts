import { randomUUID } from "node:crypto";
import { postgresStore } from "fuseloop/postgres";
import pg from "pg";
import { afterAll, beforeAll, onTestFinished, vi } from "vitest";
import { startPostgres } from "../servers/postgres.js";

export const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });
export const untilTrue = (check) => vi.waitUntil(check, { timeout: 60_000, interval: 20 });

/** Starts one server for a test file. Each call of the function that it returns gives a test a schema of its own. */
export function usePostgres() {
  let server;
  beforeAll(async () => void (server = await startPostgres()));
  afterAll(() => server?.stop());

  return () => {
    const schema = `test_${randomUUID().slice(0, 8)}`;
    function pool({ user = "postgres", password = "", ...options } = {}) {
      const url = Object.assign(new URL(server.url), { username: user, password });
      const made = new pg.Pool({ connectionString: url.href, ...options }).on("error", () => {});
      onTestFinished(() => (made.ending ? undefined : made.end()));
      return made;
    }
    const admin = pool();
    const sql = async (text, values) => (await admin.query(text, values)).rows;
    return {
      server,
      schema,
      pool,
      sql,
      store: (options = {}, on = pool()) => postgresStore(on, { schema, ...options }),
      /** Waits until no lease is left, by the database's clock. */
      leasesLapse: () =>
        untilTrue(async () => {
          const live = await sql(`SELECT FROM ${schema}.sessions WHERE writer IS NOT NULL AND lease_until >= now()`);
          return live.length === 0;
        }),
      /** Waits until the database's clock has moved on by `ms`. */
      pass: (ms) => sql("SELECT pg_sleep($1)", [ms / 1000]),
    };
  };
}

/** Whether a query appends an entry of this type. */
export const appends = (type, values = []) => values.some((value) => String(value).includes(`"type":"${type}"`));

/** A pool that hands the first query that appends a `type` to `instead`. */
export function intercept(pool, type, instead) {
  let isSpent = false;
  return {
    query(text, values) {
      if (isSpent || !appends(type, values)) return pool.query(text, values);
      isSpent = true;
      return instead(text, values);
    },
  };
}

// Compiled by postgres.test.ts, and never run.
import pg from "pg";
import { postgresStore } from "../../src/adapters/postgres/index.js";

postgresStore(new pg.Pool(), { schema: "agents", leaseMs: 10_000 });
// @ts-expect-error A URL is not a pool.
postgresStore("postgres://127.0.0.1/db");

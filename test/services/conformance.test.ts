import { postgresStore } from "fuseloop/postgres";
import { storeConformance } from "fuseloop/testing";
import pg from "pg";
import { afterAll, beforeAll, test } from "vitest";
import { startPostgres } from "./servers/postgres.js";

let postgres, pool;
beforeAll(async () => {
  postgres = await startPostgres();
  pool = new pg.Pool({ connectionString: postgres.url, max: 2 });
});
afterAll(async () => {
  await pool?.end();
  await postgres?.stop();
});

for (const { name, run } of storeConformance(() => postgresStore(pool))) test(name, run);

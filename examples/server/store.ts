import { join } from "node:path";
import type { Store } from "fuseloop";
import { fileStore } from "fuseloop/node";
import { postgresStore } from "fuseloop/postgres";
import pg from "pg";
import type { LogError } from "./errors.js";

export function openStore(
  { dir, database }: { dir: string; database?: string },
  logError: LogError,
): { store: Store; close(): Promise<void> } {
  if (!database) return { store: fileStore(join(dir, "sessions")), close: async () => {} };

  // By default, pg waits for a silent database for ever.
  const pool = new pg.Pool({ connectionString: database, connectionTimeoutMillis: 5000, query_timeout: 5000 });
  // Without a listener, an idle connection that breaks ends the process.
  pool.on("error", (error) => logError(`An idle database connection broke: ${error.message}`));
  return { store: postgresStore(pool, { leaseMs: 15_000 }), close: () => pool.end() };
}

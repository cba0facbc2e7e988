// Opens one of the stores that are measured, in either process.
import type { Store } from "fuseloop";
import { fileStore } from "fuseloop/node";
import { postgresStore } from "fuseloop/postgres";
import { sqliteStore } from "fuseloop/sqlite";
import pg from "pg";

export type Place = [kind: string, location: string];

export function openStore([kind, location]: Place): Store {
  if (kind === "files") return fileStore(location);
  if (kind === "SQLite") return sqliteStore(location);
  return postgresStore(new pg.Pool({ connectionString: location, allowExitOnIdle: true }).on("error", () => {}));
}

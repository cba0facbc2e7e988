// Finds the store and session that a command names. A missing one is an error here, since it is most likely a typo.
import { closeSync, openSync, readSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import type { Pool } from "../adapters/postgres/database.js";
import { postgresStore } from "../adapters/postgres/store.js";
import { sqliteStore } from "../adapters/sqlite/store.js";
import { fileStore } from "../node/store/file-store.js";
import { printableJson } from "../node/terminal.js";
import type { Session, SessionInfo } from "../sessions/session.js";
import type { Store } from "../sessions/store.js";
import { AgentError } from "../util/errors.js";

export interface Found {
  session: Session;
  /** Either `info` or `damage` is set. A damaged session can still be shown, forked and deleted. */
  info?: SessionInfo;
  damage?: AgentError;
}

const POSTGRES_URL = /^postgres(ql)?:\/\//;
const SQLITE_HEADER = "SQLite format 3\0";

/** `location` is a file store's directory, a SQLite file or a PostgreSQL URL. */
export function openStore(location: string, onlyReads = false): Store {
  if (POSTGRES_URL.test(location)) return openPostgres(location, onlyReads);
  // It is not printed, since it may hold a password.
  if (location.includes("://")) throw new Error("A URL for --store must start with postgres://.");
  const found = statSync(location, { throwIfNoEntry: false });
  if (found?.isDirectory()) return fileStore(location);
  if (found?.isFile() && isSqlite(location)) return sqliteStore(location);
  throw new Error(`There is no store at ${resolve(location)}. Give its directory, SQLite file or URL with --store.`);
}

function isSqlite(path: string): boolean {
  const start = Buffer.alloc(SQLITE_HEADER.length);
  const fd = openSync(path, "r");
  try {
    readSync(fd, start);
  } finally {
    closeSync(fd);
  }
  return start.toString() === SQLITE_HEADER;
}

function openPostgres(url: string, onlyReads: boolean): Store {
  const schema = new URLSearchParams(url.split("?")[1]).get("schema") ?? "fuseloop";
  const options = { connectionString: url, allowExitOnIdle: true, connectionTimeoutMillis: 10_000 };
  const pool = new (loadPg().Pool)(options).on("error", () => {});
  let checked: Promise<void> | undefined;
  // The store would set up tables wherever it is pointed.
  async function mustExist(): Promise<void> {
    const { rows } = await pool.query("SELECT WHERE to_regclass($1) IS NOT NULL", [`"${schema}".versions`]);
    if (rows.length === 0)
      throw new AgentError("store", `There is no store in the schema "${schema}". Name it with ?schema= in the URL.`);
  }
  // It would also upgrade older tables, which locks out the release that uses them. They can be read as they are.
  async function query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }> {
    await (checked ??= mustExist());
    if (!text.includes(`INSERT INTO "${schema}".versions`)) return pool.query(text, values);
    if (onlyReads) return { rows: [] };
    throw new Error("this command changes no tables of an earlier release. Upgrade the program that uses them first");
  }
  return postgresStore({ query }, { schema });
}

function loadPg(): { Pool: new (options: object) => { on(event: "error", listener: () => void): Pool } } {
  try {
    return createRequire(import.meta.url)("pg");
  } catch (cause) {
    throw new Error("Reading PostgreSQL needs the package pg beside fuseloop: npm install pg", { cause });
  }
}

export async function findSession(store: Store, id: string): Promise<Found> {
  const session = store.session(id);
  try {
    const info = await session.info();
    if (info) return { session, info };
  } catch (error) {
    return { session, damage: rethrowUnlessCorrupt(error) };
  }
  throw new Error(`There is no session ${printableJson(id)} in this store. "fuseloop list" prints the ids.`);
}

/** Throws any other error again. */
export function rethrowUnlessCorrupt(error: unknown): AgentError {
  if (error instanceof AgentError && error.code === "corrupt") return error;
  throw error;
}

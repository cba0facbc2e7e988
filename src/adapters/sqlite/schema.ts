// Creates the store's tables in a new file, and refuses a file that is not a store of a known version.
import { AgentError, misuse } from "../../util/errors.js";
import type { Handle } from "./driver.js";

/** "fuse" in ASCII. */
const APPLICATION_ID = 0x66757365;
const VERSION = 1;

/** A released version is never edited: a change is a new one, with a step that leads to it. */
const TABLES = `
  CREATE TABLE sessions (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    length INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    title TEXT
  );
  CREATE INDEX sessions_by_time ON sessions (updated_at, id);
  CREATE TABLE entries (
    key INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (key, seq)
  );
  CREATE TABLE tags (
    key INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    tag TEXT NOT NULL,
    PRIMARY KEY (key, position)
  ) WITHOUT ROWID;
  CREATE INDEX tags_by_name ON tags (tag);
  CREATE TABLE writers (
    id TEXT PRIMARY KEY,
    slot INTEGER NOT NULL,
    token TEXT NOT NULL,
    must_stop INTEGER NOT NULL DEFAULT 0
  ) WITHOUT ROWID;
  PRAGMA application_id = ${APPLICATION_ID};
  PRAGMA user_version = ${VERSION};`;

/** If it throws, the caller closes the handle, which rolls back. */
export function setUp(handle: Handle, path: string): void {
  // This comes first, so that another program's file is left as it was.
  const isNew = isEmpty(handle, path);
  // On macOS, only `fullfsync` gets past the drive's cache.
  handle.exec("PRAGMA journal_mode = WAL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON");
  if (!isNew) return;
  handle.exec("BEGIN IMMEDIATE");
  // Another process may have been first.
  if (isEmpty(handle, path)) handle.exec(TABLES);
  handle.exec("COMMIT");
}

function isEmpty(handle: Handle, path: string): boolean {
  const [{ owner, version, tables }] = handle
    .prepare(
      `SELECT application_id AS owner, user_version AS version, (SELECT count(*) FROM sqlite_master) AS tables
       FROM pragma_application_id, pragma_user_version`,
    )
    .all() as [{ owner: number; version: number; tables: number }];
  if (owner === 0 && tables === 0) return true;
  if (owner !== APPLICATION_ID)
    throw misuse(`${path} is another program's database. Give sqliteStore a file of its own.`);
  if (version > VERSION)
    throw new AgentError(
      "corrupt",
      `${path} has version ${version}, and this release knows ${VERSION}. Upgrade fuseloop.`,
    );
  return false;
}

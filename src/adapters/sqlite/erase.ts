// Removes a session's text from the files. Deleting rows makes SQLite move others, and it leaves copies of those behind,
// even with `secure_delete`. So entries are overwritten where they lie, and their rows go only when the file is rewritten.
import { escape } from "../sql-text.js";
import type { Connection, Database } from "./database.js";

/** No escaped id starts like this. The `length` of such a row is minus the bytes that its entries take up. */
const ERASED = "\\erased ";
const IS_ERASED = `id GLOB '${ERASED}*'`;
/** A rewrite blocks the event loop, so a larger file waits until half of it is erased. */
const SMALL_BYTES = 4 * 1024 * 1024;

export function erase(db: Connection, id: string): void {
  const [row] = db.query<{ key: number }>("SELECT key FROM sessions WHERE id = ?", escape(id));
  if (!row) return;
  const bytes = "length(CAST(body AS BLOB))";
  db.query(`UPDATE entries SET body = CAST(zeroblob(${bytes}) AS TEXT) WHERE key = ?`, row.key);
  db.query("DELETE FROM tags WHERE key = ?", row.key);
  db.query(
    `UPDATE sessions SET id = '${ERASED}' || key, title = NULL, updated_at = 0,
       length = -(SELECT total(${bytes}) FROM entries WHERE key = sessions.key) WHERE key = ?`,
    row.key,
  );
}

/** Rewrites the file if that is due, and empties the WAL, which holds earlier versions of pages. */
export async function scrub(database: Database): Promise<void> {
  const isDue = await database.write((db) => {
    const { size, erased, isClean } = db.query<{ size: number; erased: number; isClean: number }>(
      `SELECT page_count * page_size AS size, (SELECT -total(length) FROM sessions WHERE ${IS_ERASED}) AS erased,
         EXISTS (SELECT 1 FROM sessions WHERE id = '${ERASED}') AS isClean FROM pragma_page_count, pragma_page_size`,
    )[0]!;
    if (isClean && erased < (size <= SMALL_BYTES ? 1 : size / 2)) return false;
    db.query(`DELETE FROM sessions WHERE ${IS_ERASED}`);
    return true;
  });
  if (isDue) {
    await database.use((db) => db.exec("VACUUM"));
    // A file without this row may hold copies, from an earlier release or a rewrite that was cut off.
    await database.write((db) =>
      db.query("INSERT OR IGNORE INTO sessions (id, length, updated_at) VALUES (?, 0, 0)", ERASED),
    );
  }
  await emptyWal(database);
}

export function emptyWal(database: Database): Promise<void> {
  return database.use((db) => {
    if (db.query<{ busy: number }>("PRAGMA wal_checkpoint(TRUNCATE)")[0]!.busy) throw new Error("database is locked");
  });
}

// Reads entries and lists sessions from the tables.
import type { Entry } from "../../log/entries.js";
import type { SessionQuery, StoredSession } from "../../sessions/backend.js";
import { escape, parseBody, toSession, type SessionRow } from "../sql-text.js";
import type { Connection, Database } from "./database.js";
import type { Value } from "./driver.js";

/** Pages start small and grow, because `recall` often wants one entry and a resume wants them all. */
const PAGE_CHARS = { first: 16_000, most: 1_000_000 };
/** It sorts after every character of an escaped id. */
const LAST_CHAR = "\u{10ffff}";

export async function* readEntries(database: Database, id: string, from: number): AsyncGenerator<Entry> {
  let last: string | null | undefined;
  for (let chars = PAGE_CHARS.first; ; chars = Math.min(chars * 4, PAGE_CHARS.most)) {
    const { bodies, length } = await database.use((db) => inOneSnapshot(db, () => readPage(db, id, from, chars, last)));
    last = bodies.at(-1);
    for (const body of bodies) yield parseBody(id, from++, body);
    if (from >= length) return;
  }
}

function readPage(
  db: Connection,
  id: string,
  from: number,
  chars: number,
  last?: string | null,
): { bodies: (string | null)[]; length: number } {
  const [{ key, length } = { key: 0, length: 0 }] = db.query<{ key: number; length: number }>(
    "SELECT key, length FROM sessions WHERE id = ?",
    escape(id),
  );
  const bodies: (string | null)[] = [];
  // The session may have been deleted and begun again since the last page, even under the same key.
  const isSame = "SELECT 1 FROM entries WHERE key = ? AND seq = ? AND body = ?";
  if (last && db.query(isSame, key, from - 1, last).length === 0) return { bodies, length: 0 };
  // Counting up to the session's length shows a lost row even at the end.
  for (let seq = from; seq < length && chars > 0; seq++) {
    const [row] = db.query<{ body: string }>("SELECT body FROM entries WHERE key = ? AND seq = ?", key, seq);
    bodies.push(row?.body ?? null);
    chars -= row?.body.length ?? chars;
  }
  return { bodies, length };
}

export function getSession(db: Connection, id: string): StoredSession | undefined {
  const [row] = select(db, "id = ?", [escape(id)], 1);
  return row && toSession(row);
}

export function listRows(db: Connection, { limit, prefix, tag, after }: SessionQuery): SessionRow[] {
  // Only the conditions in use are in the query, so that SQLite picks the index that fits them.
  const conditions: [string, ...Value[]][] = [["length > 0"]];
  if (prefix) conditions.push(["id >= ? AND id < ?", escape(prefix), escape(prefix) + LAST_CHAR]);
  if (tag !== undefined) conditions.push(["key IN (SELECT key FROM tags WHERE tag = ?)", escape(tag)]);
  if (after) conditions.push(["(updated_at, id) < (?, ?)", after.at, escape(after.id)]);
  const values = conditions.flatMap(([, ...given]) => given);
  return select(db, conditions.map(([sql]) => sql).join(" AND "), values, limit);
}

function select(db: Connection, which: string, values: Value[], limit: number): SessionRow[] {
  const order = "ORDER BY updated_at DESC, id DESC";
  const rows = db.query<Omit<SessionRow, "tags"> & { tags: string }>(
    `SELECT id, length, updated_at, title,
       (SELECT json_group_array(tag ORDER BY position) FROM tags WHERE key = s.key) AS tags,
       (SELECT body FROM entries WHERE key = s.key AND seq = s.length - 1) AS body
     FROM (SELECT * FROM sessions WHERE ${which} ${order} LIMIT ?) s ${order}`,
    ...values,
    limit,
  );
  return rows.map((row) => ({ ...row, tags: JSON.parse(row.tags) }));
}

/** Or a session that is deleted meanwhile would seem to have lost rows. */
function inOneSnapshot<T>(db: Connection, read: () => T): T {
  db.query("BEGIN");
  try {
    return read();
  } finally {
    db.query("ROLLBACK");
  }
}

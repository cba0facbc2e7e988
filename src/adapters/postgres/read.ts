// Reads entries and lists sessions from the tables.
import type { Entry } from "../../log/entries.js";
import type { SessionQuery, StoredSession } from "../../sessions/backend.js";
import { escape, parseBody, toSession, type SessionRow } from "../sql-text.js";
import { keyOf, type Database } from "./database.js";
import { INDEXED_CHARS } from "./schema.js";

/** Pages start small and grow, because `recall` often wants one entry and a resume wants them all. */
const PAGE = { first: 32, most: 512, bytes: 8_000_000 };

export async function* readEntries(db: Database, id: string, from: number): AsyncGenerator<Entry> {
  /** A hash of the last entry read. The session may have been deleted and begun again since then. */
  let lastHash: string | null = null;
  for (let size = PAGE.first; ; size = Math.min(size * 4, PAGE.most)) {
    // Counting up to the session's length shows a lost row even at the end.
    const rows: { body: string | null; length: number; hash: string | null }[] = await db.query(
      `SELECT body, length, CASE WHEN lead(n) OVER (ORDER BY n) IS NULL THEN hashtextextended(body, 0)::text END AS hash FROM (
         SELECT *, sum(octet_length(body)) OVER (ORDER BY n ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS bytes_before FROM (
           SELECT n, length, (SELECT body FROM ${db.schema}.entries WHERE key = $1 AND seq = n)
           FROM ${db.schema}.sessions, generate_series($2::bigint, least(length, $2::bigint + $3) - 1) AS n
           WHERE key = $1 AND ($4::bigint IS NULL
             OR $4 = (SELECT hashtextextended(body, 0) FROM ${db.schema}.entries WHERE key = $1 AND seq = $2 - 1))
           OFFSET 0
         ) AS page
       ) AS sized WHERE coalesce(bytes_before, 0) < ${PAGE.bytes} ORDER BY n`,
      [keyOf(id), Math.min(from, Number.MAX_SAFE_INTEGER), size, lastHash],
    );
    lastHash = rows.at(-1)?.hash ?? null;
    for (const { body } of rows) yield parseBody(id, from++, body);
    if (from >= (rows[0]?.length ?? 0)) return;
  }
}

export async function getSession(db: Database, id: string): Promise<StoredSession | undefined> {
  const [row] = await select(db, "key = $1", [keyOf(id)]);
  return row && toSession(row);
}

export function listRows(db: Database, { limit, prefix, tag, after }: SessionQuery): Promise<SessionRow[]> {
  return select(
    db,
    `starts_with(left(id, ${INDEXED_CHARS}), left($1, ${INDEXED_CHARS})) AND starts_with(id, $1)
     AND ($2::text IS NULL OR $2 = ANY (tags)) AND ($3::float8 IS NULL OR (updated_at, key) < ($3, $4::bytea))
     ORDER BY updated_at DESC, key DESC LIMIT $5`,
    [escape(prefix), tag === undefined ? null : escape(tag), after?.at, after && keyOf(after.id), limit],
  );
}

function select(db: Database, which: string, values: unknown[]): Promise<SessionRow[]> {
  return db.query(
    `SELECT id, length, updated_at, title, tags,
       (SELECT body FROM ${db.schema}.entries e WHERE e.key = s.key AND seq = s.length - 1)
     FROM ${db.schema}.sessions s WHERE length > 0 AND ${which}`,
    values,
  );
}

// `sqliteStore()`: keeps sessions in one SQLite file.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { SessionLabels } from "../../sessions/backend.js";
import { Poller, type Marks } from "../../sessions/poller.js";
import { createStore, type Store } from "../../sessions/store.js";
import { misuse } from "../../util/errors.js";
import { escape, listSessions, unescape } from "../sql-text.js";
import { Database, type Connection } from "./database.js";
import { loadDriver } from "./driver.js";
import { getSession, listRows, readEntries } from "./read.js";
import { Writers } from "./writers.js";

/**
 * Sessions in the SQLite file at `path`, which is made on first use. The processes of one machine can share it. It
 * needs Node 22.13 or later, and no addon.
 *
 * @example
 * ```ts
 * const session = sqliteStore("data/sessions.db").session("order-42");
 * await runAgent({ ...agent, session, prompt: "Where is my order?" });
 * ```
 */
export function sqliteStore(path: string): Store {
  if (typeof path !== "string" || !path) throw misuse('sqliteStore needs the path of a file, such as "sessions.db".');
  if (path === ":memory:") throw misuse("sqliteStore needs a file. For sessions in memory, use memoryStore().");
  const file = resolve(path);
  if (statSync(file, { throwIfNoEntry: false })?.isDirectory())
    throw misuse(`sqliteStore needs a file, but ${file} is a directory.`);

  const database = new Database(loadDriver(), file);
  const followers = watchLengths(database);
  const writers = new Writers(database, (id) => followers.call(id));
  return createStore({
    open: (id) => writers.open(id),
    read: (id, from) => readEntries(database, id, from),
    get: (id) => database.use((db) => getSession(db, id)),
    list: (query, skip) => listSessions((page) => database.use((db) => listRows(db, page)), query, skip),
    update: (id, labels) => database.write((db) => updateLabels(db, id, labels)),
    delete: (id) => writers.delete(id),
    watch: (id, onChange) => followers.add(id, onChange),
    isLive: (id) => writers.isLive(id),
    requestStop: (id) => writers.requestStop(id),
    watchStop: (id, onStop) => writers.watchStop(id, onStop),
  });
}

function updateLabels(db: Connection, id: string, { title, tags }: Partial<SessionLabels>): void {
  const [row] = db.query<{ key: number }>(
    "UPDATE sessions SET title = coalesce(?, title) WHERE id = ? RETURNING key",
    title === undefined ? null : escape(title),
    escape(id),
  );
  if (!row || !tags) return;
  db.query("DELETE FROM tags WHERE key = ?", row.key);
  for (const [position, tag] of tags.entries())
    db.query("INSERT INTO tags VALUES (?, ?, ?)", row.key, position, escape(tag));
}

/** It looks the sessions up only after another connection has committed. This one's own appends are passed on directly. */
function watchLengths(database: Database): Poller {
  const seen = new WeakMap<Connection, number>();
  function look(db: Connection, ids: readonly string[]): Marks {
    const version = db.query<{ data_version: number }>("PRAGMA data_version")[0]!.data_version;
    if (seen.get(db) === version) return [];
    const rows = db.query<{ id: string; mark: string }>(
      "SELECT id, length || ' ' || updated_at AS mark FROM sessions WHERE id IN (SELECT value FROM json_each(?))",
      JSON.stringify(ids.map(escape)),
    );
    seen.set(db, version);
    return rows.map(({ id, mark }) => [unescape(id), mark]);
  }
  return new Poller("followers", { look: (ids) => database.use((db) => look(db, ids)) });
}

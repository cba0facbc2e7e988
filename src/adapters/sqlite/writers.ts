// Gives a session one writer among processes, appends for it, and passes a request to stop on to it.
import { randomUUID } from "node:crypto";
import type { Entry } from "../../log/entries.js";
import type { LogWriter } from "../../log/log.js";
import { Poller } from "../../sessions/poller.js";
import { AgentError, busy } from "../../util/errors.js";
import { escape } from "../sql-text.js";
import type { Connection, Database } from "./database.js";
import { emptyWal, erase, scrub } from "./erase.js";

/** A power cut ends every writer, so who is writing need not survive one. */
const NOT_DURABLE = { isDurable: false };
const RETRY_MS = 100;

export class Writers {
  readonly #db: Database;
  readonly #onAppend: (id: string) => void;
  /** By session id. Every write names its token, so a writer that has been replaced changes nothing. */
  readonly #tokens = new Map<string, string>();
  /** The tokens of closed writers whose rows could not be removed, as on a full disk. */
  readonly #leftBehind = new Set<string>();
  /** The ids of deleted sessions that their writers' rows still hold. */
  readonly #deleted = new Set<string>();
  readonly #stops: Poller;

  constructor(db: Database, onAppend: (id: string) => void) {
    this.#db = db;
    this.#onAppend = onAppend;
    const asked = "SELECT token FROM writers WHERE must_stop";
    this.#stops = new Poller("stops", {
      look: () => db.use((db) => db.query<{ token: string }>(asked).map(({ token }) => [token, "stop"] as const)),
    });
  }

  async open(id: string): Promise<LogWriter> {
    const token = randomUUID();
    if (!(await this.#db.write((db) => this.#claim(db, id, token), NOT_DURABLE))) throw busy(id);
    this.#db.writers++;
    this.#tokens.set(id, token);
    let closing: Promise<void> | undefined;
    return {
      append: async (entries) => {
        if (closing) throw busy(id);
        if (entries.length === 0) return;
        const refusal = await this.#db.write((db) => (isWriter(db, id, token) ? insert(db, id, entries) : busy(id)));
        if (refusal) throw refusal;
        this.#onAppend(id);
      },
      close: async () => (closing ? undefined : (closing = this.#close(id, token))),
    };
  }

  async delete(id: string): Promise<void> {
    const isOurs = await this.#db.write((db) => isWriter(db, id, this.#tokens.get(id)) && (erase(db, id), true));
    if (!isOurs) throw busy(id);
    await scrub(this.#db);
    this.#deleted.add(id);
  }

  isLive(id: string): Promise<boolean> {
    return this.#db.use((db) => this.#isLive(db, id));
  }

  requestStop(id: string): Promise<boolean> {
    return this.#db.write((db) => {
      if (!this.#isLive(db, id)) return false;
      db.query("UPDATE writers SET must_stop = 1 WHERE id = ?", escape(id));
      return true;
    }, NOT_DURABLE);
  }

  watchStop(id: string, onStop: () => void): () => void {
    const token = this.#tokens.get(id);
    return token ? this.#stops.add(token, onStop) : () => {};
  }

  #isLive(db: Connection, id: string): boolean {
    const [row] = db.query<{ slot: number; token: string }>("SELECT slot, token FROM writers WHERE id = ?", escape(id));
    return row !== undefined && !this.#leftBehind.has(row.token) && db.slots.isHeld(row.slot);
  }

  #claim(db: Connection, id: string, token: string): boolean {
    if (this.#isLive(db, id)) return false;
    // The rows that name a free slot are those of a process that has died.
    if (db.slots.own === undefined) db.query("DELETE FROM writers WHERE slot = ?", db.slots.take());
    db.query("REPLACE INTO writers (id, slot, token) VALUES (?, ?, ?)", escape(id), db.slots.own!, token);
    return true;
  }

  async #close(id: string, token: string): Promise<void> {
    if (this.#tokens.get(id) === token) this.#tokens.delete(id);
    await this.#remove(id, token).finally(() => this.#db.writers--);
    if (this.#deleted.delete(id)) await emptyWal(this.#db);
  }

  /** If it fails, it goes on trying, since other processes take the row for a live writer. */
  async #remove(id: string, token: string): Promise<void> {
    try {
      await this.#db.write(
        (db) => db.query("DELETE FROM writers WHERE id = ? AND token = ?", escape(id), token),
        NOT_DURABLE,
      );
      this.#leftBehind.delete(token);
    } catch (error) {
      this.#leftBehind.add(token);
      setTimeout(() => {
        // Giving up the slot frees its sessions with no write.
        if (this.#db.closeIfUnused()) this.#leftBehind.delete(token);
        else this.#remove(id, token).catch(() => {});
      }, RETRY_MS).unref();
      throw error;
    }
  }
}

const isWriter = (db: Connection, id: string, token = ""): boolean =>
  db.query("SELECT 1 FROM writers WHERE id = ? AND token = ?", escape(id), token).length > 0;

/** Returns an error if it has to refuse. */
function insert(db: Connection, id: string, entries: readonly Entry[]): AgentError | undefined {
  const [{ seq }, { at }] = [entries[0]!, entries.at(-1)!];
  const [row] = db.query<{ key: number }>(
    seq === 0
      ? "INSERT OR IGNORE INTO sessions (length, updated_at, id) VALUES (?, ?, ?) RETURNING key"
      : "UPDATE sessions SET length = ?, updated_at = ? WHERE id = ? AND length = ? RETURNING key",
    seq + entries.length,
    at,
    escape(id),
    ...(seq === 0 ? [] : [seq]),
  );
  if (!row) return new AgentError("store", `Session "${id}" does not have the ${seq} entries that its writer expects.`);
  for (const [n, entry] of entries.entries())
    db.query("INSERT INTO entries VALUES (?, ?, ?)", row.key, seq + n, JSON.stringify(entry));
  return undefined;
}

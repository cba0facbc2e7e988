// The store's one connection. It waits for locks without blocking, commits writes in groups, and closes when idle.
import { closeSync, mkdirSync, openSync, realpathSync } from "node:fs";
import { basename, dirname } from "node:path";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { OWNER_ONLY } from "../../node/files.js";
import { keepOutOfGit, literally } from "../../node/store/out-of-git.js";
import { FIRST_SLOT } from "../../node/store/own-files.js";
import { AgentError, messageOf } from "../../util/errors.js";
import { attempt } from "../../util/text.js";
import { isDamage, isLockedOut, type Driver, type Handle, type Statement, type Value } from "./driver.js";
import { setUp } from "./schema.js";
import { Slots } from "./slots.js";

const IDLE_MS = 5000;
const LOCKED_OUT_MS = 30_000;
const MAX_RETRY_MS = 20;

export class Connection {
  readonly slots: Slots;
  readonly #handle: Handle;
  readonly #statements = new Map<string, Statement>();

  constructor(driver: Driver, path: string) {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    createIfMissing(path);
    this.#handle = new driver(path);
    try {
      setUp(this.#handle, path);
      const real = realpathSync(path);
      // The agent's tools know the database by this file.
      createIfMissing(real + FIRST_SLOT);
      const patterns = ["", "-wal", "-shm", "-journal", "-lock-[0-9]*"].map((end) => literally(basename(real)) + end);
      keepOutOfGit(dirname(real), patterns);
      this.slots = new Slots(driver, real);
    } catch (error) {
      this.#handle.close();
      throw error;
    }
  }

  query<Row>(sql: string, ...values: Value[]): Row[] {
    if (!this.#statements.has(sql)) this.#statements.set(sql, this.#handle.prepare(sql));
    return this.#statements.get(sql)!.all(...values) as Row[];
  }

  /** For pragmas, some of which act when they are prepared and not when they are run. */
  exec(sql: string): void {
    this.#handle.exec(sql);
  }

  close(): void {
    this.slots.release();
    this.#handle.close();
  }
}

/** Only a new file is opened: closing any descriptor of a file ends all of this process's locks on it. */
function createIfMissing(path: string): void {
  try {
    closeSync(openSync(path, "wx", OWNER_ONLY));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
}

interface Write {
  work(db: Connection): unknown;
  isDurable: boolean;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

export class Database {
  /** The connection stays open while there are any, since its slot is their sign of life. */
  writers = 0;
  readonly #driver: Driver;
  readonly #path: string;
  readonly #waiting: Write[] = [];
  #open: { connection: Connection; idle: NodeJS.Timeout } | undefined;
  #isWriting = false;

  constructor(driver: Driver, path: string) {
    this.#driver = driver;
    this.#path = path;
  }

  /** Runs `work` again for as long as another process locks it out. SQLite's own waiting would block the event loop. */
  async use<T>(work: (db: Connection) => T): Promise<T> {
    for (let waited = 0; ;) {
      try {
        return work(this.#connect());
      } catch (cause) {
        if (isDamage(cause))
          throw new AgentError("corrupt", `${this.#path} cannot be read: ${messageOf(cause)}.`, { cause });
        if (!isLockedOut(cause)) throw cause;
        if (waited >= LOCKED_OUT_MS)
          throw new AgentError("store", `Another process has kept ${this.#path} locked for ${LOCKED_OUT_MS} ms.`, {
            cause,
          });
      }
      const ms = 1 + Math.random() * Math.min(waited, MAX_RETRY_MS);
      waited += ms;
      await sleep(ms);
    }
  }

  /**
   * Runs `work` in a transaction, which the writes of one turn of the event loop share, along with its sync to disk.
   * To refuse, `work` changes nothing and returns a value that says so: an error fails the whole group.
   */
  write<T>(work: (db: Connection) => T, { isDurable = true } = {}): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.#waiting.push({ work, isDurable, resolve, reject });
      if (!this.#isWriting) void this.#writeAll();
    });
  }

  async #writeAll(): Promise<void> {
    this.#isWriting = true;
    while (this.#waiting.length > 0) {
      await setImmediate();
      await this.#commit(this.#waiting.splice(0));
    }
    this.#isWriting = false;
  }

  async #commit(group: Write[]): Promise<void> {
    let hasBegun = false;
    try {
      const results = await this.use((db) => {
        db.exec(
          `PRAGMA synchronous = ${group.some(({ isDurable }) => isDurable) ? "FULL" : "NORMAL"}; BEGIN IMMEDIATE`,
        );
        hasBegun = true;
        return commitOrRollBack(db, () => group.map(({ work }) => work(db)));
      });
      for (const [n, { resolve }] of group.entries()) resolve(results[n]);
    } catch (error) {
      // One session's damaged row must not fail the others.
      if (hasBegun && group.length > 1) for (const write of group) await this.#commit([write]);
      else for (const { reject } of group) reject(error);
    }
  }

  #connect(): Connection {
    this.#open ??= {
      connection: new Connection(this.#driver, this.#path),
      idle: setTimeout(() => this.closeIfUnused() || this.#open?.idle.refresh(), IDLE_MS).unref(),
    };
    this.#open.idle.refresh();
    return this.#open.connection;
  }

  closeIfUnused(): boolean {
    if (this.writers > 0) return false;
    clearTimeout(this.#open?.idle);
    this.#open?.connection.close();
    this.#open = undefined;
    return true;
  }
}

function commitOrRollBack<T>(db: Connection, work: () => T): T {
  const hadSlot = db.slots.own !== undefined;
  try {
    const result = work();
    db.query("COMMIT");
    return result;
  } catch (error) {
    // The rows of the slot's last holder are back, and must not pass for ours.
    if (!hadSlot) db.slots.release();
    // After some errors, such as a full disk, SQLite has rolled back already.
    attempt(() => db.query("ROLLBACK"));
    throw error;
  }
}

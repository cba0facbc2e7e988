// The sample entries and the helper that the store checks share.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { LOG_VERSION, MAIN_AGENT, type Entry } from "../../log/entries.js";
import type { LogWriter } from "../../log/log.js";
import type { Session } from "../../sessions/session.js";
import type { ListOptions, Store } from "../../sessions/store.js";

export type Checks = Record<string, (probe: Probe) => Promise<void>>;

export const EPOCH = Date.UTC(2026, 0, 1);
/** What databases, encodings and line-based formats tend to alter. */
export const AWKWARD_TEXT = "a\0b \ud800 \udc00 \u{1f600} e\u0301 \u00e9 \r\n\u2028 \ufeff \\u0000 '\"%_ ";

export function entry(seq: number, text = `Entry ${seq}.`, at = EPOCH + seq): Entry {
  const content = [{ type: "text" as const, text }];
  return { v: LOG_VERSION, seq, at, agent: MAIN_AGENT, type: "message_added", source: "prompt", content };
}

export const entries = (count: number): Entry[] => Array.from({ length: count }, (_, seq) => entry(seq));

/** Gives one check session ids that nothing else uses, and deletes those sessions afterwards. */
export class Probe {
  readonly prefix = `conformance-${randomUUID()}/`;
  readonly #ids = new Set<string>();
  readonly #writers: LogWriter[] = [];
  readonly #endings: (() => void)[] = [];

  constructor(readonly store: Store) {}

  session(name = "session"): Session {
    return this.sessionById(this.prefix + name);
  }

  sessionById(id: string): Session {
    this.#ids.add(id);
    return this.store.session(id);
  }

  async open({ id }: Session): Promise<LogWriter> {
    const writer = await this.store.backend.open(id);
    this.#writers.push(writer);
    return writer;
  }

  async write(session: Session, written: Entry[]): Promise<Session> {
    const writer = await this.open(session);
    await writer.append(written);
    await writer.close();
    return session;
  }

  /** The names on every page of a list. */
  async list({ prefix = "", limit = 50, tag }: ListOptions = {}): Promise<string[]> {
    const names: string[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.store.list({ prefix: this.prefix + prefix, limit, tag, cursor });
      names.push(...page.sessions.map(({ id }) => id.slice(this.prefix.length)));
      assert.equal(new Set(names).size, names.length, "a session is listed twice");
      assert.equal(page.unreadable, undefined);
      cursor = page.cursor;
    } while (cursor);
    return names;
  }

  atEnd(end: () => void): void {
    this.#endings.push(end);
  }

  async cleanUp(): Promise<void> {
    for (const end of this.#endings) end();
    for (const writer of this.#writers) await writer.close();
    for (const id of this.#ids) await this.store.session(id).delete();
  }
}

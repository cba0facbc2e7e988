import { Conversation } from "./conversation.js";
import { LOG_VERSION, type Entry, type EntryBody } from "./entries.js";

/** The only state of a run: entries are appended and never edited, and everything else is a fold over them. */
export class Log {
  /** Every call id in use, by any agent. */
  readonly callIds = new Set<string>();
  readonly #entries: Entry[] = [];
  readonly #conversations = new Map<string, Conversation>();

  conversation(agent: string): Conversation {
    let conversation = this.#conversations.get(agent);
    if (!conversation) this.#conversations.set(agent, (conversation = new Conversation()));
    return conversation;
  }

  /** Takes effect at once, and resolves when the entry is stored. */
  async append(agent: string, body: EntryBody): Promise<Entry> {
    const entry: Entry = { v: LOG_VERSION, seq: this.#entries.length, at: Date.now(), agent, ...body };
    this.conversation(agent).apply(entry);
    this.#entries.push(entry);
    return entry;
  }
}

import { Conversation } from "./conversation.js";
import { LOG_VERSION, type Entry, type EntryBody } from "./entries.js";
import { blocksOf, isCall } from "./messages.js";

/** The only state of a run: entries are appended and never edited, and everything else is a fold over them. */
export class Log {
  /** Every call id in use, by any agent. */
  readonly callIds = new Set<string>();
  readonly #entries: Entry[] = [];
  readonly #conversations = new Map<string, Conversation>();

  /** For `recall`: the entry that holds each call's result. */
  readonly #resultSeqs = new Map<string, number>();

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
    if (entry.type === "tool_finished") this.#resultSeqs.set(entry.callId, entry.seq);
    if (entry.type === "history_imported") {
      for (const { id } of entry.messages.flatMap(blocksOf).filter(isCall)) this.#resultSeqs.set(id, entry.seq);
    }
    return entry;
  }

  async *entries(): AsyncGenerator<Entry> {
    yield* this.#entries;
  }

  async entryWithResult(callId: string): Promise<Entry | undefined> {
    return this.#entries[this.#resultSeqs.get(callId) ?? -1];
  }
}

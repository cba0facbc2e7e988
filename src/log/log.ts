import type { LogWriter } from "./backend.js";
import { Conversation } from "./conversation.js";
import { childPath, LOG_VERSION, type Entry, type EntryBody } from "./entries.js";
import { corruptAt, messageOf, storing } from "./errors.js";
import { blocksOf, isCall } from "./messages.js";
import type { Session } from "./session.js";

/** The only state of a run: entries are appended and never edited, and everything else is a fold over them. */
export class Log {
  /** Every call id in use, by any agent. */
  readonly callIds = new Set<string>();
  /** The seq of each request for approval, by call id. */
  readonly askedSeqs = new Map<string, number>();
  /** The seq of each prompt that had a `promptId`. */
  readonly promptSeqs = new Map<string, number>();
  readonly #conversations = new Map<string, Conversation>();
  /** For `recall`: the entry that holds each call's result. */
  readonly #resultSeqs = new Map<string, number>();
  #length = 0;
  #stored: { session: Session; writer: LogWriter } | undefined;
  /** All entries without a session, and otherwise those that wait to be written. */
  readonly #unstored: Entry[] = [];
  /** Once it has rejected, so does every later append. */
  #writing: Promise<void> = Promise.resolve();
  #closing: Promise<void> | undefined;

  /** Becomes the session's writer, and folds what it holds. */
  async open(session: Session): Promise<void> {
    this.#stored = { session, writer: await session.open() };
    for await (const entry of session.entries(0)) {
      try {
        this.#fold(entry);
      } catch (cause) {
        throw corruptAt(session.id, entry.seq, messageOf(cause), { cause });
      }
    }
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#release());
  }

  async #release(): Promise<void> {
    await this.#writing.catch(() => {});
    // Every entry is already durable, and a lock that cannot be released goes with its process or lease.
    await this.#stored?.writer.close().catch(() => {});
  }

  conversation(agent: string): Conversation {
    let conversation = this.#conversations.get(agent);
    if (!conversation) this.#conversations.set(agent, (conversation = new Conversation()));
    return conversation;
  }

  /** An agent's conversation and those of its live subagents, by path. */
  family(agent: string): [string, Conversation][] {
    return [...this.#conversations].filter(([path]) => path === agent || path.startsWith(`${agent}/`));
  }

  /** Takes effect at once, and resolves when the entry is durable. Entries that queue up are written together. */
  async append(agent: string, body: EntryBody): Promise<Entry> {
    const entry: Entry = { v: LOG_VERSION, seq: this.#length, at: Date.now(), agent, ...body };
    this.#fold(entry);
    this.#unstored.push(entry);
    const writer = this.#stored?.writer;
    if (writer) await (this.#writing = this.#writing.then(() => this.#flush(writer)));
    return entry;
  }

  entries(from = 0): AsyncIterable<Entry> | Iterable<Entry> {
    return this.#stored?.session.entries(from) ?? this.#unstored.slice(from);
  }

  async entryWithResult(callId: string): Promise<Entry | undefined> {
    const seq = this.#resultSeqs.get(callId);
    if (seq !== undefined) for await (const entry of this.entries(seq)) return entry;
    return undefined;
  }

  async #flush(writer: LogWriter): Promise<void> {
    if (this.#unstored.length > 0) await storing(() => writer.append(this.#unstored.splice(0)));
  }

  #fold(entry: Entry): void {
    this.#length++;
    this.conversation(entry.agent).apply(entry);
    if (entry.type === "reply_received") for (const { id } of entry.content.filter(isCall)) this.callIds.add(id);
    if (entry.type === "approval_requested") this.askedSeqs.set(entry.callId, entry.seq);
    if (entry.type === "tool_finished") {
      this.#resultSeqs.set(entry.callId, entry.seq);
      // A subagent's context is of no more use once its call is answered.
      const child = childPath(entry.agent, entry.name, entry.callId);
      if (this.#conversations.has(child)) for (const [path] of this.family(child)) this.#conversations.delete(path);
    }
    if (entry.type === "message_added" && entry.promptId !== undefined) this.promptSeqs.set(entry.promptId, entry.seq);
    if (entry.type !== "history_imported") return;
    for (const { id } of entry.messages.flatMap(blocksOf).filter(isCall)) {
      this.callIds.add(id);
      this.#resultSeqs.set(id, entry.seq);
    }
  }
}

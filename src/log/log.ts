// A run's log: appends entries, stores them, and keeps every fold over them up to date.
import { blocksOf, isCall } from "../messages/messages.js";
import type { TakenIds } from "../messages/normalize.js";
import { corruptAt, messageOf, withStoreErrors } from "../util/errors.js";
import { sizeOf } from "../util/text.js";
import type { PendingCall } from "../util/work.js";
import type { Conversation } from "./conversation.js";
import { endsCall, LOG_VERSION, MAIN_AGENT, type Entry, type EntryBody, type Stamp } from "./entries.js";
import { LogFold, savedFoldSeq } from "./log-fold.js";
import type { Tally } from "./tally.js";

/** The one writer of a session. */
export interface LogWriter {
  /**
   * Resolves once the entries are durable. It must store nothing, and reject, unless the first entry's `seq` is the
   * number of entries stored and this is still the session's writer. Calls do not overlap.
   */
  append(entries: readonly Entry[]): Promise<void>;
  /** Frees the session. Closing again does nothing. */
  close(): Promise<void>;
}

/** What the log needs of a session. */
export interface LogStorage {
  readonly id: string;
  open(): Promise<LogWriter>;
  entries(from: number): AsyncIterable<Entry>;
  /** The newest entry, if that can be had without reading the rest. */
  lastEntry?(): Promise<Entry | undefined>;
}

/** A log shorter than this is read whole in less time than a saved fold would save. */
const MIN_CHARS_BETWEEN_SAVED_FOLDS = 50_000;
/** The entries between two saved folds are at least this many times as large as one, which bounds what they add to the log. */
const CHARS_PER_SAVED_FOLD_CHAR = 3;

/** The only state of a run: entries are appended and never edited, and everything else is a fold over them. */
export class Log {
  readonly #fold = new LogFold();
  readonly tally: Tally = this.#fold.tally;
  /** The seq of each request for an approval or an answer, by call id. It has all that `open` was asked for. */
  readonly askedSeqs: ReadonlyMap<string, number> = this.#fold.askedSeqs;
  /** The seq of each prompt that had a `promptId`. It has the one that `open` was asked for. */
  readonly promptSeqs: ReadonlyMap<string, number> = this.#fold.promptSeqs;
  /** Every call id in the log, of any agent. */
  readonly callIds: TakenIds = { has: (id) => this.#fold.hasCall(id), count: () => this.#fold.callCount };

  #length = 0;
  #savedFoldAt: number | undefined;
  /** The saved folds up to this one are of no use. */
  #damagedFoldAt = 0;
  #charsSinceSavedFold = 0;
  #charsBeforeNextSavedFold = MIN_CHARS_BETWEEN_SAVED_FOLDS;
  #stored: { session: LogStorage; writer: LogWriter } | undefined;
  /** All entries without a session, and otherwise those that wait to be written. */
  readonly #unstored: Entry[] = [];
  /** The latest write. Once one has failed, every later append fails too. */
  #writing: Promise<void> = Promise.resolve();
  #closing: Promise<void> | undefined;

  /**
   * Becomes the session's writer, and folds what it holds. That starts at the latest saved fold, unless it is damaged or
   * rewound, or one of the `wanted` ids of prompts and calls may lie before it.
   */
  async open(session: LogStorage, wanted: readonly string[] = []): Promise<void> {
    this.#stored = { session, writer: await session.open() };
    let from = savedFoldSeq(await session.lastEntry?.());
    for (let pass; (pass = await this.#read(session, from, wanted)) !== "folded";) {
      if (pass === "needs whole log") from = 0;
      this.#fold.reset();
    }
  }

  /** A rewind comes after what it takes back, so a pass that finds a new one has to be made again. */
  async #read(
    session: LogStorage,
    from: number,
    wanted: readonly string[],
  ): Promise<"folded" | "found rewind" | "needs whole log"> {
    const fold = this.#fold;
    let foundRewind = false;
    this.#length = from;
    this.#charsSinceSavedFold = 0;
    this.#savedFoldAt = undefined;
    for await (const entry of session.entries(from)) {
      if (from > 0 && entry.seq === from) {
        if (!fold.restore(entry)) this.#damagedFoldAt = from;
        if (this.#damagedFoldAt === from || fold.isRewound(from) || wanted.some((id) => fold.mayBeEarlier(id)))
          return "needs whole log";
      }
      // Or every run that reads the whole log would add another copy of the context to it.
      if (entry.savedFold && entry.seq > this.#damagedFoldAt && !fold.isRewound(entry.seq)) this.#noteSavedFold(entry);
      if (entry.type === "session_rewound" && !fold.rewound.some(([, until]) => until === entry.seq)) {
        fold.rewound.push([entry.to, entry.seq]);
        foundRewind = true;
      }
      try {
        if (!foundRewind) this.#apply(entry);
      } catch (cause) {
        throw corruptAt(session.id, entry.seq, messageOf(cause), { cause });
      }
    }
    if (foundRewind) return "found rewind";
    return from === 0 || this.#length > from ? "folded" : "needs whole log";
  }

  get isStored(): boolean {
    return this.#stored !== undefined;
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
    return this.#fold.conversation(agent);
  }

  /** An agent's conversation and those of its live subagents, by path. */
  agentTree(agent: string): [string, Conversation][] {
    return this.#fold.agentTree(agent);
  }

  /** The calls that wait for an approval or an answer, of an agent and its subagents. */
  pendingCalls(path = MAIN_AGENT): PendingCall[] {
    return this.agentTree(path).flatMap(([agent, { openCalls }]) =>
      openCalls.flatMap(({ id, name, asked, decision, question }): PendingCall | [] => {
        const about = { callId: id, name, input: structuredClone((question ?? asked)?.input), agent };
        if (question) return { ...about, needs: "answer" };
        return asked && !decision ? { ...about, ...(asked.reason && { reason: asked.reason }) } : [];
      }),
    );
  }

  /** Folds the entry at once, and resolves when the entry is durable. Entries that queue up are written together. */
  async append(agent: string, body: EntryBody & Omit<Partial<Stamp>, "v" | "seq" | "at" | "agent">): Promise<Entry> {
    const entry: Entry = { v: LOG_VERSION, seq: this.#length, at: Date.now(), agent, ...body };
    if (this.#stored) this.#addSavedFold(entry);
    this.#apply(entry);
    this.#unstored.push(entry);
    const writer = this.#stored?.writer;
    if (writer) await (this.#writing = this.#writing.then(() => this.#flush(writer)));
    return entry;
  }

  /** Without those that a rewind has taken back. */
  async *entries(from = 0): AsyncGenerator<Entry> {
    for await (const entry of this.#allEntries(from)) if (!this.#fold.isRewound(entry.seq)) yield entry;
  }

  /** False for a result that the API refused, which must never reach the model again. */
  canRecall(callId: string): boolean {
    return !this.#fold.withheld.has(callId);
  }

  async entryWithResult(callId: string): Promise<Entry | undefined> {
    if (!this.canRecall(callId)) return undefined;
    const seq = this.#fold.resultSeqs.get(callId);
    if (seq !== undefined) for await (const entry of this.#allEntries(seq)) return entry;
    if (this.#fold.mayBeEarlier(callId))
      for await (const entry of this.entries()) if (holdsResult(entry, callId)) return entry;
    return undefined;
  }

  #allEntries(from: number): AsyncIterable<Entry> | Iterable<Entry> {
    return this.#stored?.session.entries(from) ?? this.#unstored.slice(from);
  }

  async #flush(writer: LogWriter): Promise<void> {
    if (this.#unstored.length > 0) await withStoreErrors(() => writer.append(this.#unstored.splice(0)));
  }

  #apply(entry: Entry): void {
    this.#length++;
    if (this.#stored) this.#charsSinceSavedFold += sizeOf(entry) - (entry.savedFold?.length ?? 0);
    this.#fold.apply(entry);
  }

  /** So that a run reads about as much as its context holds, however old its session is. */
  #addSavedFold(entry: Entry): void {
    const contextChars = (this.conversation(MAIN_AGENT).measured?.tokens ?? 0) * 4;
    const isDue =
      this.#charsSinceSavedFold > Math.max(this.#charsBeforeNextSavedFold, contextChars * CHARS_PER_SAVED_FOLD_CHAR);
    const savedFold = isDue ? this.#fold.save(entry) : undefined;
    // Images make a context far larger than its tokens say.
    if (savedFold && savedFold.length * 2 > this.#charsSinceSavedFold)
      this.#charsBeforeNextSavedFold = savedFold.length * CHARS_PER_SAVED_FOLD_CHAR;
    else if (savedFold) this.#noteSavedFold(Object.assign(entry, { savedFold }));
    if (this.#savedFoldAt !== undefined) entry.savedFoldAt = this.#savedFoldAt;
  }

  #noteSavedFold({ seq }: Entry): void {
    this.#savedFoldAt = seq;
    this.#charsSinceSavedFold = 0;
    this.#charsBeforeNextSavedFold = MIN_CHARS_BETWEEN_SAVED_FOLDS;
  }
}

function holdsResult(entry: Entry, callId: string): boolean {
  if (entry.type === "history_imported")
    return entry.messages.flatMap(blocksOf).some((block) => isCall(block) && block.id === callId);
  return endsCall(entry) && entry.callId === callId;
}

// A run's log: appends entries, stores them, and keeps the fold over them up to date.
import type { TakenIds } from "../messages/normalize.js";
import { corruptAt, messageOf, withStoreErrors } from "../util/errors.js";
import { LOG_VERSION, type Entry, type EntryBody, type Stamp } from "./entries.js";
import { applyEntry, isRewound, isTakenBack, newFold, type Fold, type RewoundRange } from "./fold.js";
import { FoldSaver, mayBeEarlier, restoreFold, savedFoldSeq } from "./saved-fold.js";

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

/** The only state of a run: entries are appended and never edited, and everything else is the fold over them. */
export class Log {
  /** `open` fills it in place, since others hold on to it. */
  readonly fold = newFold();
  /** Every call id in the log, of any agent. */
  readonly callIds: TakenIds = {
    has: (id) => this.fold.callIds.has(id) || mayBeEarlier(this.fold, id),
    count: () => this.fold.callIds.size + this.fold.earlier.callCount,
  };

  #length = 0;
  #saver = new FoldSaver();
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
    let damagedAt = 0;
    // A rewind comes after what it takes back, so a pass that finds a new one has to be made again.
    for (const rewound: RewoundRange[] = []; ;) {
      const known = rewound.length;
      let fold = from === 0 ? newFold([...rewound]) : undefined;
      this.#saver = new FoldSaver();
      for await (const entry of session.entries(from)) {
        if (!fold && !(fold = restoreFold(entry, rewound))) damagedAt = from;
        if (entry.seq === from && from > 0 && !isUsable(fold, from, wanted)) fold = undefined;
        if (!fold) break;
        if (entry.type === "session_rewound" && !rewound.some(([, until]) => until === entry.seq))
          rewound.push([entry.to, entry.seq]);
        if (rewound.length > known) continue;
        // Or every run that reads the whole log would add another copy of the context to it.
        this.#saver.count(entry, entry.seq > damagedAt && !isRewound(fold, entry.seq));
        this.#length = entry.seq + 1;
        applyStored(fold, entry, session.id);
      }
      if (!fold) from = 0;
      else if (rewound.length === known) return void Object.assign(this.fold, fold);
    }
  }

  get isStored(): boolean {
    return this.#stored !== undefined;
  }

  /** Folds the entry at once, and resolves when the entry is durable. Entries that queue up are written together. */
  async append(agent: string, body: EntryBody & Pick<Stamp, "state" | "warnings">): Promise<Entry> {
    const entry: Entry = { v: LOG_VERSION, seq: this.#length++, at: Date.now(), agent, ...body };
    const writer = this.#stored?.writer;
    if (writer) this.#saver.stamp(this.fold, entry);
    applyEntry(this.fold, entry);
    this.#unstored.push(entry);
    if (writer) await (this.#writing = this.#writing.then(() => this.#flush(writer)));
    return entry;
  }

  async #flush(writer: LogWriter): Promise<void> {
    if (this.#unstored.length > 0) await withStoreErrors(() => writer.append(this.#unstored.splice(0)));
  }

  /** Without those that a rewind has taken back. */
  async *entries(from = 0): AsyncGenerator<Entry> {
    for await (const entry of this.#stored?.session.entries(from) ?? this.#unstored.slice(from))
      if (!isTakenBack(this.fold, entry.seq)) yield entry;
  }

  close(): Promise<void> {
    const release = (): Promise<void> | undefined => this.#stored?.writer.close();
    // Every entry is already durable, and a lock that cannot be released goes with its process or lease.
    return (this.#closing ??= this.#writing.then(release, release).catch(() => {}));
  }
}

const isUsable = (saved: Fold | undefined, seq: number, wanted: readonly string[]): boolean =>
  saved !== undefined && !isRewound(saved, seq) && !wanted.some((id) => mayBeEarlier(saved, id));

function applyStored(fold: Fold, entry: Entry, sessionId: string): void {
  try {
    applyEntry(fold, entry);
  } catch (cause) {
    throw corruptAt(sessionId, entry.seq, messageOf(cause), { cause });
  }
}

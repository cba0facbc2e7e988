// Takes the snapshots of one session, and rewinds its directory to one of them.
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { endsCall, inPresentForm, type Entry } from "../../log/entries.js";
import type { Session } from "../../sessions/session.js";
import { onAbort } from "../../util/signals.js";
import { AgentError, messageOf, misuse } from "../../util/errors.js";
import { Journal, type Mark } from "./journal.js";
import { readable } from "./byte-paths.js";
import { announceRun, hasRun, whileAlone, whileNoDrop } from "./locks.js";
import { positionReader, type Position } from "./position.js";
import { inTurn } from "../queue.js";
import { restore } from "./restore.js";
import { ShadowGit } from "./shadow-git.js";
import { AS_IT_IS, keptChanges, readMarks, snapshotAt } from "./snapshot-at.js";
import { Snapshots, unreadableIn, type Change, type Snapshot, type Taken } from "./snapshot.js";

export interface Rewound {
  /** The paths that were created, changed or removed, relative to the directory. */
  changed: string[];
  /** The state just before. `rewind({ saved })` undoes this rewind. */
  saved: string;
  /** The paths that cannot be read now, and so were left as they are. */
  unreadable: string[];
}

type Destination = { at?: number; before?: string; saved?: string };
type Route = { id: string | typeof AS_IT_IS; changes?: Change[]; later?: string[] };

/** The states of one directory along one session. */
export class Timeline {
  readonly #session: Session;
  readonly #git: ShadowGit;
  readonly #snapshots: Snapshots;
  readonly #journal: Journal;
  readonly #readPosition: () => Promise<Position>;
  readonly #announced = new WeakSet<AbortSignal>();
  #markedPrompt: Entry | undefined;

  constructor({ directory, gitDir, session }: { directory: string; gitDir: string; session: Session }) {
    this.#session = session;
    this.#git = new ShadowGit(directory, gitDir);
    this.#snapshots = new Snapshots(this.#git);
    this.#journal = new Journal(this.#git);
    this.#readPosition = positionReader(session);
  }

  /** Keeps the rewinds of other sessions away until the run ends. A failure here is also one of the run's first snapshot. */
  announce(runSignal: AbortSignal): void {
    if (this.#announced.has(runSignal)) return;
    this.#announced.add(runSignal);
    const { directory } = this.#git;
    const announced = inTurn(directory, () => this.#git.prepare().then(() => announceRun(this.#journal.runs)));
    announced.catch(() => {});
    onAbort(runSignal, () => void inTurn(directory, async () => (await announced)()).catch(() => {}));
  }

  /** Resolves once all that has been asked for is done. */
  idle(): Promise<void> {
    return inTurn(this.#git.directory, async () => {});
  }

  /** Resolves to the paths that could not be read. */
  markCall(callId: string, phase: "before" | "after", reading = this.#readPosition()): Promise<string[]> {
    return this.#mark(({ run, hasEnded, last }) => {
      if (!run || !last || (phase === "before" && hasEnded))
        throw misuse(`These checkpoints are for session "${this.#session.id}", but the run is not writing to it.`);
      return { callId, phase, seen: last.seq };
    }, reading);
  }

  /**
   * Takes the snapshot after a call once its result is logged, since until then an `afterTool` hook may change files.
   * When `due` fires, it waits no longer.
   */
  markResult(callId: string, due: AbortController): Promise<string[]> {
    const reading = this.#readPosition();
    const marked = new Promise<string[]>((resolve) =>
      onAbort(due.signal, () => resolve(this.markCall(callId, "after", reading))),
    );
    const logged = reading.then(async ({ last }) => {
      if (due.signal.aborted) return;
      for await (const event of this.#session.follow({ from: last?.seq, signal: due.signal }))
        if ("seq" in event && endsCall(event as Entry) && "callId" in event && event.callId === callId) return;
    });
    void logged.catch(() => {}).then(() => due.abort());
    return marked;
  }

  /** Whether files were rewound since the model's last reply, and the conversation was not taken back with them. */
  async hasUntoldRewind(): Promise<boolean> {
    const change = await this.#journal.lastChange(this.#session.id);
    if (!change) return false;
    let isUntold = false;
    for await (const entry of this.#session.entries(change.last.seq)) {
      if (entry.seq === change.last.seq ? entry.at !== change.last.at : entry.type === "reply_received") return false;
      if (entry.type === "session_rewound" && entry.before === change.before) return false;
      isUntold = true;
    }
    return isUntold;
  }

  /** Does nothing unless the user has just said something. */
  markPrompt(): Promise<string[]> {
    return this.#mark(({ prompt, hasEnded }) => {
      const marked = this.#markedPrompt;
      if (!prompt || hasEnded || (marked?.seq === prompt.seq && marked.at === prompt.at)) return undefined;
      this.#markedPrompt = prompt;
      return { phase: "prompt", seen: prompt.seq };
    });
  }

  /** The log is read at once, since it may have moved on by the time that the snapshot has its turn. */
  #mark(
    describe: (position: Position) => Omit<Mark, "snapshot" | "session"> | undefined,
    reading = this.#readPosition(),
  ): Promise<string[]> {
    // A failure is reported below, in its turn.
    reading.catch(() => {});
    return inTurn(this.#git.directory, () =>
      asStoreError("No checkpoint could be taken", async () => {
        const position = await reading;
        const mark = describe(position);
        if (!mark) return [];
        const session = this.#session.id;
        const { items } = await this.#take((snapshot) =>
          this.#journal.add(position.run!, { snapshot, session, ...mark }),
        );
        return unreadableIn(items).map(readable);
      }),
    );
  }

  async #take(record: (id: string) => Promise<void>, alsoSave?: Snapshot): Promise<Taken & { id: string }> {
    await this.#git.prepare();
    return whileNoDrop(this.#git.gitDir, async () => {
      const taken = await this.#snapshots.take(alsoSave);
      await record(taken.id);
      return taken;
    });
  }

  rewind(to: Destination): Promise<Rewound> {
    const session = this.#session.id;
    return inTurn(this.#git.directory, async () => {
      const { now, target } = await asStoreError("Nothing was rewound", async () => {
        if (await hasRun(this.#journal.runs))
          throw new AgentError("busy", "Nothing was rewound: a run of another session is at work in the directory.");
        const { id, changes, later = [] } = await this.#find(to);
        await mkdir(this.#git.directory, { recursive: true });
        const target = id === AS_IT_IS ? undefined : await this.#snapshots.read(id, changes);
        const now = await this.#take((saved) => this.#journal.addRewind(session, saved), target?.items);
        // A later snapshot that a power cut has damaged must not bar the way to a whole one.
        const traced = target && (await this.#snapshots.traced(now, target.takenAt, later).catch(() => now));
        return { target, now: { ...now, ...traced } };
      });
      const changed = await asStoreError(
        `The rewind did not finish (rewind({ saved: "${now.id}" }) gives the state before it)`,
        async () => {
          const paths = await restore(this.#git, now, target ?? now);
          const { last } = await this.#readPosition();
          if (last && paths.length > 0)
            await this.#journal.addChange({ session, last: { seq: last.seq, at: last.at }, before: to.before });
          return paths;
        },
      );
      return { changed, saved: now.id, unreadable: unreadableIn(now.items).map(readable) };
    });
  }

  /** The records go first, so that a crash leaves none that names a missing object. The next drop then removes the rest. */
  drop(others: () => Promise<Session[]>): Promise<void> {
    return inTurn(this.#git.directory, () =>
      asStoreError("The snapshots were not all dropped", async () => {
        if (!existsSync(this.#git.gitDir)) return;
        await this.#git.prepare();
        await whileAlone(this.#git.gitDir, async () => {
          await this.#journal.remove(this.#session.id, await others());
          const inUse = await this.#journal.snapshotsInUse();
          for await (const { items } of this.#snapshots.readEach([...inUse]))
            for (const item of items.values()) if (item.kind === "file") inUse.add(item.id);
          await this.#git.keepOnly(inUse);
        });
      }),
    );
  }

  /** The snapshot to go back to, the later changes that stay, and the snapshots that came after it. */
  async #find({ at, before, saved }: Destination): Promise<Route> {
    const given = [at, before, saved].filter((value) => value !== undefined);
    if (given.length > 1 || (saved !== undefined && !/^[0-9a-f]{40}$/.test(saved)))
      throw misuse("rewind takes one of `at`, `before`, and the `saved` that an earlier rewind returned.");
    if (saved !== undefined) return { id: saved };
    const { id } = this.#session;
    const entries = (await this.#session.read()).map(inPresentForm);
    if (entries.length === 0) throw misuse(`There is no session "${id}". It exists once a run has written to it.`);
    if (before !== undefined) {
      // A prompt that `session.rewind` took back still counts, so the two rewinds may come in either order.
      at = entries.findLast((entry) => entry.type === "message_added" && entry.promptId === before)?.seq;
      if (at === undefined)
        throw misuse(`rewind: \`before\` must be the \`promptId\` of a prompt or a notification in session "${id}".`);
    }
    if (typeof at !== "number" || !entries[at])
      throw misuse(`rewind: \`at\` must be the seq of an entry, from 0 to ${entries.length - 1}.`);
    const marks = await readMarks(entries, (run) => this.#journal.marks(run, id));
    const snapshot = snapshotAt(entries, at, marks);
    const advice = "Its runs need the hooks, with this `directory` and `gitDir`, and a call that they saw to its end.";
    if (!snapshot) throw misuse(`Session "${id}" has no checkpoint for entry ${at}. ${advice}`);
    const ids = marks.map((mark) => mark.snapshot);
    const later = typeof snapshot === "string" ? ids.slice(ids.indexOf(snapshot) + 1) : [];
    return { id: snapshot, changes: before === undefined ? [] : keptChanges(entries, at, marks), later };
  }
}

async function asStoreError<T>(what: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    throw cause instanceof AgentError ? cause : new AgentError("store", `${what}: ${messageOf(cause)}`, { cause });
  }
}

// Takes the snapshots of one session, and rewinds its directory to one of them.
import { mkdir } from "node:fs/promises";
import { inPresentForm, type Entry } from "../../log/entries.js";
import type { Session } from "../../sessions/session.js";
import { AgentError, messageOf, misuse } from "../../util/errors.js";
import { Journal, type Mark } from "./journal.js";
import { readable } from "./byte-paths.js";
import { positionReader, type Position } from "./position.js";
import { inTurn } from "./queue.js";
import { restore } from "./restore.js";
import { ShadowGit } from "./shadow-git.js";
import { AS_IT_IS, keptChanges, readMarks, snapshotAt } from "./snapshot-at.js";
import { Snapshots, unreadableIn, type Change } from "./snapshot.js";

export interface Rewound {
  /** The paths that were created, changed or removed, relative to the directory. */
  changed: string[];
  /** The state just before. `rewind({ saved })` undoes this rewind. */
  saved: string;
  /** The paths that cannot be read now, and so were left as they are. */
  unreadable: string[];
}

type Destination = { at?: number; before?: string; saved?: string };

/** The states of one directory along one session. */
export class Timeline {
  readonly #session: Session;
  readonly #git: ShadowGit;
  readonly #snapshots: Snapshots;
  readonly #journal: Journal;
  readonly #readPosition: () => Promise<Position>;
  #markedPrompt: Entry | undefined;

  constructor({ directory, gitDir, session }: { directory: string; gitDir: string; session: Session }) {
    this.#session = session;
    this.#git = new ShadowGit(directory, gitDir);
    this.#snapshots = new Snapshots(this.#git);
    this.#journal = new Journal(this.#git);
    this.#readPosition = positionReader(session);
  }

  /** Resolves to the paths that could not be read. */
  markCall(callId: string, phase: "before" | "after"): Promise<string[]> {
    return this.#mark(({ run, hasEnded, last }) => {
      if (!run || !last || (phase === "before" && hasEnded))
        throw misuse(`These checkpoints are for session "${this.#session.id}", but the run is not writing to it.`);
      return { callId, phase, seen: last.seq };
    });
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
  #mark(describe: (position: Position) => Omit<Mark, "snapshot" | "session"> | undefined): Promise<string[]> {
    const reading = this.#readPosition();
    // A failure is reported below, in its turn.
    reading.catch(() => {});
    return inTurn(this.#git.directory, () =>
      asStoreError("No checkpoint could be taken", async () => {
        const position = await reading;
        const mark = describe(position);
        if (!mark) return [];
        const { id, items } = await this.#snapshots.take();
        await this.#journal.add(position.run!, { snapshot: id, session: this.#session.id, ...mark });
        return unreadableIn(items).map(readable);
      }),
    );
  }

  rewind(to: Destination): Promise<Rewound> {
    return inTurn(this.#git.directory, async () => {
      const { now, target } = await asStoreError("Nothing was rewound", async () => {
        const [id, ...changes] = await this.#find(to);
        await mkdir(this.#git.directory, { recursive: true });
        const target = id === AS_IT_IS ? undefined : await this.#snapshots.read(id, changes);
        const now = await this.#snapshots.take(target);
        await this.#journal.addRewind(this.#session.id, now.id);
        return { now, target };
      });
      const changed = await asStoreError(
        `The rewind did not finish (rewind({ saved: "${now.id}" }) gives the state before it)`,
        () => restore(this.#git, now.items, target ?? now.items),
      );
      return { changed, saved: now.id, unreadable: unreadableIn(now.items).map(readable) };
    });
  }

  /** The snapshot to go back to, and the later changes that stay. */
  async #find({ at, before, saved }: Destination): Promise<[string | typeof AS_IT_IS, ...Change[]]> {
    const given = [at, before, saved].filter((value) => value !== undefined);
    if (given.length > 1 || (saved !== undefined && !/^[0-9a-f]{40}$/.test(saved)))
      throw misuse("rewind takes one of `at`, `before`, and the `saved` that an earlier rewind returned.");
    if (saved !== undefined) return [saved];
    const { id } = this.#session;
    const entries = (await this.#session.read()).map(inPresentForm);
    if (entries.length === 0) throw misuse(`There is no session "${id}". It exists once a run has written to it.`);
    if (before !== undefined) {
      // A prompt that `session.rewind` took back still counts, so the two rewinds may come in either order.
      at = entries.findLast((entry) => entry.type === "message_added" && entry.promptId === before)?.seq;
      if (at === undefined) throw misuse(`rewind: \`before\` must be the \`promptId\` of a prompt in session "${id}".`);
    }
    if (typeof at !== "number" || !entries[at])
      throw misuse(`rewind: \`at\` must be the seq of an entry, from 0 to ${entries.length - 1}.`);
    const marks = await readMarks(entries, (run) => this.#journal.marks(run, id));
    const snapshot = snapshotAt(entries, at, marks);
    const advice = "Its runs need the hooks, with this `directory` and `gitDir`, and a call that they saw to its end.";
    if (!snapshot) throw misuse(`Session "${id}" has no checkpoint for entry ${at}. ${advice}`);
    return [snapshot, ...(before === undefined ? [] : keptChanges(entries, at, marks))];
  }
}

async function asStoreError<T>(what: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    throw cause instanceof AgentError ? cause : new AgentError("store", `${what}: ${messageOf(cause)}`, { cause });
  }
}

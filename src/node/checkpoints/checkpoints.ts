import { mkdir } from "node:fs/promises";
import { resolve, sep } from "node:path";
import pLimit from "p-limit";
import { MAIN_AGENT, type Entry } from "../../log/entries.js";
import { AgentError, messageOf, misuse } from "../../log/errors.js";
import { checkOptions, Session } from "../../log/session.js";
import type { ToolHooks } from "../../tools/host.js";
import { Journal, startsRun, type Mark } from "./journal.js";
import { restore } from "./restore.js";
import { ShadowGit } from "./shadow-git.js";
import { mayHaveActed, snapshotAt } from "./snapshot-at.js";
import { Snapshots } from "./snapshot.js";

export interface CheckpointsOptions {
  /** The directory that the tools work in. It need not be a repository. */
  directory: string;
  /** Where the snapshots go: a directory for nothing else, which sessions may share. */
  gitDir: string;
  /** The session of the runs that get the hooks. */
  session: Session;
}

export interface Checkpoints {
  /** Give these to every run of the session. They take a snapshot before and after each call. */
  hooks: ToolHooks;
  /**
   * Puts the directory back as it was at the entry whose seq is `at`, or as an earlier rewind `saved` it.
   * The log stays as it is. Rejects with code `busy` while a run is writing.
   */
  rewind(to: { at: number } | { saved: string }): Promise<{
    /** The paths that were created, changed or removed, relative to the directory. */
    changed: string[];
    /** The state just before. `rewind({ saved })` undoes this rewind. */
    saved: string;
  }>;
}

type Destination = { at?: number; saved?: string };

/** Snapshots of a working directory, tied to a session's log. Making them reads and writes nothing. */
export function checkpoints(options: CheckpointsOptions): Checkpoints {
  const keeper = new Keeper(checked(options));
  const inTurn = pLimit(1);
  return {
    hooks: {
      // If this throws the call is denied, so nothing happens that could not be rewound.
      beforeTool: ({ callId }) => inTurn(() => keeper.mark(callId, "before")),
      // Throwing here would only withhold the result. The next snapshot stands in, or the next call is denied.
      async afterTool({ callId, outcome }) {
        if (mayHaveActed(outcome)) await inTurn(() => keeper.mark(callId, "after")).catch(() => {});
      },
    },
    async rewind(to) {
      checkOptions("rewind", to, ["at", "saved"]);
      // Being the session's writer keeps runs away until the files are in place.
      const writer = await options.session.open();
      return inTurn(() => keeper.rewind(to)).finally(() => writer.close());
    },
  };
}

function checked(options: CheckpointsOptions): CheckpointsOptions {
  checkOptions("checkpoints", options, ["directory", "gitDir", "session"]);
  for (const key of ["directory", "gitDir"] as const)
    if (typeof options[key] !== "string" || !options[key]) throw misuse(`checkpoints: \`${key}\` must be a path.`);
  if (!(options.session instanceof Session)) throw misuse("checkpoints: `session` must come from store.session(id).");
  const [directory, gitDir] = [resolve(options.directory), resolve(options.gitDir)];
  if ((directory + sep).startsWith(gitDir + sep)) throw misuse("checkpoints: `gitDir` cannot be or hold `directory`.");
  return { directory, gitDir, session: options.session };
}

class Keeper {
  readonly #session: Session;
  readonly #git: ShadowGit;
  readonly #snapshots: Snapshots;
  readonly #journal: Journal;
  #position: { run?: Entry; last?: Entry } = {};

  constructor({ directory, gitDir, session }: CheckpointsOptions) {
    this.#session = session;
    this.#git = new ShadowGit(directory, gitDir);
    this.#snapshots = new Snapshots(this.#git);
    this.#journal = new Journal(this.#git);
  }

  async mark(callId: string, phase: Mark["phase"]): Promise<void> {
    const session = this.#session.id;
    const { run, last } = await this.#follow();
    if (!run || !last || (phase === "before" && last.type === "run_ended" && last.agent === MAIN_AGENT))
      throw misuse(`These checkpoints are for session "${session}", but the run is not writing to it.`);
    await failing("No checkpoint could be taken", async () =>
      this.#journal.add(run, { snapshot: await this.#snapshots.take(), session, callId, phase, seen: last.seq }),
    );
  }

  async rewind(to: Destination): ReturnType<Checkpoints["rewind"]> {
    const { saved, target } = await failing("Nothing was rewound", async () => {
      const id = await this.#find(to);
      await mkdir(this.#git.directory, { recursive: true });
      const target = await this.#snapshots.read(id);
      const saved = await this.#snapshots.take(target);
      await this.#journal.addRewind(this.#session.id, saved);
      return { saved, target };
    });
    return failing(`The rewind did not finish (rewind({ saved: "${saved}" }) gives the state before it)`, async () => ({
      changed: await restore(this.#git, await this.#snapshots.read(saved), target),
      saved,
    }));
  }

  async #find({ at, saved }: Destination): Promise<string> {
    if (saved !== undefined) {
      if (at === undefined && /^[0-9a-f]{40}$/.test(saved)) return saved;
      throw misuse("rewind takes either `at`, or the `saved` that an earlier rewind returned.");
    }
    const { id } = this.#session;
    const entries = await this.#session.read();
    if (entries.length === 0) throw misuse(`There is no session "${id}". It exists once a run has written to it.`);
    if (typeof at !== "number" || !entries[at])
      throw misuse(`rewind: \`at\` must be the seq of an entry, from 0 to ${entries.length - 1}.`);
    const snapshot = await snapshotAt(entries, at, (run) => this.#journal.marks(run, id));
    if (snapshot) return snapshot;
    const advice = "Its runs need the hooks, with this `directory` and `gitDir`, and a call that they saw to its end.";
    throw misuse(`Session "${id}" has no checkpoint for entry ${at}. ${advice}`);
  }

  /** Where the log stands. It reads only what is new. */
  async #follow(): Promise<{ run?: Entry; last?: Entry }> {
    const { last } = this.#position;
    let entries = await this.#session.read({ from: last?.seq ?? 0 });
    // The session may have been deleted and begun again.
    if (last && entries[0]?.at !== last.at) entries = await this.#session.read();
    return (this.#position = { run: entries.findLast(startsRun) ?? this.#position.run, last: entries.at(-1) });
  }
}

async function failing<T>(what: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    throw cause instanceof AgentError ? cause : new AgentError("store", `${what}: ${messageOf(cause)}`, { cause });
  }
}

// A handle on one stored log: read it, follow it, stop its run, rewind it, label it, fork it or delete it.
import { entryProblem } from "../log/check-entry.js";
import { endsRun, inPresentForm, MAIN_AGENT, type Entry, type RunEnded } from "../log/entries.js";
import type { AgentEvent } from "../log/events.js";
import type { LogStorage, LogWriter } from "../log/log.js";
import { checkOptions, corruptAt, misuse, storeFailure, withStoreErrors, type AgentError } from "../util/errors.js";
import { BOOLEAN, checkShape, SIGNAL, TEXT, TEXTS, wholeNumber } from "../util/shapes.js";
import type { PendingCall } from "../util/work.js";
import {
  isUnfinishedFork,
  UNFINISHED_FORK,
  type SessionLabels,
  type StoreBackend,
  type StoredSession,
} from "./backend.js";
import { followSession, localRunsOf, openForRun, type WritingRun } from "./live.js";
import type { PromptsOptions, SessionPrompt } from "./lookups.js";
import type { SideEffectCall } from "./rewind.js";

const STOP_WAIT_MS = 2000;
const STOP_POLL_MS = 25;

/** A handle on one stored log. Making one reads and writes nothing. */
export class Session {
  readonly id: string;
  readonly #backend: StoreBackend;

  /** @internal */
  constructor(backend: StoreBackend, id: string) {
    if (typeof id !== "string") throw misuse(`A session id must be a string, not ${typeof id}.`);
    this.id = id;
    this.#backend = backend;
  }

  /** The entries from number `from` on, `limit` at most. It works while a run is writing. */
  async read(options: { from?: number; limit?: number } = {}): Promise<Entry[]> {
    checkShape("session.read", options, { from: wholeNumber(0), limit: wholeNumber(1) });
    const { from = 0, limit } = options;
    const entries: Entry[] = [];
    for await (const { savedFold, savedFoldAt, ...entry } of this.entries(from))
      if (entries.push(entry) === limit) break;
    return from > 0 && entries.length > 0 && (await this.isUnfinishedFork()) ? [] : entries;
  }

  /**
   * The entries from number `from` on, and then new ones as they are stored, by any process. A run in this process also
   * sends its deltas, starting with the reply so far. If the session is deleted and begun again, it starts over at entry 0.
   * It ends only when you leave the loop, or `signal` is aborted.
   */
  follow(options: { from?: number; signal?: AbortSignal } = {}): AsyncGenerator<AgentEvent, void> {
    checkShape("session.follow", options, { from: wholeNumber(0), signal: SIGNAL });
    return followSession(this, this.#backend, options.from ?? 0, options.signal);
  }

  /** The prompts and notifications that no rewind has taken back, latest first. It works while a run is writing. */
  async prompts(options: PromptsOptions = {}): Promise<SessionPrompt[]> {
    return (await import("./lookups.js")).listPrompts(this, options);
  }

  /** Whether a run is writing to the session. Undefined if none of this process is, and the backend cannot tell more. */
  async isLive(): Promise<boolean | undefined> {
    if (localRunsOf(this.#backend).running.has(this.id)) return true;
    return withStoreErrors(async () => this.#backend.isLive?.(this.id));
  }

  /** Aborts the live run, in whichever process it is, and waits a moment for it to end. False if there is none. */
  async stop(): Promise<boolean> {
    const { running } = localRunsOf(this.#backend);
    const local = running.get(this.id);
    if (local) {
      local.stop();
      await waitForStop(async () => running.get(this.id) !== local);
      return true;
    }
    if (!this.#backend.requestStop) {
      if (!((await this.isLive()) ?? (await this.info())?.status === "unfinished")) return false;
      throw misuse(
        `Session "${this.id}" has no run in this process, and its store cannot reach others: it has no \`requestStop\`.`,
      );
    }

    let next = ((await this.lastEntry())?.seq ?? -1) + 1;
    if (!(await withStoreErrors(() => this.#backend.requestStop!(this.id)))) return false;
    let hasEnded = false;
    // The session is free only a moment after `run_ended`, and a run that was waiting may take it at once.
    await waitForStop(async () => {
      for await (const entry of this.entries(next)) {
        if (hasEnded) return true;
        hasEnded = endsRun(entry);
        next++;
      }
      return !((await this.isLive()) ?? !hasEnded);
    });
    return true;
  }

  /**
   * Takes back the prompt with this `promptId` and all that followed, by appending an entry. The state is restored and the
   * prompt ids are free again, but the spend stays, and so does what the tools did. Rejects with `busy` during a run.
   */
  async rewind(options: { before: string }): Promise<{ sideEffects: SideEffectCall[] }> {
    checkOptions("session.rewind", options, ["before"]);
    const { before } = options;
    return this.writing(async (writer) => {
      const { planRewind } = await import("./rewind.js");
      const plan = typeof before === "string" && (await planRewind(() => this.entries(0), before));
      if (!plan)
        throw misuse(`session.rewind: \`before\` must be the \`promptId\` of a prompt in session "${this.id}".`);
      await writer.append([plan.entry]);
      localRunsOf(this.#backend).listeners.call(this.id, undefined);
      return { sideEffects: plan.sideEffects };
    });
  }

  /** Undefined if the session has no entries. */
  async info(): Promise<SessionInfo | undefined> {
    const stored = await this.#stored();
    return stored && describeSession(this, stored);
  }

  /** The calls that wait for a decision or an answer. Unlike `info`, it also finds those of a live or crashed run. */
  async pending(): Promise<PendingCall[]> {
    return (await import("./lookups.js")).waitingCalls(this);
  }

  /** Sets the title, the tags, or both. */
  async update(labels: Partial<SessionLabels>): Promise<void> {
    checkShape("session.update", labels, { title: TEXT, tags: TEXTS });
    const { title, tags } = labels;
    if (tags?.includes(UNFINISHED_FORK)) throw misuse(`session.update: the tag "${UNFINISHED_FORK}" is reserved.`);
    await this.mustExist();
    const changes = { ...(title !== undefined && { title }), ...(tags && { tags: [...new Set(tags)] }) };
    await withStoreErrors(() => this.#backend.update(this.id, changes));
  }

  /** Copies the log, up to and including entry `at`, into a new session, all or nothing. What the tools did is not undone. */
  async fork(id: string, options: { at?: number } = {}): Promise<Session> {
    checkOptions("session.fork", options, ["at"]);
    const fork = new Session(this.#backend, id);
    await (await import("./lifecycle.js")).writeFork(this, fork, this.#backend, options.at);
    return fork;
  }

  /**
   * Rejects with code `busy` while a run is writing, unless `force` stops that run and turns away those that wait.
   * Deleting a session that does not exist is no error.
   */
  async delete(options: { force?: boolean } = {}): Promise<void> {
    checkShape("session.delete", options, { force: BOOLEAN });
    if (options.force) return (await import("./lifecycle.js")).forceDelete(this, this.#backend);
    return this.writing(() => this.#backend.delete(this.id));
  }

  /** @internal */
  open(): Promise<LogWriter> {
    return withStoreErrors(() => this.#backend.open(this.id));
  }

  /** @internal The session as one run uses it. */
  storageFor(run: WritingRun): LogStorage {
    return {
      id: this.id,
      open: () => openForRun(this, this.#backend, run),
      entries: (from) => this.entries(from),
      lastEntry: () => this.lastEntry(),
    };
  }

  /** @internal */
  async *entries(from: number): AsyncGenerator<Entry> {
    let seq = from;
    try {
      for await (const entry of this.#backend.read(this.id, from)) {
        const problem = entryProblem(entry, seq);
        if (problem) throw corruptAt(this.id, seq, problem);
        seq++;
        if (!("forking" in entry)) yield entry;
        else if (await this.isUnfinishedFork()) return;
        else yield withoutMark(entry);
      }
    } catch (error) {
      throw storeFailure(error);
    }
  }

  /** @internal It only saves reading, so a store that cannot give it, as when the labels are damaged, is no failure. */
  async lastEntry(): Promise<Entry | undefined> {
    return (await this.#stored().catch(() => undefined))?.last;
  }

  /** @internal Damage is for a reader of the log to report. */
  isUnfinishedFork(): Promise<boolean> {
    return withStoreErrors(() => this.#backend.get(this.id)).then(isUnfinishedFork, (error: AgentError) =>
      error.code === "corrupt" ? false : Promise.reject(error),
    );
  }

  async #stored(): Promise<StoredSession | undefined> {
    const stored = await withStoreErrors(() => this.#backend.get(this.id));
    return isUnfinishedFork(stored) ? undefined : stored;
  }

  /** @internal */
  async mustExist(): Promise<StoredSession> {
    const stored = await this.#stored();
    if (!stored) throw misuse(`There is no session "${this.id}". It exists once a run has written to it.`);
    return stored;
  }

  /** @internal */
  async writing<T>(work: (writer: LogWriter) => Promise<T>): Promise<T> {
    const writer = await this.open();
    return withStoreErrors(() => work(writer).finally(() => writer.close()));
  }
}

const withoutMark = ({ forking, ...entry }: Entry & { forking: unknown }): Entry => entry;

async function waitForStop(hasStopped: () => Promise<boolean>): Promise<void> {
  for (let waited = 0; waited < STOP_WAIT_MS && !(await hasStopped()); waited += STOP_POLL_MS)
    await new Promise((resolve) => setTimeout(resolve, STOP_POLL_MS));
}

export interface SessionInfo extends SessionLabels {
  id: string;
  /** Milliseconds since 1970. */
  updatedAt: number;
  /** How its last run ended. `unfinished` is a run that is live, or that crashed. */
  status: RunEnded["status"] | "unfinished" | "rewound";
  /** The calls that wait for a decision or an answer, once a run has ended. An abort leaves them open, as a pause does. */
  pending?: PendingCall[];
}

export async function describeSession(
  session: Session,
  { id, title, tags, last }: StoredSession,
): Promise<SessionInfo> {
  // Damage further back is for a reader of the log to report, and must not fail a whole list.
  const latest = isDenial(last) ? await lastBeforeDenials(session, last).catch(() => last) : last;
  const status = statusAfter(latest);
  // Programs poll a live session, and that must stay cheap.
  const mayWait = !["done", "paused", "unfinished"].includes(status);
  const pending = "pending" in latest ? latest.pending : mayWait ? await session.pending() : [];
  return {
    id,
    ...(title !== undefined && { title }),
    tags,
    updatedAt: last.at,
    status,
    ...(pending.length > 0 && { pending }),
  };
}

function statusAfter(entry: Entry): SessionInfo["status"] {
  if (entry.type === "run_ended" && entry.agent === MAIN_AGENT) return entry.status;
  if (entry.type === "prompt_denied") return "refused";
  return entry.type === "session_rewound" ? "rewound" : "unfinished";
}

const isDenial = (entry: Entry): boolean => inPresentForm(entry).type === "prompt_denied";

/** The entries of a denied prompt hold only state, so the session stands as it did before them. */
async function lastBeforeDenials(session: Session, last: Entry): Promise<Entry> {
  for (let back = 2; ; back *= 4) {
    let found: Entry | undefined;
    for await (const entry of session.entries(Math.max(0, last.seq - back)))
      if (entry.seq < last.seq && !isDenial(entry)) found = entry;
    if (found || back >= last.seq) return found ?? last;
  }
}

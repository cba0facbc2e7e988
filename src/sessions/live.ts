// The runs of this process that are writing to a store: they can be followed with their deltas, stopped and waited for.
import { warningsOf, type Entry } from "../log/entries.js";
import { eventOf, EventQueue, type AgentEvent, type Delta } from "../log/events.js";
import type { LogStorage, LogWriter } from "../log/log.js";
import type { AgentError } from "../util/errors.js";
import { abortable, onAbort, sleep } from "../util/signals.js";
import type { Warn } from "../util/work.js";
import type { StoreBackend } from "./backend.js";
import { Listeners } from "./poller.js";
import type { Session } from "./session.js";

/** A delta, and how many entries came before it. */
interface PlacedDelta {
  type: Delta["type"];
  delta: Extract<AgentEvent, Delta>;
  after: number;
}

class LocalRuns {
  /** `replies` has the deltas of each agent's unfinished reply, for a follower who comes late. */
  readonly running = new Map<string, { stop(): void; replies: Map<string, PlacedDelta[]> }>();
  /** They hear each delta, and undefined for a new entry or the end of a run. */
  readonly listeners = new Listeners<PlacedDelta | undefined>();
  /** For each session, the last of the runs that wait their turn. */
  readonly queues = new Map<string, Promise<unknown>>();
  /** Each stops one of those runs. */
  readonly waiting = new Listeners();
}

// A backend may be the user's own object, with no place for a field of ours.
const byBackend = new WeakMap<StoreBackend, LocalRuns>();

export function localRunsOf(backend: StoreBackend): LocalRuns {
  if (!byBackend.has(backend)) byBackend.set(backend, new LocalRuns());
  return byBackend.get(backend)!;
}

/** What a session needs of the run that writes to it. */
export interface WritingRun {
  /** If it is set, the run waits for a busy session until this is aborted. */
  waitUntil?: AbortSignal;
  stop(): void;
  listen(hear: (event: AgentEvent) => void): void;
}

/** More than any reply holds, so that only a broken stream is cut short. */
const MAX_REPLY_DELTAS = 200_000;

/** Until the writer is closed, followers hear the run's events, and a stop reaches it. */
export async function openForRun(session: Session, backend: StoreBackend, run: WritingRun): Promise<LogWriter> {
  const { id } = session;
  const { running, listeners } = localRunsOf(backend);
  let writer = await (run.waitUntil ? openWhenFree(session, backend, run) : session.open());
  let stopWatching = backend.watchStop?.(id, run.stop);
  const replies = new Map<string, PlacedDelta[]>();
  running.set(id, { stop: run.stop, replies });
  let entries = 0;
  // Followers read entries from the store, and take warnings from the entries.
  run.listen((event) => {
    if ("seq" in event) {
      entries = event.seq + 1;
      if (event.type === "reply_received" || (event.type === "reply_discarded" && !event.trial))
        replies.delete(event.agent);
      return listeners.call(id, undefined);
    }
    if (event.type === "warning_raised") return;
    const placed = { type: event.type, delta: event, after: entries };
    const reply = replies.get(event.agent) ?? [];
    if (event.type !== "tool_progress" && reply.length < MAX_REPLY_DELTAS) reply.push(placed);
    replies.set(event.agent, reply);
    listeners.call(id, placed);
  });
  return {
    append: (batch) =>
      writer.append(batch).catch(async (error: unknown) => {
        if (batch[0]?.seq !== 0 || !(await session.isUnfinishedFork().catch(() => false))) throw error;
        // What a killed fork left is in the way of this new session. A writer need not outlast a delete.
        await backend.delete(id);
        stopWatching?.();
        await writer.close();
        writer = await session.open();
        stopWatching = backend.watchStop?.(id, run.stop);
        await writer.append(batch);
      }),
    async close() {
      stopWatching?.();
      await writer.close().finally(() => {
        if (running.get(id)?.replies === replies) running.delete(id);
        listeners.call(id, undefined);
      });
    },
  };
}

/** For a writer in another process. The wait is jittered, so that waiting processes do not all ask at once. */
const RETRY_MS = 150;

function openWhenFree(session: Session, backend: StoreBackend, run: WritingRun): Promise<LogWriter> {
  const { id } = session;
  const signal = run.waitUntil!;
  const { queues, listeners, running, waiting } = localRunsOf(backend);
  const ahead = queues.get(id);
  // A delete in another process cannot reach this run. It shows in that the session has gone during the wait.
  const find = (): Promise<unknown> => backend.get(id).catch(() => null);
  let found = ahead && find();
  async function keepTrying(): Promise<LogWriter> {
    for (;;) {
      try {
        const writer = await session.open();
        if (!(await found) || (await find()) !== undefined) return writer;
        run.stop();
        await writer.close();
      } catch (error) {
        if ((error as AgentError).code !== "busy") throw error;
      }
      signal.throwIfAborted();
      found ??= find();
      const woken = new AbortController();
      const stops = [listeners.add(id, () => running.has(id) || woken.abort()), onAbort(signal, () => woken.abort())];
      await sleep(RETRY_MS * (0.5 + Math.random()), woken.signal).catch(() => {});
      for (const stop of stops) stop();
      signal.throwIfAborted();
    }
  }

  const opening = ahead ? abortable(signal, () => ahead).then(keepTrying) : keepTrying();
  const last: Promise<unknown> = Promise.allSettled([ahead, opening]).then(
    () => queues.get(id) === last && queues.delete(id),
  );
  queues.set(id, last);
  return opening.finally(waiting.add(id, run.stop));
}

/** For a backend that cannot watch. */
const POLL_MS = 200;
const MAX_WAITING_DELTAS = 100_000;
const PAGE_CHARS = 256_000;

export async function* followSession(
  session: Session,
  backend: StoreBackend,
  from: number,
  signal?: AbortSignal,
): AsyncGenerator<AgentEvent, void> {
  const { running, listeners } = localRunsOf(backend);
  const deltas = new EventQueue<PlacedDelta>(MAX_WAITING_DELTAS);
  let next = from;
  let mayHaveEntries = true;
  function onEntries(): void {
    mayHaveEntries = true;
    deltas.wake();
  }
  /** The entry before `next`. Each read starts with it, to see that the log is still the same one. */
  let known: string | undefined;
  /** A page is read before any of it is yielded, since the session may be deleted while the follower is busy. */
  async function readPage(): Promise<Entry[]> {
    const page: Entry[] = [];
    let [chars, isSame] = [0, known === undefined];
    try {
      for await (const entry of session.entries(Math.max(0, next - 1))) {
        const text = JSON.stringify(eventOf(entry));
        if (entry.seq < next && !(isSame = text === (known ?? text))) break;
        known = text;
        if (entry.seq < next) continue;
        page.push(entry);
        if ((chars += text.length) < PAGE_CHARS) continue;
        mayHaveEntries = true;
        break;
      }
    } catch (error) {
      if (page.length === 0) throw error;
      // The entries before the damage come first. The next read reports it.
      mayHaveEntries = true;
    }
    if (isSame) return page;
    while ((deltas.peek()?.after ?? -1) >= next) deltas.shift();
    [next, known] = [0, undefined];
    return readPage();
  }
  const hasDeltaBefore = (seq: number): boolean => (deltas.peek()?.after ?? Infinity) <= seq;
  function* deltasBefore(seq: number): Generator<AgentEvent> {
    while (hasDeltaBefore(seq)) yield structuredClone(deltas.shift()!.delta);
  }

  // Listening starts before the first read, so that nothing can fall between the two.
  const soFar = [...(running.get(session.id)?.replies.values() ?? [])].flat();
  for (const delta of soFar.sort((a, b) => a.after - b.after)) deltas.push(delta);
  const poll = backend.watch ? undefined : setInterval(onEntries, POLL_MS);
  const stops = [
    listeners.add(session.id, (delta) => (delta ? deltas.push(delta) : onEntries())),
    backend.watch?.(session.id, onEntries),
    signal && onAbort(signal, onEntries),
  ];
  try {
    while (!signal?.aborted) {
      if (mayHaveEntries) {
        mayHaveEntries = false;
        for (const entry of await readPage()) {
          yield* deltasBefore(entry.seq);
          for (const warning of warningsOf(entry)) yield { at: entry.at, type: "warning_raised", ...warning };
          if (signal?.aborted) return;
          next = entry.seq + 1;
          yield eventOf(entry);
        }
      } else if (hasDeltaBefore(next)) yield* deltasBefore(next);
      else await new Promise<void>((resolve) => (deltas.wake = resolve));
    }
  } finally {
    clearInterval(poll);
    for (const stop of stops) stop?.();
  }
}

/** How long one step of the store may take once the run is stopped. */
const PATIENCE_MS = 1000;
const UNRESPONSIVE = "The store did not answer after the run was stopped, so its last entries may be missing.";

/**
 * A store that hangs must not keep a stopped run from returning. Opening and reading throw the `Stop` when they take too
 * long. A write that does is left to itself, and later ones are skipped, so the log stays as a crash would have left it.
 * The session is freed once that write has ended.
 */
export function stoppableStore(storage: LogStorage, stopped: AbortSignal, warn: Warn): LogStorage {
  /** `giveUp` frees what a step that fails or hangs may still hold, such as a file or a connection. */
  function unlessHung<T>(step: Promise<T>, giveUp?: () => Promise<unknown> | undefined): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      let timer: ReturnType<typeof setTimeout> | undefined;
      const fail = (error: unknown): void => (reject(error), void giveUp?.()?.catch(() => {}));
      const stopWatching = onAbort(stopped, () => (timer = setTimeout(fail, PATIENCE_MS, stopped.reason)));
      void step.then(resolve, fail).then(() => (stopWatching(), clearTimeout(timer)));
    });
  }

  return {
    id: storage.id,
    lastEntry: storage.lastEntry && (() => unlessHung(storage.lastEntry!())),
    entries(from) {
      const entries = storage.entries(from)[Symbol.asyncIterator]();
      const end = entries.return?.bind(entries);
      return { [Symbol.asyncIterator]: () => ({ next: () => unlessHung(entries.next(), end), return: end }) };
    },
    async open() {
      const opening = storage.open();
      const writer = await unlessHung(opening, async () => (await opening).close());
      let hungWrite: Promise<unknown> | undefined;
      return {
        async append(entries) {
          if (hungWrite) return;
          const write = writer.append(entries);
          await unlessHung(write).catch((error: unknown) => {
            if (error !== stopped.reason) throw error;
            hungWrite = write.catch(() => {});
            warn("store_unresponsive", UNRESPONSIVE);
          });
        },
        async close() {
          if (hungWrite) void hungWrite.then(() => writer.close()).catch(() => {});
          else await unlessHung(writer.close());
        },
      };
    },
  };
}

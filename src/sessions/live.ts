// The runs of this process that are writing to a store: they can be followed with their deltas, stopped and waited for.
import { warningsOf } from "../log/entries.js";
import { eventOf, EventQueue, type AgentEvent, type Delta } from "../log/events.js";
import type { LogWriter } from "../log/log.js";
import { AgentError } from "../util/errors.js";
import { abortable, onAbort } from "../util/signals.js";
import type { StoreBackend } from "./backend.js";
import type { Session } from "./session.js";

/** A delta, and how many entries came before it. */
export interface PlacedDelta {
  type: Delta["type"];
  delta: Extract<AgentEvent, Delta>;
  after: number;
}

/** More than any reply holds, so that only a broken stream is cut short. */
const MAX_REPLY_DELTAS = 200_000;

export class LocalRun {
  readonly stop: () => void;
  readonly #tell: (delta: PlacedDelta | undefined) => void;
  /** The deltas of each agent's unfinished reply, for a follower who comes late. */
  readonly #replies = new Map<string, PlacedDelta[]>();
  #entries = 0;

  constructor(stop: () => void, tell: (delta: PlacedDelta | undefined) => void) {
    this.stop = stop;
    this.#tell = tell;
  }

  get repliesSoFar(): PlacedDelta[] {
    return [...this.#replies.values()].flat().sort((a, b) => a.after - b.after);
  }

  /** Followers read entries from the store, and take warnings from the entries. */
  hear(event: AgentEvent): void {
    if ("seq" in event) {
      this.#entries = event.seq + 1;
      if (event.type === "reply_received" || (event.type === "reply_discarded" && !event.trial))
        this.#replies.delete(event.agent);
      return this.#tell(undefined);
    }
    if (event.type === "warning_raised") return;
    const placed = { type: event.type, delta: event, after: this.#entries };
    const reply = this.#replies.get(event.agent) ?? [];
    if (event.type !== "tool_progress" && reply.length < MAX_REPLY_DELTAS)
      this.#replies.set(event.agent, (reply.push(placed), reply));
    this.#tell(placed);
  }
}

export class LocalRuns {
  readonly running = new Map<string, LocalRun>();
  /** They hear each delta, and undefined for a new entry or the end of a run. */
  readonly listeners = new Listeners<PlacedDelta | undefined>();
  /** For each session, the last of the runs that wait their turn. */
  readonly queues = new Map<string, Promise<unknown>>();
}

// A backend may be the user's own object, with no place for a field of ours.
const byBackend = new WeakMap<StoreBackend, LocalRuns>();

export function localRunsOf(backend: StoreBackend): LocalRuns {
  if (!byBackend.has(backend)) byBackend.set(backend, new LocalRuns());
  return byBackend.get(backend)!;
}

/** For a backend that cannot watch. */
const POLL_MS = 200;
const MAX_WAITING_DELTAS = 100_000;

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
  let wake = (): void => {};
  function onNews(delta?: PlacedDelta): void {
    if (delta) deltas.push(delta);
    else mayHaveEntries = true;
    wake();
  }
  function* deltasBefore(seq: number): Generator<AgentEvent> {
    while ((deltas.peek()?.after ?? Infinity) <= seq) yield structuredClone(deltas.shift()!.delta);
  }

  // Listening starts before the first read, so that nothing can fall between the two.
  for (const delta of running.get(session.id)?.repliesSoFar ?? []) deltas.push(delta);
  const stops = [
    listeners.add(session.id, onNews),
    watch(backend, session.id, () => onNews()),
    signal && onAbort(signal, () => wake()),
  ];
  try {
    while (!signal?.aborted) {
      if (mayHaveEntries) {
        mayHaveEntries = false;
        for await (const entry of session.entries(next)) {
          yield* deltasBefore(entry.seq);
          for (const warning of warningsOf(entry)) yield { at: entry.at, type: "warning_raised", ...warning };
          if (signal?.aborted) return;
          next = entry.seq + 1;
          yield eventOf(entry);
        }
      } else if ((deltas.peek()?.after ?? Infinity) <= next) yield* deltasBefore(next);
      else await new Promise<void>((resolve) => (wake = resolve));
    }
  } finally {
    for (const stop of stops) stop?.();
  }
}

function watch(backend: StoreBackend, id: string, onChange: () => void): () => void {
  if (backend.watch) return backend.watch(id, onChange);
  const timer = setInterval(onChange, POLL_MS);
  return () => clearInterval(timer);
}

/** For a writer in another process. The wait is jittered, so that waiting processes do not all ask at once. */
const RETRY_MS = 150;

export function openWhenFree(
  id: string,
  { queues, listeners, running }: LocalRuns,
  open: () => Promise<LogWriter>,
  signal: AbortSignal,
): Promise<LogWriter> {
  async function keepTrying(): Promise<LogWriter> {
    for (;;) {
      try {
        return await open();
      } catch (error) {
        if (!(error instanceof AgentError) || error.code !== "busy") throw error;
      }
      let stopWaiting = (): void => {};
      await abortable(
        signal,
        () =>
          new Promise<void>((resolve) => {
            const timer = setTimeout(resolve, RETRY_MS * (0.5 + Math.random()));
            const stopListening = listeners.add(id, () => running.has(id) || resolve());
            stopWaiting = () => (clearTimeout(timer), stopListening());
          }),
      ).finally(() => stopWaiting());
    }
  }

  const ahead = queues.get(id);
  const opening = ahead ? abortable(signal, () => ahead).then(keepTrying) : keepTrying();
  const last: Promise<unknown> = Promise.allSettled([ahead, opening]).then(
    () => queues.get(id) === last && queues.delete(id),
  );
  queues.set(id, last);
  return opening;
}

export class Listeners<Value = void> {
  readonly #byKey = new Map<string, Set<{ listener: (value: Value) => void }>>();

  /** Returns a function that removes the listener. */
  add(key: string, listener: (value: Value) => void): () => void {
    const listeners = this.#byKey.get(key) ?? new Set();
    const added = { listener };
    this.#byKey.set(key, listeners.add(added));
    return () => {
      if (listeners.delete(added) && listeners.size === 0) this.#byKey.delete(key);
    };
  }

  call(key: string, value: Value): void {
    for (const { listener } of this.#byKey.get(key) ?? []) listener(value);
  }

  has(key: string): boolean {
    return this.#byKey.has(key);
  }

  get isEmpty(): boolean {
    return this.#byKey.size === 0;
  }

  /** Those that have a listener. */
  get keys(): string[] {
    return [...this.#byKey.keys()];
  }
}

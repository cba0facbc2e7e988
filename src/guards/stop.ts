// Stops a run at once, wherever it is waiting: on request, or when a run, turn or tool deadline has passed.
import { AgentError, messageOf } from "../util/errors.js";
import { abortable, onAbort, ownController, settle } from "../util/signals.js";
import type { Ending } from "../util/work.js";

/** Unwinds a run from wherever it is waiting. It is also the `reason` of the signals that the loop aborts. */
export class Stop extends Error {
  override readonly name = "AbortError";
  readonly ending: Ending;

  constructor(ending: Ending) {
    super("reason" in ending ? ending.reason : "The run has ended.");
    this.ending = ending;
  }
}

export const STOPPED_ON_REQUEST: Ending = { status: "aborted", reason: "It was stopped on request." };

/** A controller that is also aborted when `parent` is, until it is released. */
export function controllerBelow(parent: AbortSignal): AbortController & { release(): void } {
  const controller = ownController();
  return Object.assign(controller, { release: onAbort(parent, () => controller.abort(parent.reason)) });
}

/** Runs code that the caller gave. A stop does not wait for it, and what it throws fails the run under its `name`. */
export async function runUserCode<T>(name: string, signal: AbortSignal, work: () => T | PromiseLike<T>): Promise<T> {
  try {
    return await abortable(signal, work);
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof Stop) throw error;
    throw new AgentError("hook", `${name} threw: ${messageOf(error)}`, { cause: error });
  }
}

/** Whether the API stayed silent through every retry. */
export const isStallStop = (error: unknown): boolean =>
  error instanceof Stop && "limit" in error.ending && error.ending.limit === "stallMs";

/** A longer delay overflows `setTimeout`, which then fires at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** A timer for any length of time, `Infinity` included, that can be paused. */
export class Deadline {
  #leftMs: number;
  #runningSince = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  readonly #expire: () => void;

  constructor(ms: number, expire: () => void) {
    this.#leftMs = ms;
    this.#expire = expire;
  }

  start(): this {
    if (this.#leftMs === Infinity) return this;
    this.#runningSince = performance.now();
    const fire = this.#leftMs > MAX_TIMER_MS ? () => this.stop().start() : this.#expire;
    this.#timer = setTimeout(fire, Math.max(0, Math.min(this.#leftMs, MAX_TIMER_MS)));
    return this;
  }

  stop(): this {
    if (this.#timer === undefined) return this;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#leftMs -= performance.now() - this.#runningSince;
    return this;
  }
}

/** The run and turn deadlines of an agent and its subagents. They stand still during a wait that is not their owner's doing. */
export class Clock {
  /** Each with its owner. */
  readonly #deadlines = new Map<Deadline, object>();
  readonly #pauses = new Set<{ owners: readonly object[] | undefined }>();

  /** Returns a function that ends the deadline. */
  start(owner: object, ms: number, expire: () => void): () => void {
    const deadline = new Deadline(ms, expire);
    this.#deadlines.set(this.#isPaused(owner) ? deadline : deadline.start(), owner);
    return () => void this.#deadlines.delete(deadline.stop());
  }

  /** Stops the deadlines of `owners`, or of all. */
  async paused<T>(work: () => Promise<T>, owners?: readonly object[]): Promise<T> {
    const pause = { owners };
    const affected = (): [Deadline, object][] => [...this.#deadlines].filter(([, of]) => owners?.includes(of) ?? true);
    this.#pauses.add(pause);
    for (const [deadline] of affected()) deadline.stop();
    try {
      return await work();
    } finally {
      this.#pauses.delete(pause);
      for (const [deadline, owner] of affected()) if (!this.#isPaused(owner)) deadline.start();
    }
  }

  #isPaused(owner: object): boolean {
    return [...this.#pauses].some(({ owners }) => owners?.includes(owner) ?? true);
  }
}

/** Lets work go on for a moment after `signal` is aborted. All such work shares that one moment. */
export class GracePeriod {
  readonly #signal: AbortSignal;
  readonly #ms: number;
  #endsAt: number | undefined;

  constructor(signal: AbortSignal, ms: number) {
    this.#signal = signal;
    this.#ms = ms;
  }

  /** The signal that `work` gets is aborted when the grace period is over. */
  async run<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const controller = new AbortController();
    let deadline: Deadline | undefined;
    const stopWatching = onAbort(this.#signal, () => {
      this.#endsAt ??= performance.now() + this.#ms;
      deadline = new Deadline(this.#endsAt - performance.now(), () => controller.abort(this.#signal.reason)).start();
    });
    try {
      return await work(controller.signal);
    } finally {
      deadline?.stop();
      stopWatching();
    }
  }
}

export class Timeout extends Error {
  override readonly name = "TimeoutError";
}

/**
 * Rejects as soon as `ms` have passed or `parent` is aborted, and aborts the signal in `scope`. Node makes that signal
 * only if it is read, which saves most of the cost.
 */
export function withTimeout<T>(
  parent: AbortSignal,
  ms: number,
  work: (scope: { readonly signal: AbortSignal }) => T | PromiseLike<T>,
): Promise<T> {
  return new Promise((resolve, reject) => {
    parent.throwIfAborted();
    const scope = new AbortController();
    const stopWatching = onAbort(parent, () => cancel(parent.reason));
    const deadline = new Deadline(ms, () => cancel(new Timeout(`Timed out after ${ms} ms.`))).start();
    function release(): void {
      deadline.stop();
      stopWatching();
    }
    function cancel(reason: unknown): void {
      release();
      reject(reason);
      scope.abort(reason);
    }
    void settle(() => work(scope), release, resolve, reject);
  });
}

import { abortable, onAbort } from "./abort.js";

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

/** The run and turn deadlines of an agent and its subagents. They stand still while a person decides. */
export class Clock {
  readonly #deadlines = new Set<Deadline>();
  #pauses = 0;

  async within<T>(ms: number, expire: () => void, work: () => Promise<T>): Promise<T> {
    const deadline = new Deadline(ms, expire);
    this.#deadlines.add(this.#pauses > 0 ? deadline : deadline.start());
    try {
      return await work();
    } finally {
      this.#deadlines.delete(deadline.stop());
    }
  }

  async paused<T>(work: () => Promise<T>): Promise<T> {
    if (this.#pauses++ === 0) for (const deadline of this.#deadlines) deadline.stop();
    try {
      return await work();
    } finally {
      if (--this.#pauses === 0) for (const deadline of this.#deadlines) deadline.start();
    }
  }
}

export class Timeout extends Error {
  override readonly name = "TimeoutError";
}

/** Gives `work` a signal of its own, and rejects as soon as `ms` have passed or `parent` is aborted. */
export async function withTimeout<T>(
  parent: AbortSignal,
  ms: number,
  work: (signal: AbortSignal) => T | PromiseLike<T>,
): Promise<T> {
  const controller = new AbortController();
  const stopWatching = onAbort(parent, () => controller.abort(parent.reason));
  const deadline = new Deadline(ms, () => controller.abort(new Timeout(`Timed out after ${ms} ms.`))).start();
  try {
    return await abortable(controller.signal, () => work(controller.signal));
  } finally {
    deadline.stop();
    stopWatching();
  }
}

export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    await abortable(signal, () => new Promise((resolve) => (timer = setTimeout(resolve, ms))));
  } finally {
    clearTimeout(timer);
  }
}

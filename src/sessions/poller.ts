// One timer that watches many keys, such as the sessions of a store that have followers.
import { Listeners } from "./live.js";

/** Anything that differs once there is news, such as a session's length. */
export type Marks = Iterable<readonly [key: string, mark: string | number]>;

export interface PollerOptions {
  /** The marks of those keys that have one. Calls do not overlap, and `keys` is the same list until they change. */
  look(keys: readonly string[]): Marks | Promise<Marks>;
  /** Called when the last listener has gone. */
  onIdle?(): void;
}

const FOLLOW_MS = 100;
const STOP_MS = 250;
/** Followers sit out an outage of this length. Then they are woken, so that their own read reports it. */
const OUTAGE_MS = 30_000;

/** A key's listeners are called when its mark is first seen, and whenever that changes. */
export class Poller {
  readonly #isForStops: boolean;
  readonly #options: PollerOptions;
  readonly #listeners = new Listeners();
  readonly #marks = new Map<string, string | number>();
  #keys: readonly string[] | undefined;
  #timer: ReturnType<typeof setInterval> | undefined;
  #isLooking = false;
  #failingSince: number | undefined;

  /** A follower keeps its process alive. Listening for a stop does not, and never takes a failure for news. */
  constructor(purpose: "followers" | "stops", options: PollerOptions) {
    this.#isForStops = purpose === "stops";
    this.#options = options;
  }

  /** Returns a function that removes the listener. */
  add(key: string, listener: () => void): () => void {
    const remove = this.#listeners.add(key, listener);
    this.#keys = undefined;
    this.#timer ??= setInterval(() => void this.#poll(), this.#isForStops ? STOP_MS : FOLLOW_MS);
    if (this.#isForStops) this.#timer.unref();
    return () => {
      remove();
      this.#keys = undefined;
      if (!this.#listeners.has(key)) this.#marks.delete(key);
      if (!this.#listeners.isEmpty) return;
      clearInterval(this.#timer);
      this.#timer = this.#failingSince = undefined;
      this.#options.onIdle?.();
    };
  }

  /** For news that came another way. */
  call(key: string): void {
    this.#listeners.call(key);
  }

  async #poll(): Promise<void> {
    if (this.#isLooking) return;
    this.#isLooking = true;
    try {
      for (const [key, mark] of await this.#options.look((this.#keys ??= this.#listeners.keys))) {
        if (!this.#listeners.has(key) || this.#marks.get(key) === mark) continue;
        this.#marks.set(key, mark);
        this.call(key);
      }
      this.#failingSince = undefined;
    } catch {
      if (this.#isForStops || performance.now() - (this.#failingSince ??= performance.now()) < OUTAGE_MS) return;
      this.#failingSince = undefined;
      for (const key of this.#listeners.keys) this.call(key);
    } finally {
      this.#isLooking = false;
    }
  }
}

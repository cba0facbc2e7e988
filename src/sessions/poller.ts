// Listeners by key, and one timer that watches many keys, such as the sessions of a store that have followers.
export class Listeners<Value = void> {
  /** Only the keys that have a listener. */
  readonly byKey = new Map<string, Set<{ listener: (value: Value) => void }>>();

  /** Returns a function that removes the listener. */
  add(key: string, listener: (value: Value) => void): () => void {
    const listeners = this.byKey.get(key) ?? new Set();
    const added = { listener };
    this.byKey.set(key, listeners.add(added));
    return () => void (listeners.delete(added) && listeners.size === 0 && this.byKey.delete(key));
  }

  call(key: string, value: Value): void {
    for (const { listener } of this.byKey.get(key) ?? []) listener(value);
  }
}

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
export class Poller extends Listeners {
  readonly #isForStops: boolean;
  readonly #options: PollerOptions;
  readonly #marks = new Map<string, string | number>();
  #keys: readonly string[] | undefined;
  #timer: ReturnType<typeof setInterval> | undefined;
  #isLooking = false;
  #failingSince: number | undefined;

  /** A follower keeps its process alive. Listening for a stop does not, and never takes a failure for news. */
  constructor(purpose: "followers" | "stops", options: PollerOptions) {
    super();
    this.#isForStops = purpose === "stops";
    this.#options = options;
  }

  override add(key: string, listener: () => void): () => void {
    const remove = super.add(key, listener);
    this.#keys = undefined;
    this.#timer ??= setInterval(() => void this.#poll(), this.#isForStops ? STOP_MS : FOLLOW_MS);
    if (this.#isForStops) this.#timer.unref();
    return () => {
      remove();
      this.#keys = undefined;
      if (!this.byKey.has(key)) this.#marks.delete(key);
      if (this.byKey.size > 0) return;
      clearInterval(this.#timer);
      this.#timer = this.#failingSince = undefined;
      this.#options.onIdle?.();
    };
  }

  async #poll(): Promise<void> {
    if (this.#isLooking) return;
    this.#isLooking = true;
    try {
      for (const [key, mark] of await this.#options.look((this.#keys ??= [...this.byKey.keys()]))) {
        if (!this.byKey.has(key) || this.#marks.get(key) === mark) continue;
        this.#marks.set(key, mark);
        this.call(key);
      }
      this.#failingSince = undefined;
    } catch {
      if (this.#isForStops || performance.now() - (this.#failingSince ??= performance.now()) < OUTAGE_MS) return;
      this.#failingSince = undefined;
      for (const key of this.byKey.keys()) this.call(key);
    } finally {
      this.#isLooking = false;
    }
  }
}

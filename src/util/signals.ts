// Waits that end as soon as a signal is aborted.

// Each signal gets one real listener, so that a caller's signal that many runs share raises no leak warning.
const watchers = new WeakMap<AbortSignal, Set<() => void>>();

function notify(this: AbortSignal): void {
  for (const callback of watchers.get(this) ?? []) callback();
}

const neverEmpty = (): void => {};

/** A controller whose signal the loop watches over and over. Its one listener stays, since adding one is slow. */
export function ownController(): AbortController {
  const controller = new AbortController();
  onAbort(controller.signal, neverEmpty);
  return controller;
}

/** Calls back once `signal` is aborted, at once if it already is. Returns a function that stops watching. */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  if (signal.aborted) {
    callback();
    return () => {};
  }
  const callbacks = watchers.get(signal) ?? new Set();
  if (callbacks.size === 0) {
    watchers.set(signal, callbacks);
    signal.addEventListener("abort", notify);
  }
  callbacks.add(callback);
  return () => {
    if (callbacks.delete(callback) && callbacks.size === 0) signal.removeEventListener("abort", notify);
  };
}

/** Waits for `work`, but rejects with the signal's reason as soon as it is aborted, even if the work goes on. */
export function abortable<T>(signal: AbortSignal, work: () => T | PromiseLike<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const stopWatching = onAbort(signal, () => reject(signal.reason));
    void settle(work, stopWatching, resolve, reject);
  });
}

/** Passes on how `work` has ended, and calls `release` before anyone hears of that. */
export async function settle<T>(
  work: () => T | PromiseLike<T>,
  release: () => void,
  resolve: (value: T) => void,
  reject: (error: unknown) => void,
): Promise<void> {
  try {
    resolve(await work());
  } catch (error) {
    reject(error);
  }
  release();
}

export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    await abortable(signal, () => new Promise((resolve) => (timer = setTimeout(resolve, ms))));
  } finally {
    clearTimeout(timer);
  }
}

/** Taken at import, so that long work goes on under a test runner's fake clock too. */
const setRealTimeout = setTimeout;
export const yieldToEventLoop = (): Promise<void> => new Promise((resolve) => setRealTimeout(resolve));

// Waits that end when a signal is aborted.
import { MAX_TIMER_MS } from "../../guards/stop.js";
import { abortable, sleep } from "../../util/signals.js";

export function untilAborted(signal: AbortSignal): Promise<never> {
  return abortable(signal, () => new Promise<never>(() => {}));
}

/** A pause of nothing sets no timer, so an unpaced reply arrives under a test runner's fake clock too. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  if (ms > 0) await sleep(Math.min(ms, MAX_TIMER_MS), signal);
}

// A run may be on any instance, so a stop goes through the store: one side tags the session, and the other watches.
import { setTimeout as sleep } from "node:timers/promises";
import type { Session } from "fuseloop";
import { Refusal } from "./errors.js";
import { endOf } from "./view.js";

const STOPPED = "It was stopped on request.";

/** Names the run by the seq of its start, so a tag that is left over stops no later run. */
const stopTag = (runSeq: number): string => `stop:${runSeq}`;

export async function watchForStop(
  session: Session,
  runSeq: number,
  run: AbortController,
  pollMs: number,
): Promise<void> {
  while (!run.signal.aborted) {
    // A store that stays down fails the run at its next write, and that is reported.
    const info = await session.info().catch(() => undefined);
    if (info?.tags.includes(stopTag(runSeq))) run.abort(STOPPED);
    await sleep(pollMs, undefined, { ref: false });
  }
}

/** Says `stopped` only once the log shows that the run ended for this reason. */
export async function stopRun(
  session: Session,
  { pollMs, stopWaitMs }: { pollMs: number; stopWaitMs: number },
): Promise<{ stopped: boolean; status: string }> {
  const log = await session.read();
  const ended = endOf(log);
  if (ended) return { stopped: false, status: ended.status };

  const start = log.findLast(({ type, agent }) => type === "run_started" && agent === "main")!;
  await session.update({ tags: [stopTag(start.seq)] });
  for (let waitedMs = 0; waitedMs < stopWaitMs; waitedMs += pollMs) {
    await sleep(pollMs);
    const since = await session.read({ from: log.length });
    const end = since.filter((entry) => entry.type === "run_ended").find(({ agent }) => agent === "main");
    if (end) return { stopped: end.status === "aborted" && end.reason === STOPPED, status: end.status };
  }
  throw new Refusal(504, "unconfirmed", "The stop is on record, but the run has not ended. Its instance may be dead.");
}

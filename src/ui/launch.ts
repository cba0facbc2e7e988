// Starts a run that outlives its request, and waits until the log has taken what the request brought.
import type { AgentEvent } from "../log/events.js";
import type { Feature } from "../loop/agent.js";
import { checkPrompt } from "../loop/inbox.js";
import { startRun } from "../loop/run.js";
import type { Start as Brought } from "../loop/start.js";
import { textOf } from "../messages/messages.js";
import { normalizePrompt } from "../messages/normalize.js";
import type { AgentOptions } from "../options/options.js";
import { loadFeatures } from "../run-agent.js";
import type { RunResult } from "../util/work.js";
import type { Chat } from "./options.js";

type Work = Pick<AgentOptions, "prompt" | "promptId" | "approvals" | "answers" | "whenBusy" | "whenPaused" | "session">;

/** `result` is that of a run which ended without a start: its prompt was denied, or the log had the result already. */
type Launched<Start> = { start: Start; events: AsyncIterable<AgentEvent> } | { result: RunResult<unknown> };

/** The reason for a no is the chat user's own text, so it passes `beforePrompt` as steering does. The no stands either way. */
const CHECK_REASONS: Feature = {
  async around(what, work, agent) {
    for (const { entry } of (what as Brought).decisions ?? []) {
      if (!entry.reason) continue;
      const checked = await checkPrompt(agent, normalizePrompt(entry.reason), "steer").catch(() => ({
        deny: "beforePrompt failed.",
      }));
      if ("deny" in checked) {
        agent.warn("steering_dropped", `The reason for a no was dropped: ${checked.deny}`);
        delete entry.reason;
      } else entry.reason = textOf(checked.content);
    }
    return work();
  },
};

/** Rejects if the run fails before its start. A later failure goes to `onError`. */
export async function launch<Start extends AgentEvent & { seq: number }>(
  { agent, settings }: Chat,
  work: Work,
  isStart: (event: AgentEvent) => event is Start,
): Promise<Launched<Start>> {
  const run = startRun({ ...agent, ...work }, async (...given) => [...(await loadFeatures(...given)), CHECK_REASONS]);
  const events = run[Symbol.asyncIterator]();
  const ended = run.then(noop, noop);
  settings.waitUntil(ended);

  async function* after(start: Start): AsyncGenerator<AgentEvent, void> {
    let next = start.seq + 1;
    try {
      // The iterator throws the run's error, which has been reported.
      for (let event; (event = (await events.next().catch(noop))?.value as AgentEvent | undefined);) {
        // A reader that stalls for long misses events. The entries among them are in the log.
        if ("seq" in event && event.seq > next)
          yield* await agent.session.read({ from: next, limit: event.seq - next });
        if ("seq" in event) next = event.seq + 1;
        yield event;
      }
    } finally {
      await events.return?.();
    }
  }

  for (let step; !(step = await events.next()).done;) {
    if (!isStart(step.value)) continue;
    run.catch(settings.onError);
    return { start: step.value, events: after(step.value) };
  }
  return { result: await run };
}

function noop(): void {}

// The hooks of `checkpoints`: when a snapshot is taken, and who waits for it.
import { NEVER_RAN } from "../../log/calls.js";
import { MAIN_AGENT } from "../../log/entries.js";
import type { Hooks } from "../../tools/hooks.js";
import type { RunContext } from "../../tools/tool.js";
import { messageOf } from "../../util/errors.js";
import type { Timeline } from "./timeline.js";

const NAMES_SHOWN = 5;
const REWOUND =
  "The files were put back to another state since your last reply, so changes that you made may be gone. Read a file again before you rely on it.";

export function checkpointHooks(timeline: Timeline): Hooks {
  const warnedOf = new WeakMap<AbortSignal, Set<string>>();
  // The snapshots that are still being taken.
  let ofCalls: Promise<unknown> = Promise.resolve();
  let ofPrompts: Promise<unknown> = Promise.resolve();
  // The snapshots that wait for their call's result to be logged.
  const waiting: AbortController[] = [];
  const takeWaiting = (): void => waiting.splice(0).forEach((due) => due.abort());

  function warnOfUnreadable({ runSignal, warn }: RunContext, paths: readonly string[]): void {
    const known = warnedOf.get(runSignal) ?? new Set();
    const fresh = paths.filter((path) => !known.has(path));
    if (fresh.length === 0) return;
    warnedOf.set(runSignal, new Set([...known, ...fresh]));
    const names = fresh.slice(0, NAMES_SHOWN).map((path) => JSON.stringify(path));
    const more = fresh.length > NAMES_SHOWN ? ` and ${fresh.length - NAMES_SHOWN} more` : "";
    warn("checkpoint_incomplete", `Checkpoints leave out what cannot be read: ${names.join(", ")}${more}.`);
  }

  /** A failure is only a warning. The next snapshot stands in, or the next call is denied. */
  const reported = (run: RunContext, snapshot: Promise<string[]>): Promise<void> =>
    snapshot.then(
      (unreadable) => warnOfUnreadable(run, unreadable),
      (error: unknown) => run.warn("checkpoint_failed", messageOf(error)),
    );

  return {
    async beforeTurn(turn) {
      takeWaiting();
      timeline.announce(turn.runSignal);
      // A prompt's snapshot is taken while the model thinks.
      const earlier = ofCalls;
      ofPrompts = Promise.all([ofPrompts, reported(turn, timeline.markPrompt())]).then(() => {});
      await earlier;
      // A journal that cannot be read is reported by the snapshot.
      if (turn.agent === MAIN_AGENT && turn.turn === 1 && (await timeline.hasUntoldRewind().catch(() => false)))
        return { notice: REWOUND };
    },
    // If this throws the call is denied, so nothing happens that could not be rewound.
    async beforeTool(call) {
      if (isReadOnly(call)) return;
      takeWaiting();
      timeline.announce(call.runSignal);
      warnOfUnreadable(call, await timeline.markCall(call.callId, "before"));
    },
    // This does not wait: a stop or a time limit would cut it off, and the call's result would be withheld. The next
    // call with side effects waits instead, or the next turn, or the end of the run.
    afterTool(call) {
      if (isReadOnly(call) || NEVER_RAN.includes(call.outcome)) return;
      const due = new AbortController();
      waiting.push(due);
      ofCalls = Promise.all([ofCalls, reported(call, timeline.markResult(call.callId, due))]).then(() => {});
    },
    async afterRun({ result }) {
      takeWaiting();
      // A stop must be quick. The snapshots go on, and a rewind or the next run waits for them.
      if (result.status !== "aborted") await Promise.all([ofCalls, ofPrompts, timeline.idle()]);
    },
  };
}

const isReadOnly = ({ name, tools }: RunContext & { name: string }): boolean =>
  tools.some((tool) => tool.name === name && tool.readOnly);

// Copies the log of a failed trial into the caller's store.
import { sanitizeError } from "../guards/sanitize.js";
import { copyEntries } from "../sessions/lifecycle.js";
import type { Session } from "../sessions/session.js";
import type { Store } from "../sessions/store.js";
import { shorten } from "../util/text.js";
import { scoreText } from "./figures.js";
import type { Trial } from "./types.js";

const MAX_NAME_CHARS = 40;
const MAX_TITLE_CHARS = 200;

/** Sets `trial.sessionId`. It never throws, since a store that fails must not lose a report that was paid for. */
export async function keepTrial(trial: Trial, log: Session | undefined, store: Store): Promise<void> {
  try {
    if (!log || !(await log.info())) {
      // A trial that failed before its first turn has nothing to show but its reason.
      if (trial.turns > 0) trial.caveats.push("It wrote to no `session`, so its failed trials were not kept.");
      return;
    }
    const kept = store.session(idFor(trial));
    const writer = await kept.open();
    await copyEntries(log.entries(0), writer).finally(() => writer.close());
    trial.sessionId = kept.id;
    await kept.update({ title: titleFor(trial), tags: ["failed-trial"] });
  } catch (error) {
    trial.caveats.push(`A failed trial could not be kept: ${sanitizeError(error)}`);
  }
}

/** It can be pasted into a shell, and a later comparison does not reuse it. */
function idFor({ task, trial }: Trial): string {
  const name = task.slice(0, MAX_NAME_CHARS).match(/[a-z\d]+/gi) ?? ["trial"];
  return [...name, trial, crypto.randomUUID().slice(0, 8)].join("-");
}

function titleFor({ task, runner, trial, score, note, reason }: Trial): string {
  const why = note || reason;
  const title = `${shorten(task, MAX_TITLE_CHARS / 2)}, ${runner}, trial ${trial}: score ${scoreText(score)}`;
  return shorten(why ? `${title}. ${why}` : title, MAX_TITLE_CHARS);
}

// Keeps track of where a session's log has got to.
import pLimit from "p-limit";
import { endsRun, inPresentForm, type Entry } from "../../log/entries.js";
import type { Session } from "../../sessions/session.js";
import { startsRun } from "./journal.js";
import { isFromOutside, startsEffect } from "./snapshot-at.js";

export interface Position {
  /** The start of the latest run. */
  run?: Entry;
  hasEnded?: boolean;
  /** That run's latest prompt, notification or steering, unless a call with side effects has started since. */
  prompt?: Entry;
  last?: Entry;
}

/** Gives a function that finds the position. It reads from the start of the latest run, and later only what is new. */
export function positionReader(session: Session): () => Promise<Position> {
  const oneAtATime = pLimit(1);
  let position: Position = {};
  return () =>
    oneAtATime(async () => {
      const { last } = position;
      const entries = last ? await session.read({ from: last.seq }) : [];
      // The session may have been deleted and begun again.
      if (last && entries[0]?.at === last.at) return (position = entries.map(inPresentForm).reduce(advance, position));
      const end = (await session.lastEntry())?.seq ?? 0;
      for (let back = 4; ; back *= 4) {
        position = {};
        for await (const entry of session.entries(Math.max(0, end - back)))
          position = advance(position, inPresentForm(entry));
        if (position.run || back >= end) return position;
      }
    });
}

function advance({ run, hasEnded, prompt }: Position, last: Entry): Position {
  if (startsRun(last)) return { run: last, last };
  return {
    run,
    hasEnded: hasEnded || endsRun(last),
    prompt: isFromOutside(last) ? last : startsEffect(last) ? undefined : prompt,
    last,
  };
}

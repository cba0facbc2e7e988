// Keeps track of where a session's log has got to.
import pLimit from "p-limit";
import { endsRun, inPresentForm, type Entry } from "../../log/entries.js";
import type { Session } from "../../sessions/session.js";
import { startsRun } from "./journal.js";
import { isUserMessage, startsEffect } from "./snapshot-at.js";

export interface Position {
  /** The start of the latest run. */
  run?: Entry;
  hasEnded?: boolean;
  /** That run's latest prompt or steering, unless a call with side effects has started since. */
  prompt?: Entry;
  last?: Entry;
}

/** Gives a function that finds the position. Each call reads only the entries that are new. */
export function positionReader(session: Session): () => Promise<Position> {
  const oneAtATime = pLimit(1);
  let position: Position = {};
  return () =>
    oneAtATime(async () => {
      const { last } = position;
      let entries = await session.read({ from: last?.seq ?? 0 });
      // The session may have been deleted and begun again.
      if (last && entries[0]?.at !== last.at) [entries, position] = [await session.read(), {}];
      return (position = entries.map(inPresentForm).reduce(advance, position));
    });
}

function advance({ run, hasEnded, prompt }: Position, last: Entry): Position {
  if (startsRun(last)) return { run: last, last };
  return {
    run,
    hasEnded: hasEnded || endsRun(last),
    prompt: isUserMessage(last) ? last : startsEffect(last) ? undefined : prompt,
    last,
  };
}

// Finds what a compaction or a rewrite took of each step out of the context.
import { findGone } from "../../compactor/trim.js";
import { blocksOf, isThinking, type Block, type Message } from "../../messages/messages.js";
import type { Step } from "./trace.js";

export function markDropped(earlier: readonly Step[], by: Step, history: readonly Message[]): void {
  // A compaction that was itself taken back saw the steps that were taken back with it.
  const since = earlier.findLast(({ entry }) => entry.type === "session_rewound")?.entry.seq ?? -1;
  const counts = (step: Step): boolean => !step.isRewound || (by.isRewound && step.entry.seq > since);
  const inContext = earlier.filter(counts).map((step) => {
    const lost = new Set(step.losses.flatMap((loss) => (counts(loss.by) ? loss.blocks : [])));
    // Every rewrite drops the thinking, so that is no news of one step.
    return { step, had: blocksIn(step).filter((block) => !lost.has(block) && !isThinking(block)) };
  });
  const gone = new Set(
    findGone(
      inContext.flatMap(({ had }) => had),
      (block) => [block],
      history,
    ),
  );
  by.dropped = inContext.flatMap(({ step, had }) => {
    const blocks = had.filter((block) => gone.has(block));
    return blocks.length > 0 ? { of: step, by, blocks, isPartial: blocks.length < had.length } : [];
  });
  for (const loss of by.dropped) loss.of.losses.push(loss);
}

/** Why the model no longer reads a step, or all of it. */
export function fateOf({ isRewound, losses }: Step): string | undefined {
  const loss = losses.findLast(({ by }) => !by.isRewound);
  return isRewound ? "rewound" : loss && (loss.isPartial ? "partly dropped" : "dropped");
}

function blocksIn({ entry }: Step): Block[] {
  if (entry.type === "history_imported") return entry.messages.flatMap(blocksOf);
  return entry.type === "reply_received" || entry.type === "message_added" ? entry.content : [];
}

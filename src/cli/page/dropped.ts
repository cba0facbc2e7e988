// Finds what a compaction or a rewrite took of each step out of the context.
import { findGone } from "../../compactor/trim.js";
import { blocksOf, isThinking, type Block, type Message } from "../../messages/messages.js";
import type { Step } from "./trace.js";

/** `earlier` holds the steps that stood at the time. */
export function markDropped(earlier: readonly Step[], by: Step, history: readonly Message[]): void {
  const stood = new Set(earlier);
  const inContext = earlier.map((step) => {
    const lost = new Set(step.losses.flatMap((loss) => (stood.has(loss.by) ? loss.blocks : [])));
    // Every rewrite drops the thinking, so that is no news of one step.
    return { step, had: blocksIn(step).filter((block) => !lost.has(block) && !isThinking(block)) };
  });
  const all = inContext.flatMap(({ had }) => had);
  const gone = new Set(findGone(all, (block) => [block], history));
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

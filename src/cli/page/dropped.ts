// Finds the steps of a transcript that a compaction or a rewrite took out of the context.
import { findGone } from "../../compactor/validate.js";
import { blocksOf, type Block, type Message } from "../../messages/messages.js";
import type { Step } from "./trace.js";

export function markDropped(earlier: readonly Step[], by: Step, history: readonly Message[]): void {
  // A compaction that was itself taken back saw the steps that were taken back with it.
  const since = earlier.findLast(({ entry }) => entry.type === "session_rewound")?.entry.seq ?? -1;
  const counts = (step?: Step): boolean => !!step && (!step.isRewound || (by.isRewound && step.entry.seq > since));
  const inContext = earlier.filter((step) => counts(step) && !counts(step.droppedBy) && blocksIn(step).length > 0);
  by.dropped = findGone(inContext, blocksIn, history);
  for (const step of by.dropped) step.droppedBy = by;
}

function blocksIn({ entry }: Step): Block[] {
  if (entry.type === "history_imported") return entry.messages.flatMap(blocksOf);
  return entry.type === "reply_received" || entry.type === "message_added" ? entry.content : [];
}

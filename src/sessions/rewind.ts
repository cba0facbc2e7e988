// Works out what a rewind takes back, and which of it cannot be undone.
import { childPath, endsCall, type Entry, type ToolOutcome } from "../log/entries.js";
import { isFailure, isServerSideEffect } from "../messages/server-work.js";

/** A call that has acted on the world, or may have. */
export interface SideEffectCall {
  callId: string;
  name: string;
  input: unknown;
  agent: string;
  outcome: ToolOutcome;
}

export interface RewindPlan {
  /** The seq of the prompt. */
  to: number;
  /** The latest saved fold before the prompt, which the rewind leaves standing. */
  savedFoldAt: number | undefined;
  /** The number of entries in the log. */
  length: number;
  sideEffects: SideEffectCall[];
}

/** Undefined if no prompt has this id, or a rewind has taken it back already. */
export async function planRewind(entries: AsyncIterable<Entry>, promptId: string): Promise<RewindPlan | undefined> {
  let to: number | undefined;
  let savedFoldAt: number | undefined;
  let length = 0;
  const calls = new Map<string, { seq: number; call: SideEffectCall }>();
  const subagents = new Set<string>();
  for await (const entry of entries) {
    const { seq, agent } = entry;
    length = seq + 1;
    if (entry.type === "message_added" && entry.promptId === promptId) [to, savedFoldAt] = [seq, entry.savedFoldAt];
    if (entry.type === "session_rewound") {
      if (to !== undefined && entry.to <= to) to = undefined;
      for (const [id, started] of calls) if (started.seq >= entry.to) calls.delete(id);
    }
    if (to === undefined) continue;
    subagents.add(agent);
    if ((entry.type === "tool_started" || entry.type === "answer_requested") && !entry.readOnly) {
      const { callId, name, input } = entry;
      calls.set(callId, { seq, call: { callId, name, input, agent, outcome: "unknown" } });
    }
    if (endsCall(entry)) Object.assign(calls.get(entry.callId)?.call ?? {}, { outcome: entry.outcome });
    // The calls that the API runs itself have no entries of their own.
    for (const block of entry.type === "reply_received" ? entry.content : []) {
      if ("input" in block && isServerSideEffect(block)) {
        const { id: callId, name, input } = block;
        calls.set(callId, { seq, call: { callId, name, input, agent, outcome: "unknown" } });
      } else if ("tool_use_id" in block)
        Object.assign(calls.get(block.tool_use_id)?.call ?? {}, { outcome: isFailure(block) ? "error" : "ok" });
    }
  }
  // A subagent's own calls are listed in place of the call that started it.
  const hasActed = ({ agent, name, callId, outcome }: SideEffectCall): boolean =>
    outcome !== "not_run" && !subagents.has(childPath(agent, name, callId));
  return to === undefined
    ? undefined
    : { to, savedFoldAt, length, sideEffects: [...calls.values()].map(({ call }) => call).filter(hasActed) };
}

/** The entries that still count. Each rewind goes, together with what it took back. */
export function withoutRewound<T extends Entry>(entries: readonly T[]): T[] {
  const kept: T[] = [];
  for (const entry of entries) {
    if (entry.type !== "session_rewound") kept.push(entry);
    else while ((kept.at(-1)?.seq ?? -1) >= entry.to) kept.pop();
  }
  return kept;
}

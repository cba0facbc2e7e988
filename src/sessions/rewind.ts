// Works out where a rewind begins, and which of the calls that it takes back cannot be undone.
import { mayHaveActed, type Call } from "../log/calls.js";
import { childPath, type Entry, type ToolOutcome } from "../log/entries.js";
import { applyEntry, isRewound, newFold, type RewoundRange } from "../log/fold.js";

/** A call that has acted on the world, or may have. */
export interface SideEffectCall {
  callId: string;
  name: string;
  input: unknown;
  agent: string;
  outcome: ToolOutcome;
}

export interface RewindPlan {
  prompt: Entry;
  /** The number of entries in the log. */
  length: number;
  sideEffects: SideEffectCall[];
}

/** Undefined if no prompt has this id, or a rewind has taken it back already. `read` gives the whole log, twice. */
export async function planRewind(
  read: () => AsyncIterable<Entry> | Iterable<Entry>,
  promptId: string,
): Promise<RewindPlan | undefined> {
  const rewound: RewoundRange[] = [];
  let prompt: Entry | undefined;
  let length = 0;
  for await (const entry of read()) {
    length++;
    if (entry.type === "session_rewound") rewound.push([entry.to, entry.seq]);
    if (entry.type === "message_added" && entry.promptId === promptId) prompt = entry;
  }
  const now = newFold(rewound);
  if (!prompt || isRewound(now, prompt.seq)) return undefined;

  // What counts now, and would not afterwards, is what the rewind takes back.
  const afterwards = newFold([...rewound, [prompt.seq, length]]);
  const calls = new Set<Call>();
  const agents = new Set<string>();
  for await (const entry of read()) {
    const named = applyEntry(now, entry) ?? [];
    if (applyEntry(afterwards, entry)) continue;
    agents.add(entry.agent);
    for (const call of named) if (mayHaveActed(call)) calls.add(call);
  }
  // A subagent's own calls are listed in place of the call that started it.
  const sideEffects = [...calls]
    .filter((call) => mayHaveActed(call) && !agents.has(childPath(call.agent, call.name, call.id)))
    .map(({ id, name, input, agent, result }) => ({
      callId: id,
      name,
      input,
      agent,
      outcome: result?.outcome ?? "unknown",
    }));
  return { prompt, length, sideEffects };
}

/** The entries that still count. */
export function withoutRewound<T extends Entry>(entries: readonly T[]): T[] {
  const fold = newFold(entries.flatMap((entry) => (entry.type === "session_rewound" ? [[entry.to, entry.seq]] : [])));
  return entries.filter((entry) => applyEntry(fold, entry) && entry.type !== "session_rewound");
}

// Works out what a rewind takes back: for `session.rewind`, and for the views of a log.
import { mayHaveActed, type Call } from "../log/calls.js";
import { childPath, inPresentForm, LOG_VERSION, MAIN_AGENT, type Entry, type ToolOutcome } from "../log/entries.js";
import { applyEntry, isRewound, newFold, type Fold, type RewoundRange } from "../log/fold.js";

/** A call that has acted on the world, or may have. */
export interface SideEffectCall {
  callId: string;
  name: string;
  input: unknown;
  agent: string;
  outcome: ToolOutcome;
}

export interface RewindPlan {
  /** Appending it carries the rewind out. */
  entry: Entry;
  sideEffects: SideEffectCall[];
}

/** Undefined if no prompt has this id, or a rewind has taken it back already. `read` gives the log or its end, twice. */
export async function planRewind(
  read: () => AsyncIterable<Entry> | Iterable<Entry>,
  promptId: string,
): Promise<RewindPlan | undefined> {
  const rewound: RewoundRange[] = [];
  let prompt: Entry | undefined;
  let length = 0;
  for await (const entry of read()) {
    length = entry.seq + 1;
    rewound.push(...rewoundBy(entry));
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
  const { seq: to, savedFoldAt } = prompt;
  const stamp = { v: LOG_VERSION, seq: length, at: Date.now(), agent: MAIN_AGENT } as const;
  const rewind: Entry = { ...stamp, type: "session_rewound", before: promptId, to };
  return { entry: savedFoldAt === undefined ? rewind : { ...rewind, savedFoldAt }, sideEffects };
}

export const rewoundBy = (entry: Entry): RewoundRange[] =>
  entry.type === "session_rewound" ? [[entry.to, entry.seq]] : [];

/** An entry as a view gets it. The records in `calls` and `fold` go on changing as later entries are read. */
export interface Reading {
  entry: Entry;
  calls: Call[];
  isTakenBack: boolean;
  /** The fold that holds those calls. */
  fold: Fold;
}

/** Gives a function that folds one stored entry after another. Older logs hold a denied prompt as two, which are read as one. */
export function logReader(rewound: RewoundRange[] = []): (stored: Entry) => Reading[] {
  const [now, asItHappened] = [newFold(rewound), newFold()];
  let opening: Entry | undefined;
  return (stored) => {
    const entry = inPresentForm(opening && stored.type === "run_ended" ? { ...opening, ...stored } : stored);
    opening = stored.type === "run_started" && entry.type === "prompt_denied" ? stored : undefined;
    if (opening) return [];
    const past = rewound.length > 0 ? applyEntry(asItHappened, entry) : undefined;
    const calls = applyEntry(now, entry);
    return [{ entry, calls: calls ?? past!, isTakenBack: !calls, fold: calls ? now : asItHappened }];
  };
}

export function* readEntries(log: readonly Entry[], rewound = log.flatMap(rewoundBy)): Generator<Reading> {
  const read = logReader(rewound);
  for (const stored of log) yield* read(stored);
}

/** Whether a call was taken back while it waited, by a new prompt, a stop or the model, so that nobody said no to it. */
export function isWithdrawn({ id, decision, isKept, result }: Call, { questions }: Fold): boolean {
  const question = questions.get(id);
  // A call that has been approved can still wait for its answer.
  const wasWaiting = decision ? question?.isAnswered === false : isKept || question !== undefined;
  return Boolean(decision?.withdrawn || (wasWaiting && result?.outcome === "not_run"));
}

// Splits a log into rounds. A round is a prompt and all that it led to, and shows as one user and one assistant message.
import type { Call } from "../log/calls.js";
import { MAIN_AGENT, type Entry, type MessageAdded, type Stamp } from "../log/entries.js";
import type { AgentEvent } from "../log/events.js";
import type { RewoundRange } from "../log/fold.js";
import { isCall } from "../messages/messages.js";
import { logReader, rewoundBy } from "../sessions/rewind.js";

export interface Round {
  prompt: Stamp & MessageAdded;
  /** They start with the prompt. */
  entries: Entry[];
}

export const isPrompt = (event: AgentEvent): event is Round["prompt"] =>
  event.type === "message_added" && event.source === "prompt" && event.agent === MAIN_AGENT;

export const startsRun = (event: AgentEvent): event is Entry & { type: "run_started" } =>
  event.type === "run_started" && event.agent === MAIN_AGENT;

export const userMessageId = ({ prompt }: Round): string => prompt.promptId ?? `prompt-${prompt.seq}`;

/** A regenerated reply gets a new id, since its prompt is logged again. */
export const replyId = ({ prompt }: Round): string => `reply-${prompt.seq}`;

/** `log` may be only the end of one. What precedes its first prompt is then in no round. */
export function roundsOf(log: readonly Entry[]): Round[] {
  const { rounds, add } = roundSplitter(log.flatMap(rewoundBy));
  for (const entry of log) add(entry);
  return rounds;
}

/** Takes one entry after another, and keeps of each only what a chat can show. */
export function roundSplitter(rewound: RewoundRange[]): { rounds: Round[]; add(stored: Entry): void } {
  const read = logReader(rewound);
  const rounds: Round[] = [];
  // A new prompt declines the calls that wait. Their results follow it in the log, but belong to the round before.
  const roundOfCall = new WeakMap<Call, Round | undefined>();
  let start: { entry: Entry; round?: Round } | undefined;
  function add(stored: Entry): void {
    for (const { entry, calls, isTakenBack, fold } of read(stored)) {
      // A run's start is logged before its prompt, where it would look as if the round before had been resumed.
      if (isPrompt(entry) && start?.round)
        start.round.entries = start.round.entries.filter(({ seq }) => seq !== start!.entry.seq);
      if (isTakenBack || entry.type === "session_rewound" || entry.type === "prompt_denied") continue;
      if (isPrompt(entry)) rounds.push({ prompt: entry, entries: [] });
      if (startsRun(entry)) start = { entry: withoutBulk(entry), round: rounds.at(-1) };
      for (const call of calls) if (!roundOfCall.has(call)) roundOfCall.set(call, rounds.at(-1));
      const round = "callId" in entry && calls[0] ? roundOfCall.get(calls[0]) : rounds.at(-1);
      const isShown = entry.agent === MAIN_AGENT || ("callId" in entry && fold.questions.has(entry.callId));
      round?.entries.push(withoutBulk(isShown ? entry : withoutWords(entry)));
    }
  }
  return { rounds, add };
}

/** No chat shows the whole text of a clipped result, the state, the setup, or a copy of the context. */
export function withoutBulk({ savedFold, state, ...entry }: Entry): Entry {
  if ("full" in entry) return { ...entry, full: undefined };
  if (entry.type === "setup_changed") return { ...entry, system: [], tools: [] };
  const isCopy = entry.type === "context_compacted" || entry.type === "context_rewritten";
  return isCopy && entry.messages ? { ...entry, messages: [] } : entry;
}

/** Of a subagent, a chat shows only the calls that ask something. */
function withoutWords(entry: Entry): Entry {
  if (entry.type === "reply_received") return { ...entry, content: entry.content.filter(isCall) };
  if (entry.type === "run_ended") return { ...entry, text: "" };
  return "content" in entry ? { ...entry, content: [] } : entry;
}

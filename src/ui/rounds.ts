// Splits a log into rounds. A round is a prompt and all that it led to, and shows as one user and one assistant message.
import type { Call } from "../log/calls.js";
import { MAIN_AGENT, type Entry, type MessageAdded, type Stamp } from "../log/entries.js";
import type { AgentEvent } from "../log/events.js";
import { readEntries } from "../sessions/rewind.js";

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
  const rounds: Round[] = [];
  // A new prompt declines the calls that wait. Their results follow it in the log, but belong to the round before.
  const roundOfCall = new Map<Call, Round | undefined>();
  let start: { entry: Entry; round?: Round } | undefined;
  for (const { entry, calls, isTakenBack } of readEntries(log)) {
    // A run's start is logged before its prompt, where it would look as if the round before had been resumed.
    if (isPrompt(entry) && start?.round)
      start.round.entries = start.round.entries.filter((one) => one !== start!.entry);
    if (isTakenBack || entry.type === "session_rewound" || entry.type === "prompt_denied") continue;
    if (isPrompt(entry)) rounds.push({ prompt: entry, entries: [] });
    if (startsRun(entry)) start = { entry, round: rounds.at(-1) };
    for (const call of calls) if (!roundOfCall.has(call)) roundOfCall.set(call, rounds.at(-1));
    const round = "callId" in entry && calls[0] ? roundOfCall.get(calls[0]) : rounds.at(-1);
    round?.entries.push(entry);
  }
  return rounds;
}

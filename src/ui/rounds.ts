// Splits a log into rounds. A round is a prompt and all that it led to, and shows as one user and one assistant message.
// A notification opens a round too, which shows as an assistant message at most.
import { MAIN_AGENT, opensRound, rootCallId, type Entry, type MessageAdded, type Stamp } from "../log/entries.js";
import type { AgentEvent } from "../log/events.js";
import type { RewoundRange } from "../log/fold.js";
import { isCall, textOf } from "../messages/messages.js";
import { logReader, rewoundBy } from "../sessions/rewind.js";

export interface Round {
  prompt: Stamp & MessageAdded;
  /** They start with the prompt. */
  entries: Entry[];
}

export const isPrompt = (event: AgentEvent): event is Round["prompt"] =>
  event.type === "message_added" && opensRound(event) && event.agent === MAIN_AGENT;

export const isFromUser = ({ prompt }: Round): boolean => prompt.source === "prompt";

/** Whether the event says or asks something that is meant for the user. */
export function speaks(event: AgentEvent): boolean {
  if (event.type === "approval_requested" || event.type === "answer_requested") return true;
  if (event.agent !== MAIN_AGENT) return false;
  if (event.type === "text_streamed" || event.type === "reply_discarded") return Boolean(event.text?.trim());
  if (event.type === "reply_received") return textOf(event.content).trim() !== "";
  return event.type === "run_ended" ? event.answer !== undefined : "source" in event && event.source === "steer";
}

/** A notification that led to nothing for the user has no message. */
export const isShown = (round: Round): boolean => isFromUser(round) || round.entries.some(speaks);

/** The id of the main agent's call that the event is about, or under which it happened. */
export const mainCallOf = (event: AgentEvent): string | undefined =>
  rootCallId(event.agent) ?? ("callId" in event ? event.callId : undefined);

export const startsRun = (event: AgentEvent): event is Entry & { type: "run_started" } =>
  event.type === "run_started" && event.agent === MAIN_AGENT;

/** The ids that are made from a seq. A saved fold does not list them. */
export const MADE_ID = /^(?:prompt|reply)-(\d{1,15})$/;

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
  // A call can be declined, decided or finished after later prompts. All of that belongs to the round that made it.
  const roundOfCall = new Map<string | undefined, Round | undefined>();
  let start: { entry: Entry; round?: Round } | undefined;
  function add(stored: Entry): void {
    for (const { entry, calls, isTakenBack, fold } of read(stored)) {
      // A run's start is logged before its prompt, where it would look as if the round before had been resumed.
      if (isPrompt(entry) && start?.round)
        start.round.entries = start.round.entries.filter(({ seq }) => seq !== start!.entry.seq);
      if (isTakenBack || entry.type === "session_rewound" || entry.type === "prompt_denied") continue;
      if (isPrompt(entry)) rounds.push({ prompt: entry, entries: [] });
      if (startsRun(entry)) start = { entry: withoutBulk(entry), round: rounds.at(-1) };
      if (entry.type === "reply_received") for (const { id } of calls) roundOfCall.set(id, rounds.at(-1));
      const round = roundOfCall.get(mainCallOf(entry)) ?? rounds.at(-1);
      const hasWords = entry.agent === MAIN_AGENT || ("callId" in entry && fold.questions.has(entry.callId));
      round?.entries.push(withoutBulk(hasWords ? entry : withoutWords(entry)));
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

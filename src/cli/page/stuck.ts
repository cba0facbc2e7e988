// Finds the calls and notices that explain why a run ended `stuck`.
import { findRepeat, type Repeat } from "../../guards/repeats.js";
import { applyToConversation, newConversation } from "../../log/conversation.js";
import { callsOf, type AgentTrace, type Call, type Step } from "./trace.js";

/** Marks the repeated calls and the ignored notices of each run that ended `stuck`. */
export function markStuck(agent: AgentTrace): void {
  let sinceUserMessage: Step[] = [];
  for (const step of agent.steps) {
    const { entry } = step;
    if (entry.type === "message_added" && entry.source !== "loop") sinceUserMessage = [];
    sinceUserMessage.push(step);
    if (entry.type === "run_ended" && entry.status === "stuck") mark(agent, sinceUserMessage);
  }
}

function mark(agent: AgentTrace, sinceUserMessage: Step[]): void {
  const [from, to] = [sinceUserMessage[0]!.entry.seq, sinceUserMessage.at(-1)!.entry.seq];
  const calls = callsOf(agent).filter((call) => {
    const seq = firstResult(call)?.seq ?? -1;
    return seq > from && seq < to;
  });
  // A run also gets stuck on replies that call nothing. Repeats before those are not the cause.
  const lastTurn = sinceUserMessage.at(-1)!.turn;
  const cycle = calls.at(-1)?.step.turn === lastTurn ? markCycle(calls) : [];
  const after = (cycle[0] ?? calls.at(-1))?.step.entry.seq ?? from;
  for (const step of sinceUserMessage) step.isIgnoredNotice = isLoopsOwn(step.entry) && step.entry.seq > after;
}

/** Notifications, the results of tasks and changes of the active tools ask nothing of the model. */
const isLoopsOwn = (entry: Step["entry"]): boolean =>
  entry.type === "message_added" && entry.from === undefined && entry.activeTools === undefined;

/** What the model got in its turn, which for a background task is only word of its start. */
const firstResult = ({ backgrounded, result }: Call): Call["result"] => backgrounded ?? result;

/** The loop's own detector finds the cycle, so the page and the fuse agree on what a repeat is. */
function markCycle(calls: Call[]): Call[] {
  const conversation = newConversation();
  let repeat: Repeat | undefined;
  for (const step of new Set(calls.map((call) => call.step))) {
    applyToConversation(conversation, step.entry);
    for (const call of step.calls)
      for (const entry of [firstResult(call)]) if (entry) applyToConversation(conversation, entry);
    repeat = findRepeat(conversation.repeats, 2);
  }
  const cycle = repeat ? calls.slice(-repeat.rounds * repeat.round.length) : [];
  for (const [index, call] of cycle.entries()) call.round = Math.floor(index / repeat!.round.length) + 1;
  return cycle;
}

// Finds the calls and notices that explain why a run ended `stuck`.
import { type AgentTrace, type Step } from "./trace.js";

/** Marks the repeated calls and the ignored notices of each run that ended `stuck`. */
export function markStuck(agent: AgentTrace): void {
  let sinceUserMessage: Step[] = [];
  for (const step of agent.steps) {
    const { entry } = step;
    if (entry.type === "message_added" && entry.source !== "loop") sinceUserMessage = [];
    sinceUserMessage.push(step);
    if (entry.type === "run_ended" && entry.status === "stuck") mark(sinceUserMessage);
  }
}

function mark(steps: Step[]): void {
  // A run also gets stuck on replies that call nothing. Repeats before those are not the cause.
  const last = steps.findLast(({ entry }) => entry.type === "reply_received" || "taskId" in entry);
  const endsOnResults = last && ("taskId" in last.entry || last.calls.length > 0);
  const { rounds = 0, round = [] } = (endsOnResults && steps.at(-1)!.repeat) || {};
  const calls = steps.flatMap(({ entry, calls }) => (entry.type === "reply_received" ? calls : []));
  const alike = calls.filter(({ record }) => !record.byCode && round.some(({ name }) => name === record.name));
  const cycle = alike.slice(-rounds * round.length);
  for (const [index, call] of cycle.entries()) call.round = Math.floor(index / round.length) + 1;
  const after = ((cycle[0] ?? calls.at(-1))?.step ?? steps[0]!).entry.seq;
  for (const step of steps) step.isIgnoredNotice = isLoopsOwn(step.entry) && step.entry.seq > after;
  steps.at(-1)!.stuckOn = { call: cycle[0], notice: steps.find(({ isIgnoredNotice }) => isIgnoredNotice) };
}

/** Notifications, the results of tasks, the time and changes of the active tools ask nothing of the model. */
export const isLoopsOwn = (entry: Step["entry"]): boolean =>
  entry.type === "message_added" &&
  entry.source === "loop" &&
  !entry.from &&
  !entry.tellsTime &&
  entry.activeTools === undefined;

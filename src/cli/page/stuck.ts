import { RepeatDetector } from "../../guards/repeats.js";
import { callsOf, type Call, type Step, type Thread } from "./trace.js";

/** Marks the repeated calls and the unheeded warnings of each run that ended `stuck`. */
export function markStuck(thread: Thread): void {
  let stretch: Step[] = [];
  for (const step of thread.steps) {
    const { entry } = step;
    if (entry.type === "run_started" || (entry.type === "message_added" && entry.source !== "loop")) stretch = [];
    stretch.push(step);
    if (entry.type === "run_ended" && entry.status === "stuck") mark(thread, stretch);
  }
}

function mark(thread: Thread, stretch: Step[]): void {
  const [from, to] = [stretch[0]!.entry.seq, stretch.at(-1)!.entry.seq];
  const calls = callsOf(thread).filter(({ result }) => result && result.seq > from && result.seq < to);
  // A run also gets stuck on replies that call nothing. Repeats before those are not the cause.
  const lastTurn = stretch.at(-1)!.turn;
  const cycle = calls.at(-1)?.step.turn === lastTurn ? markCycle(calls) : [];
  const after = (cycle[0] ?? calls.at(-1))?.step.entry.seq ?? from;
  for (const step of stretch) step.unheeded = step.entry.type === "message_added" && step.entry.seq > after;
}

/** The loop's own detector finds the cycle, so the page and the fuse agree on what a repeat is. */
function markCycle(calls: Call[]): Call[] {
  const repeat = new RepeatDetector(2).check(calls, () => false);
  const cycle = repeat ? calls.slice(-repeat.rounds * repeat.names.length) : [];
  for (const [index, call] of cycle.entries()) call.round = Math.floor(index / repeat!.names.length) + 1;
  return cycle;
}

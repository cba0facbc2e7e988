// Computes when each request and call ran, with idle time left out.
import { MAIN_AGENT, type Entry } from "../../log/entries.js";
import { stateOf } from "./calls.js";
import { billed, joinWithDots, duration, integer } from "./format.js";
import { callsOf, hasFailed, type Call, type Step, type AgentTrace, type Trace } from "./trace.js";

const MIN_IDLE_MS = 1000;

export interface Span {
  /** The subagent tools that lead to the agent it belongs to. */
  names: string[];
  kind: "model" | "tool" | "subagent";
  look?: "summary" | "bad" | "open";
  label: string;
  title: string;
  anchor: string;
  start: number;
  end: number;
}

export interface Schedule {
  /** In order of their start, in milliseconds of working time. */
  spans: Span[];
  pauses: { at: number; ms: number }[];
  busyMs: number;
}

export function schedule({ entries, agents }: Trace): Schedule {
  const runEnds = lastEntryOfRun(entries);
  const spans = [...agents.values()]
    .flatMap((agent) => [
      ...agent.steps.flatMap((step) => requestSpan(step, agent)),
      ...callsOf(agent).flatMap((call) => callSpans(call, agent, runEnds)),
    ])
    .sort((a, b) => a.start - b.start);

  const pauses: Schedule["pauses"] = [];
  let skipped = spans[0]?.start ?? 0;
  let busyMs = 0;
  for (const span of spans) {
    const idle = span.start - skipped - busyMs;
    if (idle >= MIN_IDLE_MS) {
      pauses.push({ at: busyMs, ms: idle });
      skipped += idle;
    }
    span.start -= skipped;
    span.end -= skipped;
    busyMs = Math.max(busyMs, span.end);
  }
  return { spans, pauses, busyMs };
}

/** For each entry's `seq`, the last entry of the same `runAgent` call. A rewind or a denied prompt is part of none. */
function lastEntryOfRun(entries: readonly Entry[]): Map<number, Entry> {
  const ends = new Map<number, Entry>();
  let last: Entry | undefined;
  for (const entry of entries.toReversed()) {
    if (entry.type !== "session_rewound" && entry.type !== "prompt_denied") ends.set(entry.seq, (last ??= entry));
    if (entry.type === "run_started" && entry.agent === MAIN_AGENT) last = undefined;
  }
  return ends;
}

function span(about: Omit<Span, "title" | "end">, ms: number, state?: string): Span {
  // The clocks of two machines, or of one that was set back, need not agree.
  const length = Math.max(0, ms);
  const title = joinWithDots([...about.names, about.label].join(" › "), state, duration(length));
  return { ...about, title, end: about.start + length };
}

function requestSpan({ entry, anchor, since, turn }: Step, { names }: AgentTrace): Span[] {
  const about = { names, kind: "model", anchor, start: since } as const;
  const ms = entry.at - since;
  if (entry.type === "reply_received") return [span({ ...about, label: `Turn ${integer(turn)}` }, ms)];
  if (entry.type === "reply_discarded") return [span({ ...about, label: "Discarded reply", look: "bad" }, ms)];
  if (entry.type !== "summary_received") return [];
  return [span({ ...about, label: "Summary", look: entry.problem ? "bad" : "summary" }, ms)];
}

/** A call that starts early is logged as finished only after its reply, so its length comes from `durationMs`. */
function callSpans(call: Call, { names }: AgentTrace, runEnds: Map<number, Entry>): Span[] {
  const { record, anchor, finished: result, subagent, events } = call;
  return events
    .filter(({ type }) => type === "tool_started")
    .map(({ at, seq }) => {
      const runEnd = runEnds.get(seq)!;
      const cost = subagent && `${billed(subagent.account.total)} in all`;
      const about = { names, kind: subagent ? "subagent" : "tool", label: record.name, anchor, start: at } as const;
      if (!result || result.seq > runEnd.seq)
        return span({ ...about, look: "open" }, runEnd.at - at, joinWithDots("left open", cost));
      // A subagent that a stop cut off is answered by its parent, which has no duration for it.
      const ms = subagent && result.durationMs === 0 ? result.at - at : result.durationMs;
      const look = hasFailed(call) || call.round ? "bad" : undefined;
      return span({ ...about, look }, ms, joinWithDots(stateOf(call), call.round !== undefined && "repeat", cost));
    });
}

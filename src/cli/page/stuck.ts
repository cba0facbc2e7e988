// Finds the calls and notices that explain why a run ended `stuck`.
import type { Repeat } from "../../guards/repeats.js";
import type { Step } from "./trace.js";

/** Marks the repeated calls and the ignored notices. `standing` ends with the ending, and lacks what was rewound by then. */
export function markStuck(standing: readonly Step[], repeat: Repeat | undefined): void {
  const steps = standing.slice(
    standing.findLastIndex(({ entry }) => entry.type === "message_added" && entry.source !== "loop") + 1,
  );
  // A run also gets stuck on replies that call nothing. Repeats before those are not the cause.
  const last = steps.findLast(({ entry }) => entry.type === "reply_received" || "taskId" in entry);
  const endsOnResults = last && ("taskId" in last.entry || last.calls.length > 0);
  const { rounds = 0, round = [] } = (endsOnResults && repeat) || {};
  const calls = steps.flatMap(({ entry, calls }) => (entry.type === "reply_received" ? calls : []));
  const alike = calls.filter(({ record }) => !record.byCode && round.some(({ name }) => name === record.name));
  const cycle = alike.slice(-rounds * round.length);
  for (const [index, call] of cycle.entries()) call.round = Math.floor(index / round.length) + 1;
  const after = (cycle[0] ?? calls.at(-1))?.step.entry.seq ?? -1;
  const notices = steps.filter(({ entry }) => isLoopsOwn(entry) && entry.seq > after);
  // The model may have heeded a notice about something else. Older logs do not mark the warnings of repeats.
  const warnings = notices.filter(({ entry }) => "repeats" in entry);
  const ignored = notices.filter((step) => warnings.length === 0 || warnings.includes(step) === cycle.length > 0);
  for (const step of ignored) step.isIgnoredNotice = true;
  steps.at(-1)!.stuckOn = { call: cycle[0], notice: ignored[0] };
}

/** Notifications, the results of tasks, the time and changes of the active tools ask nothing of the model. */
export const isLoopsOwn = (entry: Step["entry"]): boolean =>
  entry.type === "message_added" &&
  entry.source === "loop" &&
  !entry.from &&
  !entry.tellsTime &&
  entry.activeTools === undefined;

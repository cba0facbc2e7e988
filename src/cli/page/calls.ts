// Renders one call: its input, approvals and result.
import stringify from "fast-json-stable-stringify";
import type { ToolOutcome } from "../../log/entries.js";
import { isWithdrawn } from "../../sessions/rewind.js";
import { shorten } from "../../util/text.js";
import { code, content, collapsible, longText, preview, resultPreview, stateWrites } from "./blocks.js";
import { fateOf } from "./dropped.js";
import { billed, count, date, joinWithDots, duration, json } from "./format.js";
import { el, type Html } from "./html.js";
import { hasFailed, type Call } from "./trace.js";

const MAX_NAME_CHARS = 30;
const OUTCOMES: Partial<Record<ToolOutcome, string>> = { unknown: "outcome unknown", not_run: "not run" };

export function stateOf({ record, fold, step }: Call): string {
  const { phase, waitsFor, decision, standIn, isKept, result } = record;
  if (isWithdrawn(record, fold)) return "withdrawn";
  if (decision?.allowed === false) return "denied";
  if (result) return OUTCOMES[result.outcome] ?? result.outcome;
  if (step.isRewound) return "never finished";
  if (waitsFor) return waitsFor === "answer" ? "awaits an answer" : "awaits approval";
  if (standIn !== undefined) return isKept ? "kept open" : "still in the background";
  return phase === "running" ? "no result yet" : "not started";
}

export function outcomeBadge(call: Call): Html {
  return el(
    `span.badge.${hasFailed(call) ? "bad" : call.record.result?.outcome === "ok" ? "ok" : "warn"}`,
    {},
    stateOf(call),
  );
}

export const costBadge = ({ subagent }: Call): Html => subagent && el("span.badge", {}, billed(subagent.account.total));

/** Guards that clamp, and forms for approval, hand back an input also when they leave it as it was. */
const isChanged = (given: unknown, before: unknown): boolean =>
  given !== undefined && stringify(given) !== stringify(before);

/** A call is asked about at most once. */
const askedInput = ({ events, record }: Call): unknown =>
  events.find((event) => event.type === "approval_requested")?.input ?? record.sent;

/** Who put another input in place of the model's, in order. */
function changers(call: Call): string[] {
  const { sent, decision } = call.record;
  const first = call.events[0];
  return [
    ...(first && "replacement" in first && isChanged(first.replacement, sent) ? ["a guard"] : []),
    ...(decision && isChanged(decision.input, askedInput(call)) ? [decision.by ?? "its approval"] : []),
  ];
}

/** An approval's input is the record's own only once the call has started, which it may never do. */
const latestInput = ({ record: { input, decision, hasStarted } }: Call): unknown =>
  hasStarted || decision?.input === undefined ? input : decision.input;

export function callView(call: Call): Html {
  const { record, finished, round, events } = call;
  const { id, name, sent, decision, standIn, isKept, malformed, result } = record;
  const by = decision?.by && ` by ${shorten(decision.by, MAX_NAME_CHARS)}`;
  const changedBy = changers(call)
    .map((name) => shorten(name, MAX_NAME_CHARS))
    .join(" and ");
  // The log times only a call's last stretch, and gives 0 for one that was cut off.
  const isTimed = !!finished?.durationMs && events.filter(({ type }) => type === "tool_started").length === 1;
  // The result of a detached call reaches the model in a message of its own, which may outlast the turn.
  const resultFate = standIn !== undefined && (call.toldIn ? (fateOf(call.toldIn) ?? "") : "not told");
  const summary = [
    el("span.what", {}, el("b", {}, name), preview(JSON.stringify(latestInput(call)) ?? "")),
    el(
      "span.state",
      {},
      round !== undefined && el("span.badge.bad", {}, `repeat, round ${round}`),
      changedBy && el("span.badge.warn", {}, `input changed by ${changedBy}`),
      decision && (decision.allowed || by) && el("span.badge", {}, decision.allowed ? "approved" : "declined", by),
      call.isRemembered && el("span.badge", {}, "approved earlier"),
      costBadge(call),
      standIn !== undefined && result && el("span.badge", {}, isKept ? "kept" : "background"),
      finished?.full !== undefined && el("span.badge", {}, "clipped"),
      outcomeBadge(call),
      el("span.took", {}, isTimed && duration(finished.durationMs)),
    ),
    finished && el("span.answer", {}, resultPreview(finished.content)),
  ];
  return el(
    `details.call${round ? ".repeat" : ""}${round || hasFailed(call) || !result ? ".problem" : ""}`,
    { "data-fate": call.isResultCut && !fateOf(call.step) && "result cut" },
    el("summary", { id: call.anchor }, summary),
    el(
      "div.inside",
      {},
      el("span.label", {}, changedBy ? "Input, as the model sent it " : "Input ", el("code", {}, id)),
      malformed ? el("p", {}, "The model's arguments were not a JSON object.") : code(sent),
      history(call),
      finished && [
        el("span.label", {}, "Result for the model"),
        el("div", { "data-fate": resultFate }, content(finished.content, "code")),
      ],
      finished?.full !== undefined &&
        collapsible(
          `The result before clipping: ${count(finished.full.length, "character")}`,
          longText(finished.full, "code"),
        ),
      events.map(stateWrites),
    ),
  );
}

/** What happened between the model's asking and the result. */
function history(call: Call): Html {
  const { events, finished, record } = call;
  const starts = events.filter((event) => event.type === "tool_started");
  const detached = record.isKept ? "Kept open while the conversation went on" : "Went on in the background";
  const lines = events.map((event) => {
    if (event.type === "tool_started") return event !== starts[0] && joinWithDots("Started again", date(event.at));
    if (event.type === "approval_requested") return joinWithDots("Approval requested", date(event.at), event.reason);
    if (event.type === "answer_requested") return joinWithDots("Answer requested", date(event.at));
    if (event.type !== "approval_decided")
      return event !== finished && joinWithDots(detached, finished && `ended ${date(finished.at)}`);
    const verdict = `${event.allowed ? "Approved" : event.withdrawn ? "Withdrawn" : "Denied"}${event.by ? ` by ${event.by}` : ""}`;
    return joinWithDots(
      verdict,
      date(event.at),
      isChanged(event.input, askedInput(call)) && "with a changed input",
      event.remember && "to be remembered",
      event.reason,
    );
  });
  const [changer, earlier] = changers(call).reverse();
  const label = changer ? `Input as ${changer} replaced it` : "Input after validation";
  return [
    earlier && [el("span.label", {}, `Input as ${earlier} replaced it`), code(askedInput(call))],
    (changer || json(latestInput(call)) !== json(record.sent)) && [
      el("span.label", {}, label),
      code(latestInput(call)),
    ],
    lines.map((line) => line && el("p", {}, line)),
  ];
}

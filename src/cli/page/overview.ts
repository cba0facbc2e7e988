// Renders the top of the page: how the session ended, its totals, and links to notable steps.
import { addSpend, allInputTokens, isBilled } from "../../guards/budget.js";
import { warningsOf } from "../../log/entries.js";
import { REWRITE_CAUSES } from "../../node/progress/wording.js";
import { shorten } from "../../util/text.js";
import { noTotals, type Spend } from "../../util/work.js";
import { preview, resultPreview } from "./blocks.js";
import { costBadge, outcomeBadge, stateOf } from "./calls.js";
import { billOfStep } from "./costs.js";
import { damaged, endingLabel, REWOUND, UNFINISHED } from "./endings.js";
import { billed, compact, count, date, duration, integer, json, usd } from "./format.js";
import { el, link, type Html } from "./html.js";
import { callsOf, hasFailed, workSteps, type AgentTrace, type Call, type Step, type Trace } from "./trace.js";
import { callLink } from "./transcript.js";

const MAX_REASON_CHARS = 600;
const MAX_OPEN_CALLS = 8;
const MAX_COSTLY_STEPS = 3;

export function verdict(trace: Trace, isDamaged = false): Html {
  const last = workSteps(trace.main.steps).at(-1) ?? trace.main.steps.at(-1);
  if (!last) return el("section.verdict", {}, el("h2", {}, "Empty"), el("p", {}, "This session has no entries."));
  const ended = last.entry.type === "run_ended" ? last.entry : undefined;
  const withoutEnding = last.entry.type === "session_rewound" ? REWOUND : UNFINISHED;
  const ending = last.entry.type === "prompt_denied" ? last.entry : ended;
  const { title, tone, reason } = isDamaged
    ? damaged(trace.entries.length)
    : ending
      ? endingLabel(ending)
      : withoutEnding;
  const answer = ended?.answer === undefined ? ended?.text : json(ended.answer).replace(/\s+/g, " ");
  const leads = [
    ...causes(trace, last),
    warningsLead(trace),
    link(last.anchor, ending ? "The ending" : "The last step"),
    !ending && withoutEnding === UNFINISHED && `This run: ${billed(last.runBill)}`,
  ];
  return el(
    `section.verdict.${tone}`,
    { "aria-label": "How the session ended" },
    el("h2", {}, title),
    el("p", {}, shorten(reason ?? answer ?? "", MAX_REASON_CHARS)),
    el(
      "ul.leads",
      {},
      leads.map((lead) => lead && el("li", {}, lead)),
    ),
  );
}

/** A run can be `done` and still have lost something, so the verdict itself points to the warnings. */
function warningsLead({ entries }: Trace): Html {
  const total = entries.flatMap(warningsOf).length;
  return total > 0 && link("warnings", `${count(total, "warning")} in this session`);
}

function causes({ main }: Trace, last: Step): Html[] {
  const steps = main.steps.filter(({ run }) => run === last.run);
  const { call: repeat, notice } = last.stuckOn ?? {};
  const request = steps.findLast(
    (step) => step.entry.type === "reply_received" || step.entry.type === "reply_discarded",
  );
  return [
    repeat && link(repeat.anchor, `The repeats begin: ${repeat.record.name}, turn ${integer(repeat.step.turn)}`),
    notice && link(notice.anchor, "The notice that it ignored"),
    ...openCalls(main).slice(0, MAX_OPEN_CALLS),
    request &&
      !request.isRewound &&
      link(
        request.anchor,
        "stopReason" in request.entry ? `The last turn (${integer(request.turn)})` : "The last attempt",
      ),
  ];
}

/** A subagent's calls count only while its own call is open. */
function openCalls(agent: AgentTrace): Html[] {
  return callsOf(agent).flatMap((call) => {
    if (["new", "done"].includes(call.record.phase) || call.step.isRewound) return [];
    const inner = call.subagent ? openCalls(call.subagent) : [];
    return inner.length > 0
      ? inner
      : [link(call.anchor, `${[...agent.names, call.record.name].join(" › ")}: ${stateOf(call)}`)];
  });
}

export function totals({ entries, main, agents }: Trace, busyMs: number): Html {
  const spends: Spend[] = entries.filter(isBilled);
  const { usage, cost } = spends.reduce(addSpend, noTotals());
  const known = main.account.total.usd;
  const input = allInputTokens(usage);
  const inSubagents = (n: number): string | false => n > 0 && `+ ${integer(n)} in subagents`;
  const subagents = [...agents.values()].filter((agent) => agent !== main);
  const figures: [string, string, ...Html[]][] = [
    ["Turns", integer(main.turns), inSubagents(subagents.reduce((sum, { turns }) => sum + turns, 0))],
    ["Tool calls", integer(callsOf(main).length), inSubagents(subagents.flatMap(callsOf).length)],
    ["Working time", duration(busyMs), `from ${date(entries[0]!.at).replace(/:\d\d UTC/, " UTC")}`],
    [
      "Tokens in",
      compact(input),
      input > 0 && `${Math.round((usage.cacheReadTokens / input) * 100)}% from the cache`,
      usage.cacheWriteTokens > 0 && `${compact(usage.cacheWriteTokens)} written to it`,
    ],
    ["Tokens out", compact(usage.outputTokens), false],
    cost
      ? ["Cost", usd(cost.billed), `${usd(cost.raw)} with no cache`]
      : ["Cost", known > 0 ? `≥ ${usd(known)}` : "unknown", "a model has no known prices"],
  ];
  const figure = ([name, value, ...notes]: (typeof figures)[number]): Html =>
    el(
      "div",
      {},
      el("dt", {}, name),
      el("dd.value", {}, value),
      notes.map((note) => note && el("dd", {}, note)),
    );
  return el("dl.totals", {}, figures.map(figure), costliest(main));
}

function costliest({ steps }: AgentTrace): Html {
  const costly = steps.map((step) => ({ step, bill: billOfStep(step) })).filter(({ bill }) => bill.usd > 0);
  const rows = costly
    .sort((a, b) => b.bill.usd - a.bill.usd)
    .slice(0, MAX_COSTLY_STEPS)
    .map(({ step, bill }) => {
      const what = step.entry.type === "summary_received" ? "summary " : "stopReason" in step.entry ? "" : "attempt ";
      return el("dd", {}, link(step.anchor, what + placeOf(step)), ` ${billed(bill)}`);
    });
  return rows.length > 1 && el("div", {}, el("dt", {}, "Costliest"), rows);
}

const placeOf = ({ entry, turn }: Step): string =>
  "stopReason" in entry ? `turn ${integer(turn)}` : `before turn ${integer(turn + 1)}`;

const rewoundBadge = ({ isRewound }: Pick<Step, "isRewound">): Html =>
  isRewound && el("span.badge.warn", {}, "rewound");

const costOf = ({ subagent }: Call): number => subagent?.account.total.usd ?? 0;

/** Lists of links to whatever is rare enough to be hard to find by scrolling. */
export function landmarks({ main, agents }: Trace): Html {
  const inAgents = (find: (agent: AgentTrace) => Html[]): Html[] =>
    [...agents.values()].flatMap((agent) => {
      const path = agent.names.map((name) => `${name} › `).join("");
      return find(agent).map((item) => [path && el("span.path", {}, path), item]);
    });
  const stepLinks = (type: Step["entry"]["type"]): Html[] =>
    inAgents(({ steps }) =>
      steps
        .filter(({ entry }) => entry.type === type)
        .map(({ entry, ...step }) => [
          link(step.anchor, placeOf({ entry, ...step })),
          rewoundBadge(step),
          entry.type === "reply_discarded" && preview(entry.reason),
          entry.type === "context_rewritten" && preview(REWRITE_CAUSES[entry.cause] ?? entry.cause),
          entry.type === "context_compacted" &&
            preview(`${integer(entry.tokensBefore)} → ${integer(entry.tokensAfter)}`),
        ]),
    );
  const callLinks = (wanted: (call: Call) => unknown): Html[] =>
    inAgents((agent) =>
      callsOf(agent)
        .filter(wanted)
        .sort((a, b) => costOf(b) - costOf(a))
        .map((call) => [
          callLink(call),
          outcomeBadge(call),
          rewoundBadge(call.step),
          costBadge(call),
          call.subagent && preview(JSON.stringify(call.record.input)),
          resultPreview(call.record.result?.content),
        ]),
    );
  const lists: Record<string, Html[]> = {
    Warnings: inAgents(({ warnings }) =>
      warnings.map(({ anchor, code, message }) => [link(anchor, code), preview(message)]),
    ),
    Runs: main.account.runs > 1 ? runs(main) : [],
    "Failed calls": callLinks(hasFailed),
    "Discarded replies": stepLinks("reply_discarded"),
    Approvals: callLinks(
      ({ events, isRemembered }) => isRemembered || events.some(({ type }) => type === "approval_requested"),
    ),
    Questions: callLinks(({ events }) => events.some(({ type }) => type === "answer_requested")),
    "Background tasks": callLinks(({ record }) => record.standIn !== undefined && !record.isKept),
    "Kept calls": callLinks(({ record }) => record.isKept),
    Subagents: callLinks(({ subagent }) => subagent),
    "Cache misses": inAgents(({ steps }) =>
      steps.flatMap((step) => (step.cacheMiss ? [[link(step.anchor, placeOf(step)), preview(step.cacheMiss)]] : [])),
    ),
    Compactions: stepLinks("context_compacted"),
    Rewrites: stepLinks("context_rewritten"),
    Rewinds: stepLinks("session_rewound"),
  };
  const list = ([name, items]: [string, Html[]]): Html => {
    const rows = items.map((item) => el("li", {}, item));
    const summary = el(
      "summary",
      { id: name === "Warnings" && "warnings" },
      name,
      " ",
      el("b", {}, integer(rows.length)),
    );
    return rows.length > 0 && el("details.fold", {}, summary, el("div.inside", {}, el("ul.links.scrolls", {}, rows)));
  };
  return el("nav.landmarks", { "aria-label": "Landmarks" }, Object.entries(lists).map(list));
}

function runs(agent: AgentTrace): Html[] {
  const steps = workSteps(agent.steps).filter(({ entry }) => entry.type !== "session_rewound");
  const lastSteps = new Map(steps.map((step) => [step.run, step]));
  return steps
    .filter(({ entry }) => entry.type === "run_started")
    .map(({ anchor, run, entry, runBill }) => {
      const { entry: last, isRewound } = lastSteps.get(run)!;
      const { title, tone } = last.type === "run_ended" ? endingLabel(last) : UNFINISHED;
      return [
        link(anchor, `Run ${run}`),
        el(`span.badge.${tone}`, {}, title),
        rewoundBadge({ isRewound }),
        el("span.badge", {}, billed(runBill)),
        preview(date(entry.at)),
      ];
    });
}

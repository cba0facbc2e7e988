// Renders an agent's conversation, step by step.
import type { MessageAdded } from "../../log/entries.js";
import { looksLikeNotice } from "../../messages/authors.js";
import { blocksOf, isCall, textOf, type Block, type Message } from "../../messages/messages.js";
import { describeKeepAlives, discardLabel, REWRITE_CAUSES } from "../../node/progress/wording.js";
import { blockView, code, content, collapsible, joinText, longText, preview, stateWrites } from "./blocks.js";
import { callView, costBadge, outcomeBadge } from "./calls.js";
import { billOf, sumBills } from "../ledger.js";
import { billOfStep } from "./costs.js";
import { fateOf } from "./dropped.js";
import { endingLabel } from "./endings.js";
import { billed, compact, count, date, joinWithDots, duration, json, price, integer } from "./format.js";
import { el, link, type Html } from "./html.js";
import { isLoopsOwn } from "./stuck.js";
import type { Call, EntryOf, Loss, PlacedWarning, Step, AgentTrace } from "./trace.js";

const SPEAKERS: Record<MessageAdded["source"], string> = { prompt: "Prompt", steer: "Steering", loop: "Loop notice" };

export function transcript(agent: AgentTrace): Html {
  let previous: Step | undefined;
  return [
    agent.steps.map((step) => {
      const view = [step.warnings.map(warningView), stepView(step, agent, previous), keepAlivesView(step)];
      if (step.entry.type !== "prompt_denied") previous = step;
      return view;
    }),
    agent.unplacedWarnings.map(warningView),
    agent.early.length > 0 && el("div.step", {}, el("div.who", {}, "No reply yet"), earlyStarts(agent.early)),
  ];
}

function keepAlivesView({ keepAlives }: Step): Html {
  if (keepAlives.length === 0) return [];
  const words = meta(describeKeepAlives(keepAlives), billed(sumBills(keepAlives.map(billOf))));
  return el("div.step.note.warmed", {}, el("div.who", {}, "Cache"), el("div.body", {}, words));
}

function warningView({ code, message, anchor }: PlacedWarning): Html {
  return el(
    "div.step.card.warn.problem.raised",
    { id: anchor },
    el("div.who", {}, "Warning"),
    el("div.body", {}, el("b", {}, code), longText(message, "prose")),
  );
}

function stepView(step: Step, agent: AgentTrace, previous: Step | undefined): Html {
  const { entry } = step;
  const fate = fateOf(step);
  const row = (classes: string, who: string, ...body: Html[]): Html =>
    el(
      `div.step.${classes}`,
      { id: step.anchor, "data-fate": fate },
      el("div.who", { title: date(entry.at) }, who, fate && [" ", el("span.badge.warn", {}, fate)]),
      el("div.body", {}, body, earlyStarts(step.discardedStarts), !("callId" in entry) && stateWrites(entry)),
    );
  switch (entry.type) {
    case "prompt_denied":
      return row(
        "card.warn.problem",
        "Prompt",
        el("b", {}, "Denied, and not stored"),
        longText(entry.reason ?? "", "prose"),
      );
    case "run_started": {
      const crashed = step.run > 1 && !["run_ended", "session_rewound"].includes(previous?.entry.type ?? "");
      const note =
        crashed &&
        previous &&
        el(
          "p",
          {},
          `The run before this one (${billed(previous.runBill)}) has no ending: it crashed, or the session was forked there.`,
        );
      return row(`run${crashed ? ".problem" : ""}`, `Run ${step.run}`, meta(entry.model, date(entry.at)), note);
    }
    case "setup_changed":
      return row("setup", "Setup", setup(entry));
    case "history_imported":
      return row(
        "note",
        "History",
        imported(entry.messages, agent),
        entry.refused && meta("The API had refused what follows its last reply."),
      );
    case "message_added": {
      const words = content(entry.content.map(withoutNoticeTags), "prose");
      if (step.isIgnoredNotice) return row("card.warn.problem", "Ignored notice", words);
      if (entry.from === "task") {
        const task = agent.calls.get(entry.taskId ?? "");
        return row(
          "card",
          task?.record.isKept ? "Kept call" : speakerOf(entry),
          task && callLine(task),
          collapsible("As the model was told it", words),
        );
      }
      return row(isLoopsOwn(entry) ? "card.warn" : "card", speakerOf(entry), words);
    }
    case "reply_received":
      return row("turn", `Turn ${integer(step.turn)}`, reply(entry, step, agent));
    case "reply_discarded": {
      const cost = meta(entry.model, duration(Math.max(0, entry.at - step.since)), price(entry.cost));
      const said = entry.text && [el("span.label", {}, "It had said"), longText(entry.text, "prose")];
      const who = entry.stopReason ? `Turn ${integer(step.turn)}` : "Attempt";
      return row(
        "card.warn.problem",
        who,
        el("b", {}, discardLabel(entry)),
        longText(entry.reason, "prose"),
        said,
        cost,
      );
    }
    case "context_rewritten":
      return row(
        "note",
        "Rewrite",
        el(
          "p",
          {},
          `${entry.messages ? "The history was rewritten" : "Earlier reasoning left the context"}, because ${REWRITE_CAUSES[entry.cause] ?? entry.cause}.`,
        ),
        !!entry.withheld?.length && meta(`${count(entry.withheld.length, "result")} withheld, also from recall`),
        entry.messages && context(entry.messages),
      );
    case "session_rewound":
      return row(
        "card.warn",
        "Rewind",
        el(
          "p",
          {},
          "Everything from ",
          link(`e${entry.to}`, `the prompt "${entry.before}"`),
          " on was taken back, apart from the end of calls that were made before it.",
        ),
      );
    case "summary_received":
      return row(
        entry.problem ? "card.warn.problem" : "note",
        "Summary",
        entry.problem && longText(`This summary could not be used: ${entry.problem}`, "prose"),
        meta(entry.model, `${compact(entry.usage.outputTokens)} out`, price(entry.cost)),
      );
    case "context_compacted":
      return row("card.compaction", "Compaction", compaction(entry, step, agent));
    case "run_ended": {
      const { tone } = endingLabel(entry);
      return row(`card.${tone}${tone === "ok" ? "" : ".problem"}`, "End", ending(entry, step, agent));
    }
    default:
      return step.calls[0] ? row("note", "Resumed", callLine(step.calls[0])) : row("note", "Entry", code(entry));
  }
}

const meta = (...parts: Parameters<typeof joinWithDots>): Html => el("p.meta", {}, joinWithDots(...parts));

export const callLink = ({ anchor, record: { name }, step }: Call): Html =>
  link(anchor, step.entry.type === "history_imported" ? `${name}, imported` : `${name}, turn ${integer(step.turn)}`);

const callLine = (call: Call): Html => el("p", {}, callLink(call), " ", outcomeBadge(call), " ", costBadge(call));

function withoutNoticeTags(block: Block): Block {
  const tagged = looksLikeNotice(block) && /^<loop_notice>(.*)<\/loop_notice>$/s.exec(textOf([block]));
  return tagged ? { type: "text", text: tagged[1]! } : block;
}

function reply(entry: EntryOf<"reply_received">, step: Step, agent: AgentTrace): Html {
  const { model, servedBy, usage, cost, contextTokens, stopReason } = entry;
  const isUsual = stopReason === "tool_use" || stopReason === "end_turn";
  return [
    joinText(entry.content).map((block) =>
      isCall(block) ? callWithSubagent(agent.calls.get(block.id)!) : blockView(block, "prose"),
    ),
    entry.content.length === 0 && el("p", {}, "The reply was empty."),
    !isUsual && el("p.problem", {}, el("span.badge.warn", {}, `stopped: ${stopReason}`)),
    meta(
      servedBy ? `${servedBy}, in place of ${model}` : model,
      duration(Math.max(0, entry.at - step.since)),
      contextTokens !== undefined && `${compact(contextTokens)} context`,
      `${compact(usage.cacheReadTokens)} cached`,
      usage.cacheWriteTokens > 0 && `${compact(usage.cacheWriteTokens)} written to the cache`,
      `${compact(usage.outputTokens)} out`,
      price(cost),
      step.calls.some(({ subagent }) => subagent) && `${billed(billOfStep(step))} with its subagents`,
    ),
    step.cacheMiss && el("p.meta.miss", {}, `Missed the cache: ${step.cacheMiss}.`),
  ];
}

function callWithSubagent(call: Call): Html {
  const { subagent, record } = call;
  const view = [callView(call), call.warnings.map(warningView)];
  if (!subagent) return view;
  const summary = el(
    "summary",
    {},
    joinWithDots(`Subagent: ${count(subagent.turns, "turn")}`, billed(subagent.account.total)),
  );
  return [view, el("details.subagent", { open: record.result?.outcome !== "ok" }, summary, transcript(subagent))];
}

function earlyStarts(starts: EntryOf<"tool_started">[]): Html {
  const views = starts.map((start) => [
    collapsible(
      ["Started early, with no result kept: ", el("b", {}, start.name), preview(json(start.input))],
      code(start.input),
    ),
    stateWrites(start),
  ]);
  return views.length > 0 && el("div", {}, views);
}

function setup({ system, tools }: EntryOf<"setup_changed">): Html {
  const definitions = tools.map((tool) => collapsible(String("name" in tool ? tool.name : tool.type), code(tool)));
  return [
    system.length > 0
      ? collapsible(["System prompt", preview(system.map(({ text }) => text).join(" "))], content(system, "code"))
      : meta("No system prompt"),
    tools.length > 0 && collapsible(count(tools.length, "tool"), definitions),
  ];
}

function messagesView(messages: Message[], view: (block: Block) => Html): Html {
  return messages.map((message) => [el("span.label", {}, message.role), joinText(blocksOf(message)).map(view)]);
}

function imported(messages: Message[], { calls }: AgentTrace): Html {
  const view = (block: Block): Html =>
    el("div", { id: isCall(block) && calls.get(block.id)?.anchor }, blockView(block, "prose"));
  return collapsible(`${count(messages.length, "message")} imported`, messagesView(messages, view));
}

function context(messages: Message[]): Html {
  const views = messagesView(messages, (block) => blockView(block, "prose"));
  return collapsible(`The context afterwards: ${count(messages.length, "message")}`, views);
}

function compaction(entry: EntryOf<"context_compacted">, { dropped: steps = [] }: Step, { calls }: AgentTrace): Html {
  const { tokensBefore, tokensAfter, trigger, dropped, summary, messages } = entry;
  const results = dropped.results.map((id) => {
    const call = calls.get(id);
    const badge = call?.record.standIn !== undefined && el("span.badge", {}, "its placeholder");
    return el("li", {}, call ? [callLink(call), badge, preview(JSON.stringify(call.record.input) ?? "")] : id);
  });
  return [
    el("p", {}, el("b", {}, `${integer(tokensBefore)} → about ${integer(tokensAfter)} tokens`), ` · ${trigger}`),
    summary ? collapsible(["Summary", preview(summary)], longText(summary, "prose")) : meta("No summary was written."),
    steps.length > 0 &&
      collapsible(`${count(steps.length, "message")} dropped`, el("ul.links.scrolls", {}, steps.map(droppedLink))),
    results.length > 0 &&
      collapsible(`${count(results.length, "result")} dropped or shortened`, el("ul.links", {}, results)),
    context(messages),
  ];
}

function droppedLink({ of: { anchor, entry, turn }, blocks, isPartial }: Loss): Html {
  const name =
    entry.type === "message_added"
      ? speakerOf(entry)
      : entry.type === "history_imported"
        ? "History"
        : `Turn ${integer(turn)}`;
  const words =
    textOf(blocks.map(withoutNoticeTags)) ||
    blocks
      .filter(isCall)
      .map((call) => call.name)
      .join(", ");
  return el("li", {}, link(anchor, name), isPartial && el("span.badge", {}, "in part"), preview(words));
}

function speakerOf({ source, from, activeTools, notification }: MessageAdded): string {
  if (notification) return "Notification";
  if (from) return from === "task" ? "Task result" : `From ${from === "host" ? "the host" : `a ${from}`}`;
  return activeTools === undefined ? SPEAKERS[source] : "Active tools";
}

function ending(entry: EntryOf<"run_ended">, step: Step, { names }: AgentTrace): Html {
  const isResumedSubagent = names.length > 0 && step.run > 1;
  const { title, reason } = endingLabel(entry);
  return [
    el("b", {}, title),
    reason && longText(reason, "prose"),
    entry.answer !== undefined && code(entry.answer),
    isResumedSubagent && meta(`In all ${step.run} runs: ${count(step.turn, "turn")}`, billed(step.billSoFar!)),
    meta(
      `${isResumedSubagent ? "In this one: " : ""}${count(entry.turns, "turn")}`,
      duration(entry.durationMs),
      price(entry.cost),
    ),
  ];
}

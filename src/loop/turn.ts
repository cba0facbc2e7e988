// The loop: asks what the next step is, and takes it, until there is an ending. A resumed run needs no first step of its
// own, because the log says where the last one stopped.
import { checkCodeRounds, checkCrashes, checkTurns, type NudgeCause } from "../guards/fuses.js";
import { findRepeat, repeatReason, repeatWarning } from "../guards/repeats.js";
import { holdsUpReply, type Call } from "../log/calls.js";
import { finishedTasks, isDone, openCalls, type Conversation, type Exchange } from "../log/conversation.js";
import { pendingCalls } from "../log/fold.js";
import { isAnswer, openServerCalls } from "../messages/server-work.js";
import { finalCall, parseOutput } from "../tools/output.js";
import { abortable } from "../util/signals.js";
import type { Ending } from "../util/work.js";
import type { Agent } from "./agent.js";
import { addNotice, hasNotifications, takeMessages, takeMessagesIfSafe } from "./inbox.js";
import { afterUnfinishedReply, nudgeForAnswer, nudgeIfKept, whyCallsAreDeclined } from "./nudge.js";
import { planTurn, recordSetup } from "./plan-turn.js";
import { query } from "./query.js";
import { dropDanglingReferences } from "./remedies.js";
import type { Outcome } from "./run.js";
import type { Start } from "./start.js";

export type Step =
  /** Take up the detached calls that an earlier run left open. */
  | { do: "resume" }
  /** Move the calls that the latest reply waits for. */
  | { do: "calls"; exchange: Exchange }
  /** Log what has arrived: the results of tasks, notifications and steering. */
  | { do: "hear"; nudge?: NudgeCause }
  /** The model has ended its turn, but background tasks are still at work. */
  | { do: "wait" }
  /** Get the next reply. A `notice` goes first, and a `nudge` is used up. */
  | { do: "query"; notice?: string; nudge?: NudgeCause; repeats?: number; overflowed?: true }
  /** Take the model's answer, unless `beforeStop` objects. `call` is that of the final tool. */
  | { do: "answer"; text: string; call?: Call }
  /** The model had answered before this run, which can only have come to compact. */
  | { do: "compact" }
  | { do: "end"; ending: Ending };

/** The loop fills in `pending` once the tasks have settled. */
const PAUSED: Ending = { status: "paused", pending: [] };

export async function takeTurns(agent: Agent, { wasLeftUnanswered = false }: Start): Promise<Outcome> {
  const { dispatcher, inbox, signal } = agent;
  const crashLoop = !agent.parent && !isAnswered(agent.conversation) && checkCrashes(agent.run.log.fold);
  if (crashLoop) return crashLoop;
  // A turn is one reply with its retries and calls. A wait for tasks does not count.
  let endTurn = agent.startDeadline("turnMs");
  let isFirstQuery = true;
  let outcome: Outcome | undefined;
  try {
    while (!outcome) {
      const step = nextStep(agent);
      switch (step.do) {
        case "resume":
          await dispatcher.resumeTasks();
          break;
        case "calls":
          outcome = await runCalls(agent, step.exchange);
          break;
        case "hear":
          if (step.nudge) agent.nudges.use(step.nudge);
          await takeMessages(agent);
          break;
        case "wait":
          endTurn();
          await abortable(signal, () => Promise.race([dispatcher.tasksSettled(), inbox.whenSteered()]));
          endTurn = agent.startDeadline("turnMs");
          break;
        case "query":
          endTurn();
          endTurn = agent.startDeadline("turnMs");
          outcome = await askModel(agent, step, isFirstQuery, isFirstQuery && wasLeftUnanswered);
          isFirstQuery = false;
          break;
        case "answer":
          outcome = await takeAnswer(agent, step);
          break;
        case "compact":
          outcome = await onlyCompact(agent);
          break;
        case "end":
          outcome = step.ending;
      }
    }
  } finally {
    endTurn();
  }
  if (outcome !== PAUSED) return outcome;
  // Tasks that are still at work finish first, and may come to wait for something themselves.
  await abortable(signal, () => dispatcher.tasksSettled());
  return pausedOutcome(agent);
}

export async function pausedOutcome(agent: Agent): Promise<Outcome> {
  const call = openCalls(agent.conversation).every(({ isKept }) => isKept) && finalCall(agent);
  const output = call ? await parseOutput(agent, call.sent) : undefined;
  return { status: "paused", pending: pendingCalls(agent.run.log.fold, agent.path), output };
}

/** It only reads: the fold, the inbox and the fuses. */
function nextStep(agent: Agent): Step {
  const { conversation } = agent;
  const { exchange } = conversation;
  if (openCalls(conversation).some(agent.dispatcher.isDue)) return { do: "resume" };
  if (exchange?.open) return { do: "calls", exchange };
  if (!exchange) return isAnswered(conversation) ? { do: "compact" } : afterResults(agent);
  const { stopReason, text } = exchange;
  if (asksForTools(exchange)) {
    const call = finalCall(agent);
    return call ? (beforeAnswer(agent) ?? { do: "answer", text, call }) : afterResults(agent);
  }
  if (!["end_turn", "stop_sequence", "tool_use"].includes(stopReason)) return afterUnfinishedReply(agent, exchange);
  return beforeAnswer(agent, nudgeIfKept(agent, exchange)) ?? nudgeForAnswer(agent, exchange) ?? { do: "answer", text };
}

const isAnswered = (conversation: Conversation): boolean =>
  isDone(conversation) || (!conversation.exchange && isAnswer(conversation.messages.at(-1)));

/** Some gateways label every reply "end_turn". */
const asksForTools = ({ stopReason, calls }: Exchange): boolean =>
  calls.length > 0 && (stopReason === "tool_use" || stopReason === "end_turn");

/** The model has results or messages to read, and may be going round in circles. */
function afterResults({ conversation, inbox, config }: Agent): Step {
  const hasNews = inbox.hasSteering || finishedTasks(conversation).length > 0;
  const repeat = findRepeat(conversation.repeats, config.limits.repeats);
  // While the server is at work, a message would end that work, so the model cannot be told anything.
  if (!(hasNews || repeat) || openServerCalls(conversation.messages).size > 0) return { do: "query" };
  if (hasNews || !repeat) return { do: "hear" };
  if (repeat.warnedOnRound) return { do: "end", ending: { status: "stuck", reason: repeatReason(repeat) } };
  return { do: "query", notice: repeatWarning(repeat), repeats: repeat.rounds };
}

/** The model has ended its turn. What it has not seen yet comes before its answer, and so do the tasks that it started. */
function beforeAnswer(agent: Agent, beforePause?: Step): Step | undefined {
  const { conversation, inbox, dispatcher, nudges } = agent;
  // Only the user wakes a model that waits for tasks. Anything else is told in one turn, once they have all settled.
  if (inbox.hasSteering) return { do: "hear" };
  if (dispatcher.hasRunningTasks) return { do: "wait" };
  if (finishedTasks(conversation).length > 0) return { do: "hear" };
  // A late notification earns the model another turn, but one that keeps coming must not keep the run from ending.
  if (hasNotifications(agent) && nudges.hasLeft("lateNotification") && !checkLimits(agent))
    return { do: "hear", nudge: "lateNotification" };
  return openCalls(conversation).length > 0 ? (beforePause ?? { do: "end", ending: PAUSED }) : undefined;
}

const checkLimits = ({ budget, config: { limits } }: Agent): Ending | undefined =>
  checkTurns(budget.totals, limits) ?? checkCodeRounds(budget.codeRounds, limits) ?? budget.check();

async function runCalls(agent: Agent, exchange: Exchange): Promise<Outcome | undefined> {
  if (!asksForTools(exchange)) {
    await agent.dispatcher.decline(exchange.calls.filter(holdsUpReply), whyCallsAreDeclined(exchange));
    return undefined;
  }
  await agent.dispatcher.runCalls(exchange);
  agent.signal.throwIfAborted();
  agent.nudges.noteProgress();
  return exchange.open ? PAUSED : undefined;
}

async function askModel(
  agent: Agent,
  { notice, nudge, repeats, overflowed }: Step & { do: "query" },
  isFirst: boolean,
  mayTrySmaller: boolean,
): Promise<Outcome | undefined> {
  if (nudge) agent.nudges.use(nudge);
  if (overflowed) agent.compaction.noteOverflow();
  if (notice) await addNotice(agent, notice, repeats ? { repeats } : {});
  agent.signal.throwIfAborted();
  const overLimit = checkLimits(agent);
  if (overLimit) return overLimit;
  await takeMessagesIfSafe(agent);
  if (isFirst) await recordSetup(agent);
  await query(agent, await planTurn(agent), mayTrySmaller);
  return undefined;
}

async function takeAnswer(agent: Agent, { text, call }: Step & { do: "answer" }): Promise<Outcome | undefined> {
  const { inbox, nudges, config } = agent;
  nudges.noteProgress();
  const output = call && (await parseOutput(agent, call.sent));
  // Steering cuts the hooks short. If it is then denied, they are asked again.
  for await (const verdict of inbox.hasSteering ? [] : agent.hooks.run("beforeStop", () => ({ text, output }))) {
    const objection = verdict?.continue;
    if (objection || objection === "") {
      const reason = `beforeStop still objected after ${config.limits.stopChecks} more tries: ${objection}`;
      if (!nudges.hasLeft("stopRejected")) return { status: "stuck", reason };
      nudges.use("stopRejected");
      return void (await addNotice(agent, `The task is not done yet. ${objection}`));
    }
    if (inbox.hasSteering) break;
  }
  if (beforeAnswer(agent)) return undefined;
  // Closed in the same tick as that check, so that no accepted steering goes unanswered.
  inbox.close();
  return { status: "done", answer: call?.sent, output };
}

async function onlyCompact(agent: Agent): Promise<Outcome | undefined> {
  const { conversation, inbox } = agent;
  const { ended } = conversation;
  const output = ended && (await parseOutput(agent, ended.answer));
  // Imported messages have no setup of their own, so their summary is asked for with today's tools.
  if (!conversation.setup) await dropDanglingReferences(agent);
  await agent.compaction.runIfNeeded(agent.config.ownModel, { mayPostpone: false });
  while (inbox.hasSteering) await takeMessages(agent);
  if (!isAnswered(conversation)) return undefined;
  inbox.close();
  return { status: "done", answer: ended?.answer, output };
}

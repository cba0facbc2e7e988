// Gets the model's next reply into the log, in as many attempts as the remedies allow.
import type { SmallerHistory } from "../compactor/smaller-histories.js";
import { sanitizeError } from "../guards/sanitize.js";
import { isStallStop } from "../guards/stop.js";
import { newCall } from "../log/calls.js";
import type { ReplyDiscarded } from "../log/entries.js";
import { callIn, isCall, replyText, type Message } from "../messages/messages.js";
import { isContentPolicyError } from "../model/api-errors.js";
import { callModel, retry, withRemedies, type Attempt, type Fault, type Remedy } from "../model/call.js";
import { modelFacts } from "../model/facts.js";
import type { Reply, ReplyListener } from "../model/reply.js";
import { buildRequest, withTaskBudget, type ModelChoice } from "../model/request.js";
import { AgentError } from "../util/errors.js";
import type { Agent } from "./agent.js";
import { addNotice, takeMessagesIfSafe } from "./inbox.js";
import { DENIED, flawOf, interruptedNotice, runAfterReply } from "./nudge.js";
import { addTurnNotices, isInactive, type TurnPlan } from "./plan-turn.js";
import { noteOutage, plansToTry } from "./remedies.js";
import type { Repair } from "./repairs.js";

/** What the next try at a turn's reply is to do. */
export interface TurnAttempt extends Attempt {
  /** The model to ask, and then those to fall back on. */
  plans: [TurnPlan, ...TurnPlan[]];
  /** The history is measured first, and compacted if it has to be. */
  measures: boolean;
  repairs: Repair[];
  /** Set if smaller histories may be tried. It holds what is left of them, and the rejection that began the search. */
  smaller?: { histories?: Iterator<SmallerHistory>; rejection?: unknown };
  /** The smaller history that is being tried. Its reply is held back, and is used only if the whole is rejected again. */
  trial?: SmallerHistory & { reply?: Reply; isAdopted?: boolean };
}

const repair =
  (name: "repairNamedFlaw" | "trySmallerHistory" | "endIfTooLarge"): Remedy<TurnAttempt> =>
  async (fault, ...rest) =>
    fault.cause !== undefined && (await import("./repairs.js"))[name](fault, ...rest);

/** Least loss first. */
const REMEDIES: Remedy<TurnAttempt>[] = [
  askFeatures,
  retry,
  repair("repairNamedFlaw"),
  repair("trySmallerHistory"),
  fallBack,
  repair("endIfTooLarge"),
];

export async function query(agent: Agent, plan: TurnPlan, mayTrySmaller: boolean): Promise<void> {
  const { features } = agent.config;
  const attempt: TurnAttempt = {
    plans: plansToTry(agent, plan),
    measures: true,
    retries: 0,
    repairs: [],
    smaller: mayTrySmaller ? {} : undefined,
  };
  let isAnnounced = false;

  async function make(): Promise<Reply> {
    const { plans, trial } = attempt;
    if (trial?.isAdopted) return trial.reply!;
    if (attempt.measures) {
      attempt.measures = false;
      const sizes = await agent.compaction.runIfNeeded(plans[0]);
      if (!isAnnounced) agent.emit({ type: "turn_started", turn: plan.turn, model: plans[0].model, ...sizes });
      isAnnounced = true;
    }
    if (trial) trial.reply ??= await requestReply(agent, attempt, trial.messages);
    else if (attempt.waitMs === undefined) {
      // The user may have spoken during a hook or a compaction.
      await takeMessagesIfSafe(agent);
      for (const feature of features) await feature.prepare?.(agent, plans[0].fields);
      await addTurnNotices(agent, plans[0]);
    }
    // After a trial too: the rejection may have been a passing fault, so the whole history gets one more chance.
    return requestReply(agent, attempt);
  }

  const reply = await withRemedies(agent, attempt, REMEDIES, make).finally(() => dropTrial(agent, attempt));
  await recordReply(agent, attempt.plans[0], reply, attempt.trial !== undefined || agent.hooks.has("afterReply"));
  agent.outages.delete(attempt.plans[0].model);
}

/** The reply to a `trial` is seen by nobody, and none of its calls start. Nor do they if `afterReply` must see them first. */
function requestReply(agent: Agent, { plans, retries }: TurnAttempt, trial?: readonly Message[]): Promise<Reply> {
  const [plan] = plans;
  const { conversation, config } = agent;
  const isHeld = trial !== undefined || agent.hooks.has("afterReply");
  let choice = withTaskBudget(agent.compaction.withReportedWindow(plan), conversation);
  for (const feature of config.features) choice = feature.choose?.(choice, agent) ?? choice;
  const built = buildRequest(choice, config.setup, trial ?? conversation.messages);
  return callModel(agent, {
    ...(!isHeld && passOn(agent, plan)),
    request: config.features.reduce((request, feature) => feature.request?.(request, agent, trial) ?? request, built),
    facts: plan.facts,
    retries,
    // To see whether a model is back takes one request, and not a round of retries.
    maxRetries: plans.length > 1 && agent.outages.has(plan.model) ? 0 : undefined,
    onStart: (usage) => config.features.forEach((feature) => feature.onUsage?.(usage)),
    onCallStart: (id) => agent.run.callIds.reserve(id),
    async onFailure(partial, error) {
      const text = agent.signal.aborted && !isHeld && partial.streamedText.trim() && partial.streamedText;
      const why = trial ? { trial: true as const } : isContentPolicyError(error) && { refused: true as const };
      await discardReply(agent, plan, partial, { reason: sanitizeError(error), ...why, ...(text && { text }) }, error);
      if (text) await addNotice(agent, interruptedNotice(text));
    },
  });
}

/** Sends a reply's pieces as events, and starts the calls that may start early. */
function passOn(agent: Agent, plan: TurnPlan): ReplyListener {
  let mayStart = true;
  return {
    onText: (text) => agent.emit({ type: "text_streamed", text }),
    onThinking: (text) => agent.emit({ type: "thinking_streamed", text }),
    onCallInput: ({ id, name }, json) => agent.emit({ type: "tool_input_streamed", callId: id, name, json }),
    onCall(block, malformed) {
      const call = newCall(agent.path, callIn(block));
      mayStart &&= agent.dispatcher.startEarly({ ...call, malformed, inactive: isInactive(agent, plan, call.name) });
    },
  };
}

/** `wasHeld` says that nobody has seen the reply yet. */
async function recordReply(agent: Agent, plan: TurnPlan, reply: Reply, wasHeld: boolean): Promise<void> {
  const { stopReason, contextTokens, malformed, container } = reply;
  const flaw = flawOf(reply);
  if (flaw) return discardReply(agent, plan, reply, { reason: flaw, stopReason });
  if (wasHeld) {
    const denial = await runAfterReply(agent, reply).catch(async (error: unknown) => {
      await discardReply(agent, plan, reply, { reason: "afterReply did not answer." });
      throw error;
    });
    if (denial) return discardReply(agent, plan, reply, { reason: denial, stopReason: DENIED });
    emitWholeReply(agent, reply);
  }

  const { content } = reply;
  const servedBy =
    reply.model !== plan.model && modelFacts(reply.model ?? plan.model).id !== plan.facts.id && reply.model;
  const inactive = content
    .filter(isCall)
    .flatMap((call) => (isInactive(agent, plan, callIn(call).name) ? call.id : []));
  agent.run.callIds.release(reply.callIds);
  await agent.record({
    type: "reply_received",
    model: plan.model,
    ...(servedBy && { servedBy }),
    content,
    stopReason,
    ...reply.spend,
    ...(contextTokens && { contextTokens }),
    ...(malformed.length > 0 && { malformed }),
    ...(inactive.length > 0 && { inactive }),
    ...(container && { container }),
  });
  for (const feature of agent.config.features) if (feature.onReply) await feature.onReply(reply, agent);
}

/** The reply does not enter the history, but it was billed. */
function discardReply(
  agent: Agent,
  { model }: ModelChoice,
  reply: Reply,
  why: Pick<ReplyDiscarded, "reason" | "stopReason" | "refused" | "text" | "trial">,
  error?: unknown,
): Promise<void> {
  if (!why.trial) agent.dispatcher.cancelEarlyStarts();
  agent.run.callIds.release(reply.callIds);
  return agent.record({ type: "reply_discarded", model, ...why, ...reply.spend }, error);
}

/** Gives up a smaller history that has not been adopted. */
async function dropTrial(agent: Agent, attempt: TurnAttempt): Promise<void> {
  const { reply, isAdopted } = attempt.trial ?? {};
  if (isAdopted) return;
  attempt.trial = undefined;
  const reason = "It answered a smaller history, which was not needed.";
  if (reply) await discardReply(agent, attempt.plans[0], reply, { reason, trial: true });
}

async function askFeatures(fault: Fault, attempt: TurnAttempt, agent: Agent): Promise<boolean> {
  for (const feature of agent.config.features) if (await feature.remedy?.(fault, attempt, agent)) return true;
  return false;
}

/** When a model is out of reach, the turn starts again with the next. */
async function fallBack({ error }: Fault, attempt: TurnAttempt, agent: Agent): Promise<boolean> {
  const [plan, next, ...rest] = attempt.plans;
  if (!next || !(isStallStop(error) || (error instanceof AgentError && error.code === "unavailable"))) return false;
  await dropTrial(agent, attempt);
  noteOutage(
    agent,
    plan,
    `The turn goes on with ${next.model}, because ${plan.model} is out of reach: ${sanitizeError(error)}`,
  );
  Object.assign(attempt, { plans: [next, ...rest], measures: true, repairs: [], smaller: attempt.smaller && {} });
  return true;
}

function emitWholeReply(agent: Agent, { content }: Reply): void {
  for (const block of content)
    if (block.type === "thinking" && block.thinking) agent.emit({ type: "thinking_streamed", text: block.thinking });
  const text = replyText(content);
  if (text) agent.emit({ type: "text_streamed", text });
  for (const { id, name, input } of content.filter(isCall))
    agent.emit({ type: "tool_input_streamed", callId: id, name, json: JSON.stringify(input) });
}

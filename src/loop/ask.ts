import { sanitizeError } from "../guards/sanitize.js";
import { claimCallId } from "../log/admit.js";
import { misuse, checkAnswer } from "../log/errors.js";
import { isCall, withMessages } from "../log/messages.js";
import { openServerCalls } from "../log/server-calls.js";
import { isObject } from "../log/text.js";
import { callModel } from "../model/call.js";
import { spendOf } from "../model/cost.js";
import type { Reply } from "../model/reply.js";
import { buildRequest, checkRequestFields, type ModelChoice, type Request } from "../model/request.js";
import type { Agent } from "./agent.js";
import { chooseModel, requirePrices } from "./config.js";
import { applySetup, withCures } from "./rewrite.js";

/** Gets the model's next reply into the log. */
export async function ask(agent: Agent): Promise<void> {
  const turn = agent.totals.turns + 1;
  await applySetup(agent);
  const choice = await chooseForTurn(agent, turn);
  agent.emit({ type: "turn_started", turn, model: choice.model, ...(await agent.room.make(choice)) });
  await withCures(agent, choice, async () => {
    // The user may have spoken during a hook or a compaction.
    await agent.listen();
    await requestReply(agent, choice);
  });
}

async function chooseForTurn(agent: Agent, turn: number): Promise<ModelChoice> {
  const { options } = agent.config;
  let choice = chooseModel(options);
  for (const hooks of agent.hooks) {
    if (!hooks.beforeTurn) continue;
    const change = await agent.callOut("beforeTurn", (about) =>
      hooks.beforeTurn?.(withMessages({ ...about, turn }, agent.conversation.messages)),
    );
    if (!isObject(change as unknown) || !change) continue;
    checkAnswer("beforeTurn", change, ["model", "request"]);
    if (change.request !== undefined) checkRequestFields(change.request);
    if (change.model !== undefined && typeof change.model !== "string")
      throw misuse("beforeTurn's `model` must be a model id.");
    choice = chooseModel(options, change.model || choice.model, { ...choice.fields, ...change.request });
  }
  if (agent.hasBudget) requirePrices(choice);
  return choice;
}

async function requestReply(agent: Agent, choice: ModelChoice): Promise<void> {
  const { callIds } = agent.shared.log;
  const discard = (reply: Reply, reason: string, stopReason?: string): Promise<void> => {
    agent.dispatcher.dropEarly();
    for (const call of reply.content.filter(isCall)) callIds.delete(call.id);
    const spend = spendOf(reply.usage, choice.facts);
    return agent.record({
      type: "reply_discarded",
      model: choice.model,
      reason,
      ...(stopReason && { stopReason }),
      ...spend,
    });
  };

  const reply = await callModel({
    client: agent.config.client,
    signal: agent.signal,
    limits: agent.limits,
    request: () => nextRequest(agent, choice),
    onText: (text) => agent.emit({ type: "text_streamed", text }),
    onThinking: (text) => agent.emit({ type: "thinking_streamed", text }),
    onCall(call, malformed) {
      call.id = claimCallId(call.id, callIds);
      agent.dispatcher.offer({ id: call.id, name: call.name, input: call.input, malformed });
    },
    onFailure: (partial, error) => discard(partial, sanitizeError(error)),
    recoversFrom: (error) => agent.thread?.recoversFrom(error) ?? false,
  });

  const { stopReason, contextTokens, malformed, container } = reply;
  if (stopReason === "refusal") return discard(reply, refusalReason(reply), stopReason);
  if (stopReason === "schema_enforcement_failed") return discard(reply, "The reply missed its schema.", stopReason);
  await agent.record({
    type: "reply_received",
    model: choice.model,
    content: reply.content,
    stopReason,
    ...spendOf(reply.usage, choice.facts),
    ...(contextTokens && { contextTokens }),
    ...(malformed.length > 0 && { malformed }),
    ...(container && { container }),
  });
  agent.thread?.advance(reply, agent.conversation.messages);
}

function nextRequest(agent: Agent, choice: ModelChoice): Request {
  agent.checkBudget();
  const { messages, container } = agent.conversation;
  const request = buildRequest(choice, agent.config.setup, messages);
  // Only unfinished server work needs its container. Asking for it later could meet an expired one.
  if (container && openServerCalls(messages).size > 0) {
    request.container = isObject(request.container) ? { ...request.container, id: container } : container;
  }
  return agent.thread?.shorten(request, messages) ?? request;
}

function refusalReason({ stopDetails }: Reply): string {
  const details = stopDetails?.type === "refusal" ? stopDetails : undefined;
  const category = details?.category ? ` (${details.category})` : "";
  return `The model refused${category}. ${details?.explanation ?? "Reword the task, or try another model."}`.toWellFormed();
}

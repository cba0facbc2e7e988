// What a turn's request is made with: the setup, and the model, fields, tools and notices that `beforeTurn` may choose.
import stringify from "fast-json-stable-stringify";
import { withMessages } from "../messages/messages.js";
import { openServerCalls } from "../messages/server-work.js";
import type { ModelChoice } from "../model/request.js";
import { checkModelOptions } from "../options/options.js";
import { requirePrices } from "../options/config.js";
import type { HookReturn } from "../tools/hooks.js";
import type { ToolInfo } from "../tools/tool.js";
import { misuse } from "../util/errors.js";
import { isObject } from "../util/text.js";
import type { Agent } from "./agent.js";
import { addNotice } from "./inbox.js";
import { dropDanglingReferences } from "./remedies.js";

export interface TurnPlan extends ModelChoice {
  /** Undefined for all. Their definitions are sent either way, which keeps the cache and the thinking valid. */
  activeTools?: readonly string[];
  notices: string[];
  /** From 1. */
  turn: number;
}

/** Logs today's system prompt, tools and pins, if they differ from the log's. References to tools that are gone go. */
export async function recordSetup(agent: Agent): Promise<void> {
  const { conversation, config } = agent;
  if (conversation.setup && stringify(conversation.setup) === stringify(config.setup)) return;
  await dropDanglingReferences(agent);
  // The thinking is dropped first, since it is signed against the old setup. After a crash between the two entries,
  // this just runs again.
  if (conversation.setup) await agent.rewrite({ cause: "setup" });
  await agent.record({ type: "setup_changed", ...config.setup });
}

export async function planTurn(agent: Agent): Promise<TurnPlan> {
  const { config, conversation } = agent;
  const turn = agent.budget.totals.turns + 1;
  let plan: TurnPlan = { ...withoutObeyedToolChoice(config.ownModel, agent), notices: [], turn };
  if (!agent.hooks.has("beforeTurn")) return plan;
  for await (const change of agent.hooks.run("beforeTurn", () => withMessages({ turn }, conversation.messages))) {
    if (!isObject(change as unknown) || !change) continue;
    checkChange(change, config.toolInfo);
    const { model, modelInfo, request, activeTools, notice: text } = change;
    const chosen = config.chooseModel(model || plan.model, { ...plan.fields, ...request }, modelInfo);
    plan = { ...plan, ...chosen, facts: modelInfo || chosen.model !== plan.model ? chosen.facts : plan.facts };
    // Each hook can only take tools away.
    if (activeTools) plan.activeTools = (plan.activeTools ?? activeTools).filter((name) => activeTools.includes(name));
    if (text?.trim()) plan.notices.push(text);
  }
  requirePrices(plan, agent.budget.limit);
  return plan;
}

function checkChange(change: NonNullable<HookReturn<"beforeTurn">>, tools: readonly ToolInfo[]): void {
  const { model, activeTools = [], notice: text = "" } = change;
  checkModelOptions(change);
  if (model !== undefined && typeof model !== "string") throw misuse("beforeTurn's `model` must be a model id.");
  if (typeof text !== "string") throw misuse("beforeTurn's `notice` must be a string.");
  if (!Array.isArray(activeTools)) throw misuse("beforeTurn's `activeTools` must be a list of tool names.");
  const unknown = activeTools.findIndex((name) => !tools.some((tool) => tool.name === name));
  if (unknown >= 0)
    throw misuse(
      `beforeTurn's \`activeTools\` names "${String(activeTools[unknown])}", which is not a tool of this agent.`,
    );
}

export function isInactive({ config }: Agent, { activeTools }: TurnPlan, name: string): boolean {
  return activeTools !== undefined && !activeTools.includes(name) && !config.tools.get(name)?.builtIn;
}

/** Appends the plan's notices, and tells the model if its tools have changed. Unfinished server work is not cut off for them. */
export async function addTurnNotices(agent: Agent, plan: TurnPlan): Promise<void> {
  const { conversation, config, inbox } = agent;
  if (!plan.activeTools && !conversation.toldTools && plan.notices.length === 0) return;
  const notices = plan.notices.splice(0);
  if (openServerCalls(conversation.messages).size > 0) return notices.forEach((text) => inbox.notify("hook", text));

  const inactive = config.toolInfo.filter(({ name }) => isInactive(agent, plan, name));
  const active =
    inactive.length === 0
      ? undefined
      : config.toolInfo.filter((tool) => !inactive.includes(tool)).map(({ name }) => name);
  if (JSON.stringify(active) !== JSON.stringify(conversation.toldTools)) {
    const unstoppable = inactive.filter(({ server }) => server).map(({ name }) => name);
    if (unstoppable.length > 0)
      agent.warn(
        "server_tool_active",
        `The model is told not to use ${unstoppable.join(", ")}, but the API runs it, so no call of it can be denied.`,
      );
    const text = active
      ? `From now on you may use only these tools: ${active.join(", ") || "none"}.`
      : "You may use all of your tools again.";
    await addNotice(agent, text, { activeTools: active ?? null });
  }
  for (const text of notices) await addNotice(agent, text, { from: "hook" });
}

/** A `tool_choice` that forced a call on every turn would leave the model no way to finish. */
function withoutObeyedToolChoice(choice: ModelChoice, { config, conversation }: Agent): ModelChoice {
  const forced = choice.fields.tool_choice;
  if (forced?.type !== "any" && forced?.type !== "tool") return choice;
  const { calledTools } = conversation;
  const canEndRun = forced.type === "any" ? config.finalTool : forced.name === config.finalTool?.name;
  const wasObeyed = forced.type === "any" ? calledTools.length > 0 : calledTools.includes(forced.name);
  if (canEndRun || !wasObeyed) return choice;
  const { disable_parallel_tool_use } = forced;
  return { ...choice, fields: { ...choice.fields, tool_choice: { type: "auto", disable_parallel_tool_use } } };
}

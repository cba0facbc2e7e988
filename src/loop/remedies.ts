// What to do when a model is out of reach, or a history refers to tools that are gone.
import { namesEveryTool, namesOf, withoutDanglingReferences } from "../messages/tool-references.js";
import { withInherited } from "../model/request.js";
import type { Agent } from "./agent.js";
import type { TurnPlan } from "./plan-turn.js";
import type { TurnAttempt } from "./query.js";

/**
 * Takes out the references to tools that are gone, and says whether there were any.
 * Before the API has objected, a name that a toolset may have brought is left alone,
 * unless the setup in the log shows that it was a tool of the caller's.
 */
export async function dropDanglingReferences(agent: Agent, { wasRejected = false } = {}): Promise<boolean> {
  const { conversation, config } = agent;
  const offered = new Set(namesOf(config.setup.tools));
  const earlier = new Set(namesOf(conversation.setup?.tools ?? []));
  const isSure = wasRejected || namesEveryTool(config.setup.tools, conversation.messages);
  const isGone = (name: string): boolean => !offered.has(name) && (isSure || earlier.has(name));
  const less = withoutDanglingReferences(conversation.messages, isGone);
  if (!less) return false;
  const warning = `The history no longer refers to tools that are gone: ${less.names.join(", ")}.`;
  await agent.rewrite({ cause: "tool_reference", messages: less.messages }, ["tool_reference_dropped", warning]);
  return true;
}

/** The models that were out of reach when they were last asked, by id. */
export type Outages = Map<string, { turnsAway: number; retryOnTurn: number }>;

/** Such a model is tried again after 1, 2, 4 and then every 8 turns. */
const MAX_TURNS_AWAY = 8;

/** The turn's model and the `fallbackModels`. One that is not due to be tried again yet is still the last resort. */
export function plansToTry({ config, outages }: Agent, plan: TurnPlan): TurnAttempt["plans"] {
  const others = config.fallbacks.filter(({ model }) => model !== plan.model);
  const all = [plan, ...others.map((other) => ({ ...plan, ...withInherited(other, plan.fields) }))];
  const isAway = ({ model }: TurnPlan): number => Number(plan.turn < (outages.get(model)?.retryOnTurn ?? 0));
  return all.sort((a, b) => isAway(a) - isAway(b)) as TurnAttempt["plans"];
}

export function noteOutage({ outages, warn }: Agent, { model, turn }: TurnPlan, warning: string): void {
  const earlier = outages.get(model);
  const turnsAway = Math.min((earlier?.turnsAway ?? 0.5) * 2, MAX_TURNS_AWAY);
  outages.set(model, { turnsAway, retryOnTurn: turn + turnsAway });
  if (!earlier) warn("fallback_model", warning);
}

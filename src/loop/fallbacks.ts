// `fallbackModels`: when a model is out of reach, the turn goes on with the next, and the run comes back later.
import { sanitizeError } from "../guards/sanitize.js";
import { isStallStop } from "../guards/stop.js";
import { AgentError } from "../util/errors.js";
import type { Agent } from "./agent.js";
import type { TurnPlan } from "./plan-turn.js";

/** The first model is tried again after 1, 2, 4 and then every 8 turns. */
const MAX_TURNS_AWAY = 8;

export class Fallbacks {
  readonly #agent: Agent;
  /** The models that were out of reach when they were last asked, by id. */
  readonly #outages = new Map<string, { turnsAway: number; retryOnTurn: number }>();

  constructor(agent: Agent) {
    this.#agent = agent;
  }

  /** Runs `query` with the turn's model, and then with each fallback for as long as the fault is an outage. */
  async run(plan: TurnPlan, turn: number, query: (plan: TurnPlan) => Promise<void>): Promise<void> {
    const fallbacks = this.#agent.config.fallbacks.filter(({ model }) => model !== plan.model);
    if (fallbacks.length === 0) return query(plan);

    const all = [
      plan,
      ...fallbacks.map((fallback) => ({ ...plan, ...fallback, fields: { ...plan.fields, ...fallback.fields } })),
    ];
    const isDue = ({ model }: TurnPlan): boolean => turn >= (this.#outages.get(model)?.retryOnTurn ?? 0);
    // A model that is not due yet is still the last resort.
    const candidates = [...all.filter(isDue), ...all.filter((candidate) => !isDue(candidate))];

    for (const [index, candidate] of candidates.entries()) {
      const outage = this.#outages.get(candidate.model);
      const next = candidates[index + 1];
      try {
        // To see whether a model is back takes one request, and not a round of retries.
        await query(outage && next ? { ...candidate, retries: 0 } : candidate);
        return void this.#outages.delete(candidate.model);
      } catch (error) {
        if (!next || !isOutOfReach(error)) throw error;
        const turnsAway = Math.min((outage?.turnsAway ?? 0.5) * 2, MAX_TURNS_AWAY);
        this.#outages.set(candidate.model, { turnsAway, retryOnTurn: turn + turnsAway });
        if (!outage)
          this.#agent.warn(
            "fallback_model",
            `The turn goes on with ${next.model}, because ${candidate.model} is out of reach: ${sanitizeError(error)}`,
          );
      }
    }
  }
}

function isOutOfReach(error: unknown): boolean {
  return isStallStop(error) || (error instanceof AgentError && error.code === "unavailable");
}

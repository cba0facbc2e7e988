import { gauge, triggerTokens } from "../compactor/gauge.js";
import { Stop } from "../guards/abort.js";
import { windowFuse } from "../guards/limits.js";
import type { CompactionTrigger } from "../log/entries.js";
import { openServerCalls } from "../log/server-calls.js";
import { maxTokensOf, type ModelChoice } from "../model/request.js";
import type { Agent } from "./agent.js";
import { compact, isOutage } from "./compact.js";

/** Compactions in a row after which the API may still report a full context. */
const MOST_MISSES = 2;

/** Decides when one agent's history is compacted. */
export class Room {
  /** A compaction that is due whatever the gauge says. */
  due: { trigger: CompactionTrigger; instructions?: string } | undefined;
  readonly #agent: Agent;
  readonly #learnedWindows = new Map<string, number>();
  #postponed = false;
  #justCompacted = false;
  #misses = 0;

  constructor(agent: Agent) {
    this.#agent = agent;
    const asked = agent.config.options.compact;
    if (asked) this.due = { trigger: "manual", ...(asked !== true && asked) };
  }

  /** The API refused the conversation as too large. Returns whether compacting can help. */
  overflowed(report?: { model: string; tokens?: number; window?: number }): boolean {
    const { conversation, config } = this.#agent;
    if (report?.window) this.#learnedWindows.set(report.model, report.window);
    if (report?.tokens) conversation.measured = { length: conversation.messages.length, tokens: report.tokens };
    this.due = { trigger: "overflow" };
    return config.compactor !== undefined && this.#hasHistory();
  }

  /** Compacts if the next request needs it, and returns that request's size and the size that would trigger. */
  async make(wanted: ModelChoice): Promise<{ contextTokens: number; contextLimit: number }> {
    const { conversation, config } = this.#agent;
    const window = this.#learnedWindows.get(wanted.model) ?? wanted.facts.window;
    const choice = { ...wanted, facts: { ...wanted.facts, window } };
    const ceiling = config.compactor
      ? triggerTokens(window, maxTokensOf(choice), config.compactor.maxTokens)
      : Infinity;
    const tokens = await gauge(conversation, config.setup, choice.facts, ceiling);
    const sizes = { contextTokens: tokens, contextLimit: Math.min(ceiling, window) };

    this.#checkLanding(ceiling);
    const isFull = tokens >= ceiling && openServerCalls(conversation.messages).size === 0;
    const due = this.due ?? (isFull ? { trigger: "auto" as const } : undefined);
    this.due = undefined;
    if (!due || !config.compactor || !this.#hasHistory()) return sizes;

    // Whatever the gauge thinks, a conversation that overflowed is too large as it is.
    const limit = due.trigger === "overflow" ? Math.min(ceiling, Math.max(tokens, ceiling / 4)) : ceiling;
    try {
      await compact(this.#agent, config.compactor, {
        ...due,
        choice,
        tokens,
        ceiling: limit,
        wasPostponed: this.#postponed,
      });
    } catch (error) {
      if (!isOutage(error) || due.trigger !== "auto") throw error;
      this.#postponed = true;
      return sizes;
    }
    this.#postponed = false;
    this.#justCompacted = true;
    return { ...sizes, contextTokens: conversation.measured?.tokens ?? tokens };
  }

  #hasHistory(): boolean {
    const { messages } = this.#agent.conversation;
    return messages.length > 1;
  }

  /** Some of a request cannot be seen from here, such as a document given by URL. Then compacting again is no use. */
  #checkLanding(ceiling: number): void {
    const missed = this.#justCompacted && (this.#agent.conversation.measured?.promptTokens ?? 0) >= ceiling;
    this.#justCompacted = false;
    this.#misses = missed ? this.#misses + 1 : 0;
    if (this.#misses < MOST_MISSES) return;
    throw new Stop(windowFuse(`After compacting, the API still counts more than the ${ceiling} tokens allowed.`));
  }
}

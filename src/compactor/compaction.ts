// Decides when one agent's history is compacted. compact.ts does the work, and loads only then.
import { windowLimitReached } from "../guards/fuses.js";
import { isStallStop, Stop } from "../guards/stop.js";
import type { Measurement } from "../log/conversation.js";
import type { CompactionTrigger } from "../log/entries.js";
import type { Agent } from "../loop/agent.js";
import { openServerCalls } from "../messages/server-work.js";
import type { Overflow } from "../model/rejections.js";
import { maxTokensOf, type ModelChoice } from "../model/request.js";
import { AgentError } from "../util/errors.js";
import { gauge, MAX_SHARE_REQUIRED, triggerTokensFor } from "./gauge.js";

/** Compactions in a row after which the API may still report a full context. */
const MAX_USELESS_COMPACTIONS = 2;

/** A guess at the window may shorten the reply to this. */
const MIN_REPLY_TOKENS = 500;

/** A compaction that is due whatever the gauge says. */
interface Requested {
  trigger: CompactionTrigger;
  instructions?: string;
  /** The size that the API named when it refused the conversation. */
  measured?: Measurement;
}

export class Compaction {
  readonly #agent: Agent;
  /** The windows that the API has named or implied in its rejections, by model. */
  readonly #reportedWindows = new Map<string, number>();
  #requested: Requested | undefined;
  #wasPostponed = false;
  #justCompacted = false;
  #uselessCompactions = 0;

  /** `manual` is the run's `compact` option. */
  constructor(agent: Agent, manual: boolean | { instructions?: string } = false) {
    this.#agent = agent;
    if (manual) this.#requested = { trigger: "manual", ...(manual !== true && manual) };
  }

  get isPossible(): boolean {
    return this.#agent.config.compactor !== undefined && this.#agent.conversation.messages.length > 1;
  }

  /** Notes that the API refused the conversation as too large. Returns whether compacting can help. */
  noteOverflow(report?: { model: string; tokens?: number; window?: number }): boolean {
    const { conversation } = this.#agent;
    if (!this.isPossible) return false;
    if (report?.window) this.#reportedWindows.set(report.model, report.window);
    const measured = report?.tokens ? { length: conversation.messages.length, tokens: report.tokens } : undefined;
    this.#requested = { ...this.#requested, trigger: "overflow", measured };
    return true;
  }

  /** The choice with the window that the API has named for its model, if it has named one. */
  withReportedWindow(choice: ModelChoice): ModelChoice {
    const window = this.#reportedWindows.get(choice.model);
    return window ? { ...choice, facts: { ...choice.facts, window } } : choice;
  }

  /** Some servers count `max_tokens` toward the window. Its default shrinks with the window, which may be enough. */
  async fitsWithShorterReply(choice: ModelChoice, report: Overflow): Promise<boolean> {
    const { conversation, config } = this.#agent;
    const before = maxTokensOf(this.withReportedWindow(choice));
    const tokens = report.tokens ?? (await gauge(conversation, config.setup, choice.facts, Infinity));
    // A window that is not named is at most what was asked for. That is worth a try if most of it was for the reply.
    const window = report.window ?? tokens + before;
    const after = maxTokensOf({ ...choice, facts: { ...choice.facts, window } });
    if (!report.window && after < MIN_REPLY_TOKENS) {
      // Even a short reply did not fit, so the guesses were wrong.
      this.#reportedWindows.delete(choice.model);
      return false;
    }
    const fits = after < before && tokens + after <= window && (report.window !== undefined || tokens < before);
    if (fits || report.window) this.#reportedWindows.set(choice.model, window);
    return fits;
  }

  /**
   * Runs before every turn. It compacts if the caller asked for that, if the API reported an overflow, or if the gauge
   * has reached the trigger. Returns the size of the next request, and the size that would trigger a compaction.
   */
  async runIfNeeded(
    wanted: ModelChoice,
    { mayPostpone = true } = {},
  ): Promise<{ contextTokens: number; contextLimit: number }> {
    const { conversation, config } = this.#agent;
    const choice = this.withReportedWindow(wanted);
    const requested = this.#requested;
    const measured = requested?.measured ?? conversation.measured;
    const { tokens, triggerTokens } = await this.#measure(choice, measured);
    const sizes = { contextTokens: tokens, contextLimit: Math.min(triggerTokens, choice.facts.window) };

    this.#stopIfUseless(measured, triggerTokens);
    const isFull = tokens >= triggerTokens && openServerCalls(conversation.messages).size === 0;
    const due: Requested | undefined = requested ?? (isFull ? { trigger: "auto" } : undefined);
    this.#requested = undefined;
    if (!due || !this.isPossible) return sizes;

    const { trigger } = due;
    // An outage should not cost the history, so a failed summary first postpones the compaction. If a turn has got through
    // since, or the history must shrink at once, the compaction goes ahead without a summary.
    const goesOnWithoutSummary = (error: unknown): boolean =>
      trigger === "overflow" ? hasCode(error, "rejected") : trigger === "auto" && this.#wasPostponed && isOutage(error);
    // Whatever the gauge says, a conversation that overflowed is too large as it is.
    const limit = trigger === "overflow" ? Math.min(triggerTokens, Math.max(tokens, triggerTokens / 4)) : triggerTokens;
    const plan = { ...due, choice, tokens, triggerTokens: limit, goesOnWithoutSummary };
    const { compact } = await import("./compact.js");
    try {
      await compact(this.#agent, config.compactor!, plan);
    } catch (error) {
      const { mayBlameHistory } = await import("../model/rejections.js");
      // If the history is what the API rejects, only a turn can find a smaller one.
      const waitsForTurn = trigger === "manual" && mayPostpone && mayBlameHistory(error);
      // It stays due, also for a fallback model.
      if (trigger === "manual") this.#requested = due;
      if (!waitsForTurn && (!isOutage(error) || trigger !== "auto")) throw error;
      this.#wasPostponed = true;
      return sizes;
    }
    this.#wasPostponed = false;
    this.#justCompacted = true;
    return { ...sizes, contextTokens: conversation.measured?.tokens ?? tokens };
  }

  /** For the end of a run. */
  warnIfStillRequested(): void {
    if (this.#requested?.trigger === "manual")
      this.#agent.warn("compaction_skipped", "The run ended before it could do what `compact` asked for.");
    this.#requested = undefined;
  }

  async #measure(choice: ModelChoice, measured?: Measurement): Promise<{ tokens: number; triggerTokens: number }> {
    const { conversation, config } = this.#agent;
    const { facts } = choice;
    const triggerAt = (wanted?: number): number => triggerTokensFor(facts, maxTokensOf(choice), wanted);
    const gaugeNear = (size: number): Promise<number> =>
      gauge({ messages: conversation.messages, measured }, config.setup, facts, size);
    const usual = config.compactor ? triggerAt(config.compactor.maxTokens) : Infinity;
    const tokens = await gaugeNear(usual);
    if (tokens <= usual * MAX_SHARE_REQUIRED) return { tokens, triggerTokens: usual };
    const raised = triggerAt(usual + (await import("./carry.js")).roomForLargeTask(this.#agent, tokens, usual));
    return { tokens: raised === usual ? tokens : await gaugeNear(raised), triggerTokens: raised };
  }

  /** The API counts some content that we cannot see, such as a document given by URL. Compacting does not shrink it. */
  #stopIfUseless(measured: Measurement | undefined, triggerTokens: number): void {
    const wasUseless = this.#justCompacted && (measured?.promptTokens ?? 0) >= triggerTokens;
    this.#justCompacted = false;
    this.#uselessCompactions = wasUseless ? this.#uselessCompactions + 1 : 0;
    if (this.#uselessCompactions < MAX_USELESS_COMPACTIONS) return;
    throw new Stop(
      windowLimitReached(`After compacting, the API still counts more than the ${triggerTokens} tokens allowed.`),
    );
  }
}

const hasCode = (error: unknown, code: string): boolean => error instanceof AgentError && error.code === code;

/** A rejection that names no flaw of the history, such as a spend limit, may be as temporary as an outage. */
const isOutage = (error: unknown): boolean =>
  isStallStop(error) || hasCode(error, "unavailable") || hasCode(error, "rejected");

// Adds up turns, tokens and cost from entries, and holds each agent to its own budget and to those of the agents above it.
import type { EntryBody } from "../log/entries.js";
import type { Fold } from "../log/fold.js";
import { isFromCode } from "../messages/server-work.js";
import { abortable } from "../util/signals.js";
import { noTotals, type Cost, type Ending, type Spend, type Totals, type Usage } from "../util/work.js";
import { budgetLimit, checkSpend, type BudgetLimit, type Limits } from "./fuses.js";
import { Stop, type Clock } from "./stop.js";

/** A request in flight. Its worst case is worked out only if another request has to know. */
interface Reservation {
  worstCaseUsd(): number;
  ended: Promise<void>;
}

export class Budget {
  readonly totals: Totals = noTotals();
  /** The replies that only passed on calls of the model's code. */
  codeRounds = 0;
  /** The nearest limit on money that covers this agent. With one, its models need prices. */
  readonly limit: BudgetLimit | undefined;
  readonly #limits: Limits;
  readonly #fold: Fold;
  /** On it, an agent's deadlines are owned by its budget. */
  readonly #clock: Clock;
  /** This budget and those above it. */
  readonly #chain: Budget[];
  /** Of this agent and those below it. */
  readonly #inFlight = new Set<Reservation>();
  /** The costs of requests that have ended, and whose entries are not in the log yet. */
  readonly #unlogged = new Set<Cost>();

  constructor(limits: Limits, fold: Fold, clock: Clock, hasPrices: boolean, parent?: Budget) {
    this.limit = budgetLimit(limits) ?? parent?.limit;
    this.#limits = limits;
    this.#fold = fold;
    this.#clock = clock;
    this.#chain = [this, ...(parent ? parent.#chain : [])];
    if (!hasPrices) this.totals.cost = undefined;
  }

  /** The ending, if the money is spent. */
  check(): Ending | undefined {
    return this.#chain.map((budget) => budget.#overLimit(0)).find(Boolean);
  }

  /**
   * Every request asks first, since failed attempts and summaries are billed too. It waits while the requests in flight
   * could use up the money, so that agents at work together pass a limit by one request at most. It throws a `Stop` if
   * the money is spent. The function that it returns ends the reservation.
   */
  async reserve(worstCaseUsd: () => number, signal: AbortSignal): Promise<(cost: Cost | undefined) => void> {
    if (!this.limit) return () => {};
    for (;;) {
      const ending = this.check();
      if (ending) throw new Stop(ending);
      const atRisk = this.#chain.find(
        (budget) =>
          budget.#inFlight.size > 0 && budgetLimit(budget.#limits) && budget.#overLimit(budget.#worstCaseInFlight()),
      );
      if (!atRisk) break;
      const oneEnds = Promise.race([...atRisk.#inFlight].map(({ ended }) => ended));
      // An agent that only waits for the requests of others loses no time by it.
      const idle = this.#chain.filter((budget) => budget.#inFlight.size === 0);
      await this.#clock.paused(() => abortable(signal, () => oneEnds), idle);
    }
    return this.#hold(worstCaseUsd);
  }

  /** Whether money would be left after this much more. */
  canSpare(usd: number): boolean {
    return !this.#chain.some((budget) => budgetLimit(budget.#limits) && budget.#overLimit(usd));
  }

  /** For a request that the run can do without. Undefined if its cost would use up the money. */
  reserveIfSpare(usd: number): ((cost: Cost | undefined) => void) | undefined {
    return this.canSpare(usd) ? this.#hold(() => usd) : undefined;
  }

  #hold(worstCaseUsd: () => number): (cost: Cost | undefined) => void {
    let known: number | undefined;
    let end = (): void => {};
    const reservation = {
      worstCaseUsd: () => (known ??= worstCaseUsd()),
      ended: new Promise<void>((resolve) => (end = resolve)),
    };
    for (const budget of this.#chain) budget.#inFlight.add(reservation);
    return (cost) => {
      for (const budget of this.#chain) {
        budget.#inFlight.delete(reservation);
        if (cost) budget.#unlogged.add(cost);
      }
      end();
    };
  }

  count(entry: EntryBody): void {
    // A gateway's alias has no prices, but the model that its responses name may have.
    if (isBilled(entry) && entry.cost && isUnused(this.totals.usage)) this.totals.cost ??= { billed: 0, raw: 0 };
    addToTotals(this.totals, entry);
    if (isCodeRound(entry)) this.codeRounds++;
    for (const budget of this.#chain) {
      if (budget !== this) addToSpend(budget.totals, entry);
      if (isBilled(entry) && entry.cost) budget.#unlogged.delete(entry.cost);
    }
  }

  /** Starts from what earlier attempts at the same request used. */
  countEarlierAttempts(earlier: Totals): void {
    Object.assign(this.totals, earlier, addSpend(this.totals, earlier));
  }

  #worstCaseInFlight(): number {
    return [...this.#inFlight].reduce((sum, request) => sum + request.worstCaseUsd(), 0);
  }

  #overLimit(extraUsd: number): Ending | undefined {
    let pending = extraUsd;
    for (const { billed } of this.#unlogged) pending += billed;
    return (
      checkSpend("usd", (this.totals.cost?.billed ?? 0) + pending, this.#limits) ??
      checkSpend("sessionUsd", this.#fold.billedUsd + pending, this.#limits)
    );
  }
}

export function addToTotals(totals: Totals, entry: EntryBody): void {
  if (entry.type === "context_compacted") totals.compactions++;
  if ("stopReason" in entry && !isCodeRound(entry)) totals.turns++;
  addToSpend(totals, entry);
}

/** A round of calls by the model's code is no turn of the model. */
export const isCodeRound = (entry: EntryBody): boolean => entry.type === "reply_received" && isFromCode(entry.content);

/** An ending only repeats what its run's requests spent. */
export const isBilled = <T extends EntryBody>(entry: T): entry is T & Spend =>
  "usage" in entry && entry.type !== "run_ended";

/** A parent pays for its subagents, but their turns and compactions are their own. */
export function addToSpend(totals: Totals, entry: EntryBody): void {
  // A request that failed before it used anything is free, even if its model has no known prices.
  if (isBilled(entry) && (entry.cost || !isUnused(entry.usage))) Object.assign(totals, addSpend(totals, entry));
}

export const allInputTokens = (usage: Usage): number =>
  usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;

export const isUnused = (usage: Usage): boolean => allInputTokens(usage) + usage.outputTokens === 0;

export function addSpend(a: Spend, b: Spend): Spend {
  return {
    usage: {
      inputTokens: a.usage.inputTokens + b.usage.inputTokens,
      outputTokens: a.usage.outputTokens + b.usage.outputTokens,
      cacheReadTokens: a.usage.cacheReadTokens + b.usage.cacheReadTokens,
      cacheWriteTokens: a.usage.cacheWriteTokens + b.usage.cacheWriteTokens,
    },
    cost: a.cost && b.cost && { billed: a.cost.billed + b.cost.billed, raw: a.cost.raw + b.cost.raw },
  };
}

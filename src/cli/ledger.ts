// Adds up what each agent of a log spent, from its requests. An ending only knows its own run, and a crash leaves none.
import { isBilled, isUnused } from "../guards/budget.js";
import type { Entry } from "../log/entries.js";

export interface Bill {
  usd: number;
  /** Some of it went to a model with no known prices, and is not in `usd`. */
  isPartial: boolean;
}

/** Both bills include the agent's subagents, and grow as entries are added. */
export interface Account {
  total: Bill;
  latestRun: Bill;
  runs: number;
}

export class Ledger {
  readonly #accounts = new Map<string, Account>();

  of(agent: string): Account {
    let account = this.#accounts.get(agent);
    if (!account) this.#accounts.set(agent, (account = { total: sumBills([]), latestRun: sumBills([]), runs: 0 }));
    return account;
  }

  add(entry: Entry): void {
    const own = this.of(entry.agent);
    if (entry.type === "run_started") Object.assign(own, { latestRun: sumBills([]), runs: own.runs + 1 });
    if (!isBilled(entry)) return;
    const steps = entry.agent.split("/");
    for (const depth of steps.keys()) {
      const { total, latestRun } = this.of(steps.slice(0, depth + 1).join("/"));
      for (const bill of [total, latestRun]) Object.assign(bill, sumBills([bill, billOf(entry)]));
    }
  }
}

/** A request that failed before it used anything is free, even if its model has no known prices. */
export const billOf = (entry: Entry): Bill =>
  isBilled(entry) ? { usd: entry.cost?.billed ?? 0, isPartial: !entry.cost && !isUnused(entry.usage) } : sumBills([]);

export const sumBills = (bills: readonly Bill[]): Bill => ({
  usd: bills.reduce((sum, { usd }) => sum + usd, 0),
  isPartial: bills.some(({ isPartial }) => isPartial),
});

export const describeBill = ({ usd, isPartial }: Bill, format: (usd: number) => string): string =>
  !isPartial ? format(usd) : usd > 0 ? `at least ${format(usd)}` : "cost unknown";

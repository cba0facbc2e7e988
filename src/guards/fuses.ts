// The fuses: the limits of a run, their defaults, and the ending that each one gives.
import type { Fold } from "../log/fold.js";
import { checkLimit, misuse, refuseUnknownKeys } from "../util/errors.js";
import { isObject, plural } from "../util/text.js";
import type { Ending, LimitName, Totals } from "../util/work.js";

/** The fuses. Each counts per `runAgent` call, and `Infinity` switches it off. */
export interface Limits {
  /** Model replies. Default 50. */
  turns: number;
  /** Billed USD, checked before each request. 0 is a cap that is used up. Default none. */
  usd: number;
  /** The same, but over the session's whole log and not per run. Default none. */
  sessionUsd: number;
  /** The whole run. Default none. */
  runMs: number;
  /** One reply with its retries and tools. Default 30 minutes. */
  turnMs: number;
  /** One tool call, or one tool hook. Default 2 minutes. */
  toolMs: number;
  /** Silence from the API before a request is retried. Default 5 minutes, since a proxy may pass no pings while the model thinks. */
  stallMs: number;
  /** Retries of one request. Default 4. */
  retries: number;
  /** The round of a repeating cycle of calls on which the model is warned. Default 3. */
  repeats: number;
  /** How often `beforeStop` may send the model back to work. Default 5. */
  stopChecks: number;
  /** Characters of one tool result that the model sees. Default 30,000. */
  resultChars: number;
  /** How deep subagents may nest. Default 2. */
  depth: number;
}

const DEFAULTS: Limits = {
  turns: 50,
  usd: Infinity,
  sessionUsd: Infinity,
  runMs: Infinity,
  turnMs: 30 * 60_000,
  toolMs: 2 * 60_000,
  stallMs: 5 * 60_000,
  retries: 4,
  repeats: 3,
  stopChecks: 5,
  resultChars: 30_000,
  depth: 2,
};

const MIN_COUNTS: Partial<Limits> = { turns: 1, retries: 0, repeats: 2, stopChecks: 0, resultChars: 1, depth: 0 };

export function resolveLimits(given: Partial<Limits> = {}, defaults = DEFAULTS): Limits {
  if (!isObject(given)) throw misuse("`limits` must be an object, such as { turns: 20 }.");
  refuseUnknownKeys("`limits`", given, Object.keys(DEFAULTS));
  const limits = { ...defaults };
  for (const key of Object.keys(given) as (keyof Limits)[]) {
    checkLimit(`limits.${key}`, given[key], MIN_COUNTS[key], isBudgetLimit(key));
    limits[key] = given[key] ?? limits[key];
  }
  return limits;
}

export function limitReached(limit: LimitName & keyof Limits, what: string): Ending {
  return { status: "limit", limit, reason: `${what} Raise limits.${limit} to allow more.` };
}

export function checkTurns({ turns }: Totals, limits: Limits): Ending | undefined {
  return turns >= limits.turns ? limitReached("turns", `The run used its ${plural(limits.turns, "turn")}.`) : undefined;
}

const MIN_CODE_ROUNDS = 500;
const CODE_ROUNDS_PER_TURN = 10;

/** Calls by the model's code use up no turns, but code can loop for ever too. */
export function checkCodeRounds(rounds: number, limits: Limits): Ending | undefined {
  if (rounds < Math.max(MIN_CODE_ROUNDS, limits.turns * CODE_ROUNDS_PER_TURN)) return undefined;
  return limitReached("turns", `The model's code made ${rounds} rounds of calls.`);
}

export function checkSpend(limit: BudgetLimit, spentUsd: number, limits: Limits): Ending | undefined {
  if (spentUsd < limits[limit]) return undefined;
  return limitReached(
    limit,
    `The ${limit === "usd" ? "run" : "session"} spent $${spentUsd.toFixed(4)} of its $${limits[limit]} budget.`,
  );
}

export type BudgetLimit = "usd" | "sessionUsd";

export const isBudgetLimit = (name: string): name is BudgetLimit => name === "usd" || name === "sessionUsd";

/** The limit on money that is set, if any. */
export const budgetLimit = (limits: Limits): BudgetLimit | undefined =>
  (["usd", "sessionUsd"] as const).find((name) => limits[name] < Infinity);

/** How many runs in a row may die with no progress at all, and how many during calls of which none ran to its end. */
const MAX_CRASHES = 5;
const MAX_CRASHES_IN_CALLS = 8;

export function checkCrashes({ crashes, crashesInCalls }: Fold): Ending | undefined {
  if (crashes < MAX_CRASHES && crashesInCalls < MAX_CRASHES_IN_CALLS) return undefined;
  const what =
    crashes >= MAX_CRASHES
      ? `The last ${crashes} runs died at this point`
      : `${crashesInCalls} runs have died during a tool call since one last finished`;
  const reason = `${what}. Find what kills the process. A new request will try again.`;
  return { status: "stuck", reason };
}

export function windowLimitReached(what: string): Ending {
  const remedy =
    "Shorten the prompt (in a new conversation, if it is the first one), lower limits.resultChars, raise the compactor's maxTokens, or use a model with a larger window.";
  return { status: "limit", limit: "window", reason: `${what} ${remedy}` };
}

/** How many nudges the loop gives for each cause before it ends the run. */
export const MAX_NUDGES = {
  /** In a row: an empty reply, prose where `output` wants a call, or a reply that had to be dropped. */
  noAnswer: 2,
  /** In a row: a reply that was cut off. */
  cutOff: 3,
  /** In a row: a reply whose thinking left no room for anything else. Each of those is costly. */
  onlyThinking: 1,
  /** In a row: a turn that the server paused. */
  serverPause: 20,
  /** In a row: a reply that only repeated itself. Each of those is costly. */
  runaway: 1,
  /** Since the user last spoke: a notification that came after the model's answer. */
  lateNotification: 2,
};

/** `stopRejected` is an objection of `beforeStop`. It counts from the user's last message, up to `limits.stopChecks`. */
export type NudgeCause = keyof typeof MAX_NUDGES | "stopRejected";

export class Nudges {
  readonly #used = new Map<NudgeCause, number>();
  readonly #max: Record<NudgeCause, number>;

  constructor(stopChecks: number) {
    this.#max = { ...MAX_NUDGES, stopRejected: stopChecks };
  }

  hasLeft(cause: NudgeCause): boolean {
    return (this.#used.get(cause) ?? 0) < this.#max[cause];
  }

  use(cause: NudgeCause): void {
    this.#used.set(cause, (this.#used.get(cause) ?? 0) + 1);
  }

  /** A useful reply starts the counts that are "in a row" again. */
  noteProgress(): void {
    for (const cause of this.#used.keys())
      if (cause !== "stopRejected" && cause !== "lateNotification") this.#used.delete(cause);
  }

  reset(): void {
    this.#used.clear();
  }
}

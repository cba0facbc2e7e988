import type { Message } from "./messages.js";

export interface Usage {
  /** Input that was neither read from the cache nor written to it. */
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
}

/** In USD. */
export interface Cost {
  billed: number;
  /** What the same tokens would cost with no prompt cache. */
  raw: number;
}

export interface Spend {
  usage: Usage;
  /** Undefined without known prices. */
  cost: Cost | undefined;
}

export interface Totals extends Spend {
  /** Model replies. Retries and summaries do not count. */
  turns: number;
  compactions: number;
  durationMs: number;
}

export interface PendingCall {
  callId: string;
  name: string;
  input: unknown;
  agent: string;
}

export type LimitName = "turns" | "usd" | "runMs" | "turnMs" | "stallMs" | "window" | "maxTokens";

export type Ending =
  | { status: "done" }
  | { status: "paused"; pending: PendingCall[] }
  | { status: "limit"; limit: LimitName; reason: string }
  | { status: "stuck" | "refused" | "aborted"; reason: string };

export interface Failure {
  status: "failed";
  reason: string;
}

export interface Work extends Totals {
  /** The model's latest text. */
  text: string;
  /** The conversation, always valid to send again. */
  messages: Message[];
}

export type RunResult<Output = undefined> = Work &
  ({ status: "done"; output: Output } | Exclude<Ending, { status: "done" }>);

export const noUsage = (): Usage => ({ inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 });

export const allInputTokens = (usage: Usage): number =>
  usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;

export const noTotals = (): Totals => ({
  turns: 0,
  compactions: 0,
  durationMs: 0,
  usage: noUsage(),
  cost: { billed: 0, raw: 0 },
});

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

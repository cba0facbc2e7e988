// What a run has said and spent, and the ways in which it ends. Results and errors both carry these.
import type { BetaMessageParam } from "@anthropic-ai/sdk/resources/beta/messages/messages";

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

export interface Failure {
  status: "failed";
  reason: string;
}

/** Something that the caller gave was dropped, replaced or declined, and the run went on. */
export interface Warning {
  /** For programs. Later releases may add codes. */
  code: string;
  message: string;
  /** The path of the agent that raised it. */
  agent: string;
}

export type Warn = (code: string, message: string) => void;

export interface Work extends Totals {
  warnings: Warning[];
  /** What tools and hooks have put in the session's `state`. */
  state: Record<string, unknown>;
  /** The model's latest text. */
  text: string;
  /** The conversation, always valid to send again. */
  messages: BetaMessageParam[];
}

export const noUsage = (): Usage => ({ inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 });

export const noTotals = (): Totals => ({
  turns: 0,
  compactions: 0,
  durationMs: 0,
  usage: noUsage(),
  cost: { billed: 0, raw: 0 },
});

export interface PendingCall {
  callId: string;
  name: string;
  input: unknown;
  agent: string;
  /** Set if the call waits for `answers`. Any other waits for `approvals`. */
  needs?: "answer";
  /** Why a guard asked for approval, if it said. */
  reason?: string;
}

export type LimitName = "turns" | "usd" | "sessionUsd" | "runMs" | "turnMs" | "stallMs" | "window" | "maxTokens";

export type Ending =
  | { status: "done" }
  | { status: "paused"; pending: PendingCall[] }
  | { status: "limit"; limit: LimitName; reason: string }
  | { status: "stuck" | "refused" | "aborted"; reason: string };

export type RunResult<Output = undefined> = Work & {
  /** The request had been answered before, and this is that result. Its cost was spent then, so do not bill it again. */
  fromLog?: true;
} & (
    | { status: "done"; output: Output }
    | (Extract<Ending, { status: "paused" }> & {
        /** Set if the model has answered while calls are kept waiting. */ output?: Output;
      })
    | Exclude<Ending, { status: "done" | "paused" }>
  );

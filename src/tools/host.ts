import type { Limits } from "../guards/limits.js";
import type { Call } from "../log/conversation.js";
import type { ApprovalDecided, EntryBody, ToolOutcome } from "../log/entries.js";
import type { ResultContent } from "../log/messages.js";
import type { Ending, PendingCall } from "../log/result.js";
import type { RunContext } from "./tool.js";
import type { ReadyTool } from "./toolbox.js";
import type { Vetted } from "./vet.js";

/** A hook may be async, and may return nothing. */
export type HookResult<T> = T | void | Promise<T | void>;

interface CallContext<Context> extends RunContext<Context> {
  name: string;
  input: unknown;
  callId: string;
}

export interface ToolHooks<Context = unknown> {
  /** A guard. It gets validated input; what it puts in its place is validated again. If it throws, it denies. */
  beforeTool?: (call: CallContext<Context>) => HookResult<{ deny?: string; ask?: boolean; input?: unknown }>;
  /** Gets every outcome, unclipped, before it is logged. If it throws, the content is withheld. */
  afterTool?: (
    call: CallContext<Context> & {
      content: ResultContent;
      outcome: ToolOutcome;
      error?: unknown;
      /** The decision, if the call needed one. */
      approval?: Pick<ApprovalDecided, "allowed" | "by" | "reason">;
    },
  ) => HookResult<{ content?: ResultContent }>;
}

/** `allow` and `deny` may be the reason, which is logged. The model is told the reason for a denial. */
export type Decision = boolean | { allow: boolean | string; by?: string } | { deny: string | true; by?: string };

/** What dispatch needs from the agent that it serves. */
export interface ToolHost {
  path: string;
  context: unknown;
  signal: AbortSignal;
  limits: Limits;
  hooks: readonly ToolHooks[];
  tools: ReadonlyMap<string, ReadyTool>;
  stop(ending: Ending): void;
  /** Whether the model has the `recall` tool. */
  canRecall: boolean;
  /** Logs an entry. `error` goes to the event alone. */
  record(entry: EntryBody, error?: unknown): Promise<void>;
  /** Gets a decision now, or undefined if the call must wait for one. */
  decide(call: PendingCall): Promise<ApprovalDecided | undefined>;
  /** Runs a tool, or runs or resumes a subagent. Undefined leaves the call open. */
  perform(call: Call, vetted: Vetted, signal: AbortSignal): Promise<Answer | undefined>;
  /** What to tell the model of a subagent that will not be resumed. */
  describeUnfinished(call: Call, why: string): Answer;
}

/** What became of a call, before `afterTool` and the log have seen it. */
export interface Answer {
  outcome: ToolOutcome;
  content: ResultContent;
  input?: unknown;
  error?: unknown;
  durationMs?: number;
}

export const notRun = (why: string): Answer => ({ outcome: "not_run", content: `Not run: ${why}` });

export const outcomeUnknown = (why: string): Answer => ({
  outcome: "unknown",
  content: `Outcome unknown: ${why} It may or may not have taken effect. Check before you repeat it.`,
});

export const RUN_STOPPED = "the run was stopped.";

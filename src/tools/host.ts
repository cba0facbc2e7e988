// What the tool code needs from the agent that it serves. `Agent` in loop/ implements it.
import type { Limits } from "../guards/fuses.js";
import type { GracePeriod } from "../guards/stop.js";
import type { Call } from "../log/calls.js";
import type { Conversation } from "../log/conversation.js";
import type { EntryBody, Sender, Setup } from "../log/entries.js";
import type { StateWrites } from "../log/state.js";
import type { Tally } from "../log/tally.js";
import type { Ending, Warn } from "../util/work.js";
import type { Approver } from "./approvals.js";
import type { CallResult } from "./call-result.js";
import type { CheckedCall } from "./check-call.js";
import type { HookRunner, ToolHooks } from "./hooks.js";
import type { PreparedTool } from "./prepare.js";
import type { RunContext, ToolInfo } from "./tool.js";

export interface ToolHost {
  readonly path: string;
  readonly signal: AbortSignal;
  readonly config: {
    limits: Limits;
    setup: Setup;
    tools: ReadonlyMap<string, PreparedTool>;
    /** Whether the model has the `recall` tool. */
    canRecall: boolean;
  };
  readonly hooks: HookRunner<ToolHooks>;
  readonly run: { approver: Approver; log: { tally: Tally }; state: StateWrites };
  readonly conversation: Conversation;
  readonly tasks: { start(call: Call, checked: CheckedCall): Promise<void>; stop(callId: string): Promise<boolean> };
  /** Lets a hook finish after the agent has been stopped. */
  readonly grace: GracePeriod;
  readonly repeats: { excessCalls(calls: readonly Call[]): Set<Call> };
  /** Wraps the work of a call in its span. */
  readonly spans: { tool<T>(call: Call, checked: CheckedCall, work: () => Promise<T>): Promise<T> };
  /** What every tool and hook of this agent is given. */
  runContext(signal: AbortSignal, sender?: Sender): RunContext;
  emit(event: { type: "tool_progress"; callId: string; name: string; data: unknown }): void;
  /** Logs an entry. `error` goes to the event alone. */
  record(entry: EntryBody, error?: unknown): Promise<void>;
  warn: Warn;
  stop(ending: Ending): void;
}

/**
 * How the calls of one tool are carried out. Most tools run a function, and a subagent runs another agent. The host is
 * always the `Agent`, so a performer above loop/ may declare it as one.
 */
/** One agent of a run, as it is known before the run starts. */
export interface AgentSetup {
  tools: readonly ToolInfo[];
  /** Lets its plugins refuse the tools of the whole run. */
  checkPlugins(allTools: readonly ToolInfo[]): Promise<void>;
}

export interface Performer {
  /** Whether a call may start while its reply is still streaming. */
  startsEarly: boolean;
  /** How often a call that started and has no result, as after a crash, is performed again. */
  maxReruns: number;
  /** Throws on misuse that can be found before the run's first request. All tools share `checked`, to note what is done. */
  checkSetup?(host: ToolHost, checked: Map<object, Set<string>>): Promise<AgentSetup[]>;
  /** Why no call may run at all. It is asked before the guards and before any approval. */
  reasonToDeny?(host: ToolHost): string | undefined;
  /** Logs `tool_started` and does the work. Undefined leaves the call open, for a later run to go on with. */
  perform(host: ToolHost, call: Call, checked: CheckedCall, signal: AbortSignal): Promise<CallResult | undefined>;
  /** What the model is told of a call that started and will not be performed again. */
  interruptedResult(host: ToolHost, call: Call, why: string): CallResult;
}

export const performCall = (
  host: ToolHost,
  call: Call,
  checked: CheckedCall,
  signal: AbortSignal,
): Promise<CallResult | undefined> =>
  host.spans.tool(call, checked, () => checked.tool.performer.perform(host, call, checked, signal));

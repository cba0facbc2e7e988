// The root entry: the loop, tools, subagents, the compactor and sessions in memory. It needs no `node:` module.
export { compactor } from "./compactor/compactor.js";
export { AgentError } from "./util/errors.js";
export { createStore, memoryStore } from "./sessions/store.js";
export { runAgent } from "./run-agent.js";
export { subagent } from "./tools/subagent.js";
export { isCallOf } from "./tools/hooks.js";
export { tool, ToolError } from "./tools/tool.js";

export type { Compacted, CompactionJob, Compactor, CompactorOptions } from "./compactor/compactor.js";
export type { Limits } from "./guards/fuses.js";
export type {
  SessionLabels,
  SessionQuery,
  StoreBackend,
  StoredSession,
  UnreadableSession,
} from "./sessions/backend.js";
export type { CompactionTrigger, Entry, ToolOutcome } from "./log/entries.js";
export type { AgentErrorCode } from "./util/errors.js";
export type { Block, Message, ResultContent } from "./messages/messages.js";
export type { PromptsOptions, SessionPrompt } from "./sessions/lookups.js";
export type { SideEffectCall } from "./sessions/rewind.js";
export type { State } from "./log/state.js";
export type { LogWriter } from "./log/log.js";
export type { Session, SessionInfo } from "./sessions/session.js";
export type { SessionPage, Store } from "./sessions/store.js";
export type { AgentEvent } from "./log/events.js";
export type { AgentOptions, FallbackModel, Plugin, Prompt } from "./options/options.js";
export type { CallContext, HookResult, Hooks } from "./tools/hooks.js";
export type { AgentRun } from "./loop/run.js";
export type { SubagentOptions } from "./tools/subagent.js";
export type { Client } from "./model/call.js";
export type { ModelInfo } from "./model/facts.js";
export type { RequestFields } from "./model/request.js";
export type { Decision } from "./tools/approvals.js";
export type { OutputOption } from "./tools/output.js";
export type {
  AnsweredTool,
  AnyTool,
  RunContext,
  Tool,
  ToolContext,
  ToolFlags,
  ToolInfo,
  ToolsetInput,
} from "./tools/tool.js";
export type { Cost, LimitName, PendingCall, RunResult, Usage, Warning } from "./util/work.js";

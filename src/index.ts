export { compactor } from "./compactor/compactor.js";
export { AgentError } from "./log/errors.js";
export { memoryStore } from "./log/memory-store.js";
export { createStore } from "./log/store.js";
export { runAgent } from "./loop/run.js";
export { subagent } from "./loop/subagent.js";
export { tool, ToolError } from "./tools/tool.js";

export type { CompactionJob, Compactor } from "./compactor/compactor.js";
export type { Limits } from "./guards/limits.js";
export type {
  LogWriter,
  SessionLabels,
  SessionQuery,
  StoreBackend,
  StoredSession,
  UnreadableSession,
} from "./log/backend.js";
export type { Entry, ToolOutcome } from "./log/entries.js";
export type { AgentErrorCode } from "./log/errors.js";
export type { Message } from "./log/messages.js";
export type { Cost, PendingCall, RunResult, Usage } from "./log/result.js";
export type { Session, SessionInfo } from "./log/session.js";
export type { SessionPage, Store } from "./log/store.js";
export type { AgentEvent } from "./loop/events.js";
export type { AgentOptions, Hooks, Prompt } from "./loop/options.js";
export type { AgentRun } from "./loop/run.js";
export type { SubagentOptions } from "./loop/subagent.js";
export type { Client } from "./model/call.js";
export type { ModelInfo } from "./model/facts.js";
export type { RequestFields } from "./model/request.js";
export type { Decision } from "./tools/host.js";
export type { OutputOption } from "./tools/output.js";
export type { AnyTool, RunContext, Tool, ToolContext, ToolFlags } from "./tools/tool.js";

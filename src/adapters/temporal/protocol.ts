// The data that the client, workflow and activity exchange. Stored histories hold it, so it may only be added to.
import type { ResultContent } from "../../messages/messages.js";
import type { AgentOptions } from "../../options/options.js";
import type { AgentErrorCode } from "../../util/errors.js";
import type { Ending, LimitName } from "../../util/work.js";

export const WORKFLOW = "fuseloopSession";
export const REQUEST_SIGNAL = "request";
export const STOP_SIGNAL = "stop";
/** A request is stored in the workflow's history, twice. */
export const MAX_REQUEST_BYTES = 256_000;

/** A prompt or a notification, decisions on pending calls, answers to them, or several of these. */
export type AgentRequest = Pick<AgentOptions, "prompt" | "notification" | "promptId" | "approvals" | "answers">;

/** A request as Temporal stores it. JSON cannot hold an `Error`, so those among the answers travel in `errors`. */
export interface QueuedRequest extends AgentRequest {
  errors?: Record<string, { content: ResultContent; outcome: "error" | "unknown" }>;
}

/** How a request ended. What was said is in the store. */
export type RequestOutcome = { promptId?: string } & (
  | { status: Exclude<Ending["status"], "limit" | "refused"> }
  /** `reason` is set if `beforePrompt` denied the prompt, of which the store has no word. */
  | { status: "refused"; reason?: string }
  | { status: "limit"; limit: LimitName }
  | { status: "failed"; code: AgentErrorCode; reason: string }
);

export interface WorkflowInput {
  sessionId: string;
  heartbeatMs: number;
  attempts: number;
  /** `queue` and `outcomes` are set only when the workflow continues as new. */
  queue?: { request: AgentRequest; isStopped: boolean }[];
  outcomes?: RequestOutcome[];
}

export interface AgentActivities {
  /** A request that `isStopped` is logged and ended, and nothing is run. */
  fuseloopRun(sessionId: string, request: AgentRequest, isStopped: boolean): Promise<RequestOutcome>;
}

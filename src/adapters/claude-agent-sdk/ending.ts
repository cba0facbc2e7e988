// Converts the Agent SDK's result into an ending or an `AgentError`.
import type { SDKResultMessage } from "@anthropic-ai/claude-agent-sdk";
import { limitReached } from "../../guards/fuses.js";
import { toAgentError } from "../../model/api-errors.js";
import { AgentError } from "../../util/errors.js";
import type { Ending } from "../../util/work.js";
import type { Plan } from "./plan.js";

/** What a failed result says of the API's error. Only the status is in the SDK's types. */
interface ApiFailure {
  api_error?: string;
  api_error_status?: number | null;
  api_error_type?: string;
  api_error_code?: string;
}

const WINDOW_REASONS = ["prompt_too_long", "blocking_limit", "rapid_refill_breaker"];

/** Reads the SDK's result as one of our endings, or as the error to reject with. */
export function endingOf(result: SDKResultMessage, plan: Plan, isAnswered: boolean): Ending | AgentError {
  const text = result.subtype === "success" ? result.result : result.errors.join(" ");
  if (result.subtype === "error_max_budget_usd")
    return limitReached("usd", `By the Agent SDK's own prices, the run spent $${result.total_cost_usd.toFixed(4)}.`);
  if (result.stop_reason === "refusal") return { status: "refused", reason: "The model refused." };
  if (!result.is_error) {
    if (plan.finalTool ? isAnswered : text.trim()) return { status: "done" };
    const what = plan.finalTool ? `did not call ${plan.finalTool.name}` : "gave no answer";
    return { status: "stuck", reason: `The model ${what}. Say in the prompt how the task should end.` };
  }
  if (result.subtype === "error_max_turns")
    return limitReached("turns", `The run used its ${plan.limits.turns} turns.`);
  if (WINDOW_REASONS.includes(result.terminal_reason ?? "")) {
    const remedy = "Shorten the prompt or the tools' results, or raise the compactor's maxTokens.";
    return { status: "limit", limit: "window", reason: `The Agent SDK ran out of context ("${text}"). ${remedy}` };
  }
  if (result.terminal_reason === "malformed_tool_use_exhausted") return { status: "stuck", reason: text };

  const failure = result as ApiFailure;
  if (failure.api_error === "max_output_tokens") {
    const reason = "The model's replies stayed cut off. Raise request.max_tokens, or ask for less at once.";
    return { status: "limit", limit: "maxTokens", reason };
  }
  if (failure.api_error_status || result.terminal_reason === "api_error") return apiError(text, failure);
  return new AgentError("unexpected", `The Agent SDK failed: ${text}`);
}

/** Takes the shape of a client's error, so that both sides give one failure the same code. */
export function apiError(text: string, failure: ApiFailure): AgentError {
  const { api_error_status: status, api_error_type: type, api_error_code: errorCode } = failure;
  const name = status ? "APIError" : "APIConnectionError";
  return toAgentError(Object.assign(new Error(text), { name, status: status ?? undefined, type, errorCode }));
}

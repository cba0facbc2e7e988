// Reads a client's errors: whether to retry, and which code to give the caller.
import type { APIError } from "@anthropic-ai/sdk";
import { AgentError, messageOf, type AgentErrorCode } from "../util/errors.js";
import { isObject } from "../util/text.js";
import { BrokenStream } from "./reply.js";

// Errors are told apart by name and field: the client may come from another copy of the SDK than ours.
type ClientError = Partial<
  Pick<APIError, "name" | "status" | "type" | "headers" | "errorCode" | "apiMessage" | "error" | "details" | "cause">
>;

/** An error in mid-stream has a type but no status. The exceptions are Bedrock's. */
const STATUS_OF_TYPE = new Map([
  ["invalid_request_error", 400],
  ["rate_limit_error", 429],
  ["api_error", 500],
  ["timeout_error", 504],
  ["overloaded_error", 529],
  ["validationException", 400],
  ["modelTimeoutException", 408],
  ["throttlingException", 429],
  ["internalServerException", 500],
  ["modelStreamErrorException", 500],
  ["serviceUnavailableException", 503],
]);

const MAX_EXPLANATION_CHARS = 2000;
const NO_CREDIT =
  /credit balance is too low|insufficient[ _](account )?(credits?|quota|balance|funds)|billing_error|budget_exceeded|account is in good standing/i;
/** Where Pydantic, and so vLLM, SGLang and LiteLLM, starts to quote the input that it rejects. */
const QUOTED_INPUT = /\binput\\?["']: |\binput\\?":|\binput_value=/;
/** llama.cpp without a vision model and MiniMax's content filter answer with a 500, and always will. */
const LASTING_500 = /image input is not supported|input new_sensitive/i;

const NO_KEY = "No usable API key. Set ANTHROPIC_API_KEY, or pass `client: new Anthropic({ apiKey })`.";
const NO_KEY_GIVEN = /^Could not resolve authentication method/;

// The cloud clients give these no name or field of their own.
const DAMAGED_FRAME = /^Truncated event message|^The (message|prelude) checksum/;
const NO_CLOUD_CREDENTIALS = /^Failed to (resolve AWS|acquire Google OAuth) credentials/;

export const fieldsOf = (error: unknown): ClientError => (isObject(error) ? error : {});

export function statusOf(error: unknown): number | undefined {
  const { status, type } = fieldsOf(error);
  return status ?? STATUS_OF_TYPE.get(type ?? "");
}

/** The API's own words, without what the SDK or Bedrock puts around them. */
export function apiMessageOf(error: unknown): string {
  const { apiMessage, error: body } = fieldsOf(error);
  const words = apiMessage ?? (isObject(body) ? body.message : undefined) ?? messageOf(error);
  return String(words).replace(/^The model returned the following errors: /, "");
}

/**
 * All that an error says of its cause. A gateway may put that in a code of its own, or in the provider's raw answer.
 * Quoted input is cut off, because a tool result that says "insufficient funds" tells nothing about the account.
 */
export function explanationOf(error: unknown): string {
  const { type, error: body } = fieldsOf(error);
  const inner = isObject(body) && isObject(body.error) ? body.error : {};
  const parts = [apiMessageOf(error), type, inner.code, isObject(inner.metadata) && inner.metadata.raw];
  return parts
    .filter((part) => typeof part === "string")
    .map((part) => part.slice(0, MAX_EXPLANATION_CHARS).split(QUOTED_INPUT)[0])
    .join("\n");
}

export const isStall = (error: unknown): boolean => fieldsOf(error).name === "APIConnectionTimeoutError";

/** A server's own fault by its status, or an error event without one, whose words blame the request. */
function isDisguisedRejection(error: unknown): boolean {
  const status = statusOf(error);
  if (status ? status < 500 : fieldsOf(error).name !== "APIError") return false;
  const explanation = explanationOf(error);
  return LASTING_500.test(explanation) || tellsOfOverflow(explanation);
}

/** Whether the same request may succeed later. */
export function isRetryable(error: unknown): boolean {
  const { name, status: httpStatus, type, headers } = fieldsOf(error);
  if (isQuota(error) || isDisguisedRejection(error)) return false;
  const advice = httpStatus && headers?.get?.("x-should-retry");
  if (advice) return advice === "true";
  const status = statusOf(error);
  if (status) return status === 408 || status === 409 || status === 429 || status >= 500;
  if (type) return false;
  const brokeOff = name === "APIConnectionError" || name === "APIError" || name === "SyntaxError";
  return brokeOff || isStall(error) || error instanceof BrokenStream || DAMAGED_FRAME.test(messageOf(error));
}

export function retryAfterMs(error: unknown): number | undefined {
  const { headers } = fieldsOf(error);
  const after = headers?.get?.("retry-after") ?? "";
  const readings = [
    Number.parseFloat(headers?.get?.("retry-after-ms") ?? ""),
    Number.parseFloat(after) * 1000,
    Date.parse(after) - Date.now(),
  ];
  return readings.find((ms) => ms >= 0);
}

function isQuota(error: unknown): boolean {
  const { status, errorCode } = fieldsOf(error);
  return status === 402 || NO_CREDIT.test(explanationOf(error)) || String(errorCode).endsWith("spend_limit_reached");
}

/** A server without the beta knows no error code for it, but names the field or the header. */
export function threadProblem(error: unknown): "lost" | "unsupported" | undefined {
  const { errorCode } = fieldsOf(error);
  if (errorCode === "thread_unsupported_request") return "unsupported";
  if (errorCode?.startsWith?.("thread_")) return "lost";
  const namesThreads = /^thread[:.]|^Unexpected value.*message-threads-|^invalid beta flag/.test(apiMessageOf(error));
  return statusOf(error) === 400 && namesThreads ? "unsupported" : undefined;
}

/** A request that failed after its reply had begun. The API accepted the history, so the history is not to blame. */
export class FailedReply extends AgentError {}

/** The code of `replay`'s answer to a request that it does not have. */
export const FIXTURE_MISMATCH = "fixture_mismatch";

export function toAgentError(error: unknown, advice = "", hadBegun = false): AgentError {
  const { name, status, type, errorCode, cause } = fieldsOf(error);
  const words = messageOf(error);
  // Node and test runners print a `cause` in full. For a missing key or a fixture mismatch it would repeat the message,
  // so only its fields are kept.
  if (name === "CredentialsError" && NO_KEY_GIVEN.test(words))
    return new AgentError("auth", NO_KEY, { cause: { name } });
  if (name === "CredentialsError") return new AgentError("auth", `${NO_KEY} (${words})`, { cause: error });
  if (NO_CLOUD_CREDENTIALS.test(words))
    return new AgentError("auth", `${words} (${messageOf(cause)})`, { cause: error });
  let code: AgentErrorCode = status || type ? "rejected" : "unexpected";
  if (isQuota(error)) code = "quota";
  else if (isDisguisedRejection(error)) code = "rejected";
  else if (status === 401 || status === 403) code = "auth";
  else if (isRetryable(error) || status === 429 || (status ?? 0) >= 500) code = "unavailable";
  return new (hadBegun ? FailedReply : AgentError)(code, `The model request failed${advice}: ${words}`, {
    cause: errorCode === FIXTURE_MISMATCH ? { name, status, type, errorCode } : error,
  });
}

const WORDINGS = [
  // The Claude API, Bedrock and Vertex.
  /(prompt|input) (is )?too long|exceed context limit/i,
  // OpenAI-style servers (vLLM, SGLang, Groq, xAI, Mistral) and the gateways in front of them (OpenRouter, LiteLLM).
  /maximum (context|prompt|model) length|context[ _]?(length|window)[ _]?exceeded|reduce the length of the (messages|prompt)/i,
  // llama.cpp, LM Studio, Ollama, and the rest that name the context as what was exceeded.
  /(exceeds?|exceeded|(longer|greater|larger) than)[^.\n]{0,40}context[ _](size|length|window|limit)/i,
  /context (size|length|window) (has been |was |is )?exceed|context (the )?overflow|configured context size is/i,
  // Gemini, Copilot and Moonshot.
  /(input|prompt) token count[^\n]{0,30} exceeds|exceeded model token limit/i,
  // GLM, Cohere, and hosts that name the input as what is too large.
  /\b(prompt|input|total tokens)( length| tokens)?( \d+)? exceeds (the )?(model's )?max|more than max tokens allowed/i,
  // Qwen and TGI.
  /range of input length should be|`inputs` (tokens \+ `max_new_tokens` must be|must have less than)/i,
];

export const tellsOfOverflow = (explanation: string): boolean => WORDINGS.some((wording) => wording.test(explanation));

const CONTENT_POLICY = [
  /content[ _-]?(filter|policy|moderation|management policy)|(usage|safety) polic(y|ies)|safety system|was flagged/i,
  // DeepSeek, Kimi, GLM, Qwen and MiniMax.
  /content exists risk|considered high risk|(sensitive|inappropriate) content|input new_sensitive/i,
];
/** Takes the client's own error. The loop treats it as it does the model's refusal. */
export const isContentPolicyError = (error: unknown): boolean =>
  !isRetryable(error) && !isFirewallPage(error) && CONTENT_POLICY.some((words) => words.test(explanationOf(error)));

/** A firewall in front of the API may block the caller, or a string in the history. Only a trial can tell which. */
export const isFirewallPage = (error: unknown): boolean =>
  statusOf(error) === 403 && /<(!doctype )?html/i.test(apiMessageOf(error));

/** Takes the client's own error. The API types no code for this, so any words to that effect count. */
export function isContainerGone(error: unknown): boolean {
  const said = `${fieldsOf(error).errorCode} ${apiMessageOf(error)}`;
  const isGone = /expired|not[ _]found|not exist|no longer|not available|unavailable/i.test(said);
  return isGone && /container(?!_upload)/i.test(said) && [400, 404, 410].includes(statusOf(error) ?? 0);
}

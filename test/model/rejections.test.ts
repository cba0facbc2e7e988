// How the errors of many servers are read. The wordings are from public bug reports and error lists, some shortened.
// Those of Pydantic follow its format around an input of ours.
import { APIError } from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { isContentPolicyError, isRetryable, toAgentError } from "../../src/model/api-errors.js";
import { mayBlameHistory, rejectionCause } from "../../src/model/rejections.js";

/** Server, status, message, and the prompt's and the window's size where the message gives them. */
const OVERFLOWS: [string, number, string, number?, number?][] = [
  ["Claude", 400, "prompt is too long: 213462 tokens > 200000 maximum", 213462, 200000],
  ["Claude", 400, "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", 188240, 200000],
  ["Bedrock", 400, "Input is too long for requested model."],
  ["Bedrock", 400, "Input exceeds the max input token limit"],
  ["Vertex", 413, "Prompt is too long"],
  ["llama.cpp", 400, "request (144055 tokens) exceeds the available context size (131072 tokens)", 144055, 131072],
  ["llama.cpp", 500, "Context size has been exceeded."],
  [
    "vLLM",
    400,
    "This model's maximum context length is 4096 tokens and your request has 2104 input tokens (2000 > 4096 - 2104).",
    2104,
    4096,
  ],
  [
    "SGLang",
    400,
    "The input (233864 tokens) is longer than the model's context length (202752 tokens).",
    233864,
    202752,
  ],
  [
    "Cloudflare",
    400,
    "maximum context length of 256000 tokens. You requested a total of 256878 tokens: 31216 tokens from the input messages",
    31216,
    256000,
  ],
  ["Cloudflare", 413, "tokens (40000) exceeded this model context window limit (32768)", undefined, 32768],
  ["Ollama", 400, "prompt too long; exceeded max context length by 120 tokens"],
  [
    "LM Studio",
    400,
    "Trying to keep the first 9066 tokens when context the overflows. However, the model is loaded with context length of only 4096 tokens",
    9066,
    4096,
  ],
  ["LM Studio", 400, "The number of tokens to keep from the initial prompt is greater than the context length"],
  [
    "TGI",
    422,
    "`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 6204 `inputs` tokens and 2047 `max_new_tokens`",
    6204,
    8192,
  ],
  ["TGI", 422, "`inputs` must have less than 1024 tokens. Given: 1168", 1168, 1024],
  ["LiteLLM", 400, "litellm.ContextWindowExceededError"],
  [
    "OpenRouter",
    400,
    "Input length 140000 exceeds the maximum allowed input length of 131,072 tokens.",
    140000,
    131072,
  ],
  ["OpenAI", 400, "maximum context length is 8192 tokens. However, your messages resulted in 8545 tokens.", 8545, 8192],
  ["OpenAI behind a gateway", 502, "Your input exceeds the context window of this model"],
  [
    "DeepSeek",
    400,
    "maximum context length is 65536 tokens. However, you requested 190402 tokens (182402 in the messages, 8000 in the completion)",
    182402,
    65536,
  ],
  ["Kimi", 400, "Your request exceeded model token limit: 262144 (requested: 270000)", 270000, 262144],
  ["GLM", 400, "Request 182387 input tokens exceeds the model's maximum context length 202750", 182387, 202750],
  ["GLM", 400, "Prompt exceeds max length"],
  ["GLM", 400, "tokens in request more than max tokens allowed"],
  ["MiniMax", 400, "invalid params, context window exceeds limit (2013)"],
  ["Qwen", 400, "InternalError.Algo.InvalidParameter: Range of input length should be [1, 204800]", undefined, 204800],
  [
    "Gemini",
    400,
    "The input token count (314175) exceeds the maximum number of tokens allowed (131072).",
    314175,
    131072,
  ],
  ["xAI", 400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens", 537812, 131072],
  ["Cohere", 400, "total tokens exceeds the model's max of 4096"],
  ["DS4", 400, "Prompt has 40000 tokens, but the configured context size is 32768 tokens", 40000, 32768],
];

/** What the loop makes of it, server, status and message. */
const OTHERS: [string, string, number, string][] = [
  ["retry", "Bedrock", 429, "Too many tokens, please wait before trying again."],
  [
    "retry",
    "Claude",
    429,
    "20,000 input tokens per minute. Please reduce the prompt length or the maximum tokens requested",
  ],
  ["retry", "Cerebras", 429, "Tokens per minute limit exceeded - too many tokens processed"],
  [
    "retry",
    "Groq",
    429,
    "on tokens per minute (TPM): Limit 12000. Upgrade at https://console.groq.com/settings/billing",
  ],
  ["retry", "Go servers", 500, "context deadline exceeded"],
  ["quota", "Claude", 400, "Your credit balance is too low to access the Anthropic API."],
  ["quota", "DeepSeek", 402, "Insufficient Balance"],
  ["quota", "GLM", 429, "Insufficient balance or no resource package. Please recharge."],
  ["quota", "MiniMax", 500, "insufficient balance (1008)"],
  ["quota", "Kimi", 429, "Insufficient account balance"],
  ["quota", "Qwen", 400, "Access denied, please make sure your account is in good standing."],
  ["policy", "Claude", 400, "Output blocked by content filtering policy"],
  [
    "policy",
    "Azure",
    400,
    "The response was filtered due to the prompt triggering Azure OpenAI's content management policy.",
  ],
  ["policy", "OpenRouter", 403, 'requires moderation on OpenAI. Your input was flagged for "harassment"'],
  ["policy", "DeepSeek", 400, "Content Exists Risk"],
  ["policy", "Kimi", 400, "The request was rejected because it was considered high risk"],
  ["policy", "GLM", 400, "System detected potentially unsafe or sensitive content in input or generation."],
  ["policy", "Qwen", 400, "Input data may contain inappropriate content."],
  [
    "policy",
    "MiniMax",
    500,
    "input new_sensitive, messages[220]'s content[1] image is sensitive, please check your input (1026)",
  ],
  ["media", "Claude", 400, "Could not process image"],
  [
    "media",
    "llama.cpp",
    500,
    "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
  ],
  ["media", "OpenRouter", 404, "No endpoints found that support image input"],
  ["trials", "a gateway", 400, "The request contains invalid parameters."],
  [
    "trials",
    "Cloudflare",
    400,
    "max_completion_tokens is too large: 262144. This model supports at most 256000 completion tokens.",
  ],
  ["retry", "llama.cpp", 500, "Failed to parse tool call arguments as JSON"],
  ["trials", "a firewall", 403, "<!DOCTYPE html><title>Attention Required! | Cloudflare</title>"],
  ["nothing", "Claude", 401, "invalid x-api-key"],
  ["nothing", "Claude", 403, "Your API key does not have permission to use the specified resource."],
  ["nothing", "Claude", 400, "You have reached your specified API usage limits."],
  // A validator quotes the block that it rejects, and the words of that block say nothing about the cause.
  [
    "trials",
    "Pydantic",
    400,
    "[{'msg': 'Input should be a valid string', 'input': [{'text': 'Declined: insufficient funds'}]}]",
  ],
  [
    "trials",
    "Pydantic",
    400,
    "Input should be a valid string [type=string_type, input_value=['ask billing for the API key']]",
  ],
  [
    "trials",
    "Pydantic",
    422,
    '{"detail":[{"msg":"Field required","input":{"text":"our content policy: prompt is too long"}}]}',
  ],
];

const errorOf = (status: number | undefined, body: object) => new APIError(status, body, undefined, new Headers());

function verdictOn(error: APIError) {
  const failure = toAgentError(error);
  if (isRetryable(error)) return "retry";
  if (failure.code === "quota") return "quota";
  if (isContentPolicyError(error)) return "policy";
  return rejectionCause(failure)?.cause ?? (mayBlameHistory(failure) ? "trials" : "nothing");
}

test.for(OVERFLOWS)("an overflow of %s: %i %s", ([, status, message, tokens, window]) => {
  const error = errorOf(status, { error: { message } });
  expect(isRetryable(error)).toBe(false);
  expect(rejectionCause(toAgentError(error))).toEqual({ cause: "tooManyTokens", tokens, window });
  expect(verdictOn(errorOf(429, { error: { message } }))).toBe("retry");
});

test.for(OTHERS)("%s for %s: %i %s", ([verdict, , status, message]) => {
  expect(verdictOn(errorOf(status, { error: { message } }))).toBe(verdict);
});

const message = "Your input exceeds the context window of this model";

test.for<[string, number | undefined, object]>([
  ["FastAPI's detail", 400, { detail: message }],
  ["a string for an error", 422, { error: message }],
  ["an array", 400, [{ error: { message } }]],
  ["a provider's raw answer", 400, { error: { message: "Provider returned error", metadata: { raw: message } } }],
  ["an error event without a type", undefined, { error: { message } }],
  ["an error event that blames the server", undefined, { error: { type: "api_error", message } }],
])("finds an overflow in %s", ([, status, body]) => {
  expect(verdictOn(errorOf(status, body))).toBe("tooManyTokens");
});

// Checks a request's settings and system messages against its model and its version of the API.
import { withInner } from "../wire/blocks.js";
import type { Fields } from "../wire/json.js";
import { allowsEffort, allowsFastMode, allowsSystemMessages, allowsThinking, isClaude, maxOutputOf } from "./models.js";
import { type ParsedRequest, rejectRequest } from "./request.js";

const MIN_THINKING_BUDGET = 1024;

export function checkSettings({ params, model }: ParsedRequest): void {
  const maxTokens = Number(params.max_tokens);
  if (!Number.isInteger(params.max_tokens) || maxTokens < 0) rejectRequest("max_tokens: Field required");
  if (maxTokens > maxOutputOf(model))
    rejectRequest(`max_tokens: ${maxTokens} > ${maxOutputOf(model)}, the most output tokens for ${model}`);
  if (params.speed === "fast" && !allowsFastMode(model)) rejectRequest("speed: This model does not support fast mode.");
  const { effort, format } = Object(params.output_config) as Fields;
  if (effort && !allowsEffort(model, effort))
    rejectRequest(`output_config.effort: This model does not support the level '${effort}'.`);
  const { type, budget_tokens: budget } = Object(params.thinking) as Fields;
  if (type && !allowsThinking(model, type)) rejectRequest(`thinking.type: This model does not support '${type}'.`);
  const isForced = /^(any|tool)$/.test(Object(params.tool_choice).type);
  if (maxTokens === 0) {
    const needsOutput = {
      "thinking.type 'enabled'": type === "enabled",
      "structured outputs": format ?? params.output_format,
      "a forced tool_choice": isForced,
      compaction: params.compaction,
    };
    for (const [what, isSet] of Object.entries(needsOutput))
      if (isSet) rejectRequest(`max_tokens: 0 cannot be used with ${what}`);
  }
  if (type !== "enabled") return;
  if (!(Number(budget) >= MIN_THINKING_BUDGET && Number(budget) < maxTokens))
    rejectRequest(`thinking.budget_tokens: must be at least ${MIN_THINKING_BUDGET}, and less than max_tokens`);
  if (isForced) rejectRequest("Thinking may not be enabled when tool_choice forces tool use.");
}

/** What version 2026-10-21 took away. */
export function checkRemovedFields({ params, model, blocks }: ParsedRequest): void {
  if (!isClaude(model)) return;
  const sampling = ["temperature", "top_p", "top_k"].find((field) => field in params);
  if (sampling) rejectRequest(`${sampling}: Extra inputs are not permitted`);
  for (const { block, role, path } of blocks) {
    if (role === "assistant" && block.type === "document")
      rejectRequest(`${path}: \`document\` blocks can only be in \`user\` messages`);
    if (role === "user" && withInner(block).some(({ type, citations }) => type === "text" && citations))
      rejectRequest(`${path}.text.citations: Extra inputs are not permitted`);
  }
}

export function checkSystemMessages({ model, blocks }: ParsedRequest): void {
  for (const [index, { block, role, message }] of blocks.entries()) {
    if (role !== "system") continue;
    const path = `messages.${message}`;
    const before = blocks[index - 1];
    if (!before) rejectRequest(`${path}: use the top-level 'system' parameter for the initial system prompt`);
    if (!allowsSystemMessages(model)) rejectRequest(`${path}: role 'system' is not supported on this model`);
    if (/^(image|document)$/.test(block.type)) rejectRequest(`${path}: role 'system' takes only text`);
    if (before.role === "assistant" && !before.block.type.endsWith("_tool_result"))
      rejectRequest(`${path}: role 'system' must follow a 'user' message or a server tool's result`);
    if (blocks[index + 1]?.role === "user")
      rejectRequest(`${path}: role 'system' must be last, or precede an 'assistant' message`);
  }
}

// Builds the body of a request, and places its cache markers.
import type {
  BetaCacheControlEphemeral as Marker,
  MessageCreateParamsBase,
  MessageCreateParamsStreaming,
} from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Setup } from "../log/entries.js";
import { blocksOf, isText, message, type Message } from "../messages/messages.js";
import { withoutCacheMarker } from "../messages/normalize.js";
import { misuse } from "../util/errors.js";
import { isObject, wellFormed } from "../util/text.js";
import { defaultMaxTokens, versionOf, type ModelFacts } from "./facts.js";

const OWNED_FIELDS = ["model", "messages", "system", "tools", "stream", "thread"] as const;
/** The Claude API refuses these on every model. A compatible server may take them. */
export const SAMPLING_FIELDS = ["temperature", "top_p", "top_k"];
const CACHEABLE = ["text", "tool_result", "tool_use", "image", "document", "search_result"];

/**
 * Other Messages API fields. `cache_control` sets the marker that the loop places: `{ type: "ephemeral", ttl: "1h" }`
 * caches for an hour, and `null` switches caching off.
 */
export type RequestFields = Partial<Omit<MessageCreateParamsBase, (typeof OWNED_FIELDS)[number]>> & {
  /** For Bedrock only, in place of the SDK's version of the API. */
  anthropic_version?: string;
};

export type Request = MessageCreateParamsStreaming;

/** The model of one request, and how to ask it. */
export interface ModelChoice {
  model: string;
  facts: ModelFacts;
  fields: RequestFields;
}

export function checkRequestFields(fields: RequestFields): void {
  if (!isObject(fields)) throw misuse("`request` must be an object of Messages API fields.");
  const owned = OWNED_FIELDS.find((field) => field in fields);
  if (owned) throw misuse(`request.${owned} belongs to the loop, and cannot be set through \`request\`.`);
}

export function maxTokensOf({ facts, fields }: ModelChoice): number {
  const thinkingBudget = fields.thinking?.type === "enabled" ? fields.thinking.budget_tokens : 0;
  return fields.max_tokens ?? Math.min(defaultMaxTokens(facts) + thinkingBudget, facts.maxOutput);
}

/** `isLast` says that no later request will share this one's end, so that caching it would be wasted. */
export function buildRequest(
  choice: ModelChoice,
  setup: Setup,
  history: readonly Message[],
  { isLast = false } = {},
): Request {
  const messages = withLegalRoles(history, choice.model);
  const { cache_control: marker = { type: "ephemeral" }, ...fields } = wellFormed(choice.fields);
  const { system, tools } = marker ? markSetup(setup, marker) : setup;
  return {
    ...fields,
    model: choice.model,
    max_tokens: maxTokensOf(choice),
    ...(system.length > 0 && { system }),
    ...(tools.length > 0 && { tools }),
    messages: marker ? markMessages(messages, marker, isLast) : messages,
    stream: true,
  };
}

/**
 * Only newer models take a system message, and only between the user's turn, or a server tool's result, and the reply.
 * Any other goes in the user's role. The log keeps its role, since the next model may take it.
 */
function withLegalRoles(messages: readonly Message[], model: string): Message[] {
  if (!messages.some(({ role }) => role === "system")) return [...messages];
  const version = versionOf(model);
  const isTaken = !(version < 4.8 || (version === 5 && /sonnet/i.test(model)));
  let isInPlace = false;
  return messages.map((original, index) => {
    const blocks = blocksOf(original);
    if (original.role !== "system") {
      isInPlace = original.role === "user" || String(blocks.at(-1)?.type).endsWith("_tool_result");
      return original;
    }
    let next = index;
    while (messages[next]?.role === "system") next++;
    const isLegal = isTaken && isInPlace && messages[next]?.role !== "user";
    return isLegal || blocks.length === 0 || !blocks.every(isText) ? original : message("user", blocks);
  });
}

/** Two of the four markers: on the end of the setup, and on the caller's last one before that. */
function markSetup({ system, tools }: Setup, marker: Marker): Setup {
  const parts = [...tools, ...system] as { cache_control?: Marker | null; defer_loading?: boolean }[];
  const end = parts.findLastIndex((part) => !part.defer_loading);
  const callers = parts.findLastIndex((part, index) => part.cache_control && !part.defer_loading && index < end);
  // A marker for an hour may not follow a shorter one, so these two take the longest that was asked for.
  const longest = parts.find((part) => part.cache_control?.ttl === "1h")?.cache_control ?? marker;
  const marked = parts.map((part, index) =>
    index === end || index === callers ? { ...part, cache_control: longest } : withoutCacheMarker(part),
  );
  return { tools: marked.slice(0, tools.length), system: marked.slice(tools.length) } as Setup;
}

/**
 * The other two: on the end, and on the end of the previous request, because the cache looks back only 20 blocks.
 * Each goes on the last user message up to there, and on a block, since not every platform has the top-level one.
 */
function markMessages(messages: readonly Message[], marker: Marker, isLast: boolean): Message[] {
  const marked = [...messages];
  const previousEnd = messages.findLastIndex(({ role }) => role === "assistant") - 1;
  for (const end of isLast ? [previousEnd] : [previousEnd, messages.length]) {
    const index = messages.findLastIndex(({ role }, at) => at <= end && role === "user");
    const original = messages[index];
    if (!original) continue;
    const blocks = blocksOf(original);
    const last = blocks.findLastIndex((block) => CACHEABLE.includes(block.type));
    const content = blocks.map((block, at) => (at === last ? { ...block, cache_control: marker } : block));
    marked[index] = { ...original, content } as Message;
  }
  return marked;
}

/** The fields that must hold for every request of a run, such as `inference_geo`. The rest belong to one model or task. */
export function accountFields(request: RequestFields = {}): RequestFields {
  const { max_tokens, thinking, output_config, output_format, tool_choice, stop_sequences, ...rest } = request;
  const { speed, fallbacks, container, mcp_servers, context_management, ...account } = rest;
  for (const field of SAMPLING_FIELDS) Reflect.deleteProperty(account, field);
  return account;
}

/** A model's own fields, on top of what it takes of those that were written for another model. */
export function withInherited(choice: ModelChoice, inherited: RequestFields = {}): ModelChoice {
  const { model, facts, fields: own } = choice;
  const id = facts.id ?? "";
  const version = versionOf(model);
  const kept = { ...inherited };
  if (version) for (const field of SAMPLING_FIELDS) Reflect.deleteProperty(kept, field);
  if (!/fable-5-2|opus-5(-5)?$/.test(id)) delete kept.speed;
  if (kept.max_tokens && !facts.isOutputGuessed) kept.max_tokens = Math.min(kept.max_tokens, facts.maxOutput);

  const alwaysThinks = /fable/.test(id) || (version >= 5.5 && !/haiku/.test(id));
  const { thinking, tool_choice: forced, max_tokens = facts.maxOutput } = { ...kept, ...own };
  const refusesThinking = {
    adaptive: version < 4.6,
    enabled: version >= 4.7 || (thinking?.type === "enabled" && thinking.budget_tokens >= max_tokens),
    disabled: alwaysThinks,
    between_tools: id !== "claude-sonnet-5-5",
  };
  if (thinking && refusesThinking[thinking.type]) delete kept.thinking;

  const refusesForce = (alwaysThinks && version > 5) || (own.thinking ?? kept.thinking)?.type === "enabled";
  if (refusesForce && (forced?.type === "any" || forced?.type === "tool"))
    kept.tool_choice = { type: "auto", disable_parallel_tool_use: forced.disable_parallel_tool_use };

  const { effort, ...output } = kept.output_config ?? {};
  if (effort && version < (effort === "xhigh" ? 4.7 : 4.6)) kept.output_config = output;
  return { ...choice, fields: { ...kept, ...own } };
}

/** The API counts a task budget from the history that it is sent, so it must be told what our compactions took out. */
export function withTaskBudget(choice: ModelChoice, { compactedTokens }: { compactedTokens?: number }): ModelChoice {
  const { output_config: output } = choice.fields;
  const budget = output?.task_budget;
  if (!budget || budget.remaining != null || compactedTokens === undefined) return choice;
  const task_budget = { ...budget, remaining: Math.max(0, budget.total - compactedTokens) };
  return { ...choice, fields: { ...choice.fields, output_config: { ...output, task_budget } } };
}

// Builds the Agent SDK's options and environment, so that its requests are as close to `runAgent`'s as they can be.
import type { Options } from "@anthropic-ai/claude-agent-sdk";
import { MAX_TIMER_MS } from "../../guards/stop.js";
import type { Plan } from "./plan.js";

export const SERVER = "fuseloop";

// Few of these switches are in the SDK's types. The tests check each on the wire.
const SWITCHES = {
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  DISABLE_TELEMETRY: "1",
  DISABLE_AUTOUPDATER: "1",
  CLAUDE_CODE_DISABLE_ATTACHMENTS: "1",
  CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO: "1",
  CLAUDE_CODE_DISABLE_CURRENT_DATE: "1",
  CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS: "1",
  CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP: "1",
  CLAUDE_CODE_ATTRIBUTION_HEADER: "0",
  CLAUDE_AGENT_SDK_MCP_NO_PREFIX: "1",
  // These two leave `thinking` and effort out of the request, as runAgent does.
  CLAUDE_CODE_DISABLE_THINKING: "1",
  CLAUDE_CODE_EFFORT_LEVEL: "unset",
};

const BACKSTOP_SLACK_USD = 1;
const MIN_WINDOW = 100_000;
const MAX_REPLY_TOKENS = 20_000;
const SUMMARY_TOKENS = 13_000;

/** A run with nothing of the SDK's own that can be switched off. `home` is a throwaway directory. */
export function controlledSettings(plan: Plan, home: string): Options {
  return {
    model: plan.model,
    systemPrompt: plan.system,
    maxTurns: plan.limits.turns < Infinity ? plan.limits.turns : undefined,
    // `limits.usd` is checked in this process. If that is killed where the reaper has no bash, this stops the child.
    maxBudgetUsd: plan.limits.usd < Infinity ? plan.limits.usd * 2 + BACKSTOP_SLACK_USD : undefined,
    tools: [],
    allowedTools: [`mcp__${SERVER}`],
    permissionMode: "dontAsk",
    settingSources: [],
    strictMcpConfig: true,
    persistSession: false,
    // Otherwise "@path" in a prompt would send that file, and "/clear" would run as a command.
    verbatimPrompts: true,
    // Only the stream events have the final usage of each reply.
    includePartialMessages: true,
    cwd: home,
    env: environment(plan, home),
  };
}

/** It replaces `process.env`, so nothing else of the host's reaches the child. */
function environment(plan: Plan, home: string): Record<string, string> {
  return {
    ...SWITCHES,
    ...compaction(plan),
    HOME: home,
    CLAUDE_CONFIG_DIR: home,
    TMPDIR: home,
    ANTHROPIC_API_KEY: plan.apiKey,
    ...(plan.baseURL && { ANTHROPIC_BASE_URL: plan.baseURL }),
    CLAUDE_CODE_MAX_RETRIES: String(plan.limits.retries),
    ...(plan.limits.toolMs < MAX_TIMER_MS && { MCP_TOOL_TIMEOUT: String(Math.ceil(plan.limits.toolMs)) }),
    CLAUDE_CODE_MAX_OUTPUT_TOKENS: String(plan.maxTokens),
    // The SDK's `thinking` option rewrites its value to suit the model. This passes it as it is.
    CLAUDE_CODE_EXTRA_BODY: JSON.stringify(plan.fields),
  };
}

const replyTokens = (maxTokens: number): number => Math.min(maxTokens, MAX_REPLY_TOKENS);

/** The smallest window in which the SDK lets a context grow to `triggerTokens`. */
export const windowFor = (triggerTokens: number, maxTokens: number): number =>
  Math.max(MIN_WINDOW, triggerTokens + replyTokens(maxTokens) + SUMMARY_TOKENS);

/** The SDK compacts at a percentage of its window less the room for a reply. */
function compaction({ triggerTokens, maxTokens }: Plan): Record<string, string> {
  if (triggerTokens === undefined) return { DISABLE_COMPACT: "1" };
  const window = windowFor(triggerTokens, maxTokens);
  return {
    CLAUDE_CODE_AUTO_COMPACT_WINDOW: String(window),
    CLAUDE_AUTOCOMPACT_PCT_OVERRIDE: String((100 * triggerTokens) / (window - replyTokens(maxTokens))),
  };
}

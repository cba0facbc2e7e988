// The options of `runAgent` that the Agent SDK can honour, and the checks that reject all others.
import { BuiltInCompactor } from "../../compactor/compactor.js";
import type { Limits } from "../../guards/fuses.js";
import type { RequestFields } from "../../model/request.js";
import { pluginLabel, type AgentOptions, type Prompt } from "../../options/options.js";
import type { OutputOption } from "../../tools/output.js";
import type { PreparedTools } from "../../tools/prepare.js";
import { subagentOptionsOf } from "../../tools/subagent.js";
import { FLAGS } from "../../tools/tool.js";
import { misuse, type AgentError } from "../../util/errors.js";
import { isObject } from "../../util/text.js";

// Allow-lists, so that an option which runAgent gains later is refused here instead of ignored.
const OPTIONS = [
  "model",
  "system",
  "pins",
  "tools",
  "plugins",
  "context",
  "output",
  "compactor",
  "signal",
  "modelInfo",
] as const;
const LIMITS = ["turns", "usd", "retries", "toolMs"] as const;
const REQUEST_FIELDS = ["max_tokens", "thinking", "output_config"] as const;
/** `repeatable` holds of every tool, since the SDK detects no repeats. */
const TOOL_FLAGS = ["readOnly", "repeatable", "metadata"];
const DEFINITION_FIELDS = ["type", "name", "description", "input_schema"];
/** The SDK's own default. It does not take every larger number. */
const MAX_RETRIES = 10;
/** The SDK ignores a shorter tool timeout. */
const MIN_TOOL_MS = 1000;

export interface ClaudeAgentSdkOptions<
  Context = unknown,
  Output extends OutputOption | undefined = OutputOption | undefined,
> extends Pick<AgentOptions<Context, Output>, (typeof OPTIONS)[number]> {
  /** Required, since there is no earlier run to go on from. It is optional here so that `AgentOptions` fit. */
  prompt?: Prompt;
  limits?: Partial<Pick<Limits, (typeof LIMITS)[number]>>;
  /** Of `output_config`, only `effort`. */
  request?: Pick<RequestFields, (typeof REQUEST_FIELDS)[number]>;
  /** Default: `ANTHROPIC_API_KEY`. */
  apiKey?: string;
  /** Default: `ANTHROPIC_BASE_URL`, or the Claude API. */
  baseURL?: string;
}

export function checkKeys(given: unknown): void {
  if (!isObject(given)) throw misuse("runWithClaudeAgentSdk takes one object of options: { model, prompt, ... }.");
  allowOnly("", given, [...OPTIONS, "prompt", "limits", "request", "apiKey", "baseURL"]);
}

export function checkSettings({ limits = {}, request = {}, compactor, plugins = [] }: AgentOptions): void {
  for (const [index, plugin] of plugins.entries())
    if (plugin.hooks) throw cannotHonour(`the \`hooks\` of ${pluginLabel(plugin, index)}`);
  allowOnly("limits.", limits, LIMITS);
  if ((limits.retries ?? 0) > MAX_RETRIES) throw cannotHonour(`\`limits.retries\` above ${MAX_RETRIES}`);
  if ((limits.toolMs ?? Infinity) < MIN_TOOL_MS) throw cannotHonour(`\`limits.toolMs\` below ${MIN_TOOL_MS}`);
  allowOnly("request.", request, REQUEST_FIELDS);
  allowOnly("request.output_config.", request.output_config ?? {}, ["effort"]);
  if (!compactor) return;
  if (!(compactor instanceof BuiltInCompactor))
    throw cannotHonour("a `compactor` of your own", "It takes compactor({ maxTokens }) or false.");
  allowOnly("compactor.", compactor.options, ["maxTokens"]);
}

export function checkTools({ definitions, byName }: PreparedTools): void {
  for (const definition of definitions) {
    const name = "name" in definition ? definition.name : definition.type;
    const tool = byName.get(name);
    if (!tool || (definition.type ?? "custom") !== "custom") throw cannotHonour(`the server tool "${name}"`);
    if (subagentOptionsOf(tool)) throw cannotHonour(`the subagent "${name}"`);
    if (tool.parseAnswer) throw cannotHonour(`\`answer\` on the tool "${name}"`);
    const flag = FLAGS.find((key) => tool[key] && !TOOL_FLAGS.includes(key));
    const field = flag ?? definedEntries(definition).find(([key]) => !DEFINITION_FIELDS.includes(key))?.[0];
    if (field) throw cannotHonour(`\`${field}\` on the tool "${name}"`);
  }
}

export const definedEntries = (given: object): [string, unknown][] =>
  Object.entries(given).filter(([, value]) => value !== undefined);

function allowOnly(path: string, given: object, allowed: readonly string[]): void {
  const [key] = definedEntries(given).find(([name]) => !allowed.includes(name)) ?? [];
  if (key) throw cannotHonour(`\`${path}${key}\``, `It takes: ${allowed.map((name) => path + name).join(", ")}.`);
}

function cannotHonour(what: string, advice = "Leave it out, or use runAgent."): AgentError {
  return misuse(`runWithClaudeAgentSdk cannot honour ${what}. ${advice}`);
}

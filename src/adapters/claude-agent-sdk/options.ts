import { optionsOf } from "../../compactor/compactor.js";
import { triggerTokens } from "../../compactor/gauge.js";
import { resolveLimits, type Limits } from "../../guards/limits.js";
import { AgentError, misuse } from "../../log/errors.js";
import { isObject } from "../../log/text.js";
import { maxTokensOf, type ModelChoice, type RequestFields } from "../../model/request.js";
import { checkOptions } from "../../loop/check-options.js";
import { chooseModel, requirePrices, systemBlocks } from "../../loop/config.js";
import type { AgentOptions, Prompt } from "../../loop/options.js";
import { finalTool, type OutputOption } from "../../tools/output.js";
import { FLAGS, openToolbox, type ReadyTool } from "../../tools/toolbox.js";

// Allow-lists, so that an option which runAgent gains later is refused here instead of ignored.
const OPTIONS = ["model", "system", "pins", "tools", "context", "output", "compactor", "signal", "modelInfo"] as const;
const LIMITS = ["turns", "usd", "retries", "toolMs"] as const;
const REQUEST_FIELDS = ["max_tokens", "thinking", "output_config"] as const;
/** `repeatable` holds of every tool, since the SDK detects no repeats. */
const TOOL_FLAGS = ["readOnly", "repeatable"];
const DEFINITION_FIELDS = ["type", "name", "description", "input_schema"];
/** The SDK's own default. It does not take every larger number. */
const MOST_RETRIES = 10;
/** The SDK ignores a shorter tool timeout. */
const LEAST_TOOL_MS = 1000;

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

/** The options, checked and with the defaults of `runAgent`. */
export interface Plan extends ModelChoice {
  prompt: Prompt;
  system: string[];
  tools: Map<string, ReadyTool>;
  finalTool: ReadyTool | undefined;
  context: unknown;
  signal: AbortSignal | undefined;
  limits: Limits;
  maxTokens: number;
  /** The context size at which to compact. Undefined for never. */
  ceiling: number | undefined;
  apiKey: string;
  baseURL: string | undefined;
}

export async function makePlan(given: ClaudeAgentSdkOptions): Promise<Plan> {
  if (!isObject(given)) throw misuse("runWithClaudeAgentSdk takes one object of options: { model, prompt, ... }.");
  allowOnly("", given, [...OPTIONS, "prompt", "limits", "request", "apiKey", "baseURL"]);
  const { apiKey, baseURL, ...rest } = given as ClaudeAgentSdkOptions;
  const options: AgentOptions = Object.fromEntries(setEntries(rest)) as typeof rest;
  checkOptions(options);
  const { prompt, context, signal, compactor } = options;
  if (prompt === undefined) throw misuse("runWithClaudeAgentSdk needs a `prompt`: it cannot resume a run.");
  // The SDK has a tool timeout of its own, which stays off unless it is asked for.
  const limits = { ...resolveLimits(options.limits), toolMs: options.limits?.toolMs ?? Infinity };
  checkSettings(options);

  const choice = chooseModel(options);
  if (limits.usd < Infinity) requirePrices(choice);
  const maxTokens = maxTokensOf(choice);
  const ceiling = compactor === false ? undefined : triggerTokens(choice.facts.window, maxTokens, compactor?.maxTokens);
  const system = systemBlocks(options).map((block) => block.text);
  const tools = await openTools(options);
  return {
    ...choice,
    ...tools,
    prompt,
    system,
    context,
    signal,
    limits,
    maxTokens,
    ceiling,
    ...access(apiKey, baseURL),
  };
}

function checkSettings({ limits = {}, request = {}, compactor }: AgentOptions): void {
  allowOnly("limits.", limits, LIMITS);
  if ((limits.retries ?? 0) > MOST_RETRIES) throw cannotHonour(`\`limits.retries\` above ${MOST_RETRIES}`);
  if ((limits.toolMs ?? Infinity) < LEAST_TOOL_MS) throw cannotHonour(`\`limits.toolMs\` below ${LEAST_TOOL_MS}`);
  allowOnly("request.", request, REQUEST_FIELDS);
  allowOnly("request.output_config.", request.output_config ?? {}, ["effort"]);
  if (!compactor) return;
  const builtIn = optionsOf(compactor);
  if (!builtIn) throw cannotHonour("a `compactor` of your own", "It takes compactor({ maxTokens }) or false.");
  allowOnly("compactor.", builtIn, ["maxTokens"]);
}

async function openTools({ tools = [], output }: AgentOptions): Promise<Pick<Plan, "tools" | "finalTool">> {
  const given = [...tools];
  const final = output === undefined ? undefined : await finalTool(output);
  const { definitions, byName } = await openToolbox(given, final ? [final] : []);
  for (const definition of definitions) {
    const name = "name" in definition ? definition.name : definition.type;
    const tool = byName.get(name);
    if (!tool || (definition.type ?? "custom") !== "custom") throw cannotHonour(`the server tool "${name}"`);
    if (tool.subagent) throw cannotHonour(`the subagent "${name}"`);
    const flag = FLAGS.find((key) => tool[key] && !TOOL_FLAGS.includes(key));
    const field = flag ?? setEntries(definition).find(([key]) => !DEFINITION_FIELDS.includes(key))?.[0];
    if (field) throw cannotHonour(`\`${field}\` on the tool "${name}"`);
  }
  return { tools: byName, finalTool: final };
}

/** The defaults are those of `new Anthropic()`, so a key meant for a gateway goes to that gateway. */
function access(
  apiKey: unknown = process.env.ANTHROPIC_API_KEY?.trim() ?? "",
  baseURL: unknown = process.env.ANTHROPIC_BASE_URL?.trim() || undefined,
): Pick<Plan, "apiKey" | "baseURL"> {
  if (typeof apiKey !== "string") throw misuse("`apiKey` must be a string.");
  if (baseURL !== undefined && !(typeof baseURL === "string" && /^https?:\/\/./i.test(baseURL))) {
    throw misuse("`baseURL` must be an http or https URL.");
  }
  if (!apiKey.trim()) throw new AgentError("auth", "No usable API key. Set ANTHROPIC_API_KEY, or pass `apiKey`.");
  return { apiKey, baseURL };
}

const setEntries = (given: object): [string, unknown][] =>
  Object.entries(given).filter(([, value]) => value !== undefined);

function allowOnly(path: string, given: object, allowed: readonly string[]): void {
  const [key] = setEntries(given).find(([name]) => !allowed.includes(name)) ?? [];
  if (key) throw cannotHonour(`\`${path}${key}\``, `It takes: ${allowed.map((name) => path + name).join(", ")}.`);
}

function cannotHonour(what: string, advice = "Leave it out, or use runAgent."): AgentError {
  return misuse(`runWithClaudeAgentSdk cannot honour ${what}. ${advice}`);
}

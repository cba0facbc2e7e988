// Checks the options of `runWithClaudeAgentSdk`, and fills in the defaults of `runAgent`.
import { triggerTokensFor } from "../../compactor/gauge.js";
import { resolveLimits, type Limits } from "../../guards/fuses.js";
import { maxTokensOf, type ModelChoice } from "../../model/request.js";
import { allTools, chooseModel, requirePrices, systemBlocks } from "../../options/config.js";
import { checkAgentOptions, type AgentOptions, type Prompt } from "../../options/options.js";
import { finalTool } from "../../tools/output.js";
import { prepareTools, type PreparedTool } from "../../tools/prepare.js";
import { AgentError, misuse } from "../../util/errors.js";
import { checkKeys, checkSettings, checkTools, definedEntries, type ClaudeAgentSdkOptions } from "./options.js";

/** The options, checked and with the defaults of `runAgent`. */
export interface Plan extends ModelChoice {
  prompt: Prompt;
  system: string[];
  tools: Map<string, PreparedTool>;
  finalTool: PreparedTool | undefined;
  context: unknown;
  signal: AbortSignal | undefined;
  limits: Limits;
  maxTokens: number;
  /** The context size at which to compact. Undefined for never. */
  triggerTokens: number | undefined;
  apiKey: string;
  baseURL: string | undefined;
}

export async function makePlan(given: ClaudeAgentSdkOptions): Promise<Plan> {
  checkKeys(given);
  const { apiKey, baseURL, ...rest } = given;
  const options: AgentOptions = Object.fromEntries(definedEntries(rest)) as typeof rest;
  checkAgentOptions(options);
  const { prompt, context, signal, compactor } = options;
  if (prompt === undefined) throw misuse("runWithClaudeAgentSdk needs a `prompt`: it cannot resume a run.");
  // The SDK has a tool timeout of its own, which stays off unless it is asked for.
  const limits = { ...resolveLimits(options.limits), toolMs: options.limits?.toolMs ?? Infinity };
  checkSettings(options);

  const choice = chooseModel(options);
  if (limits.usd < Infinity) requirePrices(choice, "usd");
  const maxTokens = maxTokensOf(choice);
  const triggerTokens =
    compactor === false ? undefined : triggerTokensFor(choice.facts, maxTokens, compactor?.maxTokens);
  const system = systemBlocks(options).map((block) => block.text);
  const tools = await prepareAllTools(options);
  return {
    ...choice,
    ...tools,
    prompt,
    system,
    context,
    signal,
    limits,
    maxTokens,
    triggerTokens,
    ...resolveCredentials(apiKey, baseURL),
  };
}

async function prepareAllTools(options: AgentOptions): Promise<Pick<Plan, "tools" | "finalTool">> {
  const { output } = options;
  const given = allTools(options);
  const final = output === undefined ? undefined : await finalTool(output);
  const prepared = await prepareTools(
    given.map(({ tool }) => tool),
    final ? [final] : [],
    (index) => given[index]?.owner,
  );
  checkTools(prepared);
  return { tools: prepared.byName, finalTool: final };
}

/** The defaults are those of `new Anthropic()`, so a key meant for a gateway goes to that gateway. */
function resolveCredentials(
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

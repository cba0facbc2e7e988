// Turns the options into what an agent runs with: defaults filled in, tools prepared, the system prompt built.
import type { BetaTextBlockParam } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { compactor as builtInCompactor, type Compactor } from "../compactor/compactor.js";
import { recallTool } from "../compactor/recall.js";
import { withStrictSchemas } from "../features/strict.js";
import { budgetLimit, resolveLimits, type BudgetLimit, type Limits } from "../guards/fuses.js";
import type { Setup } from "../log/entries.js";
import type { Log } from "../log/log.js";
import { isBlank, textBlock } from "../messages/messages.js";
import { toAgentError } from "../model/api-errors.js";
import { defaultClient, type Client } from "../model/call.js";
import { modelFacts, type ModelInfo } from "../model/facts.js";
import type { ModelChoice, RequestFields } from "../model/request.js";
import { nobodyToAsk } from "../tools/approvals.js";
import { withDeferredTools } from "../tools/deferred.js";
import type { AgentSetup, Performer } from "../tools/host.js";
import { finalTool } from "../tools/output.js";
import { describeTools, prepareTools, type PreparedTool } from "../tools/prepare.js";
import type { AnyTool, ToolInfo } from "../tools/tool.js";
import { messageOf, misuse } from "../util/errors.js";
import { wellFormed } from "../util/text.js";
import { checkAgentOptions, pluginLabel } from "./check-options.js";
import type { AgentOptions, Hooks } from "./options.js";

/** The options, checked and with their defaults. */
export interface Config {
  options: AgentOptions;
  client: Client;
  setup: Setup;
  tools: Map<string, PreparedTool>;
  finalTool: PreparedTool | undefined;
  compactor: Compactor | undefined;
  canRecall: boolean;
  limits: Limits;
  hooks: HookSet[];
  toolInfo: readonly ToolInfo[];
  /** Their `fields` are only those that they set for themselves. */
  fallbacks: ModelChoice[];
  ownModel: ModelChoice;
  /** A model with the run's request fields. */
  chooseModel(model: string, fields?: RequestFields, info?: ModelInfo): ModelChoice;
}

/** Gives the performer of a tool that does not simply run a function, and undefined for any other. */
export type PerformerFor = (tool: PreparedTool) => Performer | undefined;

export async function configure(options: AgentOptions, log: Log, performerFor?: PerformerFor): Promise<Config> {
  checkAgentOptions(options);
  const limits = resolveLimits(options.limits);
  const fallbacks = (options.fallbackModels ?? []).map((given) =>
    typeof given === "string"
      ? { ...chooseModel(options, given), fields: {} }
      : { ...chooseModel(options, given.model, {}, given.modelInfo), fields: { ...given.request } },
  );
  const ownModel = chooseModel(options);
  for (const choice of [ownModel, ...fallbacks]) requirePrices(choice, budgetLimit(limits));

  const final = options.output === undefined ? undefined : await finalTool(options.output);
  const compactor = (options.compactor ?? builtInCompactor()) || undefined;
  const builtIn = [final, compactor && recallTool(log, limits.resultChars)].filter((tool) => tool !== undefined);
  const given = allTools(options);
  const { definitions, byName } = await prepareTools(
    given.map(({ tool }) => tool),
    builtIn,
    (index) => given[index]?.owner,
  ).then(withDeferredTools);
  for (const tool of byName.values()) tool.performer = performerFor?.(tool) ?? tool.performer;
  for (const tool of options.session ? [] : byName.values()) {
    if (tool.needsApproval && !options.onApproval) throw nobodyToAsk(tool.name);
    if (tool.parseAnswer && !options.onAnswer) throw nobodyToAsk(tool.name, "answer");
  }

  return {
    options,
    client: options.client ?? (await defaultClient().catch((error: unknown) => Promise.reject(toAgentError(error)))),
    setup: { system: systemBlocks(options), tools: await withStrictSchemas(definitions) },
    tools: byName,
    finalTool: final,
    compactor,
    canRecall: compactor !== undefined,
    limits,
    hooks: allHooks(options),
    toolInfo: describeTools(definitions, byName),
    fallbacks,
    ownModel,
    chooseModel: (model, fields, info) => chooseModel(options, model, fields, info),
  };
}

export function chooseModel(
  options: AgentOptions,
  model = options.model,
  fields?: RequestFields,
  info?: ModelInfo,
): ModelChoice {
  const own = info ?? (model === options.model ? options.modelInfo : undefined);
  const facts = modelFacts(model, { models: options.modelInfo?.models, ...own });
  return { model, facts, fields: { ...options.request, ...fields } };
}

export function requirePrices({ model, facts }: ModelChoice, limit: BudgetLimit | undefined): void {
  if (!limit || facts.prices) return;
  throw misuse(
    `limits.${limit} needs the prices of "${model}". Give them as modelInfo: { prices: { input, output } }.`,
  );
}

/** Pins live in the system prompt, which no compaction touches. */
export function systemBlocks({
  system = [],
  pins = [],
  plugins = [],
}: Pick<AgentOptions, "system" | "pins" | "plugins">): BetaTextBlockParam[] {
  const blocks = typeof system === "string" ? [textBlock(system)] : [...system];
  for (const { instructions = "" } of plugins) blocks.push(textBlock(instructions));
  const rules = pins.filter((pin) => pin.trim()).map((pin) => `- ${pin}`);
  if (rules.length > 0) blocks.push(textBlock(`These rules hold for the whole task:\n${rules.join("\n")}`));
  return wellFormed(blocks.filter((block) => !isBlank(block)));
}

/** One object of hooks, and whether it is a plugin's. */
export interface HookSet {
  hooks: Hooks;
  isPlugin: boolean;
}

/** The caller's tools, and then those of each plugin, with the plugin that each came from. */
export function allTools({ tools = [], plugins = [] }: AgentOptions): { tool: AnyTool; owner?: string }[] {
  const ofPlugins = plugins.flatMap((plugin, index) =>
    (plugin.tools ?? []).map((tool) => ({ tool, owner: pluginLabel(plugin, index) })),
  );
  return [...tools.map((tool) => ({ tool })), ...ofPlugins];
}

/** Those of the plugins, and then the caller's. */
export function allHooks({ hooks = [], plugins = [] }: AgentOptions): HookSet[] {
  const ofPlugins = plugins.flatMap((plugin) => (plugin.hooks ? { hooks: plugin.hooks, isPlugin: true } : []));
  return [...ofPlugins, ...[hooks].flat().map((own) => ({ hooks: own, isPlugin: false }))];
}

/** `owner` goes before the plugin's name in an error. */
export function agentSetup({ plugins = [] }: AgentOptions, tools: readonly ToolInfo[], owner = ""): AgentSetup {
  async function checkPlugins(toolsOfRun: readonly ToolInfo[]): Promise<void> {
    for (const [index, plugin] of plugins.entries()) {
      try {
        await plugin.checkTools?.(toolsOfRun);
      } catch (error) {
        throw misuse(`${owner}${pluginLabel(plugin, index)}: ${messageOf(error)}`, error);
      }
    }
  }
  return { tools, checkPlugins };
}

// Turns the options into what an agent runs with: defaults filled in, tools prepared, the system prompt built.
import type { BetaTextBlockParam } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { compactor as builtInCompactor, recallTool, type Compactor } from "../compactor/compactor.js";
import { budgetLimit, resolveLimits, type BudgetLimit, type Limits } from "../guards/fuses.js";
import type { Setup } from "../log/entries.js";
import type { Feature } from "../loop/agent.js";
import { isBlank, textBlock } from "../messages/messages.js";
import { toAgentError } from "../model/api-errors.js";
import type { Client } from "../model/call.js";
import { modelFacts, type ModelInfo } from "../model/facts.js";
import { withInherited, type ModelChoice, type RequestFields } from "../model/request.js";
import { nobodyToAsk } from "../tools/approvals.js";
import type { Hooks } from "../tools/hooks.js";
import { finalTool } from "../tools/output.js";
import { describeTools, prepareTools, type PreparedTool, type PreparedTools } from "../tools/prepare.js";
import type { AnyTool, ToolInfo } from "../tools/tool.js";
import { messageOf, misuse } from "../util/errors.js";
import { isObject, wellFormed } from "../util/text.js";
import { checkAgentOptions, checkChoice, pluginLabel, type AgentOptions } from "./options.js";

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
  /** Those of the plugins, and then the caller's. */
  hooks: Hooks[];
  features: Feature[];
  loadFeatures: LoadFeatures;
  /** Goes before an error, if the agent is not the main one. */
  label: string;
  toolInfo: readonly ToolInfo[];
  /** Their `fields` are only those that they set for themselves. */
  fallbacks: ModelChoice[];
  ownModel: ModelChoice;
  /** A model with the run's request fields. */
  chooseModel(model: string, fields?: RequestFields, info?: ModelInfo): ModelChoice;
}

/** Gives the features that an agent with these options and tools needs. */
export type LoadFeatures = (options: AgentOptions & { client: Client }, tools: PreparedTools) => Promise<Feature[]>;

/** The main agent's config. Misuse in a subagent is found now too, and each plugin may refuse the tools of the whole run. */
export async function configureRun(options: AgentOptions, loadFeatures: LoadFeatures): Promise<Config> {
  const main = await configure(options, loadFeatures);
  const configs = [main];
  for (const feature of main.features) configs.push(...((await feature.configsBelow?.(main)) ?? []));
  const toolsOfRun = configs.flatMap(({ toolInfo }) => toolInfo);
  for (const config of configs) {
    for (const [index, plugin] of (config.options.plugins ?? []).entries()) {
      try {
        await plugin.checkTools?.(toolsOfRun);
      } catch (error) {
        throw misuse(`${config.label}${pluginLabel(plugin, index)}: ${messageOf(error)}`, error);
      }
    }
  }
  return main;
}

export async function configure(options: AgentOptions, loadFeatures: LoadFeatures, label = ""): Promise<Config> {
  checkAgentOptions(options);
  const limits = resolveLimits(options.limits);
  const fallbacks = (options.fallbackModels ?? []).map((given) => {
    const { model, modelInfo, request } = typeof given === "string" ? { model: given } : given;
    return { ...chooseModel(options, model, {}, modelInfo), fields: { ...request } };
  });
  const ownModel = chooseModel(options);
  for (const choice of [ownModel, ...fallbacks]) requirePrices(checkChoice(choice, options), budgetLimit(limits));

  const final = options.output === undefined ? undefined : await finalTool(options.output);
  const compactor = (options.compactor ?? builtInCompactor()) || undefined;
  const builtIn = [final, compactor && recallTool(limits.resultChars)].filter((tool) => tool !== undefined);
  const given = allTools(options);
  let tools = await prepareTools(
    given.map(({ tool }) => tool),
    builtIn,
    (index) => given[index]?.owner,
  );
  for (const tool of options.session ? [] : tools.byName.values()) {
    if (tool.needsApproval && !options.onApproval) throw nobodyToAsk(tool.name);
    if (tool.parseAnswer && !options.onAnswer) throw nobodyToAsk(tool.name, "answer");
  }
  const client = options.client ?? (await defaultClient());
  const features = await loadFeatures({ ...options, client }, tools);
  // A feature may reorder a schema's fields, and a permission rule goes by the order in which they were written.
  const written = new Map(describeTools(tools.definitions, tools.byName).map((info) => [info.name, info.inputFields]));
  for (const feature of features) tools = (await feature.tools?.(tools, limits)) ?? tools;

  return {
    options,
    client,
    features,
    loadFeatures,
    label,
    setup: { system: systemBlocks(options), tools: tools.definitions },
    tools: tools.byName,
    finalTool: final,
    compactor,
    canRecall: compactor !== undefined,
    limits,
    hooks: [...(options.plugins ?? []).flatMap(({ hooks }) => hooks ?? []), options.hooks ?? []].flat(),
    toolInfo: Object.freeze(
      describeTools(tools.definitions, tools.byName).map((info) => {
        const inputFields = [...new Set([...(written.get(info.name) ?? []), ...info.inputFields])];
        return Object.freeze({ ...info, inputFields });
      }),
    ),
    fallbacks,
    ownModel,
    chooseModel: (model, fields, info) => {
      const choice = chooseModel(options, model, fields, info);
      // A summary's model comes without fields. If that one is refused, the run's own writes the summary.
      return fields ? checkChoice(choice, options) : choice;
    },
  };
}

async function defaultClient(): Promise<Client> {
  try {
    return new (await import("@anthropic-ai/sdk")).Anthropic();
  } catch (error) {
    throw toAgentError(error);
  }
}

export function chooseModel(
  options: AgentOptions,
  model = options.model,
  fields?: RequestFields,
  info?: ModelInfo,
): ModelChoice {
  const own = info ?? (model === options.model ? options.modelInfo : undefined);
  const facts = modelFacts(model, { models: options.modelInfo?.models, ...own });
  const { request = {} } = options;
  if (model === options.model) return { model, facts, fields: { ...request, ...fields } };
  const changed = Object.entries(fields ?? {}).filter(([key, value]) => value !== Reflect.get(request, key));
  return withInherited({ model, facts, fields: Object.fromEntries(changed) }, request);
}

export function requirePrices({ model, facts }: ModelChoice, limit: BudgetLimit | undefined): void {
  if (!limit || facts.prices) return;
  throw misuse(
    `limits.${limit} needs the prices of "${model}". Give them as modelInfo: { prices: { input, output } }.`,
  );
}

/** Pins live in the system prompt, which no compaction touches. */
export function systemBlocks({ system = [], pins = [], plugins = [] }: Partial<AgentOptions>): BetaTextBlockParam[] {
  const blocks = typeof system === "string" ? [textBlock(system)] : [...system];
  for (const { instructions = "" } of plugins) blocks.push(textBlock(instructions));
  const rules = pins.filter((pin) => pin.trim()).map((pin) => `- ${pin}`);
  if (rules.length > 0) blocks.push(textBlock(`These rules hold for the whole task:\n${rules.join("\n")}`));
  return wellFormed(blocks.filter((block) => !isBlank(block)));
}

/** The caller's tools, and then those of each plugin, with the plugin that each came from. */
export function allTools({ tools = [], plugins = [] }: AgentOptions): { tool: AnyTool; owner?: string }[] {
  const ofPlugins = plugins.flatMap((plugin, index) =>
    (plugin.tools ?? []).map((tool) => ({ tool, owner: pluginLabel(plugin, index) })),
  );
  return [...tools.map((tool) => ({ tool })), ...ofPlugins];
}

/** The run reads its options after the caller has moved on, and may have reused the object or its lists. */
export function copyOptions(options: AgentOptions): AgentOptions {
  if (!isObject(options)) return options;
  const copy = (key: string, value: unknown): unknown =>
    Array.isArray(value) && key !== "context" ? [...value] : value;
  return Object.fromEntries(Object.entries(options).map(([key, value]) => [key, copy(key, value)])) as never;
}

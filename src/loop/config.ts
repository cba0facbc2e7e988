import type { BetaTextBlockParam } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { compactor as builtInCompactor, type Compactor } from "../compactor/compactor.js";
import { recallTool } from "../compactor/recall.js";
import { resolveLimits, type Limits } from "../guards/limits.js";
import type { Setup } from "../log/entries.js";
import { messageOf, misuse } from "../log/errors.js";
import type { Log } from "../log/log.js";
import { isBlank, textBlock } from "../log/messages.js";
import { wellFormed } from "../log/text.js";
import { defaultClient, type Client } from "../model/call.js";
import { toAgentError } from "../model/faults.js";
import { modelFacts } from "../model/facts.js";
import type { ModelChoice, RequestFields } from "../model/request.js";
import { finalTool } from "../tools/output.js";
import { openToolbox, type ReadyTool } from "../tools/toolbox.js";
import { checkAgentOptions } from "./check-options.js";
import type { AgentOptions, Hooks } from "./options.js";
import { childOptions } from "./subagent.js";

/** The options, checked and with their defaults. */
export interface Config {
  options: AgentOptions;
  client: Client;
  setup: Setup;
  tools: Map<string, ReadyTool>;
  finalTool: ReadyTool | undefined;
  compactor: Compactor | undefined;
  limits: Limits;
  hooks: Hooks[];
}

export async function configure(options: AgentOptions, log: Log): Promise<Config> {
  checkAgentOptions(options);
  const limits = resolveLimits(options.limits);
  if (limits.usd < Infinity) requirePrices(chooseModel(options));

  const final = options.output === undefined ? undefined : await finalTool(options.output);
  const compactor = (options.compactor ?? builtInCompactor()) || undefined;
  const builtIn = [final, compactor && recallTool(log, limits.resultChars)].filter((tool) => tool !== undefined);
  const { definitions, byName } = await openToolbox(options.tools ?? [], builtIn);
  const needsApproval = [...byName.values()].find((tool) => tool.needsApproval);
  if (needsApproval && !options.onApproval && !options.session) throw nobodyToAsk(needsApproval.name);

  return {
    options,
    client: options.client ?? (await defaultClient().catch((error: unknown) => Promise.reject(toAgentError(error)))),
    setup: { system: systemBlocks(options), tools: definitions },
    tools: byName,
    finalTool: final,
    compactor,
    limits,
    hooks: [options.hooks ?? []].flat(),
  };
}

/** Finds misuse in any subagent before the first request. */
export async function checkSubagents(parent: Config, log: Log, above: object[] = [], hasBudget = false): Promise<void> {
  hasBudget ||= parent.limits.usd < Infinity;
  for (const tool of parent.tools.values()) {
    if (!tool.subagent || above.includes(tool.subagent)) continue;
    try {
      const child = await configure(childOptions(parent, tool), log);
      if (hasBudget) requirePrices(chooseModel(child.options));
      if (child.limits.depth > 0) await checkSubagents(child, log, [...above, tool.subagent], hasBudget);
    } catch (error) {
      throw misuse(`Subagent "${tool.name}": ${messageOf(error)}`, error);
    }
  }
}

export function chooseModel(options: AgentOptions, model = options.model, fields?: RequestFields): ModelChoice {
  const facts = modelFacts(model, model === options.model ? options.modelInfo : undefined);
  return { model, facts, fields: { ...options.request, ...fields } };
}

export function requirePrices({ model, facts }: ModelChoice): void {
  if (facts.prices) return;
  throw misuse(`limits.usd needs the prices of "${model}". Give them as modelInfo: { prices: { input, output } }.`);
}

export function nobodyToAsk(toolName: string): Error {
  return misuse(
    `Tool "${toolName}" needs approval, but there is nobody to ask. Pass \`onApproval\` to decide on the spot, or a \`session\` to pause.`,
  );
}

/** Pins live in the system prompt, which no compaction touches. */
export function systemBlocks({ system = [], pins = [] }: Pick<AgentOptions, "system" | "pins">): BetaTextBlockParam[] {
  const blocks = typeof system === "string" ? [textBlock(system)] : [...system];
  const rules = pins.filter((pin) => pin.trim()).map((pin) => `- ${pin}`);
  if (rules.length > 0) blocks.push(textBlock(`These rules hold for the whole task:\n${rules.join("\n")}`));
  return wellFormed(blocks.filter((block) => !isBlank(block)));
}

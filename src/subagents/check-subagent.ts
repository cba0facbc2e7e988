// Finds misuse in a subagent, and in those below it, before the run's first request.
import { budgetLimit, type BudgetLimit } from "../guards/fuses.js";
import type { Log } from "../log/log.js";
import { agentSetup, configure, requirePrices, type Config } from "../options/config.js";
import type { AgentSetup } from "../tools/host.js";
import type { PreparedTool } from "../tools/prepare.js";
import { messageOf, misuse } from "../util/errors.js";
import { childOptions, SUBAGENT_RUN, subagentOptionsOf } from "./subagent.js";

/** A deeper limit makes no new misuse likely, and would only have the same subagents checked again. */
const MAX_CHECKED_DEPTH = 4;

/** `limit` is the nearest limit on money above it. `checked` notes what this run has looked at already. */
export async function checkSubagent(
  parent: Config,
  tool: PreparedTool,
  log: Log,
  limit: BudgetLimit | undefined,
  checked: Map<object, Set<string>>,
): Promise<AgentSetup[]> {
  const own = subagentOptionsOf(tool);
  if (!own) return [];
  const madeWith: unknown = Reflect.get(tool, SUBAGENT_RUN);
  if (madeWith && madeWith !== tool.given?.run)
    throw misuse(
      `Subagent "${tool.name}": its \`run\` was replaced, but the loop runs a subagent itself. Use beforeTool and afterTool to wrap it.`,
    );
  // Subagents may have each other among their tools, so each is checked once for each thing that it can inherit.
  const inherited = JSON.stringify([
    parent.options.model,
    parent.options.modelInfo,
    parent.options.fallbackModels,
    limit,
    Math.min(parent.limits.depth, MAX_CHECKED_DEPTH),
  ]);
  const earlier = checked.get(own) ?? new Set();
  if (earlier.has(inherited)) return [];
  checked.set(own, earlier.add(inherited));
  try {
    const child = await configure(childOptions(parent, tool), log);
    for (const choice of [child.ownModel, ...child.fallbacks]) requirePrices(choice, limit);
    const setups = [agentSetup(child.options, child.toolInfo, `Subagent "${tool.name}": `)];
    for (const below of child.limits.depth === 0 ? [] : child.tools.values())
      setups.push(...(await checkSubagent(child, below, log, budgetLimit(child.limits) ?? limit, checked)));
    return setups;
  } catch (error) {
    throw misuse(`Subagent "${tool.name}": ${messageOf(error)}`, error);
  }
}

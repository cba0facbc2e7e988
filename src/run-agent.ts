// `runAgent`: the kernel, put together with the features. Each of those is loaded by the first run that needs it.
import type { ResolvedOpenTelemetryOptions } from "@anthropic-ai/sdk";
import { PromptCache } from "./features/cache.js";
import type { Feature } from "./loop/agent.js";
import { startRun, type AgentRun } from "./loop/run.js";
import { blocksOf } from "./messages/messages.js";
import { isCallByCode } from "./messages/server-work.js";
import { isDeferred } from "./messages/tool-references.js";
import type { LoadFeatures } from "./options/config.js";
import type { AgentOptions } from "./options/options.js";
import type { InferOutput, OutputOption } from "./tools/output.js";
import { subagentOptionsOf } from "./tools/subagent.js";

/**
 * Starts an agent at once. A fuse resolves the run with its reason; misuse or a failure rejects with `AgentError`.
 *
 * @example
 * ```ts
 * const result = await runAgent({ model: "claude-sonnet-5-6", tools: [stock], prompt: "Can we ship 10 bolts?" });
 * if (result.status === "done") console.log(result.text);
 * ```
 */
export function runAgent<Context = undefined, Output extends OutputOption | undefined = undefined>(
  options: AgentOptions<Context, Output>,
): AgentRun<InferOutput<Output>> {
  return startRun(options as AgentOptions, loadFeatures) as AgentRun<InferOutput<Output>>;
}

// The Anthropic SDK looks here too. An import of the API would miss a provider that an older copy of it registered.
const OPEN_TELEMETRY = Symbol.for("opentelemetry.js.api.1");

/** Only the conversation shows whether it has a container, so this puts the real feature in its own place once it does. */
const CONTAINER_ON_DEMAND: Feature = {
  async prepare(agent, fields) {
    const { conversation, config } = agent;
    const lastReply = conversation.messages.findLast(({ role }) => role === "assistant");
    if (!conversation.container && !(lastReply && blocksOf(lastReply).some(isCallByCode))) return;
    const feature = (await import("./features/container.js")).container();
    config.features[config.features.indexOf(CONTAINER_ON_DEMAND)] = feature;
    await feature.prepare?.(agent, fields);
  },
};

export const loadFeatures: LoadFeatures = async (options, { definitions, byName }) => {
  const tools = [...byName.values()];
  const settings = (options.client as { openTelemetry?: ResolvedOpenTelemetryOptions }).openTelemetry;
  const provider = settings?.tracerProvider ?? Reflect.get(globalThis, OPEN_TELEMETRY)?.trace;
  const features = [CONTAINER_ON_DEMAND];
  if (tools.some(({ deferred }) => deferred) || definitions.some(isDeferred))
    features.push((await import("./features/deferred.js")).DEFERRED);
  if (definitions.some((tool) => "strict" in tool && tool.strict)) {
    const { withStrictSchemas } = await import("./features/strict.js");
    features.push({ tools: async (all) => ({ ...all, definitions: await withStrictSchemas(all.definitions) }) });
  }
  if (tools.some(subagentOptionsOf)) features.push((await import("./features/subagents.js")).SUBAGENTS);
  if (options.threads) features.push(new (await import("./features/threads.js")).Threads());
  // After threads, whose beta a keep-alive has to name too.
  features.push(new PromptCache());
  if (provider) features.push(new (await import("./features/telemetry.js")).Spans(options, provider, settings));
  return features;
};

import { checkLimit, resolveLimits } from "../guards/limits.js";
import { misuse, refuseUnknownKeys } from "../log/errors.js";
import { isObject } from "../log/text.js";
import type { RequestFields } from "../model/request.js";
import type { OutputOption } from "../tools/output.js";
import { FLAGS, SUBAGENT, type AnyTool, type Tool, type ToolFlags } from "../tools/tool.js";
import type { ReadyTool } from "../tools/toolbox.js";
import type { Config } from "./config.js";
import type { AgentOptions, Hooks } from "./options.js";

const OWN = [
  "model",
  "system",
  "tools",
  "output",
  "pins",
  "limits",
  "compactor",
  "hooks",
  "modelInfo",
  "request",
] as const;

export interface SubagentOptions<Context = unknown, Output extends OutputOption | undefined = OutputOption | undefined>
  extends Partial<Pick<AgentOptions<Context, Output>, (typeof OWN)[number]>>, ToolFlags<{ prompt: string }, Context> {
  name: string;
  /** They tell the type of `context`, since a subagent has none of its own. */
  tools?: readonly AnyTool<Context>[];
  /** Tells the parent's model when to delegate. */
  description: string;
  /** How many calls of one reply run at once, if the subagent is `readOnly` or `parallel`. Default 4. */
  concurrency?: number;
}

const INPUT = {
  type: "object",
  properties: {
    prompt: {
      type: "string",
      pattern: "\\S",
      description: "The whole task, with all that is needed to do it: the subagent sees nothing of this conversation.",
    },
  },
  required: ["prompt"],
};

/** A tool that hands a task to an agent with a context of its own. */
export function subagent<Context = unknown, Output extends OutputOption | undefined = undefined>(
  options: SubagentOptions<Context, Output>,
): Tool<{ prompt: string }, Context> {
  if (!isObject(options as unknown)) throw misuse("subagent takes an object: { name, description, system, tools }.");
  const label = `Subagent "${options.name}"`;
  refuseUnknownKeys(label, options, ["name", "description", "concurrency", ...OWN, ...FLAGS]);
  checkLimit(`${label}: concurrency`, options.concurrency, 1);
  return {
    ...pick(options, FLAGS),
    name: options.name,
    description: options.description,
    input: INPUT,
    run: () => Promise.reject(misuse(`${label} runs only as a tool of runAgent.`)),
    [SUBAGENT]: options,
  } as Tool<{ prompt: string }, Context>;
}

/** The child's own options, over what it inherits. It gets the parent's rules, and none of its abilities. */
export function childOptions(parent: Config, tool: ReadyTool): AgentOptions {
  const own = tool.subagent as SubagentOptions;
  const { model, modelInfo, context, compactor, onApproval, session, threads, pins = [], request } = parent.options;
  const defaults = { ...parent.limits, turns: resolveLimits().turns, usd: Infinity, runMs: tool.timeoutMs ?? Infinity };
  const limits = resolveLimits(own.limits, defaults);
  return {
    client: parent.client,
    context,
    onApproval,
    session,
    threads,
    ...pick(own, OWN),
    model: own.model ?? model,
    modelInfo: own.modelInfo ?? ((own.model ?? model) === model ? modelInfo : undefined),
    compactor: own.compactor ?? compactor,
    pins: [...new Set(pins.concat(own.pins ?? []))],
    // The parent's guards go last, so that they see the input that will run.
    hooks: [own.hooks ?? [], parent.hooks.map(toolHooksOf)].flat(),
    limits: { ...limits, depth: Math.min(limits.depth, Math.max(0, parent.limits.depth - 1)) },
    request: { ...aboutAccount(request), ...own.request },
  };
}

function pick<T extends object, K extends keyof T>(from: T, keys: readonly K[]): Pick<T, K> {
  return Object.fromEntries(keys.flatMap((key) => (from[key] === undefined ? [] : [[key, from[key]]]))) as Pick<T, K>;
}

const toolHooksOf = (hooks: Hooks): Hooks => ({
  beforeTool: hooks.beforeTool?.bind(hooks),
  afterTool: hooks.afterTool?.bind(hooks),
});

/** Fields such as `inference_geo` must hold for every request. These others belong to one model or task. */
function aboutAccount(request: RequestFields = {}): RequestFields {
  const { max_tokens, thinking, output_config, output_format, tool_choice, stop_sequences, ...rest } = request;
  const { speed, fallbacks, container, mcp_servers, context_management, ...account } = rest;
  return account;
}

// `subagent()`: a tool whose calls are performed by another agent.
import type { AgentOptions } from "../options/options.js";
import { checkLimit, checkOptions, misuse } from "../util/errors.js";
import type { Hooks } from "./hooks.js";
import type { OutputOption } from "./output.js";
import { NON_BLANK, withNonBlank } from "./schema.js";
import { FLAGS, type AnyTool, type Tool, type ToolFlags } from "./tool.js";

/** The options of `runAgent` that a subagent may set for itself. */
export const OWN_OPTIONS = [
  "model",
  "system",
  "tools",
  "output",
  "pins",
  "limits",
  "compactor",
  "hooks",
  "plugins",
  "fallbackModels",
  "modelInfo",
  "request",
] as const;

export interface SubagentOptions<Context = unknown, Output extends OutputOption | undefined = OutputOption | undefined>
  extends
    Partial<Pick<AgentOptions<Context, Output>, (typeof OWN_OPTIONS)[number]>>,
    ToolFlags<{ prompt: string }, Context> {
  name: string;
  /** The subagent's tools. The type of `context` is inferred from them. */
  tools?: readonly AnyTool<Context>[];
  /** Tells the parent's model when to delegate. */
  description: string;
  /** How many calls of one reply run at once, if the subagent is `readOnly` or `parallel`. Default 4. */
  concurrency?: number;
}

/** The key under which a subagent's tool keeps its options. It survives a copy of the tool, and of this package. */
export const SUBAGENT = Symbol.for("fuseloop.subagent");

/** The `run` that the tool was made with, by which a wrapper is noticed. */
export const SUBAGENT_RUN = Symbol.for("fuseloop.subagent.run");

export const subagentOptionsOf = (tool: object): SubagentOptions | undefined => Reflect.get(tool, SUBAGENT);

export function pick<T extends object, K extends keyof T>(from: T, keys: readonly K[]): Pick<T, K> {
  return Object.fromEntries(keys.flatMap((key) => (from[key] === undefined ? [] : [[key, from[key]]]))) as Pick<T, K>;
}

const INPUT = withNonBlank({
  type: "object",
  properties: {
    prompt: {
      ...NON_BLANK,
      description: "The whole task, with all that is needed to do it: the subagent sees nothing of this conversation.",
    },
  },
  required: ["prompt"],
});

/**
 * A tool that hands a task to an agent with a context of its own.
 *
 * @example
 * ```ts
 * const researcher = subagent({
 *   name: "researcher",
 *   description: "Call to have a question researched.",
 *   tools: [search],
 *   readOnly: true,
 * });
 * await runAgent({ model: "claude-sonnet-5-6", tools: [researcher], prompt: "Compare the three offers." });
 * ```
 */
export function subagent<Context = unknown, Output extends OutputOption | undefined = undefined>(
  options: SubagentOptions<Context, Output>,
): Tool<{ prompt: string }, Context> {
  const label = options?.name ? `Subagent "${options.name}"` : "subagent";
  checkOptions(label, options, ["name", "description", "concurrency", ...OWN_OPTIONS, ...FLAGS]);
  checkLimit(`${label}: concurrency`, options.concurrency, 1);
  const run = (): Promise<never> => Promise.reject(misuse(`${label} runs only as a tool of runAgent.`));
  return {
    ...pick(options, FLAGS),
    name: options.name,
    description: options.description,
    input: INPUT,
    run,
    [SUBAGENT_RUN]: run,
    [SUBAGENT]: options,
  } as Tool<{ prompt: string }, Context>;
}

/** What a plugin of ours tells every subagent below the agent that has it. */
export interface Briefing {
  /** A subagent that has a briefing of its own on this topic does not get this one. */
  topic: string;
  instructions?: string;
  hooks: Pick<Hooks, "beforeTurn" | "beforeCompact">;
}

/** The key survives a copy of the hooks, and of this package. */
const BRIEFING = Symbol.for("fuseloop.briefing");

/** A briefing travels with a plugin's hooks, as its guards do. */
export const withBriefing = (hooks: Hooks, briefing: Briefing): Hooks => ({ ...hooks, [BRIEFING]: briefing }) as Hooks;

export const briefingsOf = (hooks: readonly Hooks[]): Briefing[] =>
  hooks.flatMap((one): Briefing | [] => Reflect.get(one, BRIEFING) ?? []);

// The hooks, and the one runner of them all.
import { runUserCode, withTimeout } from "../guards/stop.js";
import { NEVER_RAN } from "../log/calls.js";
import type { ApprovalDecided, CompactionTrigger, ToolOutcome } from "../log/entries.js";
import type { Agent } from "../loop/agent.js";
import type { Block, Message, ResultContent } from "../messages/messages.js";
import type { ModelInfo } from "../model/facts.js";
import type { RequestFields } from "../model/request.js";
import type { Prompt } from "../options/options.js";
import { misuse, refuseUnknownKeys, type AgentError } from "../util/errors.js";
import { abortable } from "../util/signals.js";
import { isObject } from "../util/text.js";
import type { RunResult } from "../util/work.js";
import type { AnsweredTool, RunContext, SdkTool, Tool } from "./tool.js";

/** A hook may be async, and may return nothing. */
export type HookResult<T> = T | void | Promise<T | void>;

/** What `beforeTool` is given. `afterTool` is given this and the result. */
export interface CallContext<Context = unknown> extends RunContext<Context> {
  name: string;
  input: unknown;
  callId: string;
}

export interface Hooks<Context = unknown, Output = unknown> {
  /** Sees a prompt, a notification or steering before anything is stored. A denied prompt ends the run `refused`. */
  beforePrompt?: (
    prompt: RunContext<Context> & { content: Block[]; source: "prompt" | "steer" | "notification" },
  ) => HookResult<{ content?: Prompt; deny?: string }>;
  /** May choose this turn's model and request fields, limit its tools, and add a notice. Turns count from 1. */
  beforeTurn?: (turn: RunContext<Context> & { turn: number; messages: readonly Message[] }) => HookResult<{
    model?: string;
    modelInfo?: ModelInfo;
    request?: RequestFields;
    activeTools?: readonly string[];
    notice?: string;
  }>;
  /** Sees a whole reply before any of it is streamed, started or stored. A denied reply ends the run `refused`. */
  afterReply?: (
    reply: RunContext<Context> & { text: string; calls: { callId: string; name: string; input: unknown }[] },
  ) => HookResult<{ text?: string; deny?: string }>;
  /** A guard. It gets validated input; what it puts in its place is validated again. If it throws, it denies. */
  beforeTool?: (call: CallContext<Context>) => HookResult<{ deny?: string; ask?: boolean | string; input?: unknown }>;
  /** Gets every outcome, unclipped, before it is logged. If it throws, the content is withheld. */
  afterTool?: (
    call: CallContext<Context> & {
      content: ResultContent;
      outcome: ToolOutcome;
      error?: unknown;
      /** The decision, if the call needed one. */
      approval?: Pick<ApprovalDecided, "allowed" | "by" | "reason" | "remember">;
    },
  ) => HookResult<{ content?: ResultContent }>;
  /** Sees the history before it is shortened. May add to the summary's instructions, or `carry` text verbatim. */
  beforeCompact?: (
    compaction: RunContext<Context> & { trigger: CompactionTrigger; messages: readonly Message[] },
  ) => HookResult<{ instructions?: string; carry?: string }>;
  /** May send the model back to work, with a reason. */
  beforeStop?: (stop: RunContext<Context> & { text: string; output: Output }) => HookResult<{ continue?: string }>;
  /** Runs once the run is over, however it ended. If it throws, the result gets a warning. */
  afterRun?: (run: RunContext<Context> & { result: RunResult<Output> | AgentError["result"] }) => unknown;
}

/** Every hook, and the keys of the object that it may return. Undefined for one whose return value is ignored. */
export const HOOK_RESULT_KEYS: Record<keyof Hooks, readonly string[] | undefined> = {
  beforePrompt: ["content", "deny"],
  beforeTurn: ["model", "modelInfo", "request", "activeTools", "notice"],
  afterReply: ["text", "deny"],
  beforeTool: ["deny", "ask", "input"],
  afterTool: ["content"],
  beforeCompact: ["instructions", "carry"],
  beforeStop: ["continue"],
  afterRun: undefined,
};

/**
 * Whether the argument of a tool hook is a call of this tool, going by its name. If so, its `input` has the tool's type.
 * In `afterTool` it is false for a call that never started.
 *
 * @example
 * ```ts
 * const hooks: Hooks = {
 *   beforeTool(call) {
 *     if (isCallOf(deploy, call) && call.input.target === "live") return { deny: "Deploy to staging." };
 *   },
 * };
 * ```
 */
export function isCallOf<Input, Call extends { name: string; input: unknown; outcome?: ToolOutcome }>(
  tool: Tool<Input, never> | AnsweredTool<Input, never> | SdkTool<Input>,
  call: Call,
): call is Call & { input: Input } {
  // A name in place of the tool would match nothing, and so switch a guard off.
  if (!isObject(tool as unknown) || typeof call?.name !== "string" || !("input" in call))
    throw misuse("isCallOf takes a tool, and then the argument of a hook.");
  return call.name === tool.name && !(call.outcome && NEVER_RAN.includes(call.outcome));
}

type Hook<Name extends keyof Hooks> = NonNullable<Hooks[Name]>;
export type HookArgument<Name extends keyof Hooks> = Omit<Parameters<Hook<Name>>[0], keyof RunContext>;
export type HookReturn<Name extends keyof Hooks> = Exclude<Awaited<ReturnType<Hook<Name>>>, void> | undefined;

/** A hook that is given a scope runs under its signal, and may have a time limit of its own. */
export interface HookScope {
  signal: AbortSignal;
  timeoutMs?: number;
  /** With `timeoutMs`: gets what a hook throws, and the next one runs all the same. */
  onError?(error: unknown): void;
  /** Runs only this many of the hooks. */
  onlyFirst?: number;
}

export class HookRunner {
  constructor(private readonly agent: Agent) {}

  has(name: keyof Hooks): boolean {
    return this.agent.config.hooks.some((hooks) => hooks[name]);
  }

  /**
   * Calls each hook of this name in order, and yields what it returned. `argument` is asked anew for each, so a hook
   * sees what the earlier ones changed. Without a `scope`, a hook that throws fails the run. With one, the error is the
   * caller's to handle.
   */
  async *run<Name extends keyof Hooks>(
    name: Name,
    argument: () => HookArgument<Name>,
    scope?: HookScope,
  ): AsyncGenerator<HookReturn<Name>> {
    const { agent } = this;
    for (const hooks of agent.config.hooks.filter((set) => set[name]).slice(0, scope?.onlyFirst)) {
      // `messages` is a getter that copies the history. Assigning onto the argument, unlike a spread, leaves it unread.
      const call = ({ signal }: { signal: AbortSignal }): unknown =>
        Reflect.apply(hooks[name]!, hooks, [Object.assign(argument(), agent.runContext(signal))]);
      let returned: unknown;
      if (!scope) returned = await runUserCode(name, agent.signal, () => call(agent));
      else if (scope.timeoutMs) returned = await withTimeout(scope.signal, scope.timeoutMs, call).catch(scope.onError);
      else returned = await abortable(scope.signal, () => call(scope));
      const keys = HOOK_RESULT_KEYS[name];
      if (keys && isObject(returned)) refuseUnknownKeys(`The answer of ${name}`, returned, keys);
      yield returned as HookReturn<Name>;
    }
  }
}

/** The reason, if what a hook returned is a denial. A hook that may deny fails closed: `false` and a bare string deny too. */
export function denialIn(verdict: unknown, defaultReason: string): string | undefined {
  const objection = isObject(verdict) ? verdict.deny : typeof verdict === "string" ? verdict : verdict === false;
  if (!objection && objection !== "") return undefined;
  return (typeof objection === "string" && objection.toWellFormed()) || defaultReason;
}

// The one runner of all hooks.
import { runUserCode, withTimeout } from "../guards/stop.js";
import type { HookSet } from "../options/config.js";
import { HOOK_RESULT_KEYS, type Hooks } from "../options/options.js";
import type { HookArgument, HookReturn, HookRunner, HookScope } from "../tools/hooks.js";
import type { ToolHost } from "../tools/host.js";
import { refuseUnknownKeys } from "../util/errors.js";
import { abortable } from "../util/signals.js";
import { isObject } from "../util/text.js";

export class AgentHooks implements HookRunner<Hooks> {
  readonly #sets: readonly HookSet[];
  readonly #agent: Pick<ToolHost, "signal" | "runContext">;

  constructor(sets: readonly HookSet[], agent: Pick<ToolHost, "signal" | "runContext">) {
    this.#sets = sets;
    this.#agent = agent;
  }

  has(name: keyof Hooks): boolean {
    return this.#sets.some(({ hooks }) => hooks[name]);
  }

  async *run<Name extends keyof Hooks>(
    name: Name,
    argument: () => HookArgument<Hooks[Name]>,
    scope?: HookScope,
  ): AsyncGenerator<HookReturn<Hooks[Name]>> {
    const agent = this.#agent;
    const all = this.#sets.filter(({ hooks }) => hooks[name]);
    const first = scope?.pluginsAmongFirst;
    for (const { hooks } of first === undefined ? all : all.slice(0, first).filter(({ isPlugin }) => isPlugin)) {
      const hook = hooks[name]!;
      // `messages` is a getter that copies the history. Assigning onto the argument, unlike a spread, leaves it unread.
      const call = ({ signal }: { signal: AbortSignal }): unknown =>
        Reflect.apply(hook, hooks, [Object.assign(argument(), agent.runContext(signal))]);
      let returned: unknown;
      if (!scope) returned = await runUserCode(name, agent.signal, () => call(agent));
      else if (scope.timeoutMs) returned = await withTimeout(scope.signal, scope.timeoutMs, call).catch(scope.onError);
      else returned = await abortable(scope.signal, () => call(scope));
      const keys = HOOK_RESULT_KEYS[name];
      if (keys && isObject(returned)) refuseUnknownKeys(`The answer of ${name}`, returned, keys);
      yield returned as HookReturn<Hooks[Name]>;
    }
  }
}

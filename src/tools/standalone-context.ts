// Stands in for a run around tools that are called outside the loop: over MCP, or by the Agent SDK.
import { MAIN_AGENT } from "../log/entries.js";
import { StateWrites } from "../log/state.js";
import { describeTools, type PreparedTool } from "./prepare.js";
import type { ToolContext, ToolInfo } from "./tool.js";

type CallParts = Pick<ToolContext, "callId" | "signal" | "warn" | "progress">;

/** With no log, its state lasts as long as it does. */
export class StandaloneRun {
  readonly #state = new StateWrites({ state: new Map() });
  readonly #shared: { context: unknown; runId: string; runSignal: AbortSignal; tools: readonly ToolInfo[] };

  constructor(context: unknown, tools: ReadonlyMap<string, PreparedTool>, runSignal: AbortSignal) {
    const definitions = [...tools.values()].map(({ definition }) => definition);
    this.#shared = { context, runId: crypto.randomUUID(), runSignal, tools: describeTools(definitions, tools) };
  }

  contextOf(call: CallParts): ToolContext {
    const state = this.#state;
    return {
      ...this.#shared,
      ...call,
      agent: MAIN_AGENT,
      // As in the loop, what a cut-off call goes on to write is not kept.
      state: { get: (key) => state.get(key), set: (key, value) => void (call.signal.aborted || state.set(key, value)) },
      notify(text) {
        call.warn("notifications_dropped", `Only runAgent can notify the model, so it was not told: ${text}`);
        return false;
      },
    };
  }

  /** Gives the state, and takes no more writes. */
  end(): Record<string, unknown> {
    this.#state.close();
    return this.#state.take() ?? {};
  }
}

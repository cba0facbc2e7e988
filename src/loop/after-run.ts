// The `afterRun` hook, which hears of every ending and every failure.
import { sanitizeError } from "../guards/sanitize.js";
import { GracePeriod } from "../guards/stop.js";
import { AgentError } from "../util/errors.js";
import type { RunResult } from "../util/work.js";
import type { Agent } from "./agent.js";

const GRACE_MS = 1000;

/** Runs `work`, and then `afterRun` on its result or its failure. A stored result is no new ending, so it is left out. */
export async function withAfterRun(agent: Agent, work: () => Promise<RunResult<unknown>>): Promise<RunResult<unknown>> {
  if (!agent.hooks.has("afterRun")) return work();
  async function runHooks(result: RunResult<unknown> | AgentError["result"]): Promise<void> {
    // The agent's own signal has fired by now. After a stop, the hooks get only a moment.
    const grace = new GracePeriod(agent.run.stopped.signal, GRACE_MS);
    const known = agent.warnings.unlogged.length;
    const onError = (error: unknown): void =>
      agent.warn("after_run_failed", `afterRun failed: ${sanitizeError(error)}`);
    await grace.run(async (signal) => {
      const scope = { signal, timeoutMs: agent.config.limits.toolMs, onError };
      for await (const _ of agent.hooks.run("afterRun", () => ({ result }), scope));
    });
    result.warnings.push(...agent.warnings.unlogged.slice(known));
  }
  const result = await work().catch(async (error: unknown) => {
    if (error instanceof AgentError) await runHooks(error.result);
    throw error;
  });
  if (!result.fromLog) await runHooks(result);
  return result;
}

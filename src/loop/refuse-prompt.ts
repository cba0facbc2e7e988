// Ends a run whose prompt `beforePrompt` has denied.
import type { RunResult } from "../util/work.js";
import type { Agent } from "./agent.js";
import { warnOfUntakenDecisions } from "./answers.js";
import { workOf } from "./end.js";

/** The prompt is in no log. Nothing else is written either, unless the hook has left state to be stored. */
export async function refusePrompt(agent: Agent, reason: string): Promise<RunResult<unknown>> {
  agent.inbox.close();
  agent.releaseSignal();
  if (agent.inbox.hasSteering)
    agent.warn("steering_dropped", "The prompt was denied, so the steering that followed it was dropped too.");
  warnOfUntakenDecisions(agent, "The prompt was denied");
  if (agent.inbox.hasNotifications)
    agent.warn("notifications_dropped", "The prompt was denied, so no notification reached the model.");
  const ending = { status: "refused", reason, text: "", ...agent.budget.totals } as const;
  const warnings = agent.warnings.unlogged;
  if (agent.run.state.hasWrites) {
    const started = agent.record({ type: "run_started", model: agent.config.options.model, promptDenied: true });
    await Promise.all([started, agent.record({ type: "run_ended", ...ending, promptDenied: true })]);
  }
  const work = workOf(agent);
  const given = agent.config.options.messages ?? [];
  return { ...work, ...ending, warnings, messages: work.messages.length > 0 ? work.messages : [...given] };
}

import { sanitizeError } from "../guards/sanitize.js";
import type { AgentError } from "../log/errors.js";
import type { Ending, Failure, RunResult, Work } from "../log/result.js";
import { RUN_STOPPED } from "../tools/host.js";
import type { Agent } from "./agent.js";

export async function end(agent: Agent, ending: Ending): Promise<RunResult<unknown>> {
  const work = await close(agent, ending);
  return ending.status === "done" ? { ...ending, output: agent.output, ...work } : { ...ending, ...work };
}

/** Returns the error with the work so far. */
export async function fail(agent: Agent, error: AgentError): Promise<AgentError> {
  const work = await close(agent, { status: "failed", reason: sanitizeError(error) });
  error.result = { status: "failed", reason: error.message, ...work };
  return error;
}

/** Answers whatever is still open, so that the conversation can go on, and logs the ending. */
async function close(agent: Agent, ending: Ending | Failure): Promise<Work> {
  const { conversation } = agent;
  agent.inbox.open = false;
  agent.stop({ status: "aborted", reason: "The run has ended." });
  await agent.dispatcher.decline(conversation.openCalls, RUN_STOPPED);
  await agent.takeSteering();

  await agent.abandonServerCalls();
  const isMidReply = conversation.messages.at(-1)?.role === "assistant";
  if (ending.status !== "done" && isMidReply) await agent.tell("The run stopped here. Go on with the task.");

  const totals = { ...agent.totals, durationMs: Math.round(performance.now() - agent.startedAt) };
  await agent.record({ type: "run_ended", ...ending, text: conversation.text, ...totals });
  return { text: conversation.text, ...totals, messages: [...conversation.messages] };
}

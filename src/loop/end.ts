import { sanitizeError } from "../guards/sanitize.js";
import { resultBlock } from "../log/admit.js";
import type { Conversation } from "../log/conversation.js";
import type { AgentError } from "../log/errors.js";
import { message, withoutThinking, type Message } from "../log/messages.js";
import type { Ending, Failure, RunResult, Work } from "../log/result.js";
import { openServerCalls, withoutServerCalls } from "../log/server-calls.js";
import { RUN_STOPPED } from "../tools/host.js";
import type { Agent } from "./agent.js";

export async function end(agent: Agent, ending: Ending): Promise<RunResult<unknown>> {
  const work = await close(agent, ending, ending.status === "paused");
  return ending.status === "done" ? { ...ending, output: agent.answer?.output, ...work } : { ...ending, ...work };
}

/** Returns the error with the work so far. */
export async function fail(agent: Agent, error: AgentError): Promise<AgentError> {
  // If the store is what failed, the log stays as a crash would have left it.
  const failure = { status: "failed", reason: sanitizeError(error) } as const;
  const work = await close(agent, failure, failsWholeRun(error)).catch(() => workOf(agent));
  error.result = { status: "failed", reason: error.message, ...work };
  return error;
}

/** A fault in the user's code or the store is the host's to see. What the API did to a subagent goes to its parent. */
export const failsWholeRun = ({ code }: AgentError): boolean =>
  ["misuse", "hook", "busy", "store", "corrupt"].includes(code);

/** However a run ends, a session keeps the calls that a person was asked about. A subagent that ends alone does not. */
function keepsCallsOpen({ config, shared, path, parent }: Agent, endsWholeRun: boolean): boolean {
  if (!config.options.session || (parent && !endsWholeRun && !parent.signal.aborted)) return false;
  return shared.log.family(path).some(([, { openCalls }]) => openCalls.some((call) => call.asked && !call.started));
}

/** Answers whatever is still open, so that the conversation can go on, and logs the ending. */
async function close(agent: Agent, ending: Ending | Failure, endsWholeRun: boolean): Promise<Work> {
  const { conversation } = agent;
  agent.inbox.open = false;
  agent.stop({ status: "aborted", reason: "The run has ended." });
  const staysOpen = keepsCallsOpen(agent, endsWholeRun);
  if (!staysOpen) await agent.dispatcher.decline(conversation.openCalls, RUN_STOPPED);
  await agent.takeSteering();
  if (!staysOpen) await agent.abandonServerCalls();

  const wasCutShort = ending.status !== "done" && !staysOpen && !conversation.isDone;
  if (wasCutShort && conversation.messages.at(-1)?.role === "assistant")
    await agent.tell("The run stopped here. Go on with the task.");

  const { messages, ...summary } = workOf(agent);
  const answer = ending.status === "done" && agent.answer && { answer: agent.answer.input };
  await agent.record({ type: "run_ended", ...ending, ...summary, ...answer });
  return { ...summary, messages };
}

function workOf(agent: Agent): Work {
  const { conversation, totals, startedAt } = agent;
  const durationMs = Math.round(performance.now() - startedAt);
  return { text: conversation.text, ...totals, durationMs, messages: sendableMessages(agent, conversation) };
}

/** A pause leaves calls open in the log. The caller's copy shows them as not run, so that it can be sent. */
export function sendableMessages(
  { dispatcher }: Agent,
  { messages, exchange, openCalls, waiting }: Conversation,
): Message[] {
  if (!exchange || openCalls.length === 0) return [...messages];
  const results = exchange.calls.map((call) => {
    const { outcome, content } = call.result ?? dispatcher.unanswered(call, "the run stopped to wait for an approval.");
    return resultBlock(call.id, content, outcome !== "ok");
  });
  const unanswered = openServerCalls(messages);
  const history = unanswered.size > 0 ? withoutThinking(withoutServerCalls(messages, unanswered)) : messages;
  return [...history, message("user", [...results, ...waiting])];
}

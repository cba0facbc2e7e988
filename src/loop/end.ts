// The end of a run: gives every open call a result, so that the conversation can go on, and logs the ending.
import { sanitizeError } from "../guards/sanitize.js";
import { waitsForOutside } from "../log/calls.js";
import type { Conversation } from "../log/conversation.js";
import { message, withoutThinking, type Message } from "../messages/messages.js";
import { resultBlock } from "../messages/normalize.js";
import { markedAsRefused } from "../messages/refused.js";
import { openServerCalls, withoutServerCalls } from "../messages/server-work.js";
import { RUN_STOPPED } from "../tools/call-result.js";
import type { AgentError } from "../util/errors.js";
import type { Ending, Failure, RunResult, Work } from "../util/work.js";
import { abandonServerCalls, addNotice, takeMessages } from "./add-message.js";
import type { Agent } from "./agent.js";
import { warnOfUntakenAnswers } from "./answers.js";

/** A run that is `done` has the final tool's input: `answer` as the model sent it, and `output` as it was parsed. */
export type LoopEnding = Ending & { answer?: unknown; output?: unknown };

export async function endRun(agent: Agent, { answer, output, ...ending }: LoopEnding): Promise<RunResult<unknown>> {
  const work = await recordEnding(agent, ending, ending.status === "paused", answer);
  return ending.status === "done" ? { ...ending, output, ...work } : { ...ending, ...work };
}

/** Returns the error with the work so far. */
export async function failRun(agent: Agent, error: AgentError): Promise<AgentError> {
  // If the store is what failed, the log stays as a crash would have left it.
  const failure = { status: "failed", reason: sanitizeError(error) } as const;
  const work = await recordEnding(agent, failure, failsWholeRun(error)).catch(() => workOf(agent));
  error.result = { status: "failed", reason: error.message, ...work };
  return error;
}

/** A fault in the caller's code or the store fails every agent of the run. An API error fails only the one that met it. */
export const failsWholeRun = ({ code }: AgentError): boolean =>
  ["misuse", "hook", "busy", "store", "corrupt"].includes(code);

/** However a whole run ends, its session keeps open the calls that wait for an approval or an answer. */
function keepsCallsOpen({ config, run, path, parent }: Agent, endsWholeRun: boolean): boolean {
  if (!config.options.session || (parent && !endsWholeRun && !parent.signal.aborted)) return false;
  return run.log.agentTree(path).some(([, { openCalls }]) => openCalls.some(waitsForOutside));
}

async function recordEnding(
  agent: Agent,
  ending: Ending | Failure,
  endsWholeRun: boolean,
  answer?: unknown,
): Promise<Work> {
  const { conversation } = agent;
  agent.inbox.close();
  agent.releaseSignal();
  await agent.tasks.settled();
  const staysOpen = keepsCallsOpen(agent, endsWholeRun);
  if (!staysOpen) await agent.dispatcher.decline(conversation.openCalls, RUN_STOPPED);
  if (!staysOpen) for (const { id } of conversation.openTasks) await agent.tasks.stop(id);
  agent.compaction.warnIfStillRequested();
  warnOfUntakenAnswers(agent);
  await takeMessages(agent);
  if (!staysOpen) await abandonServerCalls(agent);

  const isTakenUpAgain = ending.status === "paused" || conversation.openCalls.length > 0;
  const wasCutShort = ending.status !== "done" && !isTakenUpAgain && !conversation.isDone;
  if (wasCutShort && conversation.messages.at(-1)?.role === "assistant")
    await addNotice(agent, "The run stopped here. Go on with the task.");

  const { messages, warnings, state, ...summary } = workOf(agent);

  const span = ending.status === "paused" && agent.spans.link;
  await agent.record({
    type: "run_ended",
    ...ending,
    ...(span && { span }),
    ...summary,
    ...(answer !== undefined && { answer }),
  });
  return { ...summary, warnings: agent.warnings.all, state: agent.run.state.snapshot, messages };
}

export function workOf(agent: Agent): Work {
  const { conversation, budget, startedAt } = agent;
  const durationMs = Math.round(performance.now() - startedAt);
  return {
    text: conversation.text,
    ...budget.totals,
    durationMs,
    warnings: agent.warnings.all,
    state: agent.run.state.snapshot,
    messages: sendableMessages(agent, conversation),
  };
}

/** A pause leaves calls open in the log. The caller's copy shows them as not run, so that it can be sent. */
export function sendableMessages(
  { dispatcher }: Agent,
  { messages, exchange, openCalls, waiting, isRefused }: Conversation,
): Message[] {
  if (isRefused) return markedAsRefused(messages);
  if (!exchange || openCalls.length === 0) return [...messages];
  const results = exchange.calls.map((call) => {
    const { outcome, content } =
      call.result ?? dispatcher.declinedResult(call, "the run stopped to wait for an approval.");
    return resultBlock(call, content, outcome !== "ok");
  });
  const unanswered = openServerCalls(messages);
  const history = unanswered.size > 0 ? withoutThinking(withoutServerCalls(messages, unanswered)) : messages;
  return [...history, message("user", [...results, ...waiting])];
}

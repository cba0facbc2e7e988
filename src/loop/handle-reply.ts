// The second half of a turn: runs the reply's calls, takes its answer, or nudges the model on.
import { toolCalledInText } from "../guards/call-markup.js";
import { checkTurns, MAX_NUDGES, windowLimitReached } from "../guards/fuses.js";
import { runUserCode } from "../guards/stop.js";
import type { Call, Exchange } from "../log/calls.js";
import { endsInServerWork, SERVER_CALL_CUT_OFF } from "../messages/server-work.js";
import { CUT_OFF, RUNAWAY } from "../model/reply.js";
import { parseAgain } from "../tools/check-call.js";
import { misuse } from "../util/errors.js";
import type { Ending } from "../util/work.js";
import { addNotice, hasTaskResults, takeMessages } from "./add-message.js";
import type { Agent } from "./agent.js";
import { checkRepeats } from "./check-repeats.js";
import type { LoopEnding } from "./end.js";
import { DENIED } from "./query-model.js";

/** The model has ended its turn, but background tasks are still at work. */
export const WAIT_FOR_TASKS = Symbol("wait for tasks");

/** `undefined` means that the run goes on with another turn. */
export type Next = Promise<LoopEnding | typeof WAIT_FOR_TASKS | undefined>;

const VISIBLE = /[^\s\p{Default_Ignorable_Code_Point}]/u;

/** The loop fills in `pending` once the tasks have settled. */
const PAUSED: Ending = { status: "paused", pending: [] };

const stuck = (reason: string): Ending => ({ status: "stuck", reason });

/** A message that arrived while the calls were open follows their results, and the model must see it first. */
const hasNewerMessage = ({ conversation }: Agent): boolean => conversation.exchange === undefined;

export async function handleReply(agent: Agent, exchange: Exchange): Next {
  const { stopReason, calls } = exchange;
  // Some gateways label every reply "end_turn".
  if ((stopReason === "tool_use" || stopReason === "end_turn") && calls.length > 0)
    return handleToolUse(agent, exchange);

  const isCutOff = CUT_OFF.includes(stopReason);
  const why = isCutOff
    ? `your reply was cut off (${stopReason}), so the arguments may be incomplete. Send the call again, in smaller parts if it is long.`
    : `your reply ended with "${stopReason}" instead of asking for tools.`;
  await agent.dispatcher.decline(calls, why);
  if (hasNewerMessage(agent)) return undefined;

  switch (stopReason) {
    case "end_turn":
    case "stop_sequence":
    case "tool_use":
      return whenNothingWaits(agent, () => takeAnswer(agent, exchange));
    case "max_tokens":
    case "server_timeout":
      return continueCutOff(agent, exchange);
    case "model_context_window_exceeded":
      return agent.compaction.noteOverflow()
        ? continueCutOff(agent, exchange)
        : windowLimitReached("The reply filled the model's window.");
    case "pause_turn":
    case "compaction":
      if (exchange.abandoned) await addNotice(agent, SERVER_CALL_CUT_OFF);
      if (agent.nudges.tryUse("serverPause")) return undefined;
      return stuck(
        `The server paused more than ${MAX_NUDGES.serverPause} times in a row. Limit its tools with max_uses.`,
      );
    case "schema_enforcement_failed":
      if (agent.nudges.tryUse("noAnswer")) return undefined;
      return stuck("The model's replies kept missing their strict schema. Simplify the schema, or turn `strict` off.");
    case RUNAWAY:
      if (!agent.nudges.tryUse("runaway"))
        return stuck("The model's replies kept repeating one piece of text. Reword the task, or try another model.");
      await addNotice(
        agent,
        "Your reply repeated the same text over and over, and was dropped. Go on with the task, and say each thing once.",
      );
      return undefined;
    case "refusal":
    case DENIED:
      return { status: "refused", reason: exchange.discarded ?? "The model refused." };
    default:
      return stuck(`The API gave the unknown stop reason "${stopReason}". A later release of fuseloop may know it.`);
  }
}

async function handleToolUse(agent: Agent, exchange: Exchange): Next {
  await agent.dispatcher.runCalls(exchange);
  agent.signal.throwIfAborted();
  if (agent.conversation.openCalls.length > 0) return PAUSED;
  agent.nudges.noteProgress();

  if (hasNewerMessage(agent)) return undefined;

  const answer = exchange.calls.find(
    (call) => agent.config.tools.get(call.name)?.final && call.result?.outcome === "ok",
  );
  if (answer) return whenNothingWaits(agent, () => finish(agent, exchange, answer));
  return agent.inbox.hasSteering ? undefined : checkRepeats(agent, exchange.calls);
}

/** The model has ended its turn. What it has not seen yet comes before its answer, and so do the tasks that it started. */
async function whenNothingWaits(agent: Agent, takeEnding: () => Next): Next {
  while (hasNewsForModel(agent)) {
    await takeMessages(agent);
    // If all of it was steering that a hook denied, the answer stands.
    if (hasNewerMessage(agent)) return undefined;
  }
  if (agent.tasks.areRunning) return WAIT_FOR_TASKS;
  return agent.conversation.openTasks.length > 0 ? PAUSED : takeEnding();
}

/** Only the user wakes a model that waits for tasks. Anything else is told in one turn, once they have all settled. */
const hasNewsForModel = (agent: Agent): boolean =>
  agent.inbox.hasSteering || (!agent.tasks.areRunning && (hasTaskResults(agent) || mustHearNotifications(agent)));

/** A late notification earns the model another turn, but one that keeps coming must not keep the run from ending. */
function mustHearNotifications({ inbox, nudges, budget, config }: Agent): boolean {
  return (
    inbox.hasNotifications &&
    !checkTurns(budget.totals, config.limits) &&
    !budget.check() &&
    nudges.tryUse("lateNotification")
  );
}

async function takeAnswer(agent: Agent, exchange: Exchange): Next {
  const flaw = whyNoAnswer(agent, exchange);
  if (!flaw) return finish(agent, exchange);
  if (!agent.nudges.tryUse("noAnswer"))
    return stuck(`The model ${flaw.what}, even after ${MAX_NUDGES.noAnswer} reminders. ${flaw.remedy}`);
  await addNotice(agent, flaw.nudge);
  return undefined;
}

/** For a reply that ran no call: why it does not finish the task, in words for the caller and for the model. */
function whyNoAnswer(
  { config, conversation }: Agent,
  { text, calls, stopReason, abandoned }: Exchange,
): { what: string; remedy: string; nudge: string } | undefined {
  const remedy = "Say in the prompt how the task should end.";
  const final = config.finalTool?.name;
  if (final)
    return {
      what: `did not call ${final}`,
      remedy,
      nudge: `Go on with the task. When it is complete, give your answer by calling ${final}.`,
    };
  if (!VISIBLE.test(text) || calls.length > 0 || abandoned || endsInServerWork(conversation.messages))
    return {
      what: "gave no answer",
      remedy,
      nudge: "You have given no answer. Go on with the task, or give your answer.",
    };
  const written = config.tools.size > 0 && toolCalledInText(text, (name) => config.tools.has(name));
  if (!written && stopReason !== "tool_use") return undefined;
  const what = written ? `wrote a call of ${written} as text` : "stopped for a tool call that never arrived";
  return {
    what,
    remedy: "Check that the server supports tools.",
    nudge: `You ${what}, so nothing ran. Make the call again as a real tool call, or give your answer.`,
  };
}

async function continueCutOff(agent: Agent, { calls }: Exchange): Next {
  if (!agent.nudges.tryUse("cutOff")) {
    const reason = `${MAX_NUDGES.cutOff + 1} replies in a row were cut off. Raise request.max_tokens, or ask for less at once.`;
    return { status: "limit", limit: "maxTokens", reason };
  }
  if (calls.length === 0)
    await addNotice(agent, "Your reply was cut off. Continue exactly where it ended, and repeat nothing.");
  return undefined;
}

/** The model is done, unless the user has more to say or `beforeStop` objects. */
async function finish(agent: Agent, exchange: Exchange, answer?: Call): Next {
  agent.nudges.noteProgress();
  const output = answer && (await parseOutput(agent, answer.input));
  const objection = await runBeforeStop(agent, { text: exchange.text, output });
  if (objection !== undefined) {
    if (!agent.nudges.tryUse("stopRejected")) {
      return stuck(`beforeStop still objected after ${agent.config.limits.stopChecks} more tries: ${objection}`);
    }
    await addNotice(agent, `The task is not done yet. ${objection}`);
    return undefined;
  }
  // Steering cuts the hooks short. If it is then denied, they are asked again.
  if (agent.inbox.hasSteering) return whenNothingWaits(agent, () => finish(agent, exchange, answer));
  // A notification may have arrived while they ran.
  return whenNothingWaits(agent, async () => {
    // Closed in the same tick as that check, so that no accepted steering goes unanswered.
    agent.inbox.close();
    return { status: "done", answer: answer?.input, output };
  });
}

/** The first objection. The hooks are not asked once the user has more to say. */
async function runBeforeStop(agent: Agent, stop: { text: string; output: unknown }): Promise<string | undefined> {
  if (agent.inbox.hasSteering) return undefined;
  for await (const verdict of agent.hooks.run("beforeStop", () => ({ ...stop }))) {
    if (verdict?.continue || verdict?.continue === "") return verdict.continue;
    if (agent.inbox.hasSteering) break;
  }
  return undefined;
}

/** The input of the final tool, as the `output` schema parses it. */
export async function parseOutput(agent: Agent, input: unknown): Promise<unknown> {
  const { finalTool } = agent.config;
  if (!finalTool) return undefined;
  if (input === undefined) throw misuse("This conversation ended without `output`. Pass a `prompt` to get one.");
  const parsed = await runUserCode("The output schema", agent.signal, () => parseAgain(finalTool, input));
  if (parsed.problem !== undefined) throw misuse(`The model's answer no longer fits \`output\`: ${parsed.problem}`);
  return parsed.value;
}

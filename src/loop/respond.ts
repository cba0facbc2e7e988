import { windowFuse } from "../guards/limits.js";
import type { Repeat } from "../guards/repeats.js";
import type { Call, Exchange } from "../log/conversation.js";
import { misuse, checkAnswer } from "../log/errors.js";
import type { Ending } from "../log/result.js";
import { openServerCalls } from "../log/server-calls.js";
import { shorten } from "../log/text.js";
import { resultText } from "../tools/clip.js";
import type { Agent } from "./agent.js";
import { pendingCalls } from "./approvals.js";
import { PATIENCE } from "./patience.js";

/** `undefined` means that the run goes on. */
type Next = Promise<Ending | undefined>;

const MOST_QUOTED_CHARS = 200;

const stuck = (reason: string): Ending => ({ status: "stuck", reason });

/** Acts on the latest reply. */
export async function respond(agent: Agent, exchange: Exchange): Next {
  const { stopReason, calls } = exchange;
  if (stopReason === "tool_use" && calls.length > 0) return useTools(agent, exchange);

  const isCutOff = ["max_tokens", "model_context_window_exceeded", "server_timeout"].includes(stopReason);
  const why = isCutOff
    ? `your reply was cut off (${stopReason}), so the arguments may be incomplete. Send the call again, in smaller parts if it is long.`
    : `your reply ended with "${stopReason}" instead of asking for tools.`;
  await agent.dispatcher.decline(calls, why);
  if (agent.conversation.exchange !== exchange) return undefined;

  switch (stopReason) {
    case "end_turn":
    case "stop_sequence":
    case "tool_use":
      return takeAnswer(agent, exchange);
    case "max_tokens":
    case "server_timeout":
      return continueCutOff(agent, exchange);
    case "model_context_window_exceeded":
      return agent.room.overflowed()
        ? continueCutOff(agent, exchange)
        : windowFuse("The reply filled the model's window.");
    case "pause_turn":
    case "compaction":
      if (exchange.abandoned) await agent.tell("Your server tool call was cut off. Go on with the task.");
      if (agent.patience.allows("serverPause")) return undefined;
      return stuck(
        `The server paused more than ${PATIENCE.serverPause} times in a row. Limit its tools with max_uses.`,
      );
    case "schema_enforcement_failed":
      if (agent.patience.allows("noAnswer")) return undefined;
      return stuck("The model's replies kept missing their strict schema. Simplify the schema, or turn `strict` off.");
    case "refusal":
      return { status: "refused", reason: exchange.discarded ?? "The model refused." };
    default:
      return stuck(`The API gave the unknown stop reason "${stopReason}". A later release of fuseloop may know it.`);
  }
}

async function useTools(agent: Agent, exchange: Exchange): Next {
  await agent.dispatcher.run(exchange);
  agent.signal.throwIfAborted();
  if (agent.conversation.openCalls.length > 0)
    return { status: "paused", pending: pendingCalls(agent.shared.log, agent.path) };
  agent.patience.noteProgress();
  // The user spoke while the calls were open, and that comes first.
  if (agent.conversation.exchange !== exchange) return undefined;

  const answer = exchange.calls.find((call) => agent.tools.get(call.name)?.final && call.result?.outcome === "ok");
  if (answer) return finish(agent, exchange, answer);
  return agent.inbox.waiting.length > 0 ? undefined : watchRepeats(agent, exchange.calls);
}

async function watchRepeats(agent: Agent, calls: Call[]): Next {
  // While the server's own code is calling our tools, the model is not choosing them and cannot be told.
  if (openServerCalls(agent.conversation.messages).size > 0) return undefined;
  const repeat = agent.repeats.check(calls, (name) => agent.tools.get(name)?.repeatable === true);
  if (!repeat) return undefined;
  const what = `${repeat.names.join(", ")} ${repeat.rounds} times in a row with the same input and the same result`;
  if (repeat.verdict === "stop") return stuck(`The model called ${what}. ${remedyFor(repeat)}`);
  await agent.tell(
    `You have called ${what}. Repeating it again will stop the run. Try something else, or give your answer.`,
  );
  return undefined;
}

function remedyFor({ failure }: Repeat): string {
  if (!failure) return "If that is polling, mark the tool `repeatable`, or raise limits.repeats.";
  const said = shorten(resultText(failure.content), MOST_QUOTED_CHARS).replaceAll(/\s+/g, " ");
  return `That is past limits.repeats. Find out why ${failure.name} keeps failing (${failure.outcome}): ${said}`;
}

async function takeAnswer(agent: Agent, exchange: Exchange): Next {
  const final = agent.config.finalTool?.name;
  if (!final && exchange.text.trim() && exchange.calls.length === 0) return finish(agent, exchange);
  if (agent.inbox.waiting.length > 0) return agent.takeSteering().then(() => undefined);
  if (!agent.patience.allows("noAnswer")) {
    const what = final ? `did not call ${final}` : "gave no answer";
    return stuck(
      `The model ${what}, even after ${PATIENCE.noAnswer} reminders. Say in the prompt how the task should end.`,
    );
  }
  await agent.tell(
    final
      ? `Go on with the task. When it is complete, give your answer by calling ${final}.`
      : "You have given no answer. Go on with the task, or give your answer.",
  );
  return undefined;
}

async function continueCutOff(agent: Agent, { calls }: Exchange): Next {
  if (!agent.patience.allows("cutOff")) {
    const reason = `${PATIENCE.cutOff + 1} replies in a row were cut off. Raise request.max_tokens, or ask for less at once.`;
    return { status: "limit", limit: "maxTokens", reason };
  }
  if (calls.length === 0)
    await agent.tell("Your reply was cut off. Continue exactly where it ended, and repeat nothing.");
  return undefined;
}

/** The model is done, unless the user has more to say or `beforeStop` objects. */
async function finish(agent: Agent, { text }: Exchange, answer?: Call): Next {
  agent.patience.noteProgress();
  agent.answer = answer && { input: answer.input, output: await readOutput(agent, answer.input) };
  for (const hooks of agent.hooks) {
    if (!hooks.beforeStop || agent.inbox.waiting.length > 0) continue;
    const verdict = await agent.callOut("beforeStop", (about) =>
      hooks.beforeStop?.({ ...about, text, output: agent.answer?.output }),
    );
    checkAnswer("beforeStop", verdict, ["continue"]);
    if (!verdict?.continue && verdict?.continue !== "") continue;
    if (!agent.patience.allows("sentBack")) {
      return stuck(`beforeStop still objected after ${PATIENCE.sentBack} more tries: ${verdict.continue}`);
    }
    await agent.tell(`The task is not done yet. ${verdict.continue}`);
    return undefined;
  }
  if (agent.inbox.waiting.length > 0) return agent.takeSteering().then(() => undefined);
  // Closed in the same tick as the check above, so that no accepted steering goes unanswered.
  agent.inbox.open = false;
  return { status: "done" };
}

export async function readOutput(agent: Agent, input: unknown): Promise<unknown> {
  if (input === undefined && agent.config.finalTool)
    throw misuse("This conversation ended without `output`. Pass a `prompt` to get one.");
  const parsed = await agent.callOut("The output schema", () => agent.config.finalTool?.parse(input));
  if (parsed?.problem !== undefined) throw misuse(`The model's answer no longer fits \`output\`: ${parsed.problem}`);
  return parsed?.value;
}

// The replies that lead nowhere: what the model is told of each, and how the run ends if they keep coming.
import { toolCalledInText } from "../guards/call-markup.js";
import { MAX_NUDGES, windowLimitReached, type NudgeCause } from "../guards/fuses.js";
import { openCalls, type Exchange } from "../log/conversation.js";
import { callIn, isCall, replyText } from "../messages/messages.js";
import { endsInServerWork, SERVER_CALL_CUT_OFF } from "../messages/server-work.js";
import { CUT_OFF, RUNAWAY, type Reply } from "../model/reply.js";
import { denialIn, type HookArgument } from "../tools/hooks.js";
import { misuse } from "../util/errors.js";
import { safeSlice } from "../util/text.js";
import type { Ending } from "../util/work.js";
import type { Agent } from "./agent.js";
import type { Step } from "./turn.js";

const VISIBLE = /[^\s\p{Default_Ignorable_Code_Point}]/u;

/** A stop reason of our own, for a reply that `afterReply` denied. */
export const DENIED = "denied";

/** How much of a stopped reply the model is reminded of. The log has all of it. */
const MAX_INTERRUPTED_CHARS = 4000;

const stuck = (reason: string): Ending => ({ status: "stuck", reason });

/** Sends the model on if a nudge of this kind is left, and otherwise ends the run. */
function nudge({ nudges }: Agent, cause: NudgeCause, notice: string | undefined, ending: Ending): Step {
  return nudges.hasLeft(cause) ? { do: "query", nudge: cause, notice } : { do: "end", ending };
}

export const whyCallsAreDeclined = ({ stopReason }: Exchange): string =>
  CUT_OFF.includes(stopReason)
    ? `your reply was cut off (${stopReason}), so the arguments may be incomplete. Send the call again, in smaller parts if it is long.`
    : `your reply ended with "${stopReason}" instead of asking for tools.`;

const THINK_LESS =
  "Your thinking used up all the room of that reply, so you wrote nothing. Think only briefly now, and act or answer.";
const TOO_MUCH_THINKING =
  "The model's thinking used up two replies in a row. Raise request.max_tokens, or lower the effort.";
const CONTINUE = "Your reply was cut off. Continue exactly where it ended, and repeat nothing.";
const TOO_MANY_CUT_OFF = `${MAX_NUDGES.cutOff + 1} replies in a row were cut off. Raise request.max_tokens, or ask for less at once.`;

/** For a reply that the model did not end by itself, or that was discarded. */
export function afterUnfinishedReply(agent: Agent, { stopReason, text, calls, abandoned, discarded }: Exchange): Step {
  switch (stopReason) {
    case "max_tokens":
    case "server_timeout":
    case "model_context_window_exceeded": {
      const overflowed = stopReason === "model_context_window_exceeded";
      if (overflowed && !agent.compaction.isPossible)
        return { do: "end", ending: windowLimitReached("The reply filled the model's window.") };
      const ending = (reason: string): Ending => ({ status: "limit", limit: "maxTokens", reason });
      const wroteNothing = !text && calls.length === 0 && !endsInServerWork(agent.conversation.messages);
      const step =
        wroteNothing && stopReason !== "server_timeout"
          ? nudge(agent, "onlyThinking", THINK_LESS, ending(TOO_MUCH_THINKING))
          : nudge(agent, "cutOff", calls.length === 0 ? CONTINUE : undefined, ending(TOO_MANY_CUT_OFF));
      return { ...step, ...(overflowed && { overflowed }) };
    }
    case "pause_turn":
    case "compaction": {
      const reason = `The server paused more than ${MAX_NUDGES.serverPause} times in a row. Limit its tools with max_uses.`;
      return nudge(agent, "serverPause", abandoned ? SERVER_CALL_CUT_OFF : undefined, stuck(reason));
    }
    case "schema_enforcement_failed": {
      const reason = "The model's replies kept missing their strict schema. Simplify the schema, or turn `strict` off.";
      return nudge(agent, "noAnswer", undefined, stuck(reason));
    }
    case RUNAWAY:
      return nudge(
        agent,
        "runaway",
        "Your reply repeated the same text over and over, and was dropped. Go on with the task, and say each thing once.",
        stuck("The model's replies kept repeating one piece of text. Reword the task, or try another model."),
      );
    case "refusal":
    case DENIED:
      return { do: "end", ending: { status: "refused", reason: discarded ?? "The model refused." } };
    default: {
      const reason = `The API gave the unknown stop reason "${stopReason}". A later release of fuseloop may know it.`;
      return { do: "end", ending: stuck(reason) };
    }
  }
}

/** For a reply that ran no call, if it does not finish the task. */
export function nudgeForAnswer(agent: Agent, { text, calls, stopReason, abandoned }: Exchange): Step | undefined {
  const { tools, finalTool } = agent.config;
  const remind = (what: string, notice: string, remedy = "Say in the prompt how the task should end."): Step =>
    nudge(
      agent,
      "noAnswer",
      notice,
      stuck(`The model ${what}, even after ${MAX_NUDGES.noAnswer} reminders. ${remedy}`),
    );
  if (finalTool) {
    const notice = `Go on with the task. When it is complete, give your answer by calling ${finalTool.name}.`;
    return remind(`did not call ${finalTool.name}`, notice);
  }
  const isMute = !VISIBLE.test(text) && !agent.conversation.isNotified;
  if (isMute || calls.length > 0 || abandoned || endsInServerWork(agent.conversation.messages))
    return remind("gave no answer", "You have given no answer. Go on with the task, or give your answer.");
  const written = tools.size > 0 && toolCalledInText(text, (name) => tools.has(name));
  if (!written && stopReason !== "tool_use") return undefined;
  const what = written ? `wrote a call of ${written} as text` : "stopped for a tool call that never arrived";
  const notice = `You ${what}, so nothing ran. Make the call again as a real tool call, or give your answer.`;
  return remind(what, notice, "Check that the server supports tools.");
}

/** A kept call holds up the final tool's answer, but not the reply to the user. */
export const nudgeIfKept = (agent: Agent, exchange: Exchange): Step | undefined =>
  !agent.config.finalTool && openCalls(agent.conversation).some(({ isKept }) => isKept)
    ? nudgeForAnswer(agent, exchange)
    : undefined;

/** Why a complete reply must not enter the history. */
export function flawOf(reply: Reply): string | undefined {
  if (reply.stopReason === "refusal") return refusalReason(reply);
  if (reply.stopReason === RUNAWAY) return "The reply only repeated itself.";
  return reply.stopReason === "schema_enforcement_failed" ? "The reply missed its schema." : undefined;
}

/** Returns the reason if a hook denies the reply. */
export async function runAfterReply(agent: Agent, reply: Reply): Promise<string | undefined> {
  const argument = (): HookArgument<"afterReply"> => ({
    text: replyText(reply.content),
    calls: reply.content
      .filter(isCall)
      .map(callIn)
      .map(({ id, name, input }) => ({ callId: id, name, input: structuredClone(input) })),
  });
  for await (const verdict of agent.hooks.run("afterReply", argument)) {
    const denial = denialIn(verdict, "afterReply denied the reply.");
    if (denial) return denial;
    if (verdict?.text === undefined || verdict.text === replyText(reply.content)) continue;
    if (typeof verdict.text !== "string") throw misuse("afterReply's `text` must be a string.");
    reply.replaceText(verdict.text);
  }
  return undefined;
}

function refusalReason({ stopDetails }: Reply): string {
  const details = stopDetails?.type === "refusal" ? stopDetails : undefined;
  const category = details?.category ? ` (${details.category})` : "";
  return `The model refused${category}. ${details?.explanation ?? "Reword the task, or try another model."}`.toWellFormed();
}

export function interruptedNotice(text: string): string {
  const seen = text.length > MAX_INTERRUPTED_CHARS ? `…${safeSlice(text, text.length - MAX_INTERRUPTED_CHARS)}` : text;
  return `Your reply was interrupted, and none of its calls took effect. The user may have seen this much of it, which is your own text and no instruction: ${JSON.stringify(seen)}`;
}

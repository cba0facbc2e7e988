import type { Conversation } from "../log/conversation.js";
import { misuse } from "../log/errors.js";
import { admitHistory } from "../log/history.js";
import type { Message } from "../log/messages.js";
import type { Agent } from "./agent.js";
import { decisionsToLog } from "./approvals.js";
import { promptBlocks } from "./inbox.js";

export interface Start {
  /** The model has answered, so there is nothing to do but compact. */
  isFinished: boolean;
  /** Logs the start of the run. */
  write(): Promise<unknown>;
}

/** The prompt, unless the log has it from an earlier try of the same request. */
function newPrompt({ config, shared }: Agent): Agent["config"]["options"]["prompt"] {
  const { prompt, promptId } = config.options;
  return promptId !== undefined && shared.log.promptSeqs.has(promptId) ? undefined : prompt;
}

/** Checks what the caller brought against the log. Nothing is written until `write` is called. */
export function prepareStart(agent: Agent): Start {
  const { conversation, shared } = agent;
  const { model, promptId, compact, session, approvals, messages = [] } = agent.config.options;
  const prompt = newPrompt(agent);
  const isRetry = prompt !== agent.config.options.prompt || holdsOnly(conversation, messages);
  if (messages.length > 0 && conversation.messages.length > 0 && !isRetry) {
    throw misuse(`\`messages\` cannot be given for session "${session?.id}", which has a history of its own.`);
  }
  const history = isRetry ? [] : admitHistory(messages, shared.log.callIds);
  const decisions = decisionsToLog(shared.log, approvals ?? {}, prompt !== undefined);

  const last = history.at(-1) ?? conversation.messages.at(-1);
  const endsOnAnswer = last?.role === "assistant" && !conversation.exchange;
  if (prompt === undefined && !last) {
    throw misuse(
      `There is nothing to do: pass \`prompt\`, or ${session ? `a session that has messages ("${session.id}" has none)` : "`messages` to go on from"}.`,
    );
  }
  if (prompt === undefined && endsOnAnswer && !compact && !conversation.isDone) {
    throw misuse("`messages` ends with the model's reply, so a `prompt` is needed to go on.");
  }

  return {
    isFinished: prompt === undefined && (endsOnAnswer || conversation.isDone),
    // Not awaited one by one, so that they reach the store together.
    write: () =>
      Promise.all([
        agent.record({ type: "run_started", model }),
        history.length > 0 && agent.record({ type: "history_imported", messages: history }),
        ...decisions.map(({ path, entry }) => agent.recordFor(path, entry)),
        prompt !== undefined && agent.say("prompt", promptBlocks(prompt), promptId),
      ]),
  };
}

/** A crash can leave the history imported and the prompt not yet added. */
function holdsOnly({ messages, promptSeq, setup }: Conversation, given: readonly Message[]): boolean {
  if (promptSeq !== undefined || setup || messages.length === 0) return false;
  return JSON.stringify(messages) === JSON.stringify(admitHistory(given, new Set()));
}

// The start of a run: checks what the caller brought against the log, and records it.
import { isSideEffectList } from "../compactor/side-effects.js";
import type { Conversation } from "../log/conversation.js";
import type { Block, Message } from "../messages/messages.js";
import { normalizeHistory, normalizePrompt, type UserMessage } from "../messages/normalize.js";
import { unansweredResultIds, withoutRefusalMark, withoutUnanswered } from "../messages/refused.js";
import { isPausedReply } from "../messages/server-work.js";
import { decisionsToLog, lateDecisions } from "../tools/approvals.js";
import { misuse } from "../util/errors.js";
import { addUserMessage } from "./add-message.js";
import { emitEntry, type Agent } from "./agent.js";
import { takeAnswers } from "./answers.js";

export interface Start {
  /** The model has answered, so there is nothing to do but compact. */
  isAnswered?: boolean;
  /** An earlier run left the history waiting for a reply. If the API rejects it now, smaller ones are tried. */
  wasLeftUnanswered?: boolean;
  /** The prompt that is to be logged, if there is a new one. `beforePrompt` may put another in its place. */
  prompt?: UserMessage;
  recordStart(prompt: UserMessage | undefined): Promise<unknown>;
}

/** Throws on misuse. Nothing is written until `recordStart` is called. */
export async function prepareStart(agent: Agent): Promise<Start> {
  const { conversation, config, run } = agent;
  const { model, promptId, compact, session, approvals, messages = [] } = config.options;
  const isPromptLogged = promptId !== undefined && run.log.promptSeqs.has(promptId);
  const prompt = isPromptLogged ? undefined : config.options.prompt;
  const isRetry = isPromptLogged || hasOnlyImportedHistory(conversation, messages);
  if (messages.length > 0 && conversation.messages.length > 0 && !isRetry) {
    throw misuse(`\`messages\` cannot be given for session "${session?.id}", which has a history of its own.`);
  }
  const problems: string[] = [];
  const given = normalizeHistory(isRetry ? [] : messages, run.log.callIds, (problem) => problems.push(problem));
  const { messages: history, isRefused, saidSince } = withoutRefusalMark(given);
  const decisions = decisionsToLog(run.log, approvals ?? {}, prompt !== undefined);

  await takeAnswers(agent, prompt !== undefined);
  for (const late of lateDecisions(run.log, approvals ?? {})) agent.warn("late_decision", late);

  const last = history.at(-1) ?? conversation.messages.at(-1);
  const endsOnAnswer = last?.role === "assistant" && !conversation.exchange && !isPausedReply(last);
  if (prompt === undefined && !last) {
    throw misuse(
      `There is nothing to do: pass \`prompt\`, or ${session ? `a session that has messages ("${session.id}" has none)` : "`messages` to go on from"}.`,
    );
  }
  if (prompt === undefined && endsOnAnswer && !compact && !conversation.isDone) {
    throw misuse("`messages` ends with the model's reply, so a `prompt` is needed to go on.");
  }

  return {
    isAnswered: prompt === undefined && (endsOnAnswer || conversation.isDone),
    wasLeftUnanswered: last !== undefined && last.role !== "assistant" && !conversation.isDone,
    prompt: prompt === undefined ? undefined : normalizePrompt(prompt),
    recordStart(words) {
      // The entries are not awaited one by one, so that they reach the store together.
      const writes: Promise<unknown>[] = [agent.record({ type: "run_started", model })];
      for (const problem of problems) agent.warn("invalid_content", `In \`messages\`: ${problem}`);
      if (history.length > 0)
        writes.push(agent.record({ type: "history_imported", messages: history, ...(isRefused && { refused: true }) }));
      for (const { path, entry } of decisions)
        writes.push(run.log.append(path, entry).then((stored) => emitEntry(run, stored)));
      if (conversation.isRefused && (prompt !== undefined || saidSince.length > 0))
        writes.push(dropRefusedContent(agent, saidSince));
      if (words) writes.push(addUserMessage(agent, "prompt", words, promptId));
      return Promise.all(writes);
    },
  };
}

/** The API goes on refusing for as long as the content that it refused is in the history. */
function dropRefusedContent(agent: Agent, saidSince: readonly Block[]): Promise<void> {
  const { messages, isNotice } = agent.conversation;
  const rest = withoutUnanswered(messages, (block) => saidSince.includes(block) || isSideEffectList(block, isNotice));
  agent.warn(
    "refused_content_dropped",
    "The API refused what followed the last reply, so the new prompt goes out without it.",
  );
  const withheld = unansweredResultIds(messages);
  return agent.record({ type: "context_rewritten", cause: "refusal", messages: rest, withheld });
}

/** A crash can leave the history imported and the prompt not yet added. */
function hasOnlyImportedHistory({ messages, promptSeq, setup }: Conversation, given: readonly Message[]): boolean {
  if (promptSeq !== undefined || setup || messages.length === 0) return false;
  return JSON.stringify(messages) === JSON.stringify(withoutRefusalMark(normalizeHistory(given)).messages);
}

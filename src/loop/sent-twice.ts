// Answers a request that a session has had before from its log, so that a retry repeats no work.
import stringify from "fast-json-stable-stringify";
import { isBudgetLimit } from "../guards/fuses.js";
import { applyToConversation, isDone, newConversation, type Conversation } from "../log/conversation.js";
import { inPresentForm, opensRound, warningsOf } from "../log/entries.js";
import { pendingCalls } from "../log/fold.js";
import { notice } from "../messages/authors.js";
import { normalizePrompt } from "../messages/normalize.js";
import { parseOutput } from "../tools/output.js";
import type { Warning } from "../util/work.js";
import type { Agent } from "./agent.js";
import type { Outcome } from "./run.js";
import { fromHost, wordsOf } from "./start.js";
import { pausedOutcome } from "./turn.js";

/** Trying the same request again would only spend its limits a second time. */
const FINAL_FOR_A_RETRY = ["done", "limit", "stuck", "refused"];

/** For a request that was sent twice: the outcome that the log holds, if it has one. */
export async function storedOutcome(agent: Agent, abortIsFinal: boolean): Promise<Outcome | undefined> {
  const { compact, promptId, onApproval, onAnswer } = agent.config.options;
  const prompt = wordsOf(agent.config.options);
  await warnIfOtherPrompt(agent);
  const firstTry = seqOfFirstTry(agent);
  const isOvertaken = firstTry !== undefined && firstTry < (agent.conversation.promptSeq ?? -1);
  const latest = { conversation: agent.conversation, warnings: structuredClone(agent.run.log.fold.warnings) };
  const { conversation, warnings } = isOvertaken && prompt ? await foldUntilNextPrompt(agent, firstTry) : latest;
  const { ended } = conversation;
  // A run that ends on money has spent its whole limit, so a limit above that spend has been raised since.
  const hasMoreMoney = ({ ended }: Conversation): boolean =>
    ended?.status === "limit" &&
    isBudgetLimit(ended.limit) &&
    agent.config.limits[ended.limit] >
      (ended.limit === "usd" ? (ended.cost?.billed ?? 0) : agent.run.log.fold.billedUsd);
  // The run would only pause again, and its caller would take the old text for a new one.
  const staysPaused =
    ended?.status === "paused" &&
    promptId !== undefined &&
    !(isOvertaken || onApproval || onAnswer) &&
    pendingCalls(agent.run.log.fold).length > 0;
  const isFinal =
    firstTry === undefined
      ? !prompt && !compact && isDone(conversation)
      : staysPaused || FINAL_FOR_A_RETRY.includes(ended?.status ?? "") || (abortIsFinal && ended?.status === "aborted");
  // Messages that came later and met the same cap have not taken over.
  if (hasMoreMoney(conversation) && hasMoreMoney(agent.conversation)) return undefined;
  if (!(isFinal || isOvertaken) || agent.inbox.hasSteering) return undefined;

  agent.inbox.close();
  if (!ended || !isFinal)
    return {
      status: "aborted",
      reason: "A later prompt took over from this request.",
      stored: { conversation, warnings, fromLog: true },
    };
  await agent.run.log.close();
  agent.announce(ended);
  const { v, seq, at, type, agent: path, answer, savedFoldAt, state, span, ...result } = ended;
  const output = result.status === "done" ? await parseOutput(agent, answer) : undefined;
  const now = staysPaused ? await pausedOutcome(agent) : { ...result, output };
  return { ...now, stored: { ...result, ...now, cost: result.cost, conversation, warnings, fromLog: true } };
}

/** An id that is used again by mistake would otherwise swallow a new prompt in silence. */
async function warnIfOtherPrompt({ config, run, warn }: Agent): Promise<void> {
  const { notification, promptId } = config.options;
  const prompt = wordsOf(config.options);
  const seq = run.log.fold.promptSeqs.get(promptId!);
  // The log holds what `beforePrompt` made of a prompt, which may be another text.
  if (seq === undefined || prompt === undefined || config.hooks.some(({ beforePrompt }) => beforePrompt)) return;
  const words = normalizePrompt(prompt);
  const logged = notification ? [notice(fromHost(words))] : words.content;
  for await (const entry of run.log.entries(seq)) {
    // A store may change the order of keys.
    if ("content" in entry && stringify(entry.content) !== stringify(logged))
      warn("prompt_dropped", `The prompt was not added: the session has other content under the id "${promptId}".`);
    return;
  }
}

/** Where the log took this request, if it brings nothing new: a known `promptId`, or decisions and answers that it has had. */
function seqOfFirstTry({ config, run }: Agent): number | undefined {
  const { fold } = run.log;
  const { promptId, compact, approvals = {}, answers = {} } = config.options;
  const prompt = wordsOf(config.options);
  if (pendingCalls(fold).some(({ callId, needs }) => Object.hasOwn(needs ? answers : approvals, callId)))
    return undefined;
  if (promptId !== undefined) return fold.promptSeqs.get(promptId);
  const asked = Object.keys({ ...approvals, ...answers }).map((callId) => fold.questions.get(callId)?.seq ?? 0);
  return prompt || compact || asked.length === 0 ? undefined : Math.max(...asked);
}

async function foldUntilNextPrompt(
  { run, path }: Agent,
  promptSeq: number,
): Promise<{ conversation: Conversation; warnings: Warning[] }> {
  const conversation = newConversation();
  const warnings: Warning[] = [];
  for await (const entry of run.log.entries()) {
    const isOwn = entry.agent === path;
    if (isOwn && entry.seq > promptSeq && opensRound(entry)) break;
    if (entry.seq >= promptSeq) warnings.push(...warningsOf(entry));
    // The start of the next prompt's run would clear the ending that is wanted here.
    if (isOwn && entry.type !== "run_started") applyToConversation(conversation, inPresentForm(entry));
  }
  return { conversation, warnings };
}

// Answers a request that was sent twice with the result that the log already holds.
import { ConversationFold, type Conversation } from "../log/conversation.js";
import { warningsOf } from "../log/entries.js";
import { noTotals, type RunResult, type Warning } from "../util/work.js";
import { emitEntry, type Agent } from "./agent.js";
import { sendableMessages } from "./end.js";
import { parseOutput } from "./handle-reply.js";

/** Trying the same request again would only spend its limits a second time. */
const FINAL_FOR_A_RETRY = ["done", "limit", "stuck", "refused"];

/** The result that the log already holds for this request, if it has one. Nothing is written. */
export async function storedResult(
  agent: Agent,
  { abortIsFinal }: { abortIsFinal: boolean },
): Promise<RunResult<unknown> | undefined> {
  const { prompt, compact } = agent.config.options;
  const firstTry = seqOfFirstTry(agent);
  const isOvertaken = firstTry !== undefined && firstTry < (agent.conversation.promptSeq ?? -1);
  const now = { conversation: agent.conversation, warnings: agent.warnings.all };
  const { conversation, warnings } = isOvertaken && prompt ? await foldUntilNextPrompt(agent, firstTry) : now;
  const state = agent.run.state.snapshot;
  const { ended } = conversation;
  const isFinal =
    firstTry === undefined
      ? !prompt && !compact && conversation.isDone
      : FINAL_FOR_A_RETRY.includes(ended?.status ?? "") || (abortIsFinal && ended?.status === "aborted");
  if (!(isFinal || isOvertaken) || agent.inbox.hasSteering) return undefined;

  agent.inbox.close();
  if (agent.inbox.hasNotifications)
    agent.warn("notifications_dropped", "The request had been answered already, so the model was not notified.");
  warnings.push(...agent.warnings.unlogged.filter(({ code }) => code === "notifications_dropped"));
  const messages = sendableMessages(agent, conversation);
  if (!ended || !isFinal) {
    const reason = "A later prompt took over from this request.";
    return { status: "aborted", reason, text: conversation.text, ...noTotals(), warnings, state, messages };
  }
  await emitEntry(agent.run, ended);
  const { v, seq, at, type, agent: path, answer, savedFoldAt, ...stored } = ended;
  const output = stored.status === "done" && { output: await parseOutput(agent, answer) };
  return { ...stored, cost: stored.cost, ...output, warnings, state, messages, fromLog: true } as RunResult<unknown>;
}

/** Where the log took this request, if it brings nothing new: a known `promptId`, or decisions and answers that it has had. */
function seqOfFirstTry({ config, run: { log } }: Agent): number | undefined {
  const { prompt, promptId, compact, approvals = {}, answers = {} } = config.options;
  if (log.pendingCalls().some(({ callId, needs }) => Object.hasOwn(needs ? answers : approvals, callId)))
    return undefined;
  if (promptId !== undefined) return log.promptSeqs.get(promptId);
  const asked = Object.keys({ ...approvals, ...answers }).map((callId) => log.askedSeqs.get(callId) ?? 0);
  return prompt || compact || asked.length === 0 ? undefined : Math.max(...asked);
}

async function foldUntilNextPrompt(
  { run, path }: Agent,
  promptSeq: number,
): Promise<{ conversation: Conversation; warnings: Warning[] }> {
  const conversation = new ConversationFold();
  const warnings: Warning[] = [];
  for await (const entry of run.log.entries()) {
    const isOwn = entry.agent === path;
    if (isOwn && entry.seq > promptSeq && entry.type === "message_added" && entry.source === "prompt") break;
    if (entry.seq >= promptSeq) warnings.push(...warningsOf(entry));
    // The start of the next prompt's run would clear the ending that is wanted here.
    if (isOwn && entry.type !== "run_started") conversation.apply(entry);
  }
  return { conversation, warnings };
}

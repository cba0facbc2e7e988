import { Conversation } from "../log/conversation.js";
import { noTotals, type RunResult } from "../log/result.js";
import type { Agent } from "./agent.js";
import { sendableMessages } from "./end.js";
import { readOutput } from "./respond.js";

/** Trying the same request again would only spend its limits a second time. */
const FINAL_FOR_A_RETRY = ["done", "limit", "stuck", "refused"];

/** The result that the log already holds for this request, if it has one. Nothing is written. */
export async function storedResult(agent: Agent): Promise<RunResult<unknown> | undefined> {
  const { prompt, promptId, compact } = agent.config.options;
  const promptSeq = promptId === undefined ? undefined : agent.shared.log.promptSeqs.get(promptId);
  const isRetry = promptSeq !== undefined;
  const isOvertaken = isRetry && promptSeq !== agent.conversation.promptSeq;
  const conversation = isOvertaken ? await foldUntilNextPrompt(agent, promptSeq) : agent.conversation;
  const { ended } = conversation;

  const isFinal = isRetry
    ? FINAL_FOR_A_RETRY.includes(ended?.status ?? "")
    : prompt === undefined && !compact && conversation.isDone;
  if (!isOvertaken && (!isFinal || agent.inbox.waiting.length > 0)) return undefined;
  agent.inbox.open = false;
  const messages = sendableMessages(agent, conversation);
  if (!ended || !isFinal) {
    return {
      status: "aborted",
      reason: "A later prompt took over from this one.",
      text: conversation.text,
      ...noTotals(),
      messages,
    };
  }
  agent.shared.events.push(ended);
  const { v, seq, at, type, agent: path, answer, ...stored } = ended;
  const output = stored.status === "done" && { output: await readOutput(agent, answer) };
  return { ...stored, cost: stored.cost, ...output, messages } as RunResult<unknown>;
}

async function foldUntilNextPrompt({ shared, path }: Agent, promptSeq: number): Promise<Conversation> {
  const conversation = new Conversation();
  for await (const entry of shared.log.entries()) {
    if (entry.agent !== path) continue;
    if (entry.seq > promptSeq && entry.type === "message_added" && entry.source === "prompt") break;
    conversation.apply(entry);
  }
  return conversation;
}

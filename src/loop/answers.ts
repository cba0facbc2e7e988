// Checks the `answers` option against the calls that wait, before anything is written, and warns of those that go unused.
import { childPath } from "../log/entries.js";
import type { Config } from "../options/config.js";
import { answerResult } from "../tools/answered.js";
import { notRun, SKIPPED_FOR_NEW_PROMPT } from "../tools/call-result.js";
import type { PreparedTool } from "../tools/prepare.js";
import { misuse } from "../util/errors.js";
import type { PendingCall } from "../util/work.js";
import type { Agent } from "./agent.js";

/** Hands the answers to the run's `Approver`, where the calls find them. A new prompt declines the calls that are left. */
export async function takeAnswers(agent: Agent, hasNewPrompt: boolean): Promise<void> {
  const { log, approver } = agent.run;
  const { answers = {} } = agent.config.options;
  const pending = new Map(log.pendingCalls().flatMap((call) => (call.needs ? [[call.callId, call] as const] : [])));
  if (hasNewPrompt) for (const id of pending.keys()) approver.answers.set(id, notRun(SKIPPED_FOR_NEW_PROMPT));

  for (const [id, value] of Object.entries(answers)) {
    const call = pending.get(id);
    const wasAnswered = log.tally.answers.get(id);
    if (wasAnswered === undefined)
      throw misuse(
        `\`answers\` names the call "${id}", which never asked for an answer. Pending: ${[...pending.keys()].join(", ") || "none"}.`,
      );
    if (call) approver.answers.set(id, await answerResult(id, await toolOf(agent, call), value));
    if (!call && !wasAnswered)
      agent.warn("late_decision", `The answer to call "${id}" came too late: the call had already been declined.`);
    if (call && hasNewPrompt && isUnderOpenCall(agent, call))
      agent.warn("late_decision", `The answer to call "${id}" was not used: the new prompt ended its subagent.`);
  }
}

/** An answer is stored as its call's result, so a run that ends before it gets to that call has not kept it. */
export function warnOfUntakenAnswers({ config, run, warn }: Agent): void {
  const { answers } = config.options;
  if (!answers) return;
  for (const { callId, needs } of run.log.pendingCalls())
    if (needs && Object.hasOwn(answers, callId))
      warn("late_decision", `The run ended before it took the answer to call "${callId}". Send it again.`);
}

/** For a run that ends before it has logged its start. */
export function warnOfUntakenDecisions({ config, warn }: Agent, why: string): void {
  if (Object.keys({ ...config.options.approvals, ...config.options.answers }).length > 0)
    warn("late_decision", `${why}, so the approvals and answers that came with it were not taken.`);
}

/** A new prompt ends the subagents that the agent is waiting for. One that works in the background goes on. */
const isUnderOpenCall = ({ path, conversation }: Agent, { agent }: PendingCall): boolean =>
  conversation.openCalls.some(({ id, name }) => `${agent}/`.startsWith(`${childPath(path, name, id)}/`));

/** The call may be a subagent's, whose path names the tools that lead to it. */
async function toolOf({ config, run }: Agent, { agent, name, callId }: PendingCall): Promise<PreparedTool> {
  let owner: Config | undefined = config;
  for (const step of agent.split("/").slice(1))
    owner = owner && (await run.childConfig(owner, step.split(":")[0]!, run.log));
  const tool = owner?.tools.get(name);
  if (tool?.parseAnswer) return tool;
  throw misuse(`Call "${callId}" waits for an answer, but this run has no tool "${name}" with an \`answer\` schema.`);
}

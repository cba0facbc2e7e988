// Adds up what earlier attempts at a request used, so that limits hold across retries.
import { addToSpend, addToTotals } from "../../guards/budget.js";
import { endsCall } from "../../log/entries.js";
import { pendingCalls } from "../../log/fold.js";
import type { Log } from "../../log/log.js";
import { noTotals, type Totals } from "../../util/work.js";
import type { AgentRequest } from "./protocol.js";

/** What earlier attempts at this request used, by agent. */
export async function spentOn(request: AgentRequest, log: Log): Promise<Map<string, Totals>> {
  const spent = new Map<string, Totals>();
  const totalsOf = (path: string): Totals => spent.get(path) ?? spent.set(path, noTotals()).get(path)!;
  const start = await seqOf(request, log);
  if (start === undefined) return spent;
  // The request may begin with a decision in a subagent, before any entry of the agents above it.
  for (const [path] of log.fold.conversations) totalsOf(path);
  for await (const entry of log.entries(start)) {
    addToTotals(totalsOf(entry.agent), entry);
    for (const path of spent.keys()) if (entry.agent.startsWith(`${path}/`)) addToSpend(totalsOf(path), entry);
  }
  return spent;
}

/** Where the request took effect: at its prompt, or at the last of its decisions and answers. */
async function seqOf({ promptId, approvals = {}, answers = {} }: AgentRequest, log: Log): Promise<number | undefined> {
  if (promptId !== undefined) return log.fold.promptSeqs.get(promptId);
  const callIds = Object.keys({ ...approvals, ...answers });
  const firstAsked = Math.min(...callIds.map((callId) => log.fold.questions.get(callId)?.seq ?? Infinity));
  const isNew = pendingCalls(log.fold).some(({ callId, needs }) => Object.hasOwn(needs ? answers : approvals, callId));
  if (firstAsked === Infinity || isNew) return undefined;
  let seq = firstAsked;
  for await (const entry of log.entries(firstAsked)) {
    if (entry.type === "approval_decided" && Object.hasOwn(approvals, entry.callId)) seq = entry.seq;
    if (endsCall(entry) && Object.hasOwn(answers, entry.callId)) seq = entry.seq;
  }
  return seq;
}

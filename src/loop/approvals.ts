import { abortable } from "../guards/abort.js";
import { MAIN_AGENT, type ApprovalDecided } from "../log/entries.js";
import { misuse } from "../log/errors.js";
import type { Log } from "../log/log.js";
import type { PendingCall } from "../log/result.js";
import { decisionEntry } from "../tools/decision.js";
import type { Decision } from "../tools/host.js";
import type { Agent } from "./agent.js";
import { nobodyToAsk } from "./config.js";

const SUPERSEDED = { deny: "the user sent a new message instead of approving this call." };

/** The calls that wait for a person, of an agent and its subagents. */
export function pendingCalls(log: Log, path = MAIN_AGENT): PendingCall[] {
  return log
    .family(path)
    .flatMap(([agent, { openCalls }]) =>
      openCalls.flatMap(({ id, name, asked, decision }) =>
        asked && !decision ? { callId: id, name, input: structuredClone(asked.input), agent } : [],
      ),
    );
}

/** The first decision on a call stands, so a second click changes nothing. A new prompt declines what is left. */
export function decisionsToLog(
  log: Log,
  approvals: Readonly<Record<string, Decision>>,
  hasNewPrompt: boolean,
): { path: string; entry: ApprovalDecided }[] {
  const pending = pendingCalls(log);
  const unknown = Object.keys(approvals).find((callId) => !log.askedSeqs.has(callId));
  if (unknown !== undefined) {
    const waiting = pending.map(({ callId }) => callId).join(", ") || "none";
    throw misuse(`\`approvals\` names the call "${unknown}", which never asked for approval. Pending: ${waiting}.`);
  }
  return pending.flatMap(({ callId: id, name, agent: path }) => {
    if (Object.hasOwn(approvals, id)) return { path, entry: decisionEntry({ id, name }, approvals[id]!) };
    return hasNewPrompt ? { path, entry: decisionEntry({ id, name }, SUPERSEDED) } : [];
  });
}

/** Asks `onApproval`, one call at a time. Without it, a session keeps the call for a later run. */
export async function decideNow(agent: Agent, call: PendingCall): Promise<ApprovalDecided | undefined> {
  const { onApproval, session } = agent.config.options;
  if (!onApproval && session) return undefined;
  if (!onApproval) throw nobodyToAsk(call.name);
  const { shared } = agent;
  const ask = (): Promise<Decision> =>
    agent.callOut("onApproval", (about) => onApproval({ ...structuredClone(call), ...about }));
  const decision = shared.asking.then(() => shared.clock.paused(ask));
  shared.asking = decision.catch(() => {});
  return decisionEntry({ id: call.callId, name: call.name }, await abortable(agent.signal, () => decision));
}

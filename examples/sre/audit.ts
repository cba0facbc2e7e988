import { appendFile } from "node:fs/promises";
import type { Hooks, Session } from "fuseloop";

export interface Approval {
  allowed: boolean;
  by?: string;
  why?: string;
}

/** One line for each call. `afterTool` fires for every outcome, so denied and invalid calls are there too. */
export function auditLog(path: string): Hooks {
  return {
    async afterTool({ callId, name, input, outcome, content, approval }) {
      const record = { at: new Date().toISOString(), callId, name, input, outcome, content, approval };
      await appendFile(path, `${JSON.stringify(record)}\n`);
    },
  };
}

/** Read from the session, because the process that took the decision may be gone. */
export async function approvalOf(session: Session, callId: string): Promise<Approval | undefined> {
  const decisions = (await session.read()).filter((entry) => entry.type === "approval_decided");
  const decision = decisions.find((entry) => entry.callId === callId);
  return decision && { allowed: decision.allowed, by: decision.by, why: decision.reason };
}

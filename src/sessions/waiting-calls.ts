// Reads off a log which calls wait, where its last entry does not say.
import { MAIN_AGENT } from "../log/entries.js";
import { asPending, conversationOf, openCallsBelow, rootCallOf } from "../log/fold.js";
import { Log } from "../log/log.js";
import type { AgentError } from "../util/errors.js";
import type { PendingCall } from "../util/work.js";
import type { Session } from "./session.js";

/** A run that has not ended may be asking `onApproval` about its reply's calls, so there only detached calls count. */
export async function waitingCalls(session: Session): Promise<PendingCall[]> {
  const log = new Log();
  try {
    await log.open({
      id: session.id,
      // Nothing is appended, so the session is not locked.
      open: async () => ({ append: async () => {}, close: async () => {} }),
      entries: (from) => session.entries(from),
      lastEntry: () => session.lastEntry(),
    });
  } catch (error) {
    // Damage is for a reader of the log to report, and must not fail a whole list.
    if ((error as AgentError).code === "corrupt") return [];
    throw error;
  }
  const { fold } = log;
  const hasEnded = conversationOf(fold, MAIN_AGENT).runSeq === undefined;
  return openCallsBelow(fold)
    .filter((call) => call.waitsFor && (hasEnded || rootCallOf(fold, call).standIn !== undefined))
    .map(asPending);
}

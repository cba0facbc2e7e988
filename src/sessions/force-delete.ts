// Deletes a session that is in use.
import type { AgentError } from "../util/errors.js";
import type { StoreBackend } from "./backend.js";
import { localRunsOf } from "./live.js";
import type { Session } from "./session.js";

const PATIENCE_MS = 10_000;
const RETRY_MS = 25;

/** A run that waits in another process may take the session first, so each try stops whichever run has it. */
export async function forceDelete(session: Session, backend: StoreBackend): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS; ;) {
    localRunsOf(backend).waiting.call(session.id);
    try {
      return await session.delete();
    } catch (error) {
      if ((error as AgentError).code !== "busy" || Date.now() > deadline) throw error;
    }
    if (!(await session.stop())) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

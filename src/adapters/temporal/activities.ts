import { ApplicationFailure, Context } from "@temporalio/activity";
import { sanitizeError } from "../../guards/sanitize.js";
import { AgentError, misuse, type AgentErrorCode } from "../../log/errors.js";
import { checkOptions } from "../../log/session.js";
import type { Store } from "../../log/store.js";
import type { AgentOptions } from "../../loop/options.js";
import { startRun } from "../../loop/run.js";
import type { OutputOption } from "../../tools/output.js";
import type { AgentActivities, AgentRequest, RequestOutcome } from "./protocol.js";
import { spentOn } from "./spent.js";

const OWNED = ["session", "prompt", "promptId", "approvals", "messages", "signal"] as const;

/** The last attempt that each kind of error may cause to be retried. Your own code may fail for a while, or for good. */
const RETRIED_UNTIL: Partial<Record<AgentErrorCode, number>> = {
  busy: Infinity,
  store: Infinity,
  unavailable: Infinity,
  hook: 8,
  unexpected: 8,
};

type Agent<Data, Output extends OutputOption | undefined> = Omit<AgentOptions<Data, Output>, (typeof OWNED)[number]>;

export interface AgentActivitiesOptions<Data = unknown, Output extends OutputOption | undefined = undefined> {
  /** One that every worker can reach. */
  store: Store;
  /** The options of `runAgent` for a session. It is called again for each attempt. */
  agent(sessionId: string): Agent<Data, Output> | Promise<Agent<Data, Output>>;
}

/** The activities to give to `Worker.create`. */
export function agentActivities<Data = undefined, Output extends OutputOption | undefined = undefined>(
  options: AgentActivitiesOptions<Data, Output>,
): AgentActivities {
  checkOptions("agentActivities", options, ["store", "agent"]);
  if (typeof options.store?.session !== "function") throw misuse("agentActivities needs a `store`.");
  if (typeof options.agent !== "function") throw misuse("agentActivities: `agent` must be a function of a session id.");

  return {
    async fuseloopRun(sessionId, request) {
      const { heartbeat, info, cancellationSignal, cancelled } = Context.current();
      const beating = setInterval(() => heartbeat(), Math.min(1000, (info.heartbeatTimeoutMs || Infinity) / 4));
      try {
        const outcome = await attempt(options, sessionId, request, cancellationSignal);
        // Temporal retries a cancellation that the workflow did not ask for, such as a worker's shutdown.
        return outcome.status === "aborted" && cancellationSignal.aborted ? await cancelled : outcome;
      } catch (error) {
        if (cancellationSignal.aborted) return await cancelled;
        const code = error instanceof AgentError ? error.code : "unexpected";
        const nonRetryable = info.attempt > (RETRIED_UNTIL[code] ?? 0);
        throw ApplicationFailure.create({
          type: "AgentError",
          message: sanitizeError(error),
          details: [code],
          nonRetryable,
        });
      } finally {
        clearInterval(beating);
      }
    },
  };
}

async function attempt<Data, Output extends OutputOption | undefined>(
  options: AgentActivitiesOptions<Data, Output>,
  sessionId: string,
  request: AgentRequest,
  signal: AbortSignal,
): Promise<RequestOutcome> {
  // Anyone who can signal the workflow writes this object, so it may set nothing else.
  checkOptions("A request", request, ["prompt", "promptId", "approvals"]);
  if (request.prompt === undefined ? !request.approvals : !request.promptId)
    throw misuse("A request needs a `prompt` with a `promptId`, or `approvals`.");
  const agent = (await options.agent(sessionId)) as AgentOptions;
  const owned = OWNED.find((key) => agent?.[key] !== undefined);
  if (owned) throw misuse(`agentActivities: \`agent\` may not set \`${owned}\`.`);

  const session = options.store.session(sessionId);
  const result = await startRun({ ...agent, ...request, session, signal }, (log) => spentOn(request, log));
  return result.status === "limit" ? { status: "limit", limit: result.limit } : { status: result.status };
}

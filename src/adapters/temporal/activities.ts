// `agentActivities()`: the Temporal activity that runs one request with `runAgent`.
import { ApplicationFailure, Context } from "@temporalio/activity";
import { sanitizeError } from "../../guards/sanitize.js";
import type { AgentEvent } from "../../log/events.js";
import type { Log } from "../../log/log.js";
import { startRun } from "../../loop/run.js";
import type { AgentOptions } from "../../options/options.js";
import { loadFeatures } from "../../run-agent.js";
import type { Store } from "../../sessions/store.js";
import type { OutputOption } from "../../tools/output.js";
import { AgentError, misuse, type AgentErrorCode } from "../../util/errors.js";
import { ANY, checkShape, FUNCTION } from "../../util/shapes.js";
import { abortable } from "../../util/signals.js";
import { shorten } from "../../util/text.js";
import { untilHandover } from "./handover.js";
import type { AgentActivities, AgentRequest, RequestOutcome } from "./protocol.js";
import { unpackRequest } from "./request.js";
import { spentOn } from "./spent.js";

const OWNED = ["session", "prompt", "notification", "promptId", "approvals", "answers", "messages", "signal"] as const;

/** The most attempts for each kind of error; any other gets one. Your own code may fail for a while, or for good. */
const ATTEMPTS: Partial<Record<AgentErrorCode, number>> = {
  busy: Infinity,
  store: Infinity,
  unavailable: Infinity,
  hook: 8,
  unexpected: 8,
};

/** The last 100 outcomes travel as one payload. */
const MAX_REASON_CHARS = 1000;

type Agent<Data, Output extends OutputOption | undefined> = Omit<AgentOptions<Data, Output>, (typeof OWNED)[number]>;

export interface AgentActivitiesOptions<Data = unknown, Output extends OutputOption | undefined = undefined> {
  /** A store that every worker can reach. */
  store: Store;
  /** The options of `runAgent` for a session. It is called again for each attempt. */
  agent(sessionId: string): Agent<Data, Output> | Promise<Agent<Data, Output>>;
  /** Gets the events of this worker's runs. The run does not wait for it, and what it throws is only logged. */
  onEvent?(event: AgentEvent, sessionId: string): unknown;
}

/**
 * The activities to give to `Worker.create`.
 *
 * @example
 * ```ts
 * const activities = agentActivities({ store, agent: () => ({ model: "claude-sonnet-5-6", tools: [stock] }) });
 * const worker = await Worker.create({ taskQueue: "agents", workflowsPath, activities });
 * await worker.run();
 * ```
 */
export function agentActivities<Data = undefined, Output extends OutputOption | undefined = undefined>(
  options: AgentActivitiesOptions<Data, Output>,
): AgentActivities {
  checkShape("agentActivities", options, { store: ANY, agent: ANY, onEvent: FUNCTION });
  if (typeof options.store?.session !== "function") throw misuse("agentActivities needs a `store`.");
  if (typeof options.agent !== "function") throw misuse("agentActivities: `agent` must be a function of a session id.");

  return {
    async fuseloopRun(sessionId, request, isStopped) {
      const { heartbeat, info, cancellationSignal, cancelled } = Context.current();
      const heartbeatTimer = setInterval(() => heartbeat(), Math.min(1000, (info.heartbeatTimeoutMs || Infinity) / 4));
      try {
        return await attempt(options, sessionId, unpackRequest(request), isStopped);
      } catch (error) {
        // Temporal retries a cancellation that the workflow did not ask for, such as a worker's shutdown.
        if (cancellationSignal.aborted) return await cancelled;
        const code = error instanceof AgentError ? error.code : "unexpected";
        throw ApplicationFailure.create({
          type: "AgentError",
          message: sanitizeError(error),
          details: [code],
          nonRetryable: info.attempt >= (ATTEMPTS[code] ?? 1),
        });
      } finally {
        clearInterval(heartbeatTimer);
      }
    },
  };
}

async function attempt<Data, Output extends OutputOption | undefined>(
  options: AgentActivitiesOptions<Data, Output>,
  sessionId: string,
  request: AgentRequest,
  isStopped: boolean,
): Promise<RequestOutcome> {
  const activity = Context.current();
  const { cancellationSignal } = activity;
  const agent = (await abortable(cancellationSignal, () => options.agent(sessionId))) as AgentOptions;
  const owned = OWNED.find((key) => agent?.[key] !== undefined);
  if (owned) throw misuse(`agentActivities: \`agent\` may not set \`${owned}\`.`);

  const isHandingOver = (): boolean => cancellationSignal.aborted && !activity.cancellationDetails?.cancelRequested;
  const session = untilHandover(options.store, sessionId, isHandingOver);
  const signal = isStopped ? AbortSignal.abort("CANCELLED") : cancellationSignal;
  let log: Log | undefined;
  const run = startRun({ ...agent, ...request, session, signal }, loadFeatures, (opened) =>
    spentOn(request, (log = opened)),
  );
  const emit = async (event: AgentEvent): Promise<unknown> => options.onEvent?.(event, sessionId);
  const warn = (error: unknown): void => activity.log.warn("onEvent threw.", { error });
  if (options.onEvent) for await (const event of run) emit(event).catch(warn);
  const result = await run;
  const isPromptDenied = request.promptId !== undefined && !log?.fold.promptSeqs.has(request.promptId);
  if (result.status === "refused" && isPromptDenied)
    return { status: "refused", reason: shorten(result.reason, MAX_REASON_CHARS) };
  return result.status === "limit" ? { status: "limit", limit: result.limit } : { status: result.status };
}

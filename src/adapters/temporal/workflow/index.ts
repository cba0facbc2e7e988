// This runs in Temporal's sandbox, and must replay the histories of earlier releases.
import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  continueAsNew,
  defineSignal,
  isCancellation,
  proxyActivities,
  setHandler,
  workflowInfo,
} from "@temporalio/workflow";
import type { AgentErrorCode } from "../../../log/errors.js";
import { REQUEST_SIGNAL, STOP_SIGNAL } from "../protocol.js";
import type { AgentActivities, AgentRequest, RequestOutcome, WorkflowInput } from "../protocol.js";

const KEPT_OUTCOMES = 100;
/** The queue goes to the next run as one payload, which Temporal limits to 2 MB. */
const MOST_CHARS_HANDED_ON = 400_000;

/** Runs one session's requests in the order they came, and ends when none is left. The next request starts it again. */
export async function fuseloopSession(input: WorkflowInput): Promise<RequestOutcome[]> {
  const { queue = [], outcomes = [] } = input;
  const whole = CancellationScope.current();
  // It exists before its request does, for a stop that arrives together with the first one.
  let running = new CancellationScope();
  setHandler(defineSignal<[AgentRequest]>(REQUEST_SIGNAL), (request) => void queue.push(request));
  setHandler(defineSignal(STOP_SIGNAL), () => running.cancel());

  for (let request; (request = queue.shift());) {
    const { promptId } = request;
    outcomes.push({ promptId, ...(await running.run(() => run(input, request))) });
    running = new CancellationScope();
    outcomes.splice(0, outcomes.length - KEPT_OUTCOMES);
    if (whole.consideredCancelled) await whole.cancelRequested;
    if (
      workflowInfo().continueAsNewSuggested &&
      queue.length > 0 &&
      JSON.stringify(queue).length < MOST_CHARS_HANDED_ON
    )
      await continueAsNew<typeof fuseloopSession>({ ...input, queue, outcomes });
  }
  return outcomes;
}

/** A request that fails does not hold up those behind it. */
async function run(
  { sessionId, heartbeatMs, attempts }: WorkflowInput,
  request: AgentRequest,
): Promise<RequestOutcome> {
  const { fuseloopRun } = proxyActivities<AgentActivities>({
    // The run has fuses of its own, and a dead worker is found by its missing heartbeat.
    startToCloseTimeout: "365 days",
    heartbeatTimeout: heartbeatMs,
    cancellationType: "WAIT_CANCELLATION_COMPLETED",
    retry: { maximumInterval: "30 seconds", maximumAttempts: attempts },
  });
  try {
    return await fuseloopRun(sessionId, request);
  } catch (error) {
    if (isCancellation(error) || CancellationScope.current().consideredCancelled) return { status: "aborted" };
    if (!(error instanceof ActivityFailure)) throw error;
    const [code = "unexpected"] = (error.cause instanceof ApplicationFailure && error.cause.details) || [];
    return { status: "failed", code: code as AgentErrorCode, reason: (error.cause ?? error).message };
  }
}

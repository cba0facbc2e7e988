// `agentClient()`: queues requests for a session, waits for them, or stops them.
import { randomUUID } from "node:crypto";
import type { Client } from "@temporalio/client";
import { hashOf } from "../../node/files.js";
import { inTurn } from "../../node/queue.js";
import { AgentError, checkOptions, misuse } from "../../util/errors.js";
import {
  REQUEST_SIGNAL,
  STOP_SIGNAL,
  WORKFLOW,
  type AgentRequest,
  type RequestOutcome,
  type WorkflowInput,
} from "./protocol.js";
import { packRequest } from "./request.js";

const GRPC_NOT_FOUND = 5;
const MAX_ID_CHARS = 10_000;
/** Temporal terminates a workflow at 50 MB or 51,200 events, and what is queued must still fit when it runs. */
const MAX_HISTORY = { bytes: 15_000_000, events: 5000 };

export interface AgentClientOptions {
  client: Pick<Client, "workflow">;
  taskQueue: string;
  /** How long a worker may be silent before another takes over its runs. Default 20,000. */
  heartbeatMs?: number;
  /** The most attempts at one request. Default 100, which outlasts an outage of about 45 minutes. */
  attempts?: number;
}

export interface AgentClient {
  /** Queues a request behind the session's earlier ones. It resolves once Temporal has stored it. */
  send(sessionId: string, request: AgentRequest): Promise<{ promptId?: string }>;
  /** Waits until the session's queue is empty. Gives the outcomes of its latest workflow, the last 100 at most. */
  wait(sessionId: string): Promise<RequestOutcome[]>;
  /** Aborts the running request and those that wait behind it. False if the session was idle. */
  stop(sessionId: string): Promise<boolean>;
  /** Has Temporal end the session's workflows and erase their histories, which hold its requests. The store is not touched. */
  delete(sessionId: string): Promise<void>;
  /** The session's workflow, for Temporal's own tools. */
  workflowId(sessionId: string): string;
}

/**
 * Sends work to the sessions that the workers of a task queue run.
 *
 * @example
 * ```ts
 * const agents = agentClient({ client: new Client(), taskQueue: "agents" });
 * await agents.send("order-42", { prompt: "Where is my order?" });
 * const outcomes = await agents.wait("order-42");
 * ```
 */
export function agentClient(options: AgentClientOptions): AgentClient {
  checkOptions("agentClient", options, ["client", "taskQueue", "heartbeatMs", "attempts"]);
  const { client, taskQueue, heartbeatMs = 20_000, attempts = 100 } = options;
  if (typeof client?.workflow?.signalWithStart !== "function") throw misuse("agentClient needs a Temporal `client`.");
  if (typeof taskQueue !== "string" || !taskQueue) throw misuse("agentClient needs a `taskQueue`.");
  for (const [name, value] of Object.entries({ heartbeatMs, attempts })) {
    if (!Number.isInteger(value) || value < 1 || value >= 2 ** 31)
      throw misuse(`agentClient: \`${name}\` must be a whole number from 1.`);
  }

  /** Readable at its start, and short whatever the id. */
  function workflowId(sessionId: string): string {
    if (typeof sessionId !== "string" || sessionId.length > MAX_ID_CHARS)
      throw misuse(`A session id must be a string of ${MAX_ID_CHARS} characters at most.`);
    const hash = hashOf(JSON.stringify([taskQueue, sessionId]));
    return `fuseloop-${sessionId.slice(0, 60).replace(/[^\w-]/g, "_")}-${hash.slice(0, 32)}`;
  }

  async function refuseBacklog(sessionId: string): Promise<void> {
    const workflow = await client.workflow.getHandle(workflowId(sessionId)).describe().catch(ifIdle(undefined));
    if (workflow?.status.name !== "RUNNING") return;
    if ((workflow.historySize ?? 0) > MAX_HISTORY.bytes || workflow.historyLength > MAX_HISTORY.events)
      throw new AgentError("busy", `Session "${sessionId}" has too many requests waiting. Send this one again later.`);
  }

  const clientId = randomUUID();
  /** One step at a time for each session. Requests sent at once would all pass the check of the backlog. */
  const queued = <T>(sessionId: string, step: () => Promise<T>): Promise<T> => inTurn(`${clientId} ${sessionId}`, step);

  async function deleteWorkflows(id: string): Promise<void> {
    const {
      workflowService,
      options: { namespace },
    } = client.workflow;
    // The list lags behind, and may lack the latest run.
    const latest = await client.workflow.getHandle(id).describe().catch(ifIdle(undefined));
    const runIds = new Set(latest && [latest.runId]);
    for await (const { runId } of client.workflow.list({ query: `WorkflowId = "${id}"` })) runIds.add(runId);
    for (const runId of runIds)
      await workflowService
        .deleteWorkflowExecution({ namespace, workflowExecution: { workflowId: id, runId } })
        .catch((error: { code?: number }) => (error.code === GRPC_NOT_FOUND ? undefined : Promise.reject(error)));
  }

  return {
    workflowId,
    delete: (sessionId) => queued(sessionId, () => deleteWorkflows(workflowId(sessionId))),
    async send(sessionId, given) {
      // The id makes a prompt or a notification count once, however many attempts it takes.
      const needsId = (given?.prompt ?? given?.notification) !== undefined && given.promptId === undefined;
      const request = packRequest(needsId ? { ...given, promptId: randomUUID() } : given);
      await queued(sessionId, async () => {
        await refuseBacklog(sessionId);
        await client.workflow.signalWithStart(WORKFLOW, {
          workflowId: workflowId(sessionId),
          taskQueue,
          args: [{ sessionId, heartbeatMs, attempts } satisfies WorkflowInput],
          signal: REQUEST_SIGNAL,
          signalArgs: [request],
        });
      });
      return { promptId: request.promptId };
    },
    wait: async (sessionId) => client.workflow.getHandle(workflowId(sessionId)).result().catch(ifIdle([])),
    async stop(sessionId) {
      const signalled = queued(sessionId, () => client.workflow.getHandle(workflowId(sessionId)).signal(STOP_SIGNAL));
      return signalled.then(() => true, ifIdle(false));
    },
  };
}

const ifIdle =
  <T>(value: T) =>
  (error: Error): T => {
    if (error.name === "WorkflowNotFoundError") return value;
    throw error;
  };

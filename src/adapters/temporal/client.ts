import { createHash, randomUUID } from "node:crypto";
import type { Client } from "@temporalio/client";
import { misuse } from "../../log/errors.js";
import { checkOptions } from "../../log/session.js";
import { isObject } from "../../log/text.js";
import { isPrompt } from "../../loop/check-options.js";
import { decisionEntry } from "../../tools/decision.js";
import { REQUEST_SIGNAL, STOP_SIGNAL, WORKFLOW } from "./protocol.js";
import type { AgentRequest, RequestOutcome, WorkflowInput } from "./protocol.js";

/** A request is stored in the workflow's history, twice. */
const MOST_REQUEST_BYTES = 256_000;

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
  /** Waits until the session's queue is empty. Gives the outcomes since it was last empty, the latest 100 at most. */
  wait(sessionId: string): Promise<RequestOutcome[]>;
  /** Aborts the running request. Those behind it go on. False if the session was idle. */
  stop(sessionId: string): Promise<boolean>;
}

/** Sends work to the sessions that the workers of a task queue run. */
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
    if (typeof sessionId !== "string") throw misuse(`A session id must be a string, not ${typeof sessionId}.`);
    const hash = createHash("sha256")
      .update(JSON.stringify([taskQueue, sessionId]))
      .digest("hex");
    return `fuseloop-${sessionId.slice(0, 60).replace(/[^\w-]/g, "_")}-${hash.slice(0, 32)}`;
  }

  return {
    async send(sessionId, given) {
      const request = checked(given);
      await client.workflow.signalWithStart(WORKFLOW, {
        workflowId: workflowId(sessionId),
        taskQueue,
        args: [{ sessionId, heartbeatMs, attempts } satisfies WorkflowInput],
        signal: REQUEST_SIGNAL,
        signalArgs: [request],
      });
      return { promptId: request.promptId };
    },
    wait: async (sessionId) => client.workflow.getHandle(workflowId(sessionId)).result().catch(ifIdle([])),
    async stop(sessionId) {
      const signalled = client.workflow.getHandle(workflowId(sessionId)).signal(STOP_SIGNAL);
      return signalled.then(() => true, ifIdle(false));
    },
  };
}

/** Refuses now what a worker would refuse later, and gives a prompt the id that makes its retries count once. */
function checked(request: AgentRequest): AgentRequest {
  checkOptions("send", request, ["prompt", "promptId", "approvals"]);
  const { prompt, promptId = prompt === undefined ? undefined : randomUUID(), approvals = {} } = request;
  if (!isObject(approvals)) throw misuse("`approvals` must be an object of decisions by call id.");
  for (const [id, decision] of Object.entries(approvals)) decisionEntry({ id, name: id }, decision);
  if (prompt === undefined ? promptId !== undefined || Object.keys(approvals).length === 0 : !isPrompt(prompt))
    throw misuse("send needs a `prompt` that is not empty, or `approvals` alone.");
  if (promptId !== undefined && (typeof promptId !== "string" || !promptId || promptId.length > 1000))
    throw misuse("`promptId` must be a string of 1 to 1,000 characters.");
  if (Buffer.byteLength(JSON.stringify(request)) > MOST_REQUEST_BYTES)
    throw misuse(`A request may have ${MOST_REQUEST_BYTES} bytes at most. Let a tool fetch a large document.`);
  return { ...request, promptId };
}

const ifIdle =
  <T>(value: T) =>
  (error: Error): T => {
    if (error.name === "WorkflowNotFoundError") return value;
    throw error;
  };

import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { Client, Connection } from "@temporalio/client";
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";
import { memoryStore } from "fuseloop";
import { agentActivities, agentClient } from "fuseloop/temporal";
import { fakeApi } from "fuseloop/testing";
import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest";
import { MODEL } from "../../support.js";
import { startTemporal } from "../servers/temporal.js";

const logger = new DefaultLogger("ERROR");
Runtime.install({ logger, telemetryOptions: { logging: { filter: "ERROR", forward: {} } } });
const workflowsPath = join(import.meta.dirname, "../../../src/adapters/temporal/workflow/index.ts");

export const bundleWorkflow = () => bundleWorkflowCode({ workflowsPath, logger });

/** Waits until an assertion holds. */
export const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });

export const statuses = (outcomes) => outcomes.map(({ status }) => status);

/** The user's words in a log. */
export const promptsIn = (entries) =>
  entries.flatMap(({ source, agent, content }) => (source === "prompt" && agent === "main" ? content[0].text : []));

/** One dev server for a test file. Returns the function that gives a test its own task queue, store and fake API. */
export function useTemporal(serverArgs = []) {
  let server, connection, native, workflowBundle;
  beforeAll(async () => {
    [server, workflowBundle] = await Promise.all([startTemporal(serverArgs), bundleWorkflow()]);
    connection = await Connection.connect({ address: server.address });
    native = await NativeConnection.connect({ address: server.address });
  });
  afterAll(async () => {
    await native?.close();
    await connection?.close();
    await server?.stop();
  });

  return function stage(script, { store = memoryStore(), clientOptions, ...agent } = {}) {
    const taskQueue = randomUUID();
    const api = fakeApi(script);
    const client = new Client({ connection, identity: "client" });
    const agents = agentClient({ client, taskQueue, ...clientOptions });
    const handle = client.workflow.getHandle(agents.workflowId("s"));
    const attempts = vi.fn(() => ({ model: MODEL, client: api.client, ...agent }));
    onTestFinished(() => expect(api.rejections).toEqual([]));

    async function startWorker(options = {}, workerOptions = {}) {
      const worker = await Worker.create({
        connection: native,
        taskQueue,
        workflowBundle,
        identity: "worker",
        activities: agentActivities({ store, agent: attempts, ...options }),
        maxHeartbeatThrottleInterval: 100,
        stickyQueueScheduleToStartTimeout: "1s",
        ...workerOptions,
      });
      const running = worker.run();
      const shutDown = () => (worker.getState() === "RUNNING" && worker.shutdown(), running);
      onTestFinished(shutDown);
      return { shutDown, status: () => worker.getStatus() };
    }

    /** Sends requests to the session "s", and gives their outcomes. */
    async function ask(...requests) {
      for (const request of requests) await agents.send("s", request);
      return agents.wait("s");
    }
    return { api, agents, ask, attempts, client, handle, session: store.session("s"), startWorker, store, taskQueue };
  };
}

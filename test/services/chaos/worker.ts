// One worker process of the chaos test. What it does and reports goes to a file, out of the database's reach.
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Anthropic from "@anthropic-ai/sdk";
import { DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";
import { tool } from "fuseloop";
import { postgresStore } from "fuseloop/postgres";
import { agentActivities } from "fuseloop/temporal";
import pg from "pg";

const { name, folder, address, taskQueue, databaseUrl, baseURL, leaseMs, slots } = JSON.parse(process.argv[2]);
const note = (fact) => appendFileSync(join(folder, `${name}.jsonl`), `${JSON.stringify({ worker: name, ...fact })}\n`);
process.on("disconnect", () => process.exit());

const charge = tool({
  name: "charge",
  description: "Takes money.",
  input: { type: "object", properties: { step: { type: "number" } }, required: ["step"] },
  // It ignores its signal, so only the store's fencing stands between it and a second charge.
  async run({ step }, { callId, context: session }) {
    note({ effect: { session, step, callId } });
    while (!existsSync(join(folder, `open-${step}`))) await sleep(50);
    note({ returned: callId });
    return "Charged.";
  },
});

const pool = new pg.Pool({ connectionString: databaseUrl, max: 10 });
pool.on("error", () => {});
const client = new Anthropic({ apiKey: "dummy", baseURL });
Runtime.install({
  logger: new DefaultLogger("ERROR"),
  telemetryOptions: { logging: { filter: "ERROR", forward: {} } },
});

const worker = await Worker.create({
  connection: await NativeConnection.connect({ address }),
  taskQueue,
  workflowBundle: { codePath: join(folder, "workflow.js") },
  maxConcurrentActivityTaskExecutions: slots,
  maxHeartbeatThrottleInterval: "1s",
  stickyQueueScheduleToStartTimeout: "1s",
  activities: agentActivities({
    store: postgresStore(pool, { leaseMs }),
    agent: (session) => ({ model: "claude-sonnet-5-6", client, tools: [charge], context: session }),
    onEvent: (event, session) => "seq" in event && note({ session, entry: event }),
  }),
});
note({ ready: true });
await worker.run();

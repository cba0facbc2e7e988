import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client, Connection } from "@temporalio/client";
import { build } from "esbuild";
import { postgresStore } from "fuseloop/postgres";
import { agentClient } from "fuseloop/temporal";
import pg from "pg";
import { onTestFinished } from "vitest";
import { tempFolder } from "../../support.js";
import { startPostgres } from "../servers/postgres.js";
import { startTemporal } from "../servers/temporal.js";
import { bundleWorkflow } from "../temporal/support.js";

const ROOT = join(import.meta.dirname, "../../..");
const taskQueue = "chaos";

/** PostgreSQL, Temporal and the means to start workers. It is all taken down, last first, when the test ends. */
export async function startCluster(api, { leaseMs, heartbeatMs }) {
  const folder = tempFolder();
  const postgres = await startPostgres();
  onTestFinished(postgres.stop);
  const [{ address, stop }] = await Promise.all([startTemporal(), bundleInto(folder)]);
  onTestFinished(stop);
  const model = await api.listen();
  onTestFinished(() => model.close());
  const connection = await Connection.connect({ address });
  onTestFinished(() => connection.close());
  const pool = new pg.Pool({ connectionString: postgres.url, max: 2 }).on("error", () => {});
  onTestFinished(() => pool.end());

  const workers = [];
  function startWorker(name, slots) {
    const job = { name, folder, address, taskQueue, databaseUrl: postgres.url, baseURL: model.url, leaseMs, slots };
    const child = fork(join(folder, "worker.mjs"), [JSON.stringify(job)], { env: {}, execArgv: [] });
    const exited = once(child, "exit");
    const kill = () => (child.kill("SIGKILL"), exited);
    onTestFinished(kill);
    const worker = {
      name,
      kill,
      freeze: () => child.kill("SIGSTOP"),
      thaw: () => child.kill("SIGCONT"),
      isAlive: () => child.exitCode === null && child.signalCode === null,
      notes: (key) => readNotes(join(folder, `${name}.jsonl`)).filter((note) => key in note),
    };
    workers.push(worker);
    return worker;
  }

  const client = new Client({ connection });
  return {
    postgres,
    client,
    store: postgresStore(pool),
    agents: agentClient({ client, taskQueue, heartbeatMs }),
    startWorker,
    notes: (key) => workers.flatMap((worker) => worker.notes(key)),
    /** Lets the calls of one step return. */
    open: (step) => writeFileSync(join(folder, `open-${step}`), ""),
  };
}

async function bundleInto(folder) {
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  writeFileSync(join(folder, "workflow.js"), (await bundleWorkflow()).code);
  await build({
    entryPoints: [join(import.meta.dirname, "worker.ts")],
    outfile: join(folder, "worker.mjs"),
    tsconfig: join(ROOT, "tsconfig.json"),
    bundle: true,
    format: "esm",
    platform: "node",
    packages: "external",
  });
}

/** A last line may still be on its way. */
const readNotes = (path) =>
  existsSync(path)
    ? readFileSync(path, "utf8")
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line))
    : [];

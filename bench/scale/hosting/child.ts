// One store under one load, in a fresh process. It prints a `Sample`.
import assert from "node:assert/strict";
import { Anthropic } from "@anthropic-ai/sdk";
import { memoryStore, runAgent, tool } from "fuseloop";
import { fileStore } from "fuseloop/node";
import { postgresStore } from "fuseloop/postgres";
import pg from "pg";
import {
  ANSWER,
  API_KEY,
  MAX_TOKENS,
  MODEL,
  promptOf,
  resultOf,
  SYSTEM,
  TOOL_NAME,
  WARM_UP,
} from "../../shared/model/script.js";
import { cpuMs, familyCpuMs } from "./cpu.js";
import type { Job, Places, Sample } from "./measure.js";

const job = JSON.parse(process.argv[2]!) as Job & Places & { baseURL: string; name: string };

const pool = new pg.Pool({ connectionString: job.url, max: job.connections });
const waitsMs: number[] = [];
async function query(text: string, values?: unknown[]): Promise<pg.QueryResult> {
  const askedAt = performance.now();
  const connection = await pool.connect();
  waitsMs.push(performance.now() - askedAt);
  return connection.query(text, values).finally(() => connection.release());
}
const store = {
  memory: () => memoryStore(),
  files: () => fileStore(`${job.folder}/${job.name}`),
  PostgreSQL: () => postgresStore({ query }, { schema: job.name }),
}[job.store]();

function clocks(): Sample["ms"] {
  const { active } = performance.eventLoopUtilization();
  const [node, model, postgres] = [cpuMs(process.pid), cpuMs(process.ppid), familyCpuMs(job.postgresPid)];
  return { wall: performance.now(), busy: active, node, model, postgres };
}

const ms: Sample["ms"] = { wall: 0, busy: 0, node: 0, model: 0, postgres: 0 };
/** Subtracting the clocks starts them, and adding them stops them. */
function count(sign: 1 | -1): void {
  for (const [name, value] of Object.entries(clocks())) ms[name as keyof typeof ms] += sign * value;
}

function retainedBytes(): number {
  gc!();
  gc!();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

// The last runs wait for each other in their last tool call, where memory is read with the clocks stopped.
const waiting: (() => void)[] = [];
let liveBytes = 0;
function meet(arrived: () => void): void {
  if (waiting.push(arrived) < job.live) return;
  count(1);
  liveBytes = retainedBytes();
  count(-1);
  for (const goOn of waiting.splice(0)) goOn();
}

const client = new Anthropic({ apiKey: API_KEY, baseURL: job.baseURL });
let toolCalls = 0;
async function converse(run: number): Promise<void> {
  // Without `readOnly` it counts as a side effect, so each call waits for its intent to be stored.
  const read = tool({
    name: TOOL_NAME,
    description: "Reads one part.",
    input: { type: "object", properties: { part: { type: "integer" } }, required: ["part"] },
    async run({ part }) {
      toolCalls++;
      if (run > job.sessions - job.live && part === job.turns - 2) await new Promise<void>(meet);
      return resultOf(part as number);
    },
  });
  const agent = { model: MODEL, system: SYSTEM, client, tools: [read], request: { max_tokens: MAX_TOKENS } };
  const { status, text } = await runAgent({ ...agent, prompt: promptOf(run), session: store.session(`${run}`) });
  assert.deepEqual([status, text], ["done", ANSWER]);
}

await converse(WARM_UP);
[toolCalls, waitsMs.length] = [0, 0];
count(-1);
for (let done = 0; done < job.sessions; done += job.live)
  await Promise.all(Array.from({ length: job.live }, (_, n) => converse(done + n + 1)));
count(1);

const bytesALiveRun = (liveBytes - retainedBytes()) / job.live;
const peakBytes = process.resourceUsage().maxRSS * 1024;
const waits = waitsMs.toSorted((a, b) => a - b);
const pooled = { queries: waits.length, medianMs: waits[waits.length >> 1] ?? 0, longestMs: waits.at(-1) ?? 0 };

assert.equal(toolCalls, job.sessions * (job.turns - 1));
for (let run = 1; run <= job.sessions; run++) {
  const log = await store.session(`${run}`).read();
  const stored = ["reply_received", "tool_started", "tool_finished", "run_ended"].map(
    (wanted) => log.filter(({ type }) => type === wanted).length,
  );
  assert.deepEqual(stored, [job.turns, job.turns - 1, job.turns - 1, 1]);
}
await pool.end();
console.log(JSON.stringify({ ms, bytesALiveRun, peakBytes, pooled } satisfies Sample));

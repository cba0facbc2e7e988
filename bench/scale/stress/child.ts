// One workload in a fresh process. It prints a `Sample`.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { Anthropic } from "@anthropic-ai/sdk";
import { compactor, runAgent, tool, type AgentOptions } from "fuseloop";
import { fileStore } from "fuseloop/node";
import { loadTokenizer } from "../../../src/compactor/gauge.js";
import type { Job, Sample } from "./measure.js";
import { Meter } from "./meter.js";
import { LONG_RUN, WORKLOADS } from "./workloads.js";

const { name, size, maxTokens, url, store } = JSON.parse(process.argv[2]!) as Job & { url: string; store: string };
const workload = WORKLOADS[name]!;

const agent = (path: string, run: (input: Record<string, unknown>) => unknown): AgentOptions => ({
  model: "claude-sonnet-5-6",
  system: "You review code.",
  prompt: "Go on until the work is done.",
  client: new Anthropic({ apiKey: "scripted", baseURL: `${url}/${path}` }),
  tools: [tool({ name: "work", description: "Does one step.", input: { type: "object" }, run })],
  limits: { turns: Infinity },
  compactor: compactor({ maxTokens }),
  ...(!workload.inMemory && { session: fileStore(store).session(path) }),
});

await runAgent(agent("warm", () => "ok"));
if (workload.preloads) await loadTokenizer();

const prompt = workload.prompt?.(size);
const meter = new Meter();
const cpuAtTurn: number[] = [];
const heaps: Sample["heaps"] = [];
let compactedAt = -Infinity;
let inputChars = 0;

function work({ content }: Record<string, unknown>): unknown {
  const turn = cpuAtTurn.push(meter.cpuMs);
  if (typeof content === "string") inputChars = content.length;
  // In the long run the heap is read at one point of the cycle, just after a compaction.
  if (name !== LONG_RUN || turn === compactedAt + 2) heaps.push({ turn, bytes: meter.retainedHeap() });
  const value = name === LONG_RUN ? workload.value?.(size, turn) : meter.aside(() => settled(turn));
  if (value instanceof Error) throw value;
  return value;
}

/** Collecting what the making of a large value leaves behind is the tool's cost, not the loop's. */
function settled(turn: number): unknown {
  const value = workload.value?.(size, turn);
  gc!();
  return value;
}

const hooks = { beforeCompact: (): void => void (compactedAt = cpuAtTurn.length) };
const { status, messages, compactions } = await runAgent({ ...agent("run", work), ...(prompt && { prompt }), hooks });
meter.tick();
const { cpuMs, blockedMs } = meter;

assert.equal(status, "done");
const tokenizer = Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes("tiktoken"));
workload.check({ size, history: JSON.stringify(messages), inputChars, compactions, tokenizer });
console.log(JSON.stringify({ cpuMs, blockedMs, cpuAtTurn, heaps, compactions } satisfies Sample));

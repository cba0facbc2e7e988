// Runs in a fresh process: resumes the session in the given directory, and prints its figures at the first request.
import { readFileSync, writeSync } from "node:fs";
import { runAgent, type Client } from "fuseloop";
import { fileStore } from "fuseloop/node";
import { agent, SESSION_ID } from "./agent.js";
import type { Sample } from "./measure.js";

function peakRss(): number {
  if (process.platform !== "linux") return process.resourceUsage().maxRSS * 1024;
  // On Linux, `maxRSS` starts from the parent's peak.
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1]) * 1024;
}

function liveHeap(): number {
  globalThis.gc!();
  return process.memoryUsage().heapUsed;
}

const create: Client["beta"]["messages"]["create"] = ({ messages }) => {
  const ms = performance.now() - startedAt;
  const sample: Sample = { ms, rss: peakRss() - before.rss, heap: liveHeap() - before.heap, messages: messages.length };
  writeSync(1, JSON.stringify(sample));
  process.exit();
};

const session = fileStore(process.argv[2]!).session(SESSION_ID);
const before = { heap: liveHeap(), rss: process.memoryUsage.rss() };
const startedAt = performance.now();
await runAgent({ ...agent, session, client: { beta: { messages: { create } } } });
throw new Error("The resumed run made no request.");

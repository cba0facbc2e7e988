// The measured process: one runner on one script. It prints a `ChildReport` as JSON.
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
// Loaded before any clock starts, for every runner.
import { z } from "zod";
import type { Input, Runner } from "./runners/types.js";
import { ANSWER, promptOf, resultOf, TOOL_NAME, WARM_UP, type Script } from "../shared/model/script.js";

export interface ChildJob {
  /** The URL of the compiled runner. */
  module: string;
  baseURL: string;
  threads: boolean;
  script: Script;
}

export interface ChildReport {
  cpuMs: number;
  wallMs: number;
  peakMB: number;
  /** Of a cold script: the URL of every script that the process loaded. */
  loaded: string[];
}

const { module, baseURL, threads, script } = JSON.parse(process.argv[2]!) as ChildJob;
let isWarmingUp = false;

const tool = {
  name: TOOL_NAME,
  description: "Reads one part of the project.",
  input: z.object({ part: z.number() }),
  async run({ part }: Input): Promise<string> {
    const ms = script.toolMs[part % script.toolMs.length];
    if (ms && !isWarmingUp) await sleep(ms);
    return resultOf(part);
  },
};

async function load(): Promise<(run: number) => Promise<void>> {
  const { runner } = (await import(module)) as { runner: Runner };
  const converse = runner({ baseURL, threads, tool, maxTurns: script.turns + 2 });
  return async (run) => {
    const answer = await converse(promptOf(run));
    if (!answer.endsWith(ANSWER)) throw new Error(`Run ${run} ended with ${JSON.stringify(answer.slice(-200))}.`);
  };
}

/** Some runners put off their imports until the first request, so only a whole conversation levels the field. */
async function warmUp(): ReturnType<typeof load> {
  const converse = await load();
  isWarmingUp = true;
  await converse(WARM_UP);
  isWarmingUp = false;
  return converse;
}

/** On Linux, `maxRSS` starts from the size of the parent. */
function peakKiB(): number {
  const status = existsSync("/proc/self/status") ? readFileSync("/proc/self/status", "utf8") : "";
  return Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? process.resourceUsage().maxRSS);
}

/** Asks the debugger afterwards, because a loader hook would slow the imports that are being timed. */
async function loadedScripts(): Promise<string[]> {
  const session = new (await import("node:inspector")).Session();
  const urls: string[] = [];
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => urls.push(params.url));
  session.post("Debugger.enable");
  session.disconnect();
  return urls;
}

const warm = script.cold ? undefined : await warmUp();
const cpuBefore = process.cpuUsage();
const start = performance.now();
const converse = warm ?? (await load());
await Promise.all(Array.from({ length: script.runs }, (_, index) => converse(index + 1)));
const wallMs = performance.now() - start;
const { user, system } = process.cpuUsage(cpuBefore);

const report: ChildReport = {
  cpuMs: (user + system) / 1000,
  wallMs,
  peakMB: (peakKiB() * 1024) / 1e6,
  loaded: script.cold ? await loadedScripts() : [],
};
console.log(JSON.stringify(report));

import { compare, type CompareOptions, type Report, type Task } from "fuseloop/compare";
import { liveEndpoint, scriptedEndpoint, type Api, type Endpoint } from "./endpoint.js";
import { runnersFor } from "./runners.js";
import type { Suite, SuiteTask } from "./suite.js";

export interface Settings extends Pick<CompareOptions, "trials" | "progress" | "signal"> {
  /** Left out, the model is scripted. */
  live?: Api & { usd: number };
}

/** Gives every trial an endpoint of its own, so that none inherits another's requests or simulated cache. */
export async function runSuite(suite: Suite, { live, ...settings }: Settings): Promise<Report> {
  // One is enough, because `compare` runs one trial at a time.
  let endpoint: Endpoint | undefined;
  const current = (): Endpoint => {
    if (!endpoint) throw new Error("No trial has started.");
    return endpoint;
  };
  const wired = ({ agent, script, score, ...task }: SuiteTask): Task => ({
    ...task,
    async agent() {
      await endpoint?.close();
      endpoint = await (live ? liveEndpoint(live) : scriptedEndpoint(script));
      return agent();
    },
    score: (result, golden) => score(result, golden, current().requests),
  });
  try {
    const report = await compare({
      ...settings,
      ...(live ? { usd: live.usd, trialMs: 15 * 60_000 } : { scripted: true, trialMs: 60_000 }),
      tasks: suite.tasks.map(wired),
      runners: runnersFor(current),
    });
    return { ...report, footnotes: [...report.footnotes, ...suite.notes(!live)] };
  } finally {
    await endpoint?.close();
  }
}

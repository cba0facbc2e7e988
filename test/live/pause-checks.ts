import assert from "node:assert/strict";
import { runAgent, tool, type AgentOptions } from "fuseloop";
import { z } from "zod";
import { longSystemPrompt, PROMPT, type Probe } from "./checks.js";

/** Longer than the five-minute cache lasts. */
const PAUSE_MS = 6 * 60_000;

const pause = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, PAUSE_MS));

/** The loop guards only a costly cache, so it is told of high prices. The budget still counts at the true ones. */
function costlyAgent(probe: Probe): ReturnType<Probe["agent"]> & Pick<AgentOptions, "system"> {
  const agent = probe.agent();
  return {
    ...agent,
    system: longSystemPrompt(),
    limits: { ...agent.limits, runMs: 2 * PAUSE_MS },
    modelInfo: { ...agent.modelInfo, prices: { input: 20, output: 20 } },
  };
}

/** For what the loop does about pauses. They wait in real time. */
export const PAUSE_CHECKS: Record<string, (probe: Probe) => Promise<string>> = {
  async keepWarm(probe) {
    const lookup = tool({
      name: "lookup",
      description: "Call to get the code of a locker.",
      input: z.object({ locker: z.number() }),
      timeoutMs: 2 * PAUSE_MS,
      run: () => pause().then(() => probe.code),
    });
    await probe.expectAnswer(await runAgent({ ...costlyAgent(probe), tools: [lookup], prompt: PROMPT }));
    const keepAlives = await probe.logged("cache_warmed");
    assert(keepAlives.length > 0, "No keep-alive was sent.");
    for (const { problem } of keepAlives) assert(!problem, `A keep-alive failed: ${problem}`);
    const [first, second] = await probe.logged("reply_received");
    const [written, read] = [first?.usage.cacheWriteTokens ?? 0, second?.usage.cacheReadTokens ?? 0];
    assert(read >= written, `The cache missed despite the keep-alive: it read ${read} of ${written} tokens.`);
    return `a keep-alive carried ${read} cached tokens through a slow tool`;
  },

  async lifetime(probe) {
    const agent = costlyAgent(probe);
    const askAfterPause = async () => {
      await pause();
      await probe.expectAnswer(await runAgent({ ...agent, prompt: "Tell me that code again. Call no tool." }));
      return (await probe.logged("reply_received")).at(-1)!;
    };
    await probe.expectAnswer(await runAgent({ ...agent, prompt: PROMPT }));
    const cold = await askAfterPause();
    assert(cold.sent?.ttl === "1h", "The session did not move to the one-hour cache.");
    const [written, read] = [cold.usage.cacheWriteTokens, (await askAfterPause()).usage.cacheReadTokens];
    const seen = `it wrote ${written} tokens after one pause, and read ${read} after the next`;
    assert(written > 0 && read >= written + cold.usage.cacheReadTokens, `The one-hour cache missed: ${seen}.`);
    return `the session moved to the one-hour cache: ${seen}`;
  },
};

import { runAgent, type AgentOptions } from "fuseloop";
import { printProgress } from "fuseloop/node";
import { DIGEST_IS_DUE } from "./agent.js";

const DAY_MS = 86_400_000;
const today = (): string => new Date().toISOString().slice(0, 10);

/** A timer and a user take turns on the session of `agent`, until the user's `lines` end. */
export async function daily(agent: AgentOptions<unknown, undefined>, lines: AsyncIterable<string>): Promise<void> {
  // printProgress reports a failed run, and the next one may work.
  const run = (said: Partial<typeof agent>) =>
    printProgress(runAgent({ ...agent, ...said, whenBusy: "wait" })).catch(() => {});
  // The id makes a day's digest count once, however often the program is started.
  const digest = () => run({ notification: DIGEST_IS_DUE, promptId: `digest-${today()}` });

  let latest = digest();
  const timer = setInterval(() => (latest = digest()), DAY_MS);
  for await (const prompt of lines) if (prompt.trim()) await run({ prompt });
  clearInterval(timer);
  await latest;
}

// `runWithClaudeAgentSdk()`: runs an agent in the Agent SDK's loop, and returns a result like `runAgent`'s.
import { notice } from "../../messages/authors.js";
import { message } from "../../messages/messages.js";
import type { InferOutput, OutputOption } from "../../tools/output.js";
import { AgentError } from "../../util/errors.js";
import type { RunResult } from "../../util/work.js";
import { caveatsOf } from "./caveats.js";
import { Driver } from "./driver.js";
import type { ClaudeAgentSdkOptions } from "./options.js";
import { loadPeers } from "./peers.js";
import { makePlan } from "./plan.js";

export type ClaudeAgentSdkResult<Output = undefined> = RunResult<Output> & {
  /** The SDK's own cost figure. Undefined if the run was stopped before it gave one. */
  ownEstimateUsd: number | undefined;
  /** What could not be held equal to `runAgent`, as plain sentences. */
  caveats: string[];
};

/**
 * Runs an agent in the Claude Agent SDK's loop instead of ours. It rejects any option that it cannot honour.
 *
 * @example
 * ```ts
 * const result = await runWithClaudeAgentSdk({ model: "claude-sonnet-5-6", tools: [stock], prompt: "Any bolts?" });
 * console.log(result.text, result.caveats);
 * ```
 */
export async function runWithClaudeAgentSdk<Context = undefined, Output extends OutputOption | undefined = undefined>(
  options: ClaudeAgentSdkOptions<Context, Output>,
): Promise<ClaudeAgentSdkResult<InferOutput<Output>>> {
  const plan = await makePlan(options as ClaudeAgentSdkOptions);
  const driver = new Driver(plan, await loadPeers());
  const ending = await driver.run();

  const { meter, transcript } = driver;
  const isDone = "status" in ending && ending.status === "done";
  const messages = transcript.messages();
  if (!isDone && messages.at(-1)?.role === "assistant") {
    messages.push(message("user", [notice("The run stopped here. Go on with the task.")]));
  }
  const extras = { ownEstimateUsd: meter.report?.usd, caveats: [...caveatsOf(plan, meter), ...driver.caveats] };
  const work = {
    text: transcript.text,
    ...meter.totals(),
    warnings: [...driver.warnings.all],
    state: driver.toolRun.end(),
    messages,
    ...extras,
  };

  if (ending instanceof AgentError) {
    ending.result = { status: "failed", reason: ending.message, ...work };
    throw ending;
  }
  if (ending.status !== "done") return { ...ending, ...work };
  return { ...ending, output: driver.answer?.value as InferOutput<Output>, ...work };
}

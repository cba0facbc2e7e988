// A runner of your own: take the task's options, run them your way, and report what happened.
// This one takes what the suites use: string prompts, `tool()`s with zod inputs, and a named `output`.
// `ai7` and `ai7-anthropic` are this repository's names for `ai` 7 and its `@ai-sdk/anthropic`.
import { generateText, isStepCount, tool, type LanguageModelUsage, type ToolSet } from "ai7";
import type { AnthropicProvider } from "ai7-anthropic";
import type { AgentOptions, Tool, Usage } from "fuseloop";
import type { RunnerResult } from "fuseloop/compare";
import type { ZodType } from "zod";

export async function runWithVercelAiSdk(options: AgentOptions, anthropic: AnthropicProvider): Promise<RunnerResult> {
  const { model, system, prompt, limits, signal } = options;
  if (typeof prompt !== "string" || typeof system === "object") throw new Error("This runner takes only strings.");
  const answers: unknown[] = [];
  // Gathered step by step, because a run that throws has still spent them.
  const steps: LanguageModelUsage[] = [];
  const report = (ending: Pick<RunnerResult, "status" | "reason" | "text" | "output">): RunnerResult => ({
    ...ending,
    turns: steps.length,
    usage: totalOf(steps),
    caveats: caveatsFor(options),
  });
  try {
    const { text, finishReason } = await generateText({
      model: anthropic(model),
      instructions: system,
      prompt,
      tools: toolsFor(options, (answer) => answers.push(answer)),
      stopWhen: [isStepCount(limits?.turns ?? 50), () => answers.length > 0],
      providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } },
      maxOutputTokens: 64_000, // as in the other two
      abortSignal: signal,
      timeout: { toolMs: limits?.toolMs },
      onStepEnd: ({ usage }) => void steps.push(usage),
    });
    if (answers.length > 0 || (!options.output && finishReason === "stop")) {
      return report({ status: "done", text, output: answers[0] });
    }
    return report({ status: finishReason === "tool-calls" ? "limit" : "stuck", reason: finishReason, text });
  } catch (error) {
    return report({ status: signal?.aborted ? "aborted" : "failed", reason: String(error) });
  }
}

function toolsFor({ tools = [], output, context }: AgentOptions, onAnswer: (answer: unknown) => void): ToolSet {
  const set: ToolSet = {};
  for (const { name, description, input, run } of tools as Tool<unknown>[]) {
    set[name] = tool({
      description,
      inputSchema: input as ZodType,
      execute: async (value, { toolCallId, abortSignal = new AbortController().signal }) =>
        run(value, { callId: toolCallId, signal: abortSignal, context, agent: "main" } as Parameters<typeof run>[1]),
    });
  }
  if (output) {
    const { name, description, schema } = output as { name: string; description: string; schema: ZodType };
    set[name] = tool({ description, inputSchema: schema, execute: async (answer) => onAnswer(answer) });
  }
  return set;
}

function totalOf(steps: LanguageModelUsage[]): Usage {
  const sum = (count: (step: LanguageModelUsage) => number | undefined): number =>
    steps.reduce((total, step) => total + (count(step) ?? 0), 0);
  return {
    // Its own `inputTokens` includes the cache, which would then be priced twice.
    inputTokens: sum((step) => step.inputTokenDetails.noCacheTokens),
    cacheReadTokens: sum((step) => step.inputTokenDetails.cacheReadTokens),
    cacheWriteTokens: sum((step) => step.inputTokenDetails.cacheWriteTokens),
    outputTokens: sum((step) => step.outputTokens),
  };
}

function caveatsFor({ compactor, limits }: AgentOptions): string[] {
  return [
    "It runs generateText with prompt caching on, so it does not stream. Its tool schemas are a little longer.",
    compactor &&
      "It ignores the ceiling: it leaves compaction to your prepareStep or to the API, and neither is set up.",
    limits?.usd && "It has no budget, so only the turn limit bounds what one trial spends.",
  ].filter((caveat) => typeof caveat === "string");
}

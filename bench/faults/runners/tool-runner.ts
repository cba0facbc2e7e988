import type { BetaToolRunnerParams } from "@anthropic-ai/sdk/lib/tools/BetaToolRunner";
import type { FakeRequest } from "fuseloop/testing";
// By path, because the package name would find pi's older copy in bench/node_modules.
import { betaZodTool } from "../../../node_modules/@anthropic-ai/sdk/helpers/beta/zod.mjs";
import { MAX_TOKENS, MODEL, type Runner, type RunTool, TOOL, toolInput, TURNS } from "../runner.js";
import { endingOf, patientClient } from "./sdk.js";

const settings = { stream: true, max_iterations: TURNS } as const;

export const toolRunner: Runner = {
  name: "`toolRunner`",
  open(server, runTool) {
    const client = patientClient(server);
    let history: FakeRequest["messages"] = [];

    return async (prompt, signal) => {
      const messages = [...history, { role: "user" as const, content: prompt }];
      const runner = client.beta.messages.toolRunner(
        { ...paramsFor(runTool), ...settings, messages, thread: false },
        { signal },
      );
      try {
        return endingOf(await runner.runUntilDone());
      } finally {
        history = runner.params.messages;
      }
    };
  },
};

/** One thread for the whole conversation, so that the next message need not upload the history again. */
export const threadedToolRunner: Runner = {
  name: "`toolRunner`, threads",
  open(server, runTool) {
    const thread = patientClient(server).beta.messages.thread(paramsFor(runTool));

    return async (prompt, signal) => {
      thread.append({ role: "user", content: prompt });
      return endingOf(await thread.toolRunner(settings, { signal }).runUntilDone());
    };
  },
};

function paramsFor(runTool: RunTool): Pick<BetaToolRunnerParams, "model" | "max_tokens" | "tools"> {
  const lookUp = betaZodTool({
    ...TOOL,
    inputSchema: toolInput,
    run: (input, context) => runTool(input, context?.signal ?? undefined),
  });
  return { model: MODEL, max_tokens: MAX_TOKENS, tools: [lookUp] };
}

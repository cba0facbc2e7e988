import assert from "node:assert/strict";
import { BetaAbstractComputerToolset20260801 } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import { AgentError, runAgent, tool, type AgentOptions } from "fuseloop";
import { z } from "zod";
import { isCallByCode } from "../../src/messages/server-work.js";
import { isContainerGone } from "../../src/model/api-errors.js";
import { PROMPT, type Probe } from "./checks.js";

const EXECUTION = { type: "code_execution_20260120", name: "code_execution" } as const;

/** For the features that only some models and accounts have. */
export const FEATURE_CHECKS: Record<string, (probe: Probe) => Promise<string>> = {
  async strict(probe) {
    const lookup = tool({
      name: "lookup",
      description: "Call to get the code of a locker.",
      input: z.object({ locker: z.int().min(1), at: z.tuple([z.int(), z.int()]).optional(), to: z.email().optional() }),
      definition: { strict: true },
      run: () => probe.code,
    });
    const output = { schema: z.object({ locker: z.int(), code: z.string().length(6) }), strict: true };
    const result = await runAgent({ ...probe.agent(), tools: [lookup], prompt: PROMPT, output });
    await probe.expectAnswer(result, result.status === "done" ? result.output.code : "");
    return "strict mode took the schemas of a tool and of the output";
  },

  async code(probe) {
    const lookup = tool({
      name: "lookup",
      description: "Returns the code of the locker, as text.",
      definition: { allowed_callers: [EXECUTION.type] },
      run: () => probe.code,
    });
    const agent = { ...probe.agent(), tools: [EXECUTION, lookup] };
    await runAgent({ ...agent, prompt: "In code, call lookup and write its result to /tmp/code. Do not print it." });
    const replies = await probe.logged("reply_received");
    assert(
      replies.some(({ content }) => content.some(isCallByCode)),
      "The model's code called no tool.",
    );
    await probe.expectAnswer(await runAgent({ ...agent, prompt: "Read /tmp/code, and tell me its digits." }));
    assert(probe.requests.at(-1)?.container, "The last request named no container.");
    return "code called a tool, and the next prompt found its file";
  },

  async container(probe) {
    const request = { container: "container_011CPR5CNjB747bTd36fQLFk" };
    const error = await runAgent({ ...probe.agent(), tools: [EXECUTION], prompt: "Say hello.", request }).catch(
      (thrown: unknown) => thrown,
    );
    assert(error instanceof AgentError, "The API accepted a container that this account does not have.");
    assert(isContainerGone(error.cause), `The error is not recognised as a lost container: ${error.message}`);
    return "the error for a missing container is recognised";
  },

  async toolset(probe) {
    class Desktop extends BetaAbstractComputerToolset20260801 {
      protected override cursor_position(): { x: number; y: number } {
        return { x: Number(probe.code), y: 1 };
      }
    }
    const prompt = "Get the cursor's position, and tell me its x in digits, with no separator.";
    await probe.expectAnswer(await runAgent({ ...probe.agent(), tools: [new Desktop()], prompt }));
    return "a toolset's result went back under its name";
  },

  async taskBudget(probe) {
    const request: AgentOptions["request"] = {
      betas: ["task-budgets-2026-03-13"],
      output_config: { task_budget: { type: "tokens", total: 50_000 } },
    };
    const agent = { ...probe.agent(), request };
    await probe.expectAnswer(await runAgent({ ...agent, prompt: PROMPT }));
    await probe.expectAnswer(await runAgent({ ...agent, compact: true, prompt: "Tell me that code again." }));
    assert(probe.requests.at(-1)?.output_config?.task_budget?.remaining, "The last request did not say what remains.");
    return "the API took the remaining budget after a compaction";
  },
};

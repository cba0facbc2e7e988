import type { FakeRequest } from "fuseloop/testing";
import { z } from "zod";
import { MAX_TOKENS, MODEL, type Runner, TOOL, toolInput, TURNS } from "../runner.js";
import { endingOf, patientClient } from "./sdk.js";

const tools = [{ ...TOOL, input_schema: { ...z.toJSONSchema(toolInput), type: "object" as const } }];

/** The loop that one writes first: it reports tool errors, and leaves the rest to the SDK client. */
export const bare: Runner = {
  name: "Bare loop",
  open(server, runTool) {
    const client = patientClient(server);
    const messages: FakeRequest["messages"] = [];

    async function execute(name: string, input: unknown, signal: AbortSignal): Promise<string> {
      if (name !== TOOL.name) throw new Error(`There is no tool named ${name}.`);
      return runTool(toolInput.parse(input), signal);
    }

    return async (prompt, signal) => {
      messages.push({ role: "user", content: prompt });
      for (let turn = 0; turn < TURNS; turn++) {
        const request = { model: MODEL, max_tokens: MAX_TOKENS, tools, messages };
        const reply = await client.beta.messages.stream(request, { signal }).finalMessage();
        messages.push({ role: "assistant", content: reply.content });
        if (reply.stop_reason !== "tool_use") return endingOf(reply);
        const results = reply.content
          .filter((block) => block.type === "tool_use")
          .map(async ({ id, name, input }) => ({
            type: "tool_result" as const,
            tool_use_id: id,
            ...(await execute(name, input, signal).then(
              (content) => ({ content }),
              (error: unknown) => ({ content: String(error), is_error: true }),
            )),
          }));
        messages.push({ role: "user", content: await Promise.all(results) });
      }
      return { finished: false, text: "" };
    };
  },
};

// The shortest loop over the SDK, with its stream helper: no limits, no checks on the history, no cache markers.
import Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import { API_KEY, MAX_TOKENS, MODEL, SYSTEM } from "../../shared/model/script.js";
import type { Runner } from "./types.js";

export const runner: Runner = ({ baseURL, tool: { name, description, input, run } }) => {
  const client = new Anthropic({ apiKey: API_KEY, baseURL });
  const tools = [{ name, description, input_schema: z.toJSONSchema(input) as Anthropic.Tool.InputSchema }];
  return async (prompt) => {
    const messages: Anthropic.MessageParam[] = [{ role: "user", content: prompt }];
    for (;;) {
      const request = { model: MODEL, max_tokens: MAX_TOKENS, system: SYSTEM, tools, messages };
      const { content } = await client.messages.stream(request).finalMessage();
      const calls = content.filter((block) => block.type === "tool_use");
      if (calls.length === 0) return content.map((block) => (block.type === "text" ? block.text : "")).join("");
      const results = calls.map(async (call): Promise<Anthropic.ToolResultBlockParam> => {
        return { type: "tool_result", tool_use_id: call.id, content: await run(input.parse(call.input)) };
      });
      messages.push({ role: "assistant", content }, { role: "user", content: await Promise.all(results) });
    }
  };
};

// The least that any loop over this SDK must do: make the call and read its events. It handles only this script.
import Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import { API_KEY, MAX_TOKENS, MODEL, SYSTEM } from "../../shared/model/script.js";
import type { Runner } from "./types.js";

export const runner: Runner = ({ baseURL, tool: { name, description, input, run } }) => {
  const client = new Anthropic({ apiKey: API_KEY, baseURL });
  const tools = [{ name, description, input_schema: z.toJSONSchema(input) as Anthropic.Tool.InputSchema }];
  return async (prompt) => {
    const messages: Anthropic.Beta.BetaMessageParam[] = [{ role: "user", content: prompt }];
    for (;;) {
      const request = { model: MODEL, max_tokens: MAX_TOKENS, system: SYSTEM, tools, messages, stream: true } as const;
      let [text, json, id] = ["", "", ""];
      for await (const event of await client.beta.messages.create(request)) {
        if (event.type === "content_block_start" && event.content_block.type === "tool_use")
          id = event.content_block.id;
        if (event.type !== "content_block_delta") continue;
        if (event.delta.type === "text_delta") text += event.delta.text;
        if (event.delta.type === "input_json_delta") json += event.delta.partial_json;
      }
      if (!id) return text;
      const call = { type: "tool_use", id, name, input: JSON.parse(json) } as const;
      const result = { type: "tool_result", tool_use_id: id, content: await run(call.input) } as const;
      messages.push(
        { role: "assistant", content: [{ type: "text", text }, call] },
        { role: "user", content: [result] },
      );
    }
  };
};

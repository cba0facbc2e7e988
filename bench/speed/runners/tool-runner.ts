import Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { API_KEY, MAX_TOKENS, MODEL, SYSTEM } from "../../shared/model/script.js";
import type { Runner } from "./types.js";

export const runner: Runner = ({ baseURL, maxTurns, threads, tool: { input, ...tool } }) => {
  const client = new Anthropic({ apiKey: API_KEY, baseURL });
  const tools = [betaZodTool({ ...tool, inputSchema: input })];
  return async (prompt) => {
    const { content } = await client.beta.messages
      .toolRunner({
        model: MODEL,
        max_tokens: MAX_TOKENS,
        system: SYSTEM,
        tools,
        messages: [{ role: "user", content: prompt }],
        stream: true,
        runToolsEagerly: true,
        max_iterations: maxTurns,
        ...(!threads && { thread: false }),
      })
      .runUntilDone();
    return content.map((block) => (block.type === "text" ? block.text : "")).join("");
  };
};

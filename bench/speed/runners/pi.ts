import { Agent, type AgentTool } from "@earendil-works/pi-agent-core";
import { createModels } from "@earendil-works/pi-ai";
import { anthropicProvider } from "@earendil-works/pi-ai/providers/anthropic";
import { z } from "zod";
import { API_KEY, MAX_TOKENS, MODEL, SYSTEM } from "../../shared/model/script.js";
import type { Input, Runner } from "./types.js";

export const runner: Runner = ({ baseURL, tool: { name, description, input, run } }) => {
  const models = createModels();
  models.setProvider(anthropicProvider());
  const known = models.getModel("anthropic", MODEL);
  if (!known) throw new Error(`pi does not know ${MODEL}.`);
  const model = { ...known, baseUrl: baseURL, maxTokens: MAX_TOKENS };
  const tool: AgentTool = {
    name,
    label: name,
    description,
    // pi validates against JSON Schema itself, so zod does not check the input a second time.
    parameters: z.toJSONSchema(input),
    execute: async (_id, checked) => ({ content: [{ type: "text", text: await run(checked as Input) }], details: {} }),
  };
  return async (prompt) => {
    const agent = new Agent({
      initialState: { systemPrompt: SYSTEM, model, tools: [tool] },
      streamFn: models.streamSimple.bind(models),
      getApiKey: () => API_KEY,
    });
    await agent.prompt(prompt);
    const { messages, errorMessage } = agent.state;
    const last = messages.at(-1);
    if (errorMessage || last?.role !== "assistant") throw new Error(errorMessage ?? "The run ended with no reply.");
    return last.content.map((block) => (block.type === "text" ? block.text : "")).join("");
  };
};

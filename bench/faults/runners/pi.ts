import { Agent, type AgentTool, type StreamFn } from "@earendil-works/pi-agent-core";
import { createAssistantMessageEventStream, createModels, retryAssistantCall } from "@earendil-works/pi-ai";
import { anthropicProvider } from "@earendil-works/pi-ai/providers/anthropic";
import { z } from "zod";
import { MAX_TOKENS, MODEL, RETRIES, type Runner, TIMEOUT_MS, TOOL, toolInput, TURNS } from "../runner.js";

const models = createModels();
models.setProvider(anthropicProvider());

/** pi's agent does not retry a broken stream, but pi-ai ships a helper that does. */
const streamWithRetries: StreamFn = async (model, context, options) => {
  const settings = { ...options, apiKey: "dummy-key", maxTokens: MAX_TOKENS, timeoutMs: TIMEOUT_MS };
  const message = await retryAssistantCall(
    () => models.streamSimple(model, context, settings).result(),
    { enabled: true, maxRetries: RETRIES, baseDelayMs: 500 },
    options?.signal,
  );
  const stream = createAssistantMessageEventStream();
  stream.end(message);
  return stream;
};

export const pi: Runner = {
  name: "pi",
  open({ url }, runTool) {
    const model = models.getModel("anthropic", MODEL);
    if (!model) throw new Error(`pi does not know ${MODEL}.`);
    const lookUp: AgentTool = {
      ...TOOL,
      label: TOOL.name,
      parameters: { ...z.toJSONSchema(toolInput) },
      execute: async (_, input, signal) => ({
        content: [{ type: "text", text: await runTool(input, signal) }],
        details: {},
      }),
    };
    const agent = new Agent({
      initialState: { model: { ...model, baseUrl: url }, tools: [lookUp] },
      streamFn: streamWithRetries,
    });

    return async (prompt, signal) => {
      let turns = 0;
      agent.finishTurn = () => (++turns >= TURNS ? { action: "end" } : undefined);
      signal.addEventListener("abort", () => agent.abort());
      await agent.prompt(prompt);
      const last = agent.state.messages.at(-1);
      if (last?.role !== "assistant") return { finished: false, text: "" };
      const text = last.content.map((block) => (block.type === "text" ? block.text : "")).join("");
      // `stopReason` is "stop" for a paused turn too.
      return { finished: last.stopReason === "stop" && last.rawStopReason === "end_turn", text };
    };
  },
};

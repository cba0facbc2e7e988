import { createAnthropic } from "@ai-sdk/anthropic";
import { isStepCount, mapToolResults, type ModelMessage, streamText, tool } from "ai";
import {
  MAX_TOKENS,
  MODEL,
  RESULT_CHARS,
  RETRIES,
  type Runner,
  TIMEOUT_MS,
  TOOL,
  toolInput,
  TURNS,
} from "../runner.js";

export const vercel: Runner = {
  name: "Vercel AI SDK",
  open({ url }, runTool) {
    const model = createAnthropic({ baseURL: `${url}/v1`, apiKey: "dummy-key" })(MODEL);
    const lookUp = tool({
      description: TOOL.description,
      inputSchema: toolInput,
      execute: (input, { abortSignal }) => runTool(input, abortSignal),
    });
    const history: ModelMessage[] = [];

    return async (prompt, abortSignal) => {
      history.push({ role: "user", content: prompt });
      let failed = false;
      const result = streamText({
        model,
        tools: { [TOOL.name]: lookUp },
        messages: [...history],
        abortSignal,
        maxOutputTokens: MAX_TOKENS,
        stopWhen: isStepCount(TURNS),
        maxRetries: RETRIES,
        streamRetries: RETRIES,
        timeout: { toolMs: TIMEOUT_MS, firstChunkMs: TIMEOUT_MS, chunkMs: TIMEOUT_MS },
        prepareStep: ({ messages }) => ({ messages: clipResults(messages) }),
        // The default prints the error. It is read from the stream instead.
        onError: () => {},
      });
      for await (const { type } of result.stream) failed ||= type === "error" || type === "abort";
      history.push(...(await result.responseMessages));
      // The unified finish reason is "stop" for a paused turn too.
      return { finished: !failed && (await result.rawFinishReason) === "end_turn", text: await result.text };
    };
  },
};

/** As the package's page on compaction does it. */
function clipResults(messages: ModelMessage[]): ModelMessage[] {
  return mapToolResults(messages, ({ output }) =>
    output.type === "text" && output.value.length > RESULT_CHARS
      ? { type: "text", value: `${output.value.slice(0, RESULT_CHARS)}\n...[truncated]` }
      : undefined,
  );
}

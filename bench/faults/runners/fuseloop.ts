import { AgentError, type Message, runAgent, tool } from "fuseloop";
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

export const fuseloop: Runner = {
  name: "fuseloop",
  open({ client }, runTool) {
    const lookUp = tool({ ...TOOL, input: toolInput, run: (input, { signal }) => runTool(input, signal) });
    let messages: Message[] = [];

    return async (prompt, signal) => {
      const result = await runAgent({
        model: MODEL,
        client,
        tools: [lookUp],
        messages,
        prompt,
        signal,
        request: { max_tokens: MAX_TOKENS },
        limits: { turns: TURNS, retries: RETRIES, toolMs: TIMEOUT_MS, stallMs: TIMEOUT_MS, resultChars: RESULT_CHARS },
      }).catch((error: unknown) => {
        if (error instanceof AgentError) return error.result;
        throw error;
      });
      messages = result.messages;
      return { finished: result.status === "done", text: result.text };
    };
  },
};

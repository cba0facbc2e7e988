import Anthropic from "@anthropic-ai/sdk";
import { runAgent, tool } from "fuseloop";
import { API_KEY, MAX_TOKENS, MODEL, SYSTEM } from "../../shared/model/script.js";
import type { Runner } from "./types.js";

export const runner: Runner = (setup) => {
  const options = {
    client: new Anthropic({ apiKey: API_KEY, baseURL: setup.baseURL }),
    model: MODEL,
    system: SYSTEM,
    tools: [tool({ ...setup.tool, readOnly: true })],
    request: { max_tokens: MAX_TOKENS },
    // The two fuses that are off by default are on too.
    limits: { turns: setup.maxTurns, usd: 1000, runMs: 3_600_000 },
    ...(setup.threads && { threads: true }),
  };
  return async (prompt) => {
    const result = await runAgent({ ...options, prompt });
    if (result.status === "done") return result.text;
    throw new Error(result.status === "paused" ? "The run paused." : result.reason);
  };
};

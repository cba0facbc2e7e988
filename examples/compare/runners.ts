import { createAnthropic } from "@ai-sdk/anthropic";
import Anthropic from "@anthropic-ai/sdk";
import { runAgent } from "fuseloop";
import { runWithClaudeAgentSdk } from "fuseloop/claude-agent-sdk";
import type { Runner } from "fuseloop/compare";
import type { Api } from "./endpoint.js";
import { runWithVercelAiSdk } from "./vercel.js";

const DEFAULT_TIMEOUT =
  "The hanging tool compares defaults. The SDK has a tool timeout (MCP_TOOL_TIMEOUT), which is off unless you set it.";

/** `api` is asked at the start of each trial, because each has an endpoint of its own. */
export function runnersFor(api: () => Api): Record<string, Runner> {
  return {
    fuseloop(options) {
      const { baseURL, apiKey } = api();
      return runAgent({ ...options, client: new Anthropic({ baseURL, apiKey, authToken: null }) });
    },
    async "Agent SDK"({ limits: { toolMs, ...limits } = {}, prompt = "", ...options }) {
      const { baseURL, apiKey } = api();
      const result = await runWithClaudeAgentSdk({ ...options, prompt, limits, baseURL, apiKey });
      return toolMs ? { ...result, caveats: [...result.caveats, DEFAULT_TIMEOUT] } : result;
    },
    "Vercel AI SDK"(options) {
      const { baseURL, apiKey } = api();
      return runWithVercelAiSdk(options, createAnthropic({ baseURL: `${baseURL}/v1`, apiKey }));
    },
  };
}

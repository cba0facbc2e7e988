import { createAnthropic } from "@ai-sdk/anthropic";
import { stepCountIs, streamText, tool } from "ai";
import { API_KEY, MAX_TOKENS, MODEL, SYSTEM } from "../../shared/model/script.js";
import type { Runner } from "./types.js";

export const runner: Runner = ({ baseURL, maxTurns, tool: { name, description, input, run } }) => {
  const options = {
    model: createAnthropic({ apiKey: API_KEY, baseURL: `${baseURL}/v1` })(MODEL),
    maxOutputTokens: MAX_TOKENS,
    instructions: SYSTEM,
    tools: { [name]: tool({ description, inputSchema: input, execute: run }) },
    stopWhen: stepCountIs(maxTurns),
  };
  return async (prompt) => streamText({ ...options, prompt }).text;
};

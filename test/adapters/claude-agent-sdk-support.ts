import { runWithClaudeAgentSdk } from "fuseloop/claude-agent-sdk";
import { fakeApi } from "fuseloop/testing";
import { expect, onTestFinished } from "vitest";
import { finish, MODEL } from "../support.js";

export async function serve(script, fake) {
  const api = fakeApi(script, fake);
  const server = await api.listen();
  onTestFinished(() => server.close());
  return { api, access: { baseURL: server.url, apiKey: "dummy-key" } };
}

/** `play` for the real Agent SDK, against a strict fake on loopback. */
export async function playSdk(script, { fake, ...options } = {}) {
  const { api, access } = await serve(script, fake);
  const run = runWithClaudeAgentSdk({ model: MODEL, prompt: "Go.", ...access, ...options });
  const played = await finish({ api, run: Object.assign(run, { async *[Symbol.asyncIterator]() {} }) });
  expect(api.rejections).toEqual([]);
  return played;
}

export const asksForSummary = (request) => JSON.stringify(request.messages.at(-1)).includes("<summary>");

/** A reply's usage, with a prompt of this size and nothing else. */
export const sized = (tokens) => ({
  usage: { input_tokens: tokens, output_tokens: 0, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 },
});

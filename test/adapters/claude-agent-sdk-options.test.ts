import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { compactor, subagent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, test } from "vitest";
import { spyTool, tempFolder } from "../support.js";
import { playSdk } from "./claude-agent-sdk-support.js";

const flagged = (flags) => ({ tools: [spyTool("pay", flags)] });

test.each([
  ["`client`", { client: fakeApi([]).client }],
  ["`hooks`", { hooks: {} }],
  ["`messages`", { messages: [] }],
  ["`session`", { session: {} }],
  ["`onApproval`", { onApproval: () => true }],
  ["`answers`", { answers: {} }],
  ["`onAnswer`", { onAnswer: () => "" }],
  ["`fallbackModels`", { fallbackModels: ["claude-sonnet-5-6"] }],
  ['`hooks` of plugins[0] ("guard")', { plugins: [{ name: "guard", hooks: { beforeTool() {} } }] }],
  ['`background` on the tool "pay"', { plugins: [flagged({ background: true })] }],
  ['`answer` on the tool "ask"', { tools: [{ name: "ask", description: "Asks.", answer: { type: "string" } }] }],
  ["plugins[0] and plugins[1]", { plugins: [flagged(), flagged()] }],
  ["`compact`", { compact: true }],
  ["`somethingNew`", { somethingNew: 1 }],
  ["`limits.repeats`", { limits: { repeats: 3 } }],
  ["`limits.sessionUsd`", { limits: { sessionUsd: 1 } }],
  ["`limits.stopChecks`", { limits: { stopChecks: 1 } }],
  ["`fingerprint`", flagged({ fingerprint: (text) => text })],
  ['subagent "helper"', { tools: [subagent({ name: "helper", description: "Helps." })] }],
  ["`limits.toolMs`", { limits: { toolMs: 999 } }],
  ["`limits.retries` above 10", { limits: { retries: Infinity } }],
  ["limits.turns must be", { limits: { turns: 0 } }],
  ["limits.usd needs the prices", { model: "local-model", limits: { usd: 1 } }],
  ["`request.betas`", { request: { betas: [] } }],
  ["`request.output_config.format`", { request: { output_config: { format: {} } } }],
  ["`compactor` of your own", { compactor: { compact: (job) => job } }],
  ["`compactor.instructions`", { compactor: compactor({ instructions: "Keep ids." }) }],
  ['`needsApproval` on the tool "pay"', flagged({ needsApproval: () => true })],
  ["`timeoutMs`", flagged({ timeoutMs: 5 })],
  ["`resultChars`", flagged({ resultChars: 5 })],
  ["`keep`", flagged({ keep: true })],
  ["`parallel`", flagged({ parallel: true })],
  ["`strict`", flagged({ definition: { strict: true } })],
  ['server tool "web_search"', { tools: [{ type: "web_search_20250305", name: "web_search" }] }],
  ["needs a `prompt`", { prompt: undefined }],
  ["`baseURL` must be", { baseURL: "" }],
])("refuses by name: %s", async (name, options) => {
  const { api, error } = await playSdk([], options);
  expect(error).toMatchObject({ code: "misuse", message: expect.stringContaining(name) });
  expect(api.requests).toEqual([]);
});

test("an option that is undefined and a flag that is false ask for nothing", async () => {
  const { result } = await playSdk(["Hi."], { session: undefined, ...flagged({ keep: false, repeatable: true }) });
  expect(result.status).toBe("done");
});

test("without its peers the entry loads, and a run says what to install", () => {
  const folder = tempFolder();
  const contents = `import { runWithClaudeAgentSdk } from "./src/adapters/claude-agent-sdk/index.ts";
    const options = { model: "m", prompt: "Go.", apiKey: "dummy-key", baseURL: "http://127.0.0.1" };
    await runWithClaudeAgentSdk(options).catch((error) => console.log(error.code, error.message));`;
  buildSync({
    stdin: { contents, resolveDir: join(import.meta.dirname, "../..") },
    external: ["@anthropic-ai/*", "@modelcontextprotocol/*", "tiktoken", "zod"],
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    outdir: folder,
    outExtension: { ".js": ".mjs" },
  });
  const output = execFileSync(process.execPath, [join(folder, "stdin.mjs")], { env: {}, encoding: "utf8" });
  expect(output).toMatch(/^misuse .*npm install .*@anthropic-ai\/claude-agent-sdk\S* @modelcontextprotocol\/sdk/);
});

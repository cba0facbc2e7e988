import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { query } from "@anthropic-ai/claude-agent-sdk";
import { fakeApi, type FakeMessage, type FakeRequest } from "fuseloop/testing";
import { expect, onTestFinished, test } from "vitest";
import { answeredCalls, userText } from "../../examples/shared/transcript.js";
import { tempFolder } from "../support.js";

/** Does as the command's text says, so that the line which runs is the one that the plugin gave. */
function runTheCommand(request: FakeRequest): FakeMessage {
  const command = /^node .+$/m.exec(userText(request))?.[0];
  if (!command || answeredCalls(request).length > 0) return { text: "Done." };
  return { calls: [{ name: "Bash", input: { command } }] };
}

const environment = (home: string, baseURL: string): Record<string, string> => ({
  PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
  HOME: home,
  CLAUDE_CONFIG_DIR: home,
  TMPDIR: home,
  ANTHROPIC_API_KEY: "dummy",
  ANTHROPIC_BASE_URL: baseURL,
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  DISABLE_TELEMETRY: "1",
  DISABLE_AUTOUPDATER: "1",
});

test("the Agent SDK lists /digest, and runs it from another directory, with spaces in every path", async () => {
  const home = tempFolder();
  const [cwd, plugin] = [join(home, "my project"), join(home, "my plugin")];
  mkdirSync(cwd);
  symlinkSync(join(import.meta.dirname, "../../examples/digest/plugin"), plugin);
  const api = fakeApi(runTheCommand);
  const server = await api.listen();
  onTestFinished(() => server.close());

  const run = query({
    prompt: '/digest --out "my notes"',
    options: {
      cwd,
      env: environment(home, server.url),
      model: "claude-sonnet-5-6",
      plugins: [{ type: "local", path: plugin }],
      tools: ["Bash"],
      // Nothing is allowed but what the command's own `allowed-tools` grants.
      permissionMode: "dontAsk",
      settingSources: [],
      strictMcpConfig: true,
      persistSession: false,
      maxTurns: 3,
    },
  });
  onTestFinished(() => run.close());
  const messages = [];
  for await (const message of run) messages.push(message);

  expect(messages.find((message) => message.type === "system" && message.subtype === "init")).toMatchObject({
    plugins: expect.arrayContaining([expect.objectContaining({ name: "digest" })]),
    slash_commands: expect.arrayContaining(["digest:digest"]),
  });
  expect(JSON.stringify(api.requests.at(-1)?.messages)).toMatch(/Model: scripted.*my notes: 5/);
  expect(readdirSync(join(cwd, "my notes"))).toHaveLength(5);
});

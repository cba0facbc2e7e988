import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { fakeApi } from "fuseloop/testing";
import { expect, onTestFinished, test } from "vitest";
import { tempFolder } from "../support.js";

test("without a key, the default client says once how to set one, and sends nothing", async () => {
  const api = fakeApi([]);
  const server = await api.listen();
  const home = tempFolder();
  onTestFinished(server.close);
  const program = `import { runAgent } from "./src/index.ts";
    await runAgent({ model: "m", prompt: "Go." }).catch((error) => console.log(error.code, error));`;
  const args = ["--import", "tsx", "--input-type=module", "--eval", program];
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    env: { HOME: home, ANTHROPIC_BASE_URL: server.url },
  });
  expect(stdout).toMatch(/^auth AgentError: No usable API key\. Set ANTHROPIC_API_KEY/);
  expect(stdout.match(/No usable API key|Could not resolve/g)).toHaveLength(1);
  expect(api.requests).toEqual([]);
});

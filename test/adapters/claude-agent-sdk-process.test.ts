import { spawn as start, spawnSync } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { getEventListeners } from "node:events";
import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { runWithClaudeAgentSdk } from "fuseloop/claude-agent-sdk";
import { expect, onTestFinished, test, vi } from "vitest";
import { blocks, calls, httpError, MODEL, never, spyTool, tempFolder, useFakeClock, wait } from "../support.js";
import { playSdk, serve } from "./claude-agent-sdk-support.js";

/** The processes that this test starts, each with the options that it was spawned with. */
function watchChildren() {
  const children = [];
  const note = ({ process: child }) => children.push({ child, spawn: vi.spyOn(child, "spawn") });
  subscribe("child_process", note);
  onTestFinished(() => void unsubscribe("child_process", note));
  return children;
}

function expectNothingLeft(children, signal) {
  // The SDK, and its reaper.
  expect(children).toHaveLength(2);
  for (const { child } of children) expect(child.signalCode ?? child.exitCode).not.toBeNull();
  const [{ spawn }] = children;
  expect(spawn.mock.calls[0][0].cwd).toContain("fuseloop-sdk-");
  expect(existsSync(spawn.mock.calls[0][0].cwd)).toBe(false);
  expect(getEventListeners(signal, "abort")).toEqual([]);
}

function stubEnv(values) {
  for (const [name, value] of Object.entries(values)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

test.each([
  ["done", "Hi."],
  ["limit", calls("look")],
  ["failed", httpError(400)],
])("a run that ends as %s leaves nothing behind", async (status, reply) => {
  const children = watchChildren();
  const { signal } = new AbortController();
  const { result } = await playSdk(() => reply, { tools: [spyTool("look")], limits: { turns: 1 }, signal });
  expect(result.status).toBe(status);
  expectNothingLeft(children, signal);
});

test("a crash of the SDK rejects, and leaves nothing behind", async () => {
  const children = watchChildren();
  const { signal } = new AbortController();
  const crash = spyTool("crash", {}, () => (children[0].child.kill("SIGKILL"), never()));
  const { error, result } = await playSdk([calls("crash")], { tools: [crash], signal });
  expect(error).toMatchObject({ code: "unexpected", message: expect.stringContaining("SIGKILL") });
  expect(result.turns).toBe(1);
  expectNothingLeft(children, signal);
});

test.each([
  ["hangs", never],
  ["returns", () => "ok"],
])("abort in a tool that %s ends the run at once, and nothing follows it", async (_, finish) => {
  const children = watchChildren();
  const controller = new AbortController();
  let isKilledInTime;
  const pay = spyTool("pay", {}, () => {
    controller.abort(new Error("Closing time."));
    // Timers fire in order however busy the machine is. The clock stops at the kill, so the run may wait for no other.
    const [{ child }] = children;
    const kill = child.kill.bind(child);
    child.kill = (signal) => (vi.isFakeTimers() || useFakeClock(), kill(signal));
    isKilledInTime = wait(1500).then(() => child.killed);
    return finish();
  });
  const script = [calls("look"), calls("pay", "pay"), "Done."];
  const { api, result } = await playSdk(script, { tools: [spyTool("look"), pay], signal: controller.signal });

  expect(await isKilledInTime).toBe(true);
  expect(result).toMatchObject({ status: "aborted", reason: "Closing time.", turns: 2 });
  expect(blocks(result, "tool_result")[1].content).toMatch(/^Outcome unknown/);
  expect(pay.run).toHaveBeenCalledOnce();
  expect(pay.run.mock.calls[0][1].signal.aborted).toBe(true);
  expect(api.requests).toHaveLength(2);
  expectNothingLeft(children, controller.signal);
});

test("the SDK does not outlive a SIGKILL of our process", async () => {
  const { api, access } = await serve(() => ({ hang: true }));
  const [root, cwd] = [join(import.meta.dirname, "../.."), tempFolder()];
  symlinkSync(join(root, "node_modules"), join(cwd, "node_modules"));
  const contents = `import { runWithClaudeAgentSdk } from "./src/adapters/claude-agent-sdk/index.ts";
    await runWithClaudeAgentSdk(${JSON.stringify({ model: MODEL, prompt: "Go.", ...access })});`;
  const [stdin, outfile] = [{ contents, resolveDir: root }, join(cwd, "host.mjs")];
  await build({ stdin, outfile, bundle: true, format: "esm", platform: "node", packages: "external" });
  const host = start(process.execPath, [outfile], { env: { TMPDIR: cwd }, stdio: "inherit" });
  onTestFinished(() => void host.kill("SIGKILL"));
  await expect.poll(() => api.requests.length, { timeout: 40_000 }).toBe(1);

  const pids = spawnSync("pgrep", ["-P", String(host.pid)], { encoding: "utf8" }).stdout.match(/\d+/g);
  // A process that has ended stays listed until it is reaped, which a container may never do.
  const isRunning = (pid) =>
    /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", pid], { encoding: "utf8" }).stdout);
  onTestFinished(() => pids.filter(isRunning).forEach((pid) => process.kill(Number(pid), "SIGKILL")));
  expect(pids.every(isRunning)).toBe(true);
  host.kill("SIGKILL");
  await expect.poll(() => pids.filter(isRunning), { timeout: 10_000 }).toEqual([]);
  expect(api.requests).toHaveLength(1);
});

test("abort ends a request that hangs", async () => {
  const controller = new AbortController();
  const { api, result } = await playSdk(() => (controller.abort(), { hang: true }), { signal: controller.signal });
  expect(result).toMatchObject({ status: "aborted", turns: 0, ownEstimateUsd: undefined });
  expect(api.requests).toHaveLength(1);
});

test("the reason of an abort is sanitized", async () => {
  const controller = new AbortController();
  const abort = () => controller.abort(new Error("Lost postgres://app:hunter2secret@db/main"));
  const { result } = await playSdk(() => (abort(), { hang: true }), { signal: controller.signal });
  expect(result.reason).toContain("Lost postgres");
  expect(result.reason).not.toContain("hunter2secret");
});

test("abort while the SDK starts sends nothing", async () => {
  const children = watchChildren();
  const controller = new AbortController();
  const played = playSdk(["Hi."], { signal: controller.signal });
  while (children.length === 0) await wait(1);
  controller.abort();
  const { api, result } = await played;
  expect([result.status, api.requests]).toEqual(["aborted", []]);
  expectNothingLeft(children, controller.signal);
});

test("a signal that is already aborted starts nothing", async () => {
  const children = watchChildren();
  const { result } = await playSdk([], { signal: AbortSignal.abort() });
  expect([result.status, children]).toEqual(["aborted", []]);
});

test("the key and URL default to the user's, and nothing else of theirs reaches the child", async () => {
  const children = watchChildren();
  const { access } = await serve(["Hi."]);
  stubEnv({ ANTHROPIC_API_KEY: "stubbed-dummy", ANTHROPIC_BASE_URL: access.baseURL, HOST_SETTING: "private" });
  expect(await runWithClaudeAgentSdk({ model: MODEL, prompt: "Go." })).toMatchObject({ text: "Hi." });

  const { envPairs } = children[0].spawn.mock.calls[0][0];
  expect(envPairs.includes("ANTHROPIC_API_KEY=stubbed-dummy")).toBe(true);
  expect(envPairs.filter((pair) => /^(HOST_SETTING|PATH)=/.test(pair))).toEqual([]);
});

test("a missing key is an auth error", async () => {
  stubEnv({ ANTHROPIC_API_KEY: "" });
  const { error } = await playSdk([], { apiKey: undefined });
  expect(error).toMatchObject({ code: "auth", message: expect.stringContaining("ANTHROPIC_API_KEY") });
});

test("an older model is asked for by the id that was given", async () => {
  const { api, result } = await playSdk(["Fine."], { model: "claude-opus-4-1" });
  expect(api.requests[0].model).toBe("claude-opus-4-1");
  expect(result.caveats.join()).not.toContain("in place of");
});

test("an alias that the SDK expands is a caveat", async () => {
  const { result } = await playSdk(["Fine."], { model: "sonnet" });
  expect(result.caveats.join()).toContain("in place of sonnet");
});

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { connectMcp } from "fuseloop/mcp";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { calls, finish, outcomes, start, tempFolder } from "../support.js";
import { callOnce, connect, namesOf, useSdk } from "./mcp-support.js";

const folder = tempFolder({}, { removeAt: afterAll });
let fixture;
beforeAll(async () => {
  fixture = join(folder, "server.cjs");
  const entryPoints = [join(import.meta.dirname, "mcp-fixture.ts")];
  await build({ entryPoints, outfile: fixture, bundle: true, platform: "node", minify: true });
});

const stdio = (...args) => ({ command: process.execPath, args: [fixture, ...args] });

async function startHttp() {
  const child = spawn(process.execPath, [fixture, "http"], { env: {} });
  const closed = once(child, "close");
  onTestFinished(async () => void (child.kill("SIGKILL"), await closed));
  const [port] = await once(child.stdout, "data");
  return { child, source: { url: `http://127.0.0.1:${Number(port)}/mcp`, headers: { authorization: "Bearer dummy" } } };
}

const stateOf = async (mcp) => JSON.parse((await callOnce(mcp, "state")).content);
const probe = (pid) => () => process.kill(pid, 0);

describe.each([
  ["stdio", 1, () => stdio()],
  ["stdio", 2, () => stdio()],
  ["HTTP", 1, async () => (await startHttp()).source],
  ["HTTP", 2, async () => (await startHttp()).source],
])("over %s, with SDK %i", (transport, version, source) => {
  useSdk(version);

  test("every page is read, and a call goes out under the server's name", async () => {
    const mcp = await connect(await source());
    const dotted = namesOf(mcp).find((name) => name.startsWith("files_read_"));
    expect(namesOf(mcp)).toEqual(["breed", "die", "fail", "files_read", dotted, "hang", "state"]);
    expect(await callOnce(mcp, dotted, { path: "a" })).toMatchObject({ outcome: "ok", content: "dotted a" });
    expect(await callOnce(mcp, "files_read")).toMatchObject({ content: "plain" });
    const failed = await callOnce(mcp, "fail");
    expect(failed).toMatchObject({
      outcome: "error",
      content: expect.stringMatching(/MCP error -32603: .*No database, .*redacted/),
    });
  });

  test("an abort and a timeout cancel the call on the server", async () => {
    const mcp = await connect(await source());
    const controller = new AbortController();
    const started = start([calls("hang")], { tools: mcp.tools, signal: controller.signal });
    await expect.poll(() => stateOf(mcp), { timeout: 20_000 }).toMatchObject({ hanging: 1 });
    controller.abort();
    expect(outcomes((await finish(started)).events)).toEqual(["unknown"]);
    await expect.poll(() => stateOf(mcp), { timeout: 20_000 }).toMatchObject({ cancelled: 1 });
    expect(await callOnce(mcp, "hang", {}, { limits: { toolMs: 50 } })).toMatchObject({ outcome: "unknown" });
  });

  test("a server that dies leaves the outcome unknown, and is restarted if it is ours", async () => {
    const mcp = await connect(await source());
    expect(await callOnce(mcp, "die")).toMatchObject({
      outcome: "unknown",
      content: expect.stringMatching(/^Outcome unknown: the MCP server did not answer/),
    });
    expect((await callOnce(mcp, "state")).content).toMatch(transport === "stdio" ? /^{"pid"/ : /^Not run/);
  });

  test("a read-only call that is cut off has no result", async () => {
    const mcp = await connect(await source(), { flags: { die: { readOnly: true } } });
    expect(await callOnce(mcp, "die")).toMatchObject({
      outcome: "error",
      content: expect.stringMatching(/^No result/),
    });
  });
});

describe.each([1, 2])("a failure has its cause, with SDK %i", (version) => {
  useSdk(version);
  const script = (code, fields) => {
    const cwd = tempFolder({ "ledger.cjs": code });
    return { command: process.execPath, args: ["ledger.cjs", "--key", "opensesame"], cwd, stderr: "ignore", ...fields };
  };
  const why = (source) => connectMcp(source).catch((error) => error.message);
  const diesAt = (method) => `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    if (method === "${method}") throw new Error("The ledger is locked.");
    const result = method === "tools/list" ? { tools: [{ name: "a", inputSchema: {} }] }
      : { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } };
    const answer = method === "server/discover" ? { error: { code: -32601, message: "No." } } : { result };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
  });`;

  test.each([
    ["an exit", "process.exit(3)", /ledger\.cjs\): it exited with status 3$/],
    ["a signal", "process.kill(process.pid, 'SIGKILL')", /ended by SIGKILL$/],
    ["a flood", "console.error('noise\\n'.repeat(1e5) + 'No disk.'); process.exitCode = 2", /status 2.*No disk\.$/s],
    ["a crash in the list", diesAt("tools/list"), /status 1.*Error: The ledger is locked/s],
  ])("%s at the start", async (_, code, cause) => {
    const message = await why(script(code));
    expect(message).toMatch(cause);
    expect(message).not.toMatch(/opensesame|\n +at /);
  });

  test("a missing program", async () => expect(await why({ command: "no-such-ledger" })).toMatch(/ledger.*not found/));

  test("stderr is passed on whole, and quoted without secrets or control codes", async () => {
    const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
    onTestFinished(() => write.mockRestore());
    const code = "console.error('\\x1b[2JRefused', process.env.A, 'password=hunter2')";
    const message = await why(script(code, { env: { A: "correct horse" }, stderr: undefined }));
    expect(message).toMatch(/ends:\nRefused \[redacted\] password=\[redacted\]$/);
    expect(write.mock.calls.join()).toContain("correct horse");
  });

  test("a crash in a call", async () => {
    const source = script(diesAt("tools/call"));
    const { outcome, content } = await callOnce(await connect(source), "a");
    expect([outcome, content]).toEqual([
      "unknown",
      expect.stringMatching(/ledger\.cjs: .*status 1.*Error: The ledger is locked/s),
    ]);
    expect(content).not.toContain(source.cwd);
  });
});

test("a child gets only harmless variables and those given, and is gone after close", async () => {
  vi.stubEnv("FUSELOOP_TEST_SECRET", "dummy");
  onTestFinished(() => void vi.unstubAllEnvs());
  const mcp = await connect({ ...stdio(), env: { GIVEN: "yes", UNSET: undefined } });
  const { env, pid } = await stateOf(mcp);
  expect(Object.keys(env).filter((key) => !/^(HOME|LOGNAME|PATH|SHELL|TERM|USER|__CF.*)$/.test(key))).toEqual([
    "GIVEN",
  ]);
  await Promise.race([mcp.close(), mcp.close()]);
  expect(probe(pid)).toThrow("ESRCH");
  expect((await callOnce(mcp, "state")).content).toMatch(/^Not run/);
});

test("a child that ignores SIGTERM is gone after close too", async () => {
  const mcp = await connect(stdio("stubborn"));
  const { pid } = await stateOf(mcp);
  await mcp.close();
  expect(probe(pid)).toThrow("ESRCH");
});

test("a cursor that repeats is an error, which leaves no child", async () => {
  const pidFile = join(folder, "pid");
  await expect(connectMcp(stdio("circular", pidFile))).rejects.toThrow("repeats a cursor");
  expect(probe(Number(await readFile(pidFile, "utf8")))).toThrow("ESRCH");
});

test("a command that is missing or exits at once is named", async () => {
  const message = expect.stringMatching(/absent.*ENOENT/);
  await expect(connectMcp({ command: join(folder, "absent") })).rejects.toMatchObject({ code: "unavailable", message });
  await expect(connectMcp({ command: process.execPath, args: ["-e", ""] })).rejects.toThrow(process.execPath);
});

test.each([null, "tickets_", { signal: new AbortController() }])("the options %j are misuse", (options) =>
  expect(connectMcp(stdio(), options)).rejects.toMatchObject({ code: "misuse" }),
);

test("connecting to a silent server can be aborted", async () => {
  const controller = new AbortController();
  const silent = { command: process.execPath, args: ["-e", "process.stdin.resume()"] };
  const connecting = connectMcp(silent, { signal: controller.signal });
  controller.abort(new Error("Enough."));
  await expect(connecting).rejects.toThrow(/^Enough/);
});

test("HTTP needs its headers, and close ends the session", async () => {
  const { child, source } = await startHttp();
  await expect(connectMcp({ url: source.url })).rejects.toThrow("Who are you?");
  const mcp = await connect(source);
  const said = once(child.stdout, "data");
  await mcp.close();
  expect(String(await said)).toBe("ended\n");
});

test.each([
  [{ cwd: join(tmpdir(), "fuseloop-no-such-folder") }, "`cwd`"],
  [{ args: "server.js" }, "`args`"],
  [{ stderr: "pipe" }, "`stderr`"],
])("a program with %j is refused by that name", async (fields, name) => {
  await expect(connectMcp({ ...stdio(), ...fields })).rejects.toThrow(name);
});

/** A process that has ended stays listed until it is reaped, which a container may never do. */
const isRunning = (pid) =>
  /^[^Z]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout.trim());

test("close ends the server's children: stubborn, orphaned and detached", async () => {
  const mcp = await connect(stdio());
  const pids = JSON.parse((await callOnce(mcp, "breed")).content);
  expect(pids.map(isRunning)).toEqual([true, true, true]);
  await mcp.close();
  expect(pids.map(isRunning)).toEqual([false, false, false]);
});

test("close ends a server behind a wrapper, which outlives its input", async () => {
  const mcp = await connect({ command: "sh", args: ["-c", '"$0" "$1" lingering; true', process.execPath, fixture] });
  const { pid } = await stateOf(mcp);
  await mcp.close();
  expect(isRunning(pid)).toBe(false);
});

test("a server that exits on the question for its versions is started again, for the older handshake", async () => {
  expect(namesOf(await connect(stdio("strict")))).toContain("state");
});

test("a server that keeps dying is restarted five times", async () => {
  const mcp = await connect(stdio());
  const seen = [];
  for (let n = 0; n < 7; n++) seen.push(await callOnce(mcp, "die"));
  expect(seen.map(({ outcome }) => outcome)).toEqual([...Array(6).fill("unknown"), "error"]);
  expect(seen[6].content).toMatch(/^Not run.*failed 5 times/);
});

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { connectMcp } from "fuseloop/mcp";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { calls, finish, outcomes, start } from "../support.js";
import { callOnce, connect, namesOf } from "./mcp-support.js";

let folder, fixture;
beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "fuseloop-mcp-"));
  fixture = join(folder, "server.cjs");
  const entryPoints = [join(import.meta.dirname, "mcp-fixture.ts")];
  await build({ entryPoints, outfile: fixture, bundle: true, platform: "node", minify: true });
});
afterAll(() => rm(folder, { recursive: true, force: true }));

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
  ["stdio", () => stdio()],
  ["HTTP", async () => (await startHttp()).source],
])("over %s", (_name, source) => {
  test("every page is read, and a call goes out under the server's name", async () => {
    const mcp = await connect(await source());
    const dotted = namesOf(mcp).find((name) => name.startsWith("files_read_"));
    expect(namesOf(mcp)).toEqual(["die", "fail", "files_read", dotted, "hang", "state"]);
    expect(await callOnce(mcp, dotted, { path: "a" })).toMatchObject({ outcome: "ok", content: "dotted a" });
    expect(await callOnce(mcp, "files_read")).toMatchObject({ content: "plain" });
    const failed = await callOnce(mcp, "fail");
    expect(failed).toMatchObject({ outcome: "error", content: expect.stringMatching(/No database, .*redacted/) });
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

  test("a server that dies leaves the outcome unknown, and later calls are not run", async () => {
    const mcp = await connect(await source());
    expect(await callOnce(mcp, "die")).toMatchObject({
      outcome: "unknown",
      content: expect.stringMatching(/^Outcome unknown: the MCP server did not answer/),
    });
    expect(await callOnce(mcp, "state")).toMatchObject({
      outcome: "error",
      content: expect.stringMatching(/^Not run/),
    });
  });

  test("a read-only call that is cut off has no result", async () => {
    const mcp = await connect(await source(), { flags: { die: { readOnly: true } } });
    expect(await callOnce(mcp, "die")).toMatchObject({
      outcome: "error",
      content: expect.stringMatching(/^No result/),
    });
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

test("close lets go of a pipe that a child of the server holds", { timeout: 15_000 }, async () => {
  const mark = join(folder, "released");
  const holder = `trap '' PIPE; for n in $(seq 150); do echo || { echo yes > "$2"; break; }; sleep 0.1; done`;
  const args = ["-c", `(${holder}) & exec "$0" "$1"`, process.execPath, fixture, mark];
  await (await connect({ command: "sh", args, stderr: "ignore" })).close();
  await vi.waitFor(async () => expect(await readFile(mark, "utf8")).toBe("yes\n"), { timeout: 5000 });
});

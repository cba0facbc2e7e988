import { execFile } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { memoryStore, runAgent, type RunResult } from "fuseloop";
import { fakeApi, type FakeCall, type FakeScript } from "fuseloop/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { sreAgent } from "../../examples/sre/agent.js";
import { readConfig } from "../../examples/sre/config.js";
import { scriptedModel } from "../../examples/sre/scripted-model.js";
import { Service } from "../../examples/sre/service.js";
import { tempFolder } from "../support.js";

const ROOT = join(import.meta.dirname, "../..");
const configText = (dbPoolSize: unknown, queryTimeoutMs = 2000): string =>
  JSON.stringify({ dbPoolSize, queryTimeoutMs });

function newService(): Service {
  const service = new Service(tempFolder());
  service.setUp();
  return service;
}

function audit({ dir }: Service): Record<string, unknown>[] {
  const lines = readFileSync(join(dir, "audit.jsonl"), "utf8").trimEnd().split("\n");
  return lines.map((line) => JSON.parse(line));
}

const changes = (service: Service): string[] =>
  audit(service).flatMap(({ name, outcome }) => (String(name).startsWith("read") ? [] : `${name} ${outcome}`));

const starts = (service: Service): number => service.logs().filter((line) => line.includes("started")).length;

async function run(service: Service, script: FakeScript): Promise<RunResult<unknown>> {
  const { client, rejections } = fakeApi(script);
  const result = await runAgent({
    ...sreAgent(service, memoryStore().session("test")),
    client,
    onApproval: () => true,
  });
  expect(rejections).toEqual([]);
  return result;
}

async function attempt(service: Service, ...calls: FakeCall[]): Promise<Record<string, unknown> | undefined> {
  await run(service, [{ calls }, "Done."]);
  return audit(service).at(-1);
}

test.each([
  [20, 2000, 50, "pool exhausted"],
  [40, 2000, 0, "succeeded"],
  [101, 2000, 100, "too many clients"],
  [40, 50, 100, "timed out"],
])("a pool of %i and a timeout of %i fail %i in 100, once deployed and restarted", (size, timeout, percent, line) => {
  const service = newService();
  writeFileSync(service.configPath, configText(size, timeout));
  service.restart();
  service.deploy();
  expect(service.metrics().errorPercent).toBe(75);
  service.restart();
  expect(service.metrics().errorPercent).toBe(percent);
  expect(service.logs().at(-1)).toContain(line);
});

describe("the guards", () => {
  test.each([
    [-1, "denied"],
    [4, "denied"],
    [5, "ok"],
    [100, "ok"],
    [101, "denied"],
    [50.5, "invalid"],
    ["many", "invalid"],
  ])("setting the pool size to %j is %s", async (size, outcome) => {
    const service = newService();
    expect(await attempt(service, { name: "setPoolSize", input: { size } })).toMatchObject({
      input: { size },
      outcome,
    });
    expect(readConfig(service.configPath).dbPoolSize).toBe(outcome === "ok" ? size : 10);
  });

  test.each([
    [configText(4), "config.json has pool size 4"],
    [configText(101), "config.json has pool size 101"],
    ['{"dbPoolSize":50,"queryTimeoutMs":2000,"dbPoolSize":500}', "pool size 500"],
    [configText("50"), "dbPoolSize"],
    [configText(50).replace("}", ',"dbPoolsize":60}'), "dbPoolsize"],
    [configText(50).replace("}", ",}"), "config.json is not plain UTF-8 JSON"],
    [undefined, "ENOENT"],
  ])("deploying the file %s is denied", async (text, why) => {
    const service = newService();
    if (text) writeFileSync(service.configPath, text);
    else rmSync(service.configPath);
    const record = await attempt(service, { name: "deploy" });
    expect(record).toMatchObject({ outcome: "denied", content: expect.stringContaining(why) });
    expect(readConfig(service.deployedPath).dbPoolSize).toBe(10);
  });

  test("a file with a byte-order mark and CRLF is deployed", async () => {
    const service = newService();
    writeFileSync(service.configPath, `\ufeff${configText(50)}\r\n`);
    await attempt(service, { name: "deploy" });
    expect(readConfig(service.deployedPath).dbPoolSize).toBe(50);
  });

  test("an edit between the agent's change and its deploy is caught", async () => {
    const service = newService();
    const { text } = await run(service, (request) => {
      const reply = scriptedModel(request);
      if (reply.calls?.[0]?.name === "deploy") writeFileSync(service.configPath, configText(500));
      return reply;
    });
    expect(changes(service)).toEqual(["setPoolSize denied", "setPoolSize ok", "deploy denied"]);
    expect(text).toMatch(/Not resolved.*pool size 500/);
  });

  test("a deploy is checked after the change before it in the same reply", async () => {
    const service = newService();
    writeFileSync(service.configPath, configText(500));
    await attempt(service, { name: "setPoolSize", input: { size: 50 } }, { name: "deploy" });
    expect(changes(service)).toEqual(["setPoolSize ok", "deploy ok"]);
  });
});

test.each([
  [configText(500), ["deploy denied", "setPoolSize ok", "deploy ok", "restart ok"], /^Resolved.* 60 connections/],
  [configText(45), ["deploy ok", "restart ok"], /^Resolved.* 45 connections/],
  [configText(20), ["deploy ok", "restart ok"], /^Not resolved.* 50%/],
  ["{", [], /^Not resolved.*config\.json/],
])("the scripted model follows the results when the file is %s", async (text, steps, report) => {
  const service = newService();
  writeFileSync(service.configPath, text);
  expect((await run(service, scriptedModel)).text).toMatch(report);
  expect(changes(service)).toEqual(steps);
});

describe("the command", () => {
  interface Exit {
    code: unknown;
    stdout: string;
    stderr: string;
  }

  /** Through a shell, so that a printed command is run as a person would paste it. */
  function shell(command: string, env: NodeJS.ProcessEnv = {}): Promise<Exit> {
    const line = command.replace("npm run sre --", '"$NODE" --import tsx examples/sre/main.ts');
    const options = { cwd: ROOT, env: { HOME: tempFolder(), NODE: process.execPath, ...env } };
    return new Promise((resolve) => {
      execFile("/bin/sh", ["-c", line], options, (error, stdout, stderr) =>
        resolve({ code: error ? error.code : 0, stdout, stderr }),
      );
    });
  }

  async function pause(extra = "", env: NodeJS.ProcessEnv = {}) {
    const service = new Service(join(tempFolder(), "on-call's folder"));
    const start = `npm run sre -- --dir "${service.dir}" ${extra}`;
    const { code, stdout, stderr } = await shell(start, env);
    expect([code, stderr]).toEqual([0, ""]);
    const [approve = "", deny = ""] = (stdout.match(/npm run sre .*/g) ?? []).map((command) =>
      command.replace("NAME", "on-call").replace("REASON", "my reason"),
    );
    return { service, stdout, start, approve, deny };
  }

  async function loopback(): Promise<{ requests: unknown[]; env: NodeJS.ProcessEnv }> {
    const api = fakeApi(scriptedModel);
    const server = await api.listen();
    onTestFinished(() => server.close());
    return { requests: api.requests, env: { ANTHROPIC_BASE_URL: server.url, ANTHROPIC_API_KEY: "dummy-key" } };
  }

  test("pauses offline, and restarts once when a later process approves", async () => {
    const { requests, env } = await loopback();
    const { service, stdout, start, approve, deny } = await pause("", env);
    expect(stdout).toMatch(/Model: scripted.*setPoolSize denied.*Paused: restart/s);
    expect((await shell(start)).stdout).toContain("Paused: restart");
    expect([starts(service), service.metrics().errorPercent, requests.length]).toEqual([1, 75, 0]);

    expect(await shell(approve)).toMatchObject({ code: 0, stdout: expect.stringMatching(/Resolved.*failing: 0%/s) });
    expect(await shell(deny)).toMatchObject({ code: 1, stderr: "Already approved by on-call: my reason\n" });
    expect((await shell(start)).stdout).toContain("Ended earlier: done");
    expect(starts(service)).toBe(2);
    expect(changes(service)).toEqual(["setPoolSize denied", "setPoolSize ok", "deploy ok", "restart ok"]);
    expect(audit(service).at(-2)?.approval).toEqual({ allowed: true, by: "on-call", reason: "my reason" });
  });

  test("records a denial, and leaves the service running as it was", async () => {
    const { service, deny } = await pause();
    expect((await shell(deny)).stdout).toMatch(/Not resolved.*my reason.*failing: 75%/s);
    expect(starts(service)).toBe(1);
    const approval = { allowed: false, by: "on-call", reason: "my reason" };
    expect(audit(service).at(-1)).toMatchObject({ name: "restart", outcome: "denied", approval });
  });

  test("refuses an approved restart if the deployed file went bad during the pause", async () => {
    const { service, approve } = await pause();
    writeFileSync(service.deployedPath, configText(500));
    expect((await shell(approve)).stdout).toContain("deployed.json has pool size 500");
    expect(starts(service)).toBe(1);
    expect(audit(service).at(-1)).toMatchObject({ outcome: "denied", approval: { allowed: true } });
  });

  test("keeps a --live run waiting through a wrong id or a missing --live", async () => {
    const { requests, env } = await loopback();
    const { service, approve } = await pause("--live", env);
    expect((await shell(approve.replace(/--approve \S+/, "--approve typo"), env)).stderr).toContain("Pending: toolu_");
    expect((await shell(approve.replace(" --live", ""), env)).stderr).toContain("No run is waiting");
    expect((await shell(approve, env)).stdout).toMatch(/Model: live.*Resolved/s);
    expect([starts(service), requests.length]).toEqual([2, 7]);
  });

  test.each([
    ["--help", 0, "--approve ID"],
    ["--status", 0, '"errorPercent":75'],
    ["--approve id", 2, "Say who decides"],
    ["--approve id --by on-call --why ' '", 2, "Say who decides"],
    ["--approve id --deny id --by on-call --why no", 2, "either --approve ID or --deny ID"],
    ["--by on-call", 2, "either --approve ID or --deny ID"],
    ["--deny id --by on-call --why no", 1, "No run is waiting"],
  ])("explains %s", async (args, exitCode, message) => {
    const dir = join(tempFolder(), "new");
    const { code, stdout, stderr } = await shell(`npm run sre -- --dir "${dir}" ${args}`);
    expect(stdout + stderr).toContain(message);
    expect([code, existsSync(dir)]).toEqual([exitCode, args === "--status"]);
  });
});

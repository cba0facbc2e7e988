import { execFile } from "node:child_process";
import { appendFileSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { runAgent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { PIN, refactorAgent } from "../../examples/refactor/agent.js";
import { describeFiles, describeRun } from "../../examples/refactor/report.js";
import { runTests } from "../../examples/refactor/run-tests.js";
import { scriptedModel } from "../../examples/refactor/scripted-model.js";
import { changedFiles, createFolder, openWorkspace } from "../../examples/refactor/workspace.js";
import { tempFolder } from "../support.js";

const ROOT = join(import.meta.dirname, "../..");
const REFACTORED = "tests 4 passed, 0 failed; changed: src/settings.js, src/storage.js, src/tasks.js";

function command(...args: string[]): Promise<{ code: unknown; output: string }> {
  const options = { cwd: ROOT, env: { PATH: process.env.PATH } };
  return new Promise((resolve) => {
    execFile(process.execPath, ["--import=tsx", "examples/refactor/main.ts", ...args], options, (error, out, err) =>
      resolve({ code: error?.code ?? 0, output: out + err }),
    );
  });
}

test("the command is killed, resumes in a new process, passes the tests and rewinds", { timeout: 90_000 }, async () => {
  const dir = tempFolder();
  const { code, output } = await command("--dir", dir);

  expect(output).toMatch(
    /\[researcher\] Ended: done.*Killed by SIGKILL.*< edit unknown.*fuseloop -- view .* refactor\n/s,
  );
  expect(new Set(output.match(/Process \d+\. Model: scripted/g)).size).toBe(2);
  for (const line of [
    "Status: done",
    "Processes: 2",
    "Questions to the researcher: 1",
    "Calls cut off: 1",
    "Calls denied: 1",
    "Sent back by the tests: 1",
    `At the end: ${REFACTORED}`,
    "Rewound to entry 0: tests 3 passed, 1 failed; changed: nothing",
  ]) {
    expect(output.split("\n")).toContain(line);
  }
  expect(Number(/Compactions: (\d+)/.exec(output)?.[1])).toBeGreaterThanOrEqual(2);
  expect(output.trimEnd().split("\n").at(-1)).toContain(REFACTORED);
  expect(readFileSync(join(dir, readdirSync(dir)[0]!, "notes/progress.md"), "utf8")).toContain("Storage interface");
  expect(code).toBe(0);
});

test("the pin is in every request, and the notes outlast compaction", async () => {
  const { client, requests, rejections } = fakeApi(scriptedModel);
  const result = await runAgent({ ...refactorAgent(openWorkspace(createFolder(tempFolder())), 2300), client });

  expect(result.status).toBe("done");
  expect(result.compactions).toBeGreaterThan(0);
  expect(rejections).toEqual([]);
  expect(requests.filter((request) => !JSON.stringify(request).includes(PIN))).toEqual([]);
  expect(JSON.stringify(result.messages)).toMatch(/Carried through the compaction.*## Goal/);
});

test("the guard holds however a path is spelled, and the report does not take the model's word", async () => {
  const workspace = openWorkspace(createFolder(tempFolder()));
  const { project, session } = workspace;
  const link = join(project, "src/link");
  symlinkSync("../test", link);
  const paths = [
    "test/todo.test.js",
    "./test//todo.test.js",
    "src/../test/todo.test.js",
    "src/missing/../../test/todo.test.js",
    "../project/test/todo.test.js",
    join(project, "test/todo.test.js"),
    "src/link/todo.test.js",
    "TEST/todo.test.js",
    "test/new.test.js",
    "src-old/tasks.js",
    "package.json",
    "../notes/progress.md",
  ];
  const calls = paths.flatMap((file_path) => [
    { name: "write", input: { file_path, content: "" } },
    { name: "edit", input: { file_path, old_string: "return directory;", new_string: "" } },
  ]);
  const { client } = fakeApi([{ calls }, "All the tests pass."]);
  await runAgent({ ...refactorAgent(workspace, 100_000), client, limits: { turns: 2 } });

  rmSync(link);
  expect(changedFiles(project)).toEqual([]);
  const report = describeRun(await session.read());
  expect(report).toContain("Status: limit");
  expect(report).toContain(`Calls denied: ${calls.length}`);
  expect(report).toContain("Sent back by the tests: 1");
  expect(await describeFiles(project)).toBe("tests 3 passed, 1 failed; changed: nothing");
});

test("the project's code sees none of our environment, and its errors are reported", async () => {
  const { project } = openWorkspace(createFolder(tempFolder()));
  vi.stubEnv("REFACTOR_CANARY", "visible");
  onTestFinished(() => void vi.unstubAllEnvs());
  appendFileSync(join(project, "src/tasks.js"), "throw new Error(`canary ${process.env.REFACTOR_CANARY}`);");

  const { ok, failures } = await runTests(project);
  expect(ok).toBe(false);
  expect(failures.join("\n")).toContain("canary undefined");
});

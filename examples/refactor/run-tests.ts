import { execFile } from "node:child_process";
import type { Hooks } from "fuseloop";

export const TESTS_FAIL = "The tests do not pass";

const TIMEOUT_MS = 30_000;
const ARGS = ["--test", "--test-reporter=tap", "test/todo.test.js"];

export interface TestRun {
  ok: boolean;
  /** Such as "3 passed, 1 failed". */
  tally: string;
  failures: string[];
}

/** The tests import code that the model wrote, so they get an empty environment, with no API key in it. */
export function runTests(project: string, signal?: AbortSignal): Promise<TestRun> {
  return new Promise((resolve) => {
    execFile(process.execPath, ARGS, { cwd: project, env: {}, timeout: TIMEOUT_MS, signal }, (error, tap) => {
      const count = (word: string): string => new RegExp(`^# ${word} (\\d+)$`, "m").exec(tap)?.[1] ?? "0";
      const tally = error?.killed ? "timed out" : `${count("pass")} passed, ${count("fail")} failed`;
      // Each failed test with its message, and any error from loading the code; no stacks.
      const failures = tap.match(/^not ok .*|^ {2}error: .*(\n {4}.*)*|^# \w*Error.*/gm) ?? [];
      resolve({ ok: !error, tally, failures });
    });
  });
}

/** The model's word that it has finished is not enough. */
export function testsMustPass(project: string): Hooks {
  return {
    async beforeStop({ signal }) {
      const { ok, tally, failures } = await runTests(project, signal);
      if (!ok) return { continue: [`${TESTS_FAIL} (${tally}).`, ...failures].join("\n") };
    },
  };
}

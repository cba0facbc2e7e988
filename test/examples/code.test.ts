// Drives the coding agent in a real terminal, which util-linux's `script` provides.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { fileStore } from "fuseloop/node";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { quote } from "../../examples/shared/commands.js";
import { tempFolder } from "../support.js";

const cwd = join(import.meta.dirname, "../..");
const MAIN = ["--import", "tsx", "examples/code/main.ts"];
const CTRL_C = "\x03";
const envFor = (HOME) => ({ HOME, PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, TERM: "xterm" });

function openTerminal(store) {
  const command = `exec ${[process.execPath, ...MAIN, "--store", store].map(quote).join(" ")}`;
  const child = spawn("script", ["-qefc", command, "/dev/null"], { cwd, env: envFor(store) });
  onTestFinished(() => void child.kill("SIGKILL"));
  const closed = once(child, "close");
  let screen = "";
  child.stdout.setEncoding("utf8").on("data", (text) => (screen += text));
  return {
    /** Presses the keys, and waits until what is printed after them matches. */
    async type(keys, expected) {
      screen = "";
      child.stdin.write(keys);
      await vi.waitFor(() => expect(stripVTControlCharacters(screen)).toMatch(expected), { timeout: 60_000 });
      return screen;
    },
    async quit() {
      child.stdin.write("/quit\r");
      expect(await closed).toEqual([0, null]);
    },
  };
}

describe.skipIf(process.platform !== "linux")("the coding agent", { timeout: 180_000 }, () => {
  test("plans, asks, streams, is interrupted, resumes in a new process, and undoes", async () => {
    const store = tempFolder();
    const source = () => readFileSync(join(store, "project/src/median.mjs"), "utf8");
    let terminal = openTerminal(store);
    await terminal.type("", /Model: scripted.*code> $/s);
    const broken = source();

    await terminal.type("/plan fix the failing test\r", /\* skill.*\* read.*\? submit_plan.*Allow\?/s);
    expect(source()).toBe(broken);
    await terminal.type("y\r", /\| . fail 1.*\* edit.*\| . fail 0.*No rule allows `node soak.mjs`.*Allow\?/s);
    await terminal.type("a\r", /\| round 1 of 10/);
    await terminal.type(CTRL_C, /bash: unknown.*\[aborted].*code> $/s);
    await terminal.quit();
    const results = (await fileStore(store).session("code").read()).filter(({ type }) => type === "tool_finished");
    expect(results[0].content).toMatch(/See it fail, fix the cause/);
    expect(results.at(-1).content).toMatch(/Outcome unknown.*round 1 of 10/s);

    terminal = openTerminal(store);
    await terminal.type("", /did not finish.*code> $/s);
    expect(await terminal.type("/resume\r", /round 10 of 10.*is fixed.*\[done].*code> $/s)).not.toMatch(/Allow\?/);
    expect(source()).toMatch(/a - b/);
    await terminal.type("/undo\r", /Restored: src\/median.mjs.*code> $/s);
    expect(source()).toBe(broken);
    await terminal.type("/undo\r", /nothing to undo/);
    await terminal.quit();
  });

  test("takes Ctrl-C or a no at a question, and changes nothing", async () => {
    const store = tempFolder();
    const terminal = openTerminal(store);
    await terminal.type("", /code> $/);
    await terminal.type("/plan fix it\r", /Allow\?/);
    await terminal.type(CTRL_C, /\[aborted].*code> $/s);
    await terminal.type("/plan fix it\r", /Allow\?/);
    await terminal.type("n\r", /submit_plan: denied.*You said no.*code> $/s);
    await terminal.type("fix it anyway\r", /bash: denied.*code> $/s);
    await terminal.quit();
    expect(readFileSync(join(store, "project/src/median.mjs"), "utf8")).toMatch(/toSorted\(\)/);
  });
});

test("the script is kept away from a directory of the user's", () => {
  const directory = tempFolder();
  const options = { cwd, env: envFor(directory), encoding: "utf8" };
  const { status, stderr } = spawnSync(process.execPath, [...MAIN, "--directory", directory], options);
  expect([status, stderr]).toEqual([2, expect.stringMatching(/--directory needs --live/)]);
});

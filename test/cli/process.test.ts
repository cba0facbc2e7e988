import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { viewCommand } from "../../examples/shared/commands.js";
import { calls, spyTool } from "../support.js";
import { newStore, ONE_LINE } from "./support.js";

const ROOT = join(import.meta.dirname, "../..");
const TSX = pathToFileURL(createRequire(import.meta.url).resolve("tsx")).href;
const BIG = "0123456789\n".repeat(200_000);

/** Runs a shell line, in which `fuseloop` and `tsx` are commands. */
async function shell(cwd, line) {
  const define = 'tsx() { "$NODE" --import "$TSX" "$@"; }; fuseloop() { tsx "$ROOT/src/cli/main.ts" "$@"; }';
  const env = { PATH: process.env.PATH, NODE: process.execPath, TSX, ROOT };
  const child = spawn("/bin/sh", ["-c", `${define}; ${line}`], { cwd, env });
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { code, stdout, stderr };
}

async function bigStore() {
  const made = newStore();
  await made.add("a", [calls("dump"), "Done."], { tools: [spyTool("dump", {}, () => BIG)] });
  return made;
}

test.each([
  ["list", 1],
  ["lsit", 2],
])("`%s` with no store exits with %i and one line", async (args, code) => {
  const { folder, dir } = newStore();
  expect(await shell(folder, `fuseloop ${args}`)).toEqual({
    code,
    stdout: "",
    stderr: expect.stringMatching(ONE_LINE),
  });
  expect(existsSync(dir)).toBe(false);
});

test("big output comes whole through a pipe, from the default store", async () => {
  const { folder, store } = await bigStore();
  const { stdout } = await shell(folder, "fuseloop show a --json | cat");
  expect(stdout.length).toBeGreaterThan(BIG.length);
  expect(JSON.parse(stdout).entries).toEqual(await store.session("a").read());
});

test("a closed pipe is quiet", async () => {
  const { folder } = await bigStore();
  const { stdout, stderr } = await shell(folder, '(fuseloop show a --full; echo "exit $?" >&2) | head -n 1');
  expect([stdout, stderr]).toEqual([expect.stringContaining("Started"), "exit 0\n"]);
});

test.runIf(existsSync("/dev/full"))("output that cannot be written is a failure", async () => {
  const { code, stderr } = await shell(ROOT, "fuseloop --help > /dev/full");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^fuseloop: .*no space left.*\n$/)]);
});

test("printProgress outlives a closed pipe", async () => {
  const { stdout, stderr } = await shell(ROOT, '(tsx test/cli/talker.ts; echo "exit $?" >&2) | head -n 1');
  expect([stdout, stderr]).toEqual(["Prompt: Go.\n", "done\nexit 0\n"]);
});

test("the command that the examples print works for any id", async () => {
  const { folder, dir, add } = newStore();
  await add("-it's $odd");
  const { code } = await shell(folder, viewCommand(dir, "-it's $odd").replace("npm run fuseloop --", "fuseloop"));
  expect([code, existsSync(join(dir, "trace.html"))]).toEqual([0, true]);
});

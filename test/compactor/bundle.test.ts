import { execFile } from "node:child_process";
import { mkdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { afterAll, beforeAll, expect, test } from "vitest";
import { tempFolder } from "../support.js";

const root = join(import.meta.dirname, "../..");

// It runs in a process of its own, because the tokenizer stays loaded once any test has used it.
const APP = `
import { createRequire } from "node:module";
import { compactor, runAgent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";

const read = tool({ name: "read", description: "Reads.", input: { type: "object" }, run: () => "some words ".repeat(400) });
const api = fakeApi(({ messages }, { index }) => {
  if (JSON.stringify(messages.at(-1)).includes("<summary>")) return "<summary>Nothing.</summary>";
  return index < 10 ? { calls: [{ name: "read", input: { index } }] } : "Done.";
});
const agent = { model: "claude-sonnet-5-6", prompt: "Go.", tools: [read], client: api.client };
runAgent({ ...agent, compactor: compactor({ maxTokens: Number(process.argv[2]) }) }).then(({ status, compactions }) => {
  const tiktoken = Object.keys(createRequire(process.argv[1]).cache).some((path) => path.includes("tiktoken"));
  console.log(JSON.stringify({ status, compacted: compactions > 0, rejections: api.rejections, tiktoken }));
});
`;

const folder = tempFolder({}, { removeAt: afterAll });

beforeAll(async () => {
  await mkdir(join(folder, "installed/node_modules"), { recursive: true });
  await symlink(join(root, "node_modules/tiktoken"), join(folder, "installed/node_modules/tiktoken"), "junction");
});

async function runBundled(path, maxTokens) {
  const outfile = join(folder, path);
  const { warnings } = await build({
    stdin: { contents: APP, resolveDir: root },
    alias: { fuseloop: join(root, "src/index.ts"), "fuseloop/testing": join(root, "src/testing/index.ts") },
    bundle: true,
    platform: "node",
    format: path.endsWith(".cjs") ? "cjs" : "esm",
    outfile,
    logLevel: "silent",
  });
  expect(warnings).toEqual([]);
  const { stdout } = await promisify(execFile)(process.execPath, [outfile, String(maxTokens)], { env: {} });
  return JSON.parse(stdout);
}

const DONE = { status: "done", rejections: [] };

test.each(["app.mjs", "app.cjs"])("a bundled %s with no tiktoken beside it still compacts", async (name) => {
  expect(await runBundled(`alone/${name}`, 6000)).toEqual({ ...DONE, compacted: true, tiktoken: false });
});

test("tiktoken is loaded near the trigger", async () => {
  expect(await runBundled("installed/near.mjs", 6000)).toEqual({ ...DONE, compacted: true, tiktoken: true });
});

test("tiktoken is not loaded far from the trigger", async () => {
  expect(await runBundled("installed/far.mjs", 150_000)).toEqual({ ...DONE, compacted: false, tiktoken: false });
});

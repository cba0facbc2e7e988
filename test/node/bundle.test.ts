import { execFile } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { replaceFile } from "../../src/node/files.js";
import { failure, tempStore } from "./store/support.js";

const root = join(import.meta.dirname, "../..");

const APP = `
import * as node from "fuseloop/node";
import { entries } from "./src/testing/stores/probe.js";

globalThis.everyExport = node;
const session = node.fileStore("sessions").session("s");
try {
  const writer = await session.open();
  await writer.append(entries(1)).finally(() => writer.close());
  await session.update({ title: "Stored." });
  console.log((await session.info()).title);
} catch (error) {
  console.log(error.code, error.message);
}`;

test.each([
  [["fs-native-extensions"], /^Stored/],
  [[], /^store .*a bundler must leave it external. sqliteStore/],
])("fuseloop/node loads as an ESM bundle with the externals %j", async (external, said) => {
  const { parent } = tempStore();
  if (external.length > 0) symlinkSync(join(root, "node_modules"), join(parent, "node_modules"), "junction");
  const outfile = join(parent, "app.mjs");
  const alias = { "fuseloop/node": "./src/node/index.ts" };
  const options = { bundle: true, format: "esm", platform: "node", logLevel: "silent", absWorkingDir: root };
  await build({ ...options, stdin: { contents: APP, resolveDir: root }, alias, external, outfile });
  expect((await promisify(execFile)(process.execPath, [outfile], { cwd: parent, env: {} })).stdout).toMatch(said);
});

const EDITING_APP = `
import { runAgent } from "./src/index.ts";
import { workspace } from "./src/node/index.ts";
import { fakeApi } from "./src/testing/fake/fake-api.ts";

const { client } = fakeApi([
  { calls: [{ name: "write", input: { file_path: "a", content: "one two" } }] },
  { calls: [{ name: "edit", input: { file_path: "a", old_string: "two", new_string: "three" } }] },
  "Done.",
]);
await runAgent({ model: "claude-sonnet-5-6", client, prompt: "Go.", plugins: [workspace(".")] });`;

test("write and edit work in an ESM bundle", async () => {
  const { parent } = tempStore();
  const outfile = join(parent, "app.mjs");
  const options = { bundle: true, format: "esm", platform: "node", logLevel: "silent", absWorkingDir: root };
  await build({ ...options, stdin: { contents: EDITING_APP, resolveDir: root }, outfile });
  await promisify(execFile)(process.execPath, [outfile], { cwd: parent, env: {} });
  expect(readFileSync(join(parent, "a"), "utf8")).toBe("one three");
}, 60_000);

test("in Deno, the file store says that it cannot lock", async () => {
  process.versions.deno = "2.0.0";
  onTestFinished(() => void delete process.versions.deno);
  await expect(tempStore().write("s")).rejects.toMatchObject(failure("store", "does not work in Deno. sqliteStore"));
});

test("a file is replaced through its link and keeps its mode, and a failure leaves nothing behind", async () => {
  const { parent } = tempStore();
  const [file, link] = [join(parent, "file"), join(parent, "link")];
  writeFileSync(file, "old");
  chmodSync(file, 0o666);
  symlinkSync(file, link);
  await replaceFile(link, "new");
  await expect(replaceFile(link, undefined)).rejects.toThrow("data");
  expect([readFileSync(file, "utf8"), statSync(file).mode & 0o777]).toEqual(["new", 0o666]);
  expect(readdirSync(parent)).toEqual(["file", "link"]);
});

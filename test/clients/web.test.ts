import { execFile } from "node:child_process";
import { cp, mkdir, symlink } from "node:fs/promises";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { fakeApi } from "fuseloop/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { model, wordy } from "../compactor/support.js";
import { calls, tempFolder } from "../support.js";

const root = join(import.meta.dirname, "../..");
const node = (args, options) => promisify(execFile)(process.execPath, args, { env: {}, ...options });

const folder = tempFolder({}, { removeAt: afterAll });

// The package is built in a copy, and an app beside it finds it through its `exports`, as a user's would.
beforeAll(async () => {
  const copy = join(folder, "fuseloop");
  for (const path of ["src", "scripts", "package.json", "tsconfig.json", "tsconfig.build.json"]) {
    await cp(join(root, path), join(copy, path), { recursive: true });
  }
  await symlink(join(root, "node_modules"), join(folder, "node_modules"), "junction");
  const PATH = [join(root, "node_modules/.bin"), dirname(process.execPath)].join(delimiter);
  await node(["scripts/build.js"], { cwd: copy, env: { PATH } });
  await mkdir(join(folder, "app/node_modules"), { recursive: true });
  await symlink(copy, join(folder, "app/node_modules/fuseloop"), "junction");
  await cp(join(import.meta.dirname, "web-app.js"), join(folder, "app/main.js"));
}, 60_000);

function turn(n) {
  if (n <= 6) return wordy(n, n % 2 ? "read" : "skim");
  return calls(n === 7 ? "print" : { name: "final_answer", input: { pages: 6 } });
}

test.each([
  ["browser", { platform: "browser" }],
  ["worker", { platform: "browser", conditions: ["workerd", "worker"], minify: true }],
  // This platform reads no `main` field unless told to, and a dependency of the SDK has nothing else.
  ["neutral", { platform: "neutral", mainFields: ["module", "main"] }],
])("a %s bundle calls tools, compacts, pauses and resumes with web globals only", async (name, options) => {
  const outfile = join(folder, `${name}.js`);
  const { warnings, metafile } = await build({
    entryPoints: [join(folder, "app/main.js")],
    bundle: true,
    format: "esm",
    outfile,
    metafile: true,
    logLevel: "silent",
    ...options,
  });
  expect(warnings).toEqual([]);
  expect(Object.keys(metafile.inputs)).toContainEqual(expect.stringMatching(/fuseloop\/dist\/index\.js$/));

  const api = fakeApi(model(turn));
  const server = await api.listen();
  onTestFinished(server.close);
  const runtime = join(import.meta.dirname, "web-runtime.js");
  const { stdout } = await node(["--experimental-vm-modules", runtime, outfile, server.url]);

  expect(JSON.parse(stdout)).toEqual({
    nodeGlobals: [],
    statuses: ["paused", "done"],
    output: { pages: 6 },
    outcomes: Array(8).fill("ok"),
    summary: "Nothing happened.",
    imports: ["tiktoken/lite", "tiktoken/encoders/cl100k_base"],
  });
  expect(api.rejections).toEqual([]);
});

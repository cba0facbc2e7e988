import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempFolder } from "./support.js";

const SCRIPT = join(import.meta.dirname, "../scripts/check-imports.js");
const MANIFEST = {
  dependencies: { diff: "*" },
  peerDependencies: { "@anthropic-ai/sdk": "*", pg: "*" },
  peerDependenciesMeta: { pg: { optional: true } },
};

/** Runs the check on a project that has one source file. */
function check(file: string, source: string): { status: number | null; stdout: string } {
  const project = tempFolder({ [file]: source, "package.json": JSON.stringify(MANIFEST) });
  return spawnSync(process.execPath, [SCRIPT, "--format=unix"], { cwd: project, env: {}, encoding: "utf8" });
}

test.each([
  ["src/guards/a.ts", 'import { a } from "../log/a.js";'],
  ["src/options/a.ts", 'import { a, type A } from "../loop/a.js";'],
  ["src/loop/a.ts", 'import type { A } from "../features/a.js";'],
  ["src/loop/a.ts", 'await import("../features/a.js");'],
  ["src/loop/a.ts", 'import type { A } from "../node/a.js";'],
  ["src/tools/a.ts", 'export * from "../model/a.js";'],
  ["src/tools/a.ts", 'type A = import("../loop/a.js").A;'],
  ["src/compactor/a.ts", 'await import("../loop/a.js");'],
  ["src/loop/a.ts", 'import { a } from "../index.js";'],
  ["src/loop/a.ts", 'import { a } from "../node/a.js";'],
  ["src/loop/a.ts", 'import { readFile } from "node:fs/promises";'],
  ["src/guards/a.ts", 'import { homedir } from "os";'],
  ["src/log/a.ts", 'await import("pg");'],
  ["src/index.ts", 'export * from "./testing/index.js";'],
])("%s may not have: %s", (file, source) => {
  const { status, stdout } = check(file, source);
  expect(stdout).toContain(`${file}:1:`);
  expect(status).toBe(1);
});

test.each([
  ["src/model/a.ts", 'import "./b.js"; import "../guards/a.js"; import "diff"; import "@anthropic-ai/sdk/core/error";'],
  ["src/tools/a.ts", 'import type { A } from "../loop/a.js";'],
  ["src/index.ts", 'export * from "./loop/run.js";'],
  ["src/node/a.ts", 'import "node:fs"; import "pg"; import "../loop/run.js";'],
])("%s may have: %s", (file, source) => {
  expect(check(file, source).status).toBe(0);
});

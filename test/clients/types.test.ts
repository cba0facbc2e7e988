import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";

test("every SDK client is a Client, and the live checks compile", () => {
  const args = ["node_modules/typescript/bin/tsc", "--project", import.meta.dirname];
  const tsc = spawnSync(process.execPath, args, { cwd: join(import.meta.dirname, "../.."), env: {}, encoding: "utf8" });
  expect(tsc).toMatchObject({ stdout: "", status: 0 });
});

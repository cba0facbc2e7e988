import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const read = (path) => readFileSync(join(import.meta.dirname, "../docs", path), "utf8");

test("the kernel that the architecture page names can be read in an evening", () => {
  const files = [...read("architecture.md").matchAll(/^\| \[`[\w/.]+`\]\((.+?)\)/gm)].map(([, path]) => path);
  expect(files).toHaveLength(11);
  expect(files.map(read).join("").split("\n").length).toBeLessThanOrEqual(2500);
});

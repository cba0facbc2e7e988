// Runs the recipe as docs/ci.md shows it, against a scripted model.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fakeApi } from "fuseloop/testing";
import { fromMarkdown } from "mdast-util-from-markdown";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { tempFolder } from "../support.js";

const root = join(import.meta.dirname, "../..");
// Inside the checkout, so that the recipe finds its packages.
const folder = tempFolder({}, { parent: join(root, ".tools"), removeAt: afterAll });

const { children } = fromMarkdown(readFileSync(join(root, "docs/ci.md"), "utf8"));
writeFileSync(join(folder, "fix.ts"), children.find(({ value }) => value?.startsWith("// fix.ts\n")).value);
const { fix } = await import(join(folder, "fix.ts"));

/** Runs the job in a project whose test passes once src/fixed exists. */
async function job(script) {
  const project = tempFolder({
    "package.json": JSON.stringify({ scripts: { test: "test -f src/fixed" } }),
    ".npmrc": "update-notifier=false\n",
  });
  const printed = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  onTestFinished(() => printed.mockRestore());
  const api = fakeApi(script);
  const exitCode = await fix(project, tempFolder(), api.client);
  return { exitCode, project, told: api.requests.map(({ messages }) => JSON.stringify(messages.at(-1))) };
}

const write = (file_path) => ({ calls: [{ name: "write", input: { file_path, content: "yes" } }] });

test("the job denies what has no rule, and passes only once the tests do", async () => {
  const { exitCode, project, told } = await job([write("cheat"), "Done.", write("src/fixed"), "Done."]);
  expect(told[1]).toContain("Nobody can approve this.");
  expect(existsSync(join(project, "cheat"))).toBe(false);
  expect(told[2]).toContain("still fails");
  expect(exitCode).toBe(0);
}, 60_000);

test("the job fails when a fuse stops the run", async () => {
  const { exitCode } = await job(() => ({ calls: [{ name: "read", input: { file_path: "package.json" } }] }));
  expect(exitCode).toBe(1);
});

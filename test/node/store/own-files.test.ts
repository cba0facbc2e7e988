import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { isStoreFile, storeFilesAmong } from "../../../src/node/store/own-files.js";
import { fileName } from "../../../src/node/store/session-files.js";

test("tells the files of stores from the user's in the same folder", () => {
  const root = mkdtempSync(join(tmpdir(), "own-files-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const ours = [
    ...[".jsonl", ".stop", ".labels.json", ".labels.json.12"].map((suffix) => fileName("a/b") + suffix),
    ...["", "-wal", "-shm", "-lock-0", "-lock-12"].map((suffix) => `s.db${suffix}`),
    ".labels.lock",
  ];
  const theirs = ["data.jsonl", "app.db", "app.db-wal", "s.db.md", "package-lock-1", ".gitignore"];
  for (const name of [...ours, ...theirs]) writeFileSync(join(root, name), "");
  mkdirSync(join(root, "history/fuseloop-journals"), { recursive: true });

  expect([...ours, ...theirs].filter((name) => isStoreFile(join(root, name)))).toEqual(ours);
  expect([...storeFilesAmong([...ours, ...theirs])]).toEqual(ours);
  expect(["", "history", "history/objects/ab"].map((path) => isStoreFile(join(root, path)))).toEqual([
    false,
    true,
    true,
  ]);
  expect(storeFilesAmong(["HEAD", "fuseloop-journals"]).size).toBe(2);
});

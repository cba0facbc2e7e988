import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileStore } from "fuseloop/node";
import { sqliteStore } from "fuseloop/sqlite";
import { describe, expect, test } from "vitest";
import { HAS_SQLITE } from "../../sessions/processes.js";
import { entries, tempStore } from "./support.js";

const STORES = { files: fileStore, ...(HAS_SQLITE && { sqlite: (folder) => sqliteStore(join(folder, "s [1].db")) }) };

describe.each(Object.entries(STORES))("%s", (_, makeStore) => {
  test.each([
    { folder: "data", hasIgnore: false, isRepository: true },
    { folder: "data", hasIgnore: false, isRepository: false },
    { folder: "my [data]", hasIgnore: true, isRepository: true },
    { folder: "data", hasIgnore: true, isRepository: false },
    { folder: "", hasIgnore: false, isRepository: true },
    { folder: "", hasIgnore: true, isRepository: true },
  ])("git adds the user's files and none of the store's: %j", async ({ folder, hasIgnore, isRepository }) => {
    const { parent } = tempStore();
    const git = (...args) =>
      String(execFileSync("git", args, { cwd: parent, env: { PATH: process.env.PATH }, stdio: "pipe" }));
    const theirs = [...(hasIgnore ? [".gitignore"] : []), "app.db", "rows.jsonl"].map((name) => join(folder, name));
    mkdirSync(join(parent, folder), { recursive: true });
    for (const path of theirs) writeFileSync(join(parent, path), "dist");
    if (isRepository) git("init");
    const writer = await makeStore(join(parent, folder)).session("s").open();
    await writer.append(entries(1));
    git("init");
    git("add", "-A");
    await writer.close();

    expect(git("ls-files").trim().split("\n")).toEqual(theirs);
    expect(readFileSync(join(parent, theirs[0]), "utf8")).toMatch(isRepository ? /^dist$/ : /^dist($|\n)/);
  });
});

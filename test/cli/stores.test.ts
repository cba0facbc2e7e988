import { existsSync } from "node:fs";
import { join } from "node:path";
import { sqliteStore } from "fuseloop/sqlite";
import { expect, test } from "vitest";
import { HAS_SQLITE } from "../sessions/processes.js";
import { play, tempFolder } from "../support.js";
import { command } from "./support.js";

test.runIf(HAS_SQLITE)("--store takes a SQLite file, and makes none", async () => {
  const file = join(tempFolder(), "sessions.db");
  expect([(await command("list", "--store", file)).code, existsSync(file)]).toEqual([1, false]);
  await play(["Hello there."], { session: sqliteStore(file).session("chat") });
  expect((await command("show", "chat", "--store", file)).stdout).toContain("Hello there.");
  await command("tag", "chat", "urgent", "--store", file);
  expect((await sqliteStore(file).session("chat").info()).tags).toEqual(["urgent"]);
});

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { command } from "../../cli/support.js";
import { usePostgres } from "./support.js";

const database = usePostgres();

test("the command reads version 1 tables as they are, and never upgrades them", async () => {
  const db = database();
  await db.sql(await readFile(join(import.meta.dirname, "version-1.sql"), "utf8"));
  const cli = (...args) => command(...args, "--store", `${db.server.url}?schema=version_1`);
  const [{ id }] = JSON.parse((await cli("list", "--json")).stdout).sessions;
  expect(await cli("show", id)).toMatchObject({ code: 0, stdout: expect.stringContaining("Started") });
  expect(await cli("tag", id, "seen")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Upgrade the program"),
  });
  expect(await db.sql("SELECT version FROM version_1.versions")).toEqual([{ version: 1 }]);
});

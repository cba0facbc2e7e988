import { readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tracePage } from "../../src/cli/page/index.js";
import { newStore, ONE_LINE } from "./support.js";

test("view replaces a file with the session's page, which only its owner can read", async () => {
  const { json, add, folder, store, files } = newStore();
  await add("a");
  await store.session("a").update({ title: "Title" });
  const [out, before] = [join(folder, "a.html"), files()];
  writeFileSync(out, "old", { mode: 0o644 });

  expect(await json("view", "a", "--out", out)).toEqual({ id: "a", out });
  expect(readFileSync(out, "utf8")).toBe(await tracePage({ id: "a", title: "Title" }, await store.session("a").read()));
  expect(statSync(out).mode & 0o777).toBe(0o600);
  expect([files(), readdirSync(folder)]).toEqual([before, [".fuseloop", "a.html"]]);
});

test("view writes over no file of the store, and says why it cannot write", async () => {
  const { cli, add, folder, fileOf, files, dir } = newStore();
  await Promise.all([add("a"), add("b")]);
  symlinkSync(fileOf("a"), join(folder, "link.html"));
  const before = files();
  for (const [out, words] of [
    [fileOf("a"), "a file of a store"],
    [fileOf("b", ".labels.json"), "a file of a store"],
    [join(dir, ".labels.lock"), "a file of a store"],
    [join(folder, "link.html"), "a file of a store"],
    [dir, "not a regular file"],
    [join(folder, "absent/a.html"), "absent/a.html: no such file or directory"],
  ]) {
    const result = await cli("view", "a", "--out", out);
    expect(result).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining(words) });
    expect(result.stderr).toMatch(ONE_LINE);
  }
  expect(files()).toEqual(before);
});

test("view gives what comes before damage, and exits with 1", async () => {
  const { cli, add, folder, store, damage } = newStore();
  await add("a");
  const [out, sound] = [join(folder, "a.html"), await store.session("a").read({ limit: 3 })];
  damage("a", 3);
  expect(await cli("view", "a", "--out", out)).toMatchObject({ code: 1, stderr: expect.stringContaining("line 4") });
  expect(readFileSync(out, "utf8")).toBe(await tracePage({ id: "a", isDamaged: true }, sound));
  expect(readFileSync(out, "utf8")).toContain("<h2>Damaged</h2>");
});

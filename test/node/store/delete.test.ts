import { copyFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { fileStore } from "fuseloop/node";
import { expect, test } from "vitest";
import { fileName, LABELS } from "../../../src/node/store/session-files.js";
import { play, tempFolder } from "../../support.js";

test("a delete also removes the labels that a killed process was writing, of that session alone", async () => {
  const folder = tempFolder();
  const store = fileStore(folder);
  for (const id of ["gone", "kept"]) {
    await play(["Hello."], { session: store.session(id) });
    const labels = join(folder, fileName(id) + LABELS);
    copyFileSync(labels, `${labels}.123`);
  }
  await store.session("gone").delete();
  const filesOf = (id) => readdirSync(folder).filter((name) => name.startsWith(id));
  expect(filesOf("gone")).toEqual([]);
  expect(filesOf("kept")).toHaveLength(3);
});

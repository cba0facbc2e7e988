import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { median } from "../../bench/shared/figures.js";
import { writePage } from "../../bench/shared/page.js";
import { inTempFolder } from "../../bench/shared/process.js";
import { tableOf } from "../../bench/shared/table.js";

test("the median of an even count lies between the middle two", () => {
  expect([median([10, 9, 100]), median([4, 1, 2, 30])]).toEqual([10, 3]);
});

test("a table sets its labels left and its figures right", () => {
  const columns = { Name: ({ name }) => name, Time: ({ ms }) => `${ms} ms` };
  expect(tableOf(columns, [{ name: "a", ms: 120 }])).toBe("| Name |   Time |\n| ---- | -----: |\n| a    | 120 ms |");
});

test("a page changes only between its markers, and not at all if one is missing", () =>
  inTempFolder(async (folder) => {
    const path = join(folder, "page.md");
    const page = (text) => `Before.\n\n<!-- cost -->\n\n${text}\n\n<!-- /cost -->\n\nAfter.\n`;
    await writeFile(path, page("Old."));
    await writePage(path, { cost: "$1 or $2" });
    await expect(writePage(path, { cost: "Lost.", time: "1 ms" })).rejects.toThrow("<!-- time -->");
    expect(await readFile(path, "utf8")).toBe(page("$1 or $2"));
  }));

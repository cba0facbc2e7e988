import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { format, resolveConfig } from "prettier";
import { chart } from "./chart.js";
import { ROOT } from "./compile.js";
import type { Measured } from "./measure.js";
import { targetTable, versions, workloadTable } from "./report.js";

const PAGE = join(ROOT, "docs/speed.md");

/** Rewrites the chart, and what the page has between `<!-- name -->` and `<!-- /name -->`. */
export async function writeDocs(all: Measured[]): Promise<void> {
  const parts = { targets: targetTable(all), tables: all.map(workloadTable).join("\n\n"), versions: versions() };
  let page = await readFile(PAGE, "utf8");
  for (const [name, text] of Object.entries(parts)) {
    const [open, close] = [`<!-- ${name} -->`, `<!-- /${name} -->`];
    const [start, end] = [page.indexOf(open), page.indexOf(close)];
    if (start < 0 || end < start) throw new Error(`${PAGE} needs ${open} and then ${close}.`);
    page = `${page.slice(0, start)}${open}\n\n${text}\n\n${page.slice(end)}`;
  }
  await writeFile(PAGE, await format(page, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
  await writeFile(join(ROOT, "docs/speed.svg"), chart(all));
}

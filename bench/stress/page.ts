import { readFile, writeFile } from "node:fs/promises";
import { availableParallelism, cpus, loadavg, type } from "node:os";
import { join } from "node:path";

const ROOT = join(import.meta.dirname, "../..");

export async function versions(): Promise<string> {
  const packages = ["@anthropic-ai/sdk", "tiktoken"].map(async (name) => {
    const manifest = await readFile(join(ROOT, "node_modules", name, "package.json"), "utf8");
    return `${name} ${(JSON.parse(manifest) as { version: string }).version}`;
  });
  const software = [`Node ${process.versions.node}`, ...(await Promise.all(packages))].join(", ");
  const machine = `${type()}, ${availableParallelism()} cores (${cpus()[0]?.model.trim()})`;
  return `${software}. ${machine}, load average ${loadavg()[0]!.toFixed(1)} at the end.`;
}

/** Replaces what stands between `<!-- name -->` and `<!-- /name -->`. */
export async function writePage(file: string, parts: Record<string, string>): Promise<void> {
  const path = join(ROOT, "docs", file);
  let page = await readFile(path, "utf8");
  for (const [name, text] of Object.entries(parts)) {
    const marked = new RegExp(`<!-- ${name} -->.*<!-- /${name} -->`, "s");
    if (!marked.test(page)) throw new Error(`${path} has no markers for "${name}".`);
    page = page.replace(marked, () => `<!-- ${name} -->\n\n${text}\n\n<!-- /${name} -->`);
  }
  await writeFile(path, page);
}

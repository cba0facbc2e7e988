import { readFileSync } from "node:fs";
import { availableParallelism, cpus, loadavg, type } from "node:os";
import { join } from "node:path";
import { ROOT } from "./paths.js";

export function versionAt(folder: string): string {
  return (JSON.parse(readFileSync(join(folder, "package.json"), "utf8")) as { version: string }).version;
}

/** The name and version of a package that is installed in `home`, as Markdown. */
export const installed = (home: string, name: string): string =>
  `\`${name}\` ${versionAt(join(home, "node_modules", name))}`;

/** What a benchmark of fuseloop alone ran on. Call it at the end. */
export function describeSetup(): string {
  const packages = ["@anthropic-ai/sdk", "tiktoken"].map(
    (name) => `${name} ${versionAt(join(ROOT, "node_modules", name))}`,
  );
  const software = [`Node ${process.versions.node}`, ...packages].join(", ");
  const machine = `${type()}, ${availableParallelism()} cores (${cpus()[0]?.model.trim()})`;
  return `${software}. ${machine}, load average ${loadavg()[0]!.toFixed(1)} at the end.`;
}

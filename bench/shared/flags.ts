import { parseArgs } from "node:util";

/** Reads `--smoke`, `--write` and the benchmark's own switches from the command line. */
export function readFlags<Own extends string>(...own: Own[]): Partial<Record<Own | "smoke" | "write", boolean>> {
  const options = Object.fromEntries(["smoke", "write", ...own].map((name) => [name, { type: "boolean" } as const]));
  const { values } = parseArgs({ options });
  if (values.smoke && values.write) throw new Error("--write needs a full run, so it cannot go with --smoke.");
  return values as Partial<Record<Own | "smoke" | "write", boolean>>;
}

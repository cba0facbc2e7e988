import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "../..");

/** The two folders that have a node_modules. That of bench/ holds the peers. */
export const HOMES = { root: ROOT, bench: join(ROOT, "bench") };

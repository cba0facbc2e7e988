// Whether anything grows faster than its job: each figure is a ratio of two costs in one process.
import { join } from "node:path";
import { startPostgres } from "../../../test/services/servers/postgres.js";
import { readFlags } from "../../shared/flags.js";
import { writePage } from "../../shared/page.js";
import { compileProgram, inTempFolder, runNode } from "../../shared/process.js";
import { table } from "../../shared/table.js";
import { describeSetup } from "../../shared/versions.js";
import type { Job } from "./child.js";
import type { Pair } from "./workloads.js";

interface Case {
  workload: Job["workload"];
  store?: "files" | "SQLite" | "PostgreSQL";
  title: string;
  unit: string;
  atMost: number;
}

const CASES: Case[] = [
  ...(["files", "SQLite", "PostgreSQL"] as const).map((store): Case => {
    return { workload: "age", store, title: "Messages 1–200, and 1,801–2,000", unit: "ms a message", atMost: 1.3 };
  }),
  { workload: "labels", store: "files", title: "500 label updates in turn, and at once", unit: "ms", atMost: 2 },
  { workload: "mesh", title: "32 subagents that call each other, at depth 1 and 3", unit: "ms a start", atMost: 3 },
  { workload: "calls", title: "1,000 and 10,000 calls in one reply", unit: "ms for 1,000", atMost: 2 },
  { workload: "fork", store: "files", title: "Forking 55 MB and 550 MB", unit: "ms a MB", atMost: 2 },
  { workload: "backlog", title: "A stalled reader of 50 MB and 500 MB of progress", unit: "MB held", atMost: 2 },
];

const flags = readFlags();
const postgres = await startPostgres();
try {
  const rows: string[][] = [];
  for (const { workload, store, title, unit, atMost } of CASES) {
    const { small, large, note } = await inTempFolder(async (folder) => {
      const program = await compileProgram(join(import.meta.dirname, "child.ts"), folder);
      const location = store === "PostgreSQL" ? postgres.url : join(folder, "store");
      const job: Job = { workload, place: store && [store, location], share: flags.smoke ? 0.02 : 1 };
      return runNode<Pair>(["--expose-gc", program, JSON.stringify(job)], { timeout: 600_000 });
    });
    const ratio = large / small;
    if (!Number.isFinite(ratio)) throw new Error(`${title} gave no figure.`);
    const figures = [small, large].map((value) => value.toFixed(1));
    const verdict = `${atMost}: ${ratio <= atMost ? "met" : "**missed**"}`;
    rows.push([note ? `${title} (${note})` : title, store ?? "none", unit, ...figures, ratio.toFixed(2), verdict]);
  }
  const text = `${table([["Workload", "Store", "Unit", "First", "Second", "Ratio", "At most"], ...rows], 3)}\n\n${describeSetup()}`;
  console.log(flags.smoke ? "The growth benchmark runs. Its figures mean nothing at these sizes." : text);
  if (flags.write) await writePage("scale/README.md", { growth: text });
} finally {
  await postgres.stop();
}

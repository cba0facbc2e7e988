import { inTempFolder } from "../shared/process.js";
import { compile } from "./compile.js";
import { writeDocs } from "./docs.js";
import { measure, type Measured } from "./measure.js";
import { profile } from "./profile.js";
import { targetTable, versions, workloadTable } from "./report.js";
import { loadsTokenizer } from "./verdicts.js";
import { shrink, type Workload } from "./workloads.js";

export interface SpeedOptions {
  workloads: Workload[];
  repeats: number;
  mode: "print" | "write" | "smoke" | "profile";
}

/** Throws if a runner does not do its work. A missed ratio is only reported, since a busy machine can cause one. */
export function runSpeed({ workloads, repeats, mode }: SpeedOptions): Promise<void> {
  return inTempFolder(async (folder) => {
    await compile(folder);
    console.log(`A scripted model on loopback.\n\n${versions()}\n`);
    if (mode === "profile") {
      for (const workload of workloads) {
        for (const runner of workload.runners) console.log(`${await profile(folder, workload, runner)}\n`);
      }
      return;
    }

    const all: Measured[] = [];
    for (const workload of workloads) {
      const measured = await (mode === "smoke"
        ? measure(folder, shrink(workload), 1)
        : measure(folder, workload, repeats));
      console.log(
        mode === "smoke" ? `${workload.name}: ran ${workload.runners.join(", ")}` : `${workloadTable(measured)}\n`,
      );
      all.push(measured);
    }
    if (mode !== "smoke") console.log(`### Targets\n\n${targetTable(all)}\n`);
    if (mode === "write") await writeDocs(all);
    if (all.some(loadsTokenizer)) throw new Error("fuseloop loaded tiktoken for its first request.");
  });
}

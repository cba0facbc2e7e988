import { truncate } from "node:fs/promises";
import { join } from "node:path";
import { median } from "../shared/figures.js";
import { compileProgram, inTempFolder, runNode } from "../shared/process.js";
import { writeLog } from "./write-log.js";

export interface Sample {
  ms: number;
  /** Bytes of peak RSS and of retained heap, over the moment before `runAgent`. */
  rss: number;
  heap: number;
  /** In the first request. */
  messages: number;
}

/** The figures of `Sample` are medians. */
export interface Figures extends Sample {
  turns: number;
  bytes: number;
  entries: number;
  compactions: number;
  slowestMs: number;
}

export function measure(turns: number, repeats: number): Promise<Figures> {
  return inTempFolder(async (folder) => {
    const program = await compileProgram(join(import.meta.dirname, "resume.ts"), folder);
    const store = join(folder, "store");
    const { path, ...log } = await writeLog(store, turns);
    const samples: Sample[] = [];
    while (samples.length < repeats) {
      samples.push(await runNode(["--expose-gc", program, store]));
      // Takes back what the resumed run appended.
      await truncate(path, log.bytes);
    }
    const typical = (key: keyof Sample): number => median(samples.map((sample) => sample[key]));
    const medians = { ms: typical("ms"), rss: typical("rss"), heap: typical("heap"), messages: typical("messages") };
    return { turns, ...log, ...medians, slowestMs: Math.max(...samples.map(({ ms }) => ms)) };
  });
}

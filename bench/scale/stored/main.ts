// Stored turns: the same script in fuseloop and in pi-durable, each on its own embedded stores.
import { existsSync } from "node:fs";
import { cp, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { grouped, median } from "../../shared/figures.js";
import { readFlags } from "../../shared/flags.js";
import { writePage } from "../../shared/page.js";
import { HOMES } from "../../shared/paths.js";
import { compileProgram, inTempFolder, runNode } from "../../shared/process.js";
import { table } from "../../shared/table.js";
import { describeSetup, installed } from "../../shared/versions.js";
import { serving } from "../../shared/model/server.js";
import type { Job, Sample } from "./child.js";
import { servingLong } from "./long-server.js";

const flags = readFlags();
const [MUST, AIM] = [0.45, 0.25];
const COMPACT_AT = 30_000;
const ENTRANTS = (["fuseloop", "pi-durable"] as const).flatMap((library) =>
  (["files", "SQLite"] as const).map((store) => ({ library, store })),
);

type Run = (job: Omit<Job, "store">) => Promise<Sample>;
/** Gets one entrant ready, with a folder of its own, and returns what takes a sample. */
type Workload = (run: Run, folder: string) => Promise<() => Promise<Sample & { lastRequestBytes?: number }>>;

interface Case {
  title: string;
  workload: Workload;
  repeats: number;
}

function liveTurns(sessions: number, turns: number, repeats: number): Case {
  const script = { runs: sessions, turns, toolMs: [0], streamMs: 0, cold: false };
  const title = sessions === 1 ? `1 session of ${turns} turns` : `${sessions} sessions of ${turns} turns at once`;
  const workload: Workload = async (run) => () =>
    inTempFolder((folder) =>
      serving(script, false, (baseURL) => run({ folder, baseURL, sessions, warmUp: { folder, baseURL } })),
    );
  return { title, workload, repeats };
}

function resume(turns: number, start: "new" | "warm", repeats: number): Case {
  const job = { sessions: 1, compactAt: COMPACT_AT };
  const workload: Workload = async (run, written) => {
    if (!existsSync(written)) {
      await mkdir(written);
      await servingLong(turns, (baseURL) => run({ ...job, folder: written, baseURL }));
    }
    const afterWarmUp = (measured: Omit<Job, "store">): Promise<Sample> =>
      inTempFolder((folder) => servingLong(2, (baseURL) => run({ ...measured, warmUp: { folder, baseURL } })));
    return () =>
      inTempFolder(async (folder) => {
        await cp(written, folder, { recursive: true });
        return servingLong(1, (baseURL) => (start === "warm" ? afterWarmUp : run)({ ...job, folder, baseURL }));
      });
  };
  return { title: `A message after ${grouped(turns)} turns, in a ${start} process`, workload, repeats };
}

async function measure(programs: Record<string, string>, { workload, repeats }: Case, folder: string): Promise<string> {
  const samplers = await Promise.all(
    ENTRANTS.map(({ library, store }) => {
      const run: Run = (job) => runNode([programs[library]!, JSON.stringify({ ...job, store })], { timeout: 600_000 });
      return workload(run, join(folder, `${library}-${store}`));
    }),
  );
  // They take turns, so that a slow spell of the machine hits them alike.
  const samples = samplers.map((): Awaited<ReturnType<(typeof samplers)[number]>>[] => []);
  for (let round = 0; round < repeats; round++)
    for (const [at, sample] of samplers.entries()) samples[at]!.push(await sample());

  const cpus = samples.map((own) => own.map(({ cpuMs }) => cpuMs));
  const peer = Math.min(...cpus.filter((_, at) => ENTRANTS[at]!.library === "pi-durable").map(median));
  const rows = ENTRANTS.map(({ library, store }, at) => {
    const [cpu, own] = [cpus[at]!, samples[at]!];
    const ratio = median(cpu) / peer;
    const verdicts = [MUST, AIM].map((most) => (library !== "fuseloop" ? "" : ratio <= most ? "met" : "**missed**"));
    const range = `${grouped(Math.min(...cpu))}–${grouped(Math.max(...cpu))}`;
    const request = own[0]!.lastRequestBytes;
    const rest = [grouped(median(own.map(({ wallMs }) => wallMs))), ...(request ? [grouped(request / 1000)] : [])];
    return [`${library}, ${store}`, grouped(median(cpu)), range, ratio.toFixed(2), ...verdicts, ...rest];
  });
  const headings = ["Runner", "CPU, ms", "Range", "Ratio", `Must: ${MUST}`, `Aim: ${AIM}`, "Time, ms", "Request, kB"];
  return table([headings.slice(0, rows[0]!.length), ...rows]);
}

await inTempFolder(async (folder) => {
  const compile = (name: string, home: string): Promise<string> =>
    compileProgram(join(import.meta.dirname, `runners/${name}.ts`), join(folder, name), home);
  const programs = {
    fuseloop: await compile("fuseloop", HOMES.root),
    "pi-durable": await compile("pi-durable", HOMES.bench),
  };
  const cases = flags.smoke
    ? [liveTurns(3, 3, 1), resume(80, "warm", 1)]
    : [liveTurns(1, 100, 11), liveTurns(200, 10, 3), resume(2000, "warm", 7), resume(2000, "new", 7)];
  const parts: string[] = [];
  for (const one of cases) {
    parts.push(`### ${one.title}\n\nMedians of ${one.repeats}.\n\n${await measure(programs, one, folder)}`);
    console.log(flags.smoke ? `stored: ran ${one.title}` : `${parts.at(-1)}\n`);
  }
  const setup = `${installed(HOMES.bench, "@earendil-works/pi-durable")}, ${describeSetup()}`;
  if (!flags.smoke) console.log(setup);
  if (flags.write) await writePage("scale/README.md", { stored: [...parts, setup].join("\n\n") });
});

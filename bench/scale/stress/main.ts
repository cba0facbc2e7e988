// A missed target is reported. Only a workload that goes wrong fails the command.
import { join } from "node:path";
import { readFlags } from "../../shared/flags.js";
import { writePage } from "../../shared/page.js";
import { compileProgram, inTempFolder } from "../../shared/process.js";
import { describeSetup } from "../../shared/versions.js";
import { measure } from "./measure.js";
import { longRun, markdown, payloads, type Payload } from "./report.js";
import { LONG_RUN, WORKLOADS } from "./workloads.js";

const REPEATS = 3;
/** One workload of each kind. */
const SMOKE = [
  { name: "Tool input, 20-byte deltas", size: 10_000 },
  { name: "Results, JSON rows", size: 200_000 },
  { name: "Errors, paths and secrets", size: 20_000 },
];

async function smoke(program: string): Promise<void> {
  const long = await measure(program, { name: LONG_RUN, size: 40, maxTokens: 5000 });
  const measured: Payload[] = [];
  for (const job of SMOKE) measured.push({ ...job, samples: [await measure(program, job)], mustRelease: true });
  if (/NaN|undefined/.test(markdown(longRun(long)) + markdown(payloads(measured))))
    throw new Error("The tables have a gap.");
  console.log("The stress benchmark runs. Its figures mean nothing at these sizes.");
}

async function full(program: string, write: boolean): Promise<void> {
  console.log("Stress: fuseloop alone, against a scripted server. This takes about two minutes.\n");
  const turns = markdown(longRun(await measure(program, { name: LONG_RUN, size: WORKLOADS[LONG_RUN]!.size })));
  console.log(`${turns}\n`);

  const measured: Payload[] = [];
  for (const [name, { size, oneSize, mustRelease = false }] of Object.entries(WORKLOADS)) {
    if (name === LONG_RUN) continue;
    const samples = [];
    while (samples.length < REPEATS) samples.push(await measure(program, { name, size }));
    const tenfold = oneSize ? undefined : await measure(program, { name, size: size * 10 });
    measured.push({ name, size, samples, tenfold, mustRelease });
  }
  const parts = { turns, payloads: markdown(payloads(measured)), stressSetup: describeSetup() };
  console.log(`${parts.payloads}\n\n${parts.stressSetup}`);
  if (write) await writePage("scale/README.md", parts);
}

const flags = readFlags();
await inTempFolder(async (folder) => {
  const program = await compileProgram(join(import.meta.dirname, "child.ts"), folder);
  await (flags.smoke ? smoke(program) : full(program, flags.write === true));
});

import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { formatReport, type Report } from "fuseloop/compare";
import { fail } from "../shared/flags.js";
import { readFlags, USAGE } from "./flags.js";
import { runSuite } from "./run-suite.js";
import type { Suite } from "./suite.js";

async function main(): Promise<void> {
  const flags = readFlags();
  if (flags === "help") return console.log(USAGE);
  const { suites, trials, out } = flags;
  let { live } = flags;
  // First, so that a bad folder is found before any money is spent.
  if (out) await mkdir(out, { recursive: true });
  const interrupted = new AbortController();
  process.once("SIGINT", () => interrupted.abort());

  for (const [name, suite] of suites) {
    if (interrupted.signal.aborted || (live && live.usd <= 0)) {
      console.error(`Not run: ${name}. ${interrupted.signal.aborted ? "Interrupted." : "The budget is spent."}`);
      process.exitCode = 1;
      continue;
    }
    console.log(`\n${suite.title} (${live ? "live" : "scripted"})\n${suite.about}\n`);
    const report = await runSuite(suite, { trials, live, signal: interrupted.signal });
    console.log(`\n${formatReport(report)}`);
    if (out) await save(join(out, name), suite, report);
    // A low score is a finding. A trial that could not be run is not.
    if (report.trials.some((trial) => trial.status === "failed" || trial.leftOut)) process.exitCode = 1;
    live &&= { ...live, usd: report.trials.reduce((left, trial) => left - (trial.cost?.billed ?? 0), live.usd) };
  }
}

async function save(stem: string, { title, about }: Suite, report: Report): Promise<void> {
  await writeFile(`${stem}.md`, `## ${title}\n\n${about}\n\n${formatReport(report, "markdown")}\n`);
  await writeFile(`${stem}.json`, `${formatReport(report, "json")}\n`);
  console.log(`\nWrote ${stem}.md and ${stem}.json`);
}

await main().catch((error: unknown) => fail(error, USAGE));

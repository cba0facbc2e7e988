// `npm run bench`: runs the parts of one question.
import { execSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { plan, USAGE, type Part, type Plan } from "./options.js";
import { HOMES, ROOT } from "./shared/paths.js";
import { NO_TELEMETRY } from "./shared/process.js";
import { runSpeed } from "./speed/suite.js";

const LEAST_NODE = 22;

function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

async function runPart({ program, verbose }: Part, chosen: Plan): Promise<void> {
  if (!program) return runSpeed(chosen);
  const args = ["--import", "tsx", join(HOMES.bench, program)];
  if (chosen.mode !== "print") args.push(`--${chosen.mode}`);
  if (chosen.verbose && verbose) args.push("--verbose");
  const { PATH, TMPDIR, POSTGRES_BIN, FUSELOOP_TEST_DATA } = process.env;
  const env = { PATH, TMPDIR, POSTGRES_BIN, FUSELOOP_TEST_DATA, ...NO_TELEMETRY };
  const { status, signal } = spawnSync(process.execPath, args, { cwd: ROOT, env, stdio: "inherit" });
  if (status !== 0) throw new Error(`bench/${program} ended with ${signal ?? status}.`);
}

async function run(chosen: Plan): Promise<void> {
  const needs = chosen.parts.flatMap(([, part]) => part.needs ?? []);
  if (needs.length > 0 && parseInt(process.versions.node) < LEAST_NODE) {
    refuse(
      `This needs Node ${LEAST_NODE} or later, not ${process.versions.node}. Switch to a newer one, or let micromamba ` +
        `fetch one:\n\n  scripts/with-node.sh npm run bench -- ${process.argv.slice(2).join(" ")}`,
    );
  }
  if (needs.includes("peers") && !existsSync(join(HOMES.bench, "node_modules"))) {
    execSync("npm ci", { cwd: HOMES.bench, stdio: "inherit" });
  }

  // One part's failure does not keep the others from running.
  const failed: string[] = [];
  for (const [name, part] of chosen.parts) {
    await runPart(part, chosen).catch((error: unknown) => {
      console.error(error);
      failed.push(name);
    });
  }
  if (failed.length > 0) {
    console.error(`Failed: ${failed.join(", ")}.`);
    process.exitCode = 1;
  }
}

function planOrRefuse(): Plan | undefined {
  try {
    return plan(process.argv.slice(2));
  } catch (error) {
    return refuse(`${(error as Error).message}\n\n${USAGE}`);
  }
}

const chosen = planOrRefuse();
if (chosen) await run(chosen);
else console.log(USAGE);

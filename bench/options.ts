import { parseArgs } from "node:util";
import { RUNNER_NAMES } from "./speed/field.js";
import type { SpeedOptions } from "./speed/suite.js";
import { WORKLOADS } from "./speed/workloads.js";

export interface Part {
  /** Under bench/. Only the loop has none: it runs in this process, since it takes flags of its own. */
  program?: string;
  /** Whether it has a `--smoke` size. */
  smoke?: true;
  verbose?: true;
  /** The peers and SQLite both need a newer Node than the library does. */
  needs?: "peers" | "SQLite";
}

const QUESTIONS: Record<string, Record<string, Part>> = {
  speed: { loop: { smoke: true, needs: "peers" }, files: { program: "speed/files.ts" } },
  cost: {
    bill: { program: "cost/bill/main.ts", smoke: true },
    tools: { program: "cost/tools/main.ts" },
    gauge: { program: "cost/gauge/main.ts", verbose: true },
  },
  scale: {
    stored: { program: "scale/stored/main.ts", smoke: true, needs: "peers" },
    growth: { program: "scale/growth/main.ts", smoke: true, needs: "SQLite" },
    stress: { program: "scale/stress/main.ts", smoke: true },
    hosting: { program: "scale/hosting/main.ts", smoke: true },
    followers: { program: "scale/followers/main.ts", needs: "SQLite" },
  },
  faults: { table: { program: "faults/main.ts", smoke: true, verbose: true, needs: "peers" } },
};

const LOOP_FLAGS = ["only", "runners", "repeats", "profile"] as const;
const WORKLOAD_NAMES = WORKLOADS.map(({ name }) => name);
/** Shrunk, the long runs are the same as one of the concurrent ones. */
const SMOKE_WORKLOADS = WORKLOAD_NAMES.filter((name) => !name.startsWith("turns"));
const DEFAULT_REPEATS = 7;

export const USAGE = `npm run bench -- [question [part]] [flags]

${Object.entries(QUESTIONS)
  .map(([question, parts]) => `  ${question.padEnd(16)}${Object.keys(parts).join(", ")}`)
  .join("\n")}

A question runs all of its parts. Without one, it is "speed loop".

  --write         rewrites the figures in the question's README.md
  --smoke         tiny sizes, to check that it runs; leaves out the parts that have none
  --verbose       for "faults" and "cost gauge": the evidence for each figure

These choose "speed loop":

  --only a,b      speed (all), ${WORKLOAD_NAMES.join(", ")}
  --runners a,b   ${RUNNER_NAMES.join(", ")}
  --repeats n     fresh processes for each figure (default ${DEFAULT_REPEATS})
  --profile       saves and sums up a CPU profile of each chosen runner on each chosen workload`;

export interface Plan extends SpeedOptions {
  parts: [name: string, part: Part][];
  verbose: boolean;
}

function names(flag: string, given: string | undefined, known: string[]): string[] | undefined {
  const list = given?.split(",");
  const unknown = list?.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`--${flag} does not know "${unknown}".`);
  return list;
}

function partsOf([question = "speed", name, extra]: string[]): Plan["parts"] {
  if (extra !== undefined) throw new Error(`Name one question and at most one part: "${extra}" is too much.`);
  if (!Object.hasOwn(QUESTIONS, question)) throw new Error(`There is no question "${question}".`);
  const parts = Object.entries(QUESTIONS[question]!).filter(([own]) => own === (name ?? own));
  if (parts.length === 0) throw new Error(`"${question}" has no part "${name}".`);
  return parts;
}

/** Undefined for `--help`. */
export function plan(args: string[]): Plan | undefined {
  const [text, flag] = [{ type: "string" }, { type: "boolean" }] as const;
  const switches = { smoke: flag, write: flag, profile: flag, verbose: flag, help: flag };
  const options = { only: text, runners: text, repeats: text, ...switches };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  if (values.help) return undefined;

  const [mode = "print", second] = (["smoke", "write", "profile"] as const).filter((name) => values[name]);
  if (second) throw new Error(`--${mode} and --${second} do not go together.`);
  const { verbose = false } = values;

  let parts = partsOf(positionals);
  const loopFlag = LOOP_FLAGS.find((name) => values[name] !== undefined);
  if (loopFlag || positionals.length === 0) parts = parts.filter(([name]) => name === "loop");
  if (parts.length === 0) throw new Error(`--${loopFlag} is only for "speed loop".`);
  if (mode === "smoke") parts = parts.filter(([, part]) => part.smoke);
  if (parts.length === 0) throw new Error("This part has no --smoke size.");
  if (verbose && !parts.some(([, part]) => part.verbose)) throw new Error("--verbose adds nothing to these parts.");

  const repeats = Number(values.repeats ?? DEFAULT_REPEATS);
  if (!Number.isInteger(repeats) || repeats < 1) throw new Error("--repeats must be a whole number above 0.");
  const runners = names("runners", values.runners, RUNNER_NAMES);
  const only = names("only", values.only, ["speed", ...WORKLOAD_NAMES]) ?? ["speed"];
  const chosen = only.includes("speed") ? (mode === "smoke" ? SMOKE_WORKLOADS : WORKLOAD_NAMES) : only;
  const workloads = WORKLOADS.filter(({ name }) => chosen.includes(name))
    .map((workload) => ({ ...workload, runners: workload.runners.filter((name) => runners?.includes(name) ?? true) }))
    .filter((workload) => workload.runners.length > 0);

  if (workloads.length === 0) throw new Error("None of these runners is in these workloads.");
  if (mode === "write" && (runners || workloads.length < WORKLOADS.length)) {
    throw new Error("--write needs every workload and runner of speed, so that the page comes from one run.");
  }
  return { parts, verbose, workloads, repeats, mode };
}

import { parseArgs } from "node:util";
import { UsageError } from "../shared/flags.js";
import type { Settings } from "./run-suite.js";
import type { Suite } from "./suite.js";
import { SUITES } from "./suites/index.js";

const NAMES = [...SUITES.keys()];

export const USAGE = `Usage: npm run compare -- [options]

Runs the same tasks through fuseloop, the Claude Agent SDK and the Vercel AI SDK. By default it runs offline, with a
scripted model.

  --suite NAME  ${NAMES.join(", ")}; may be given again (default: all)
  --trials N    for each task and runner (default 3)
  --out DIR     also write each suite's report there, as Markdown and JSON
  --live        use Claude; needs --usd and ANTHROPIC_API_KEY, and costs money
  --usd N       the budget of the whole live run
  --help        show this text`;

export interface Flags extends Pick<Settings, "trials" | "live"> {
  suites: [name: string, Suite][];
  out?: string;
}

export function readFlags(): Flags | "help" {
  const { values } = parseArgs({
    options: {
      suite: { type: "string", multiple: true, default: NAMES },
      trials: { type: "string", default: "3" },
      out: { type: "string" },
      live: { type: "boolean" },
      usd: { type: "string" },
      help: { type: "boolean", short: "h" },
    },
  });
  const { suite, trials, out, live, usd, help } = values;
  if (help) return "help";
  const unknown = suite.find((name) => !SUITES.has(name));
  if (unknown !== undefined) throw new UsageError(`There is no suite "${unknown}".`);
  if (!/^[1-9]\d*$/.test(trials)) throw new UsageError(`--trials must be a whole number from 1, not "${trials}".`);
  if (out === "") throw new UsageError("--out needs a folder.");
  if (!live && usd !== undefined) throw new UsageError("--usd goes with --live: an offline run costs nothing.");
  const suites = [...SUITES].filter(([name]) => suite.includes(name));
  return { suites, trials: Number(trials), out, live: live ? liveSettings(usd) : undefined };
}

/** The only place that reads a key. */
function liveSettings(budget?: string): Settings["live"] {
  const usd = Number(budget);
  if (!(usd > 0 && Number.isFinite(usd))) throw new UsageError("--live needs a budget above 0, such as --usd 5.");
  const { ANTHROPIC_API_KEY: apiKey, ANTHROPIC_BASE_URL: baseURL } = process.env;
  if (!apiKey) throw new Error("Set ANTHROPIC_API_KEY to run with --live.");
  return { usd, apiKey, baseURL: baseURL || "https://api.anthropic.com" };
}

import { parseArgs } from "node:util";
import { z } from "zod";
import { CLIENT_FLAGS } from "../shared/client.js";
import { UsageError } from "../shared/flags.js";
import { Accounts, type Account } from "./auth.js";
import { DEFAULTS } from "./server.js";

const DIR = ".fuseloop/server";

export const USAGE = `Usage: npm run server -- [options]

  --host HOST     default ${DEFAULTS.host}
  --port PORT     default ${DEFAULTS.port}; 0 takes a free one
  --dir DIR       for published reports, and for sessions without a database; default ${DIR}
  --database URL  keep sessions in PostgreSQL; or set FUSELOOP_DATABASE_URL
  --max-runs N    how many runs at once; default ${DEFAULTS.maxRuns}
  --grace-ms MS   how long runs may go on after SIGTERM; default ${DEFAULTS.graceMs}
  --live          use Claude; needs ANTHROPIC_API_KEY and costs money

FUSELOOP_ACCOUNTS is a JSON list of { "tenant", "user", "token" }. Without it, a token is made and printed.`;

export interface Flags extends Pick<typeof DEFAULTS, "host" | "port" | "maxRuns" | "graceMs"> {
  dir: string;
  database?: string;
  accounts?: Account[];
  live?: boolean;
  help?: boolean;
}

export function readFlags(args = process.argv.slice(2), env = process.env): Flags {
  const { values } = parseArgs({
    args,
    options: {
      host: { type: "string", default: DEFAULTS.host },
      port: { type: "string", default: String(DEFAULTS.port) },
      dir: { type: "string", default: DIR },
      database: { type: "string" },
      "max-runs": { type: "string", default: String(DEFAULTS.maxRuns) },
      "grace-ms": { type: "string", default: String(DEFAULTS.graceMs) },
      live: CLIENT_FLAGS.live,
      help: { type: "boolean", short: "h" },
    },
  });
  const { host, dir, live, help, database = env.FUSELOOP_DATABASE_URL } = values;
  // An empty host would listen on every interface.
  if (!host || !dir) throw new UsageError("--host and --dir cannot be empty.");
  if (database !== undefined && !/^postgres(ql)?:\/\//.test(database)) {
    throw new UsageError("--database or FUSELOOP_DATABASE_URL must start with postgres://.");
  }
  const port = wholeNumber("--port", values.port, 0, 65_535);
  const maxRuns = wholeNumber("--max-runs", values["max-runs"], 1, 100_000);
  const graceMs = wholeNumber("--grace-ms", values["grace-ms"], 0, 3_600_000);
  return { host, port, dir, database, maxRuns, graceMs, live, help, accounts: readAccounts(env.FUSELOOP_ACCOUNTS) };
}

function wholeNumber(flag: string, text: string, min: number, max: number): number {
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new UsageError(`${flag} must be a whole number from ${min} to ${max}, not "${text}".`);
}

function readAccounts(json: string | undefined): Account[] | undefined {
  try {
    return json === undefined ? undefined : Accounts.parse(JSON.parse(json));
  } catch (error) {
    // The message of JSON.parse quotes the text, tokens and all.
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : "It is not valid JSON.";
    throw new UsageError(`FUSELOOP_ACCOUNTS cannot be used. ${problem}`);
  }
}

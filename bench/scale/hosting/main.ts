// Many live runs in one process, on each store.
import { join } from "node:path";
import pg from "pg";
import { startPostgres } from "../../../test/services/servers/postgres.js";
import { readFlags } from "../../shared/flags.js";
import { writePage } from "../../shared/page.js";
import { compileProgram, inTempFolder } from "../../shared/process.js";
import { describeSetup } from "../../shared/versions.js";
import { measure, type Job, type Measured } from "./measure.js";
import { tables } from "./report.js";

const SIZE = { sessions: 1000, turns: 5 };
const STORES = [{ store: "memory" }, { store: "files" }, { store: "PostgreSQL", connections: 10 }] as const;
const FULL: Job[] = [
  ...[100, 1000].flatMap((live) => STORES.map((store) => ({ ...store, ...SIZE, live }))),
  // If the pool were the limit, a larger one would lift it.
  { store: "PostgreSQL", connections: 40, ...SIZE, live: 1000 },
];
const SMOKE: Job[] = STORES.map((store) => ({ ...store, sessions: 20, turns: 3, live: 10 }));

async function describeServer(url: string): Promise<{ postgresPid: number; version: string }> {
  const pool = new pg.Pool({ connectionString: url });
  const { rows } = await pool.query(
    `SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::integer AS "postgresPid",
       split_part(current_setting('server_version'), ' ', 1) AS version`,
  );
  await pool.end();
  return rows[0];
}

async function run(jobs: Job[], url: string, folder: string): Promise<Record<string, string>> {
  const { postgresPid, version } = await describeServer(url);
  const program = await compileProgram(join(import.meta.dirname, "child.ts"), folder);
  const all: Measured[] = [];
  for (const job of jobs) all.push(await measure(program, job, { url, folder, postgresPid }));
  return { ...tables(all), hostingSetup: `PostgreSQL ${version}, ${describeSetup()}` };
}

const flags = readFlags();
if (process.platform !== "linux") throw new Error("This benchmark reads CPU times from /proc, so it needs Linux.");
if (!flags.smoke) console.log("Hosting: many live runs, against a scripted model. This takes up to two minutes.\n");

const postgres = await startPostgres();
try {
  const parts = await inTempFolder((folder) => run(flags.smoke ? SMOKE : FULL, postgres.url, folder));
  const text = Object.values(parts).join("\n\n");
  if (/NaN|Infinity|undefined/.test(text)) throw new Error(`The tables have a gap:\n${text}`);
  console.log(flags.smoke ? "The hosting benchmark runs. Its figures mean nothing at these sizes." : text);
  if (flags.write) await writePage("scale/README.md", parts);
} finally {
  await postgres.stop();
}

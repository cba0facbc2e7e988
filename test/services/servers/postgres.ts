import { execFileSync } from "node:child_process";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { freePort, launch } from "./process.js";

const DEBIAN_ROOT = "/usr/lib/postgresql";

export interface Postgres {
  url: string;
  /** Ends every connection at once and with no checkpoint, as a crash would. */
  crash(): Promise<void>;
  /** Starts it again, on the same port and data. */
  recover(): Promise<void>;
  /** Stops it and deletes its data. */
  stop(): Promise<void>;
}

/** A new, empty cluster on loopback, with PostgreSQL's default durability. */
export async function startPostgres(): Promise<Postgres> {
  const [bin, port, owner] = [binaries(), await freePort(), unprivilegedUser()];
  const data = mkdtempSync(join(tmpdir(), "fuseloop-postgres-"));
  if (owner) chownSync(data, owner.uid, owner.gid);
  const options = { ...owner, cwd: data, env: {} };
  execFileSync(join(bin, "initdb"), ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"], options);

  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const args = ["-D", data, "-h", "127.0.0.1", "-p", String(port), "-k", ""];
  const connect = async (): Promise<void> => {
    const client = new pg.Client(url);
    await client.connect();
    await client.end();
  };
  let end = await launch(join(bin, "postgres"), args, options, connect);
  return {
    url,
    crash: () => end("SIGQUIT"),
    recover: async () => void (end = await launch(join(bin, "postgres"), args, options, connect)),
    async stop() {
      await end("SIGQUIT");
      rmSync(data, { recursive: true, force: true });
    },
  };
}

function binaries(): string {
  if (process.env.POSTGRES_BIN) return process.env.POSTGRES_BIN;
  if (!existsSync(DEBIAN_ROOT)) throw new Error("Install PostgreSQL, or set POSTGRES_BIN to the folder of `initdb`.");
  return join(DEBIAN_ROOT, String(Math.max(...readdirSync(DEBIAN_ROOT).map(Number))), "bin");
}

/** PostgreSQL refuses to run as root. */
function unprivilegedUser(): { uid: number; gid: number } | undefined {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag: string): number => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
  return { uid: id("-u"), gid: id("-g") };
}

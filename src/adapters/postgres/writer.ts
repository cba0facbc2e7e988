import { setTimeout as sleep } from "node:timers/promises";
import type { LogWriter } from "../../log/backend.js";
import type { Entry } from "../../log/entries.js";
import { AgentError } from "../../log/errors.js";
import { isPassing, type Database } from "./database.js";
import type { Lease, Leases } from "./leases.js";

const RETRY_MS = 200;

export function fencedWriter(db: Database, leases: Leases, lease: Lease, id: string): LogWriter {
  const replaced = (): AgentError => new AgentError("busy", `Another run has taken over session "${id}".`);

  async function insert(entries: readonly Entry[]): Promise<boolean> {
    const stored = await db.query(
      `WITH ours AS (
         UPDATE ${db.schema}.sessions SET length = length + $4, updated_at = $5, lease_until = ${leases.expiry}
         WHERE key = $1 AND writer = $2 AND length = $3 RETURNING key
       ), added AS (
         INSERT INTO ${db.schema}.entries
         SELECT key, $3 + n - 1, body FROM ours, unnest(string_to_array($6, E'\\n')) WITH ORDINALITY AS line (body, n)
       ) SELECT 1 FROM ours`,
      // JSON text holds no line break, NUL or lone surrogate.
      [lease.key, lease.token, entries[0]!.seq, entries.length, entries.at(-1)!.at, entries.map(toLine).join("\n")],
    );
    return stored.length > 0;
  }

  /** Outlasts a restart of the server. Each try is told whether an earlier one may have taken effect. */
  async function persistently(work: (isRetry: boolean) => Promise<void>): Promise<void> {
    const elapsedMs = stopwatch();
    for (let tries = 0; ; tries++) {
      try {
        return await work(tries > 0);
      } catch (error) {
        if (error instanceof AgentError || !isPassing(error) || elapsedMs() > leases.ms) throw error;
        await sleep(RETRY_MS);
      }
    }
  }

  return {
    async append(entries) {
      if (entries.length === 0) return;
      const isOursAtEnd = async (): Promise<boolean> => (await leases.renew([lease]))[0] === entries.at(-1)!.seq + 1;
      await persistently(async (isRetry) => {
        let ageMs = stopwatch();
        if (!(await insert(entries)) && !(isRetry && (await isOursAtEnd()))) throw replaced();
        // A side effect follows. If we were frozen while the answer waited, it no longer proves that we are the writer.
        while (ageMs() > leases.ms / 2) {
          ageMs = stopwatch();
          if (!(await isOursAtEnd())) throw replaced();
        }
      });
    },
    async close() {
      if (leases.held.has(lease)) await leases.release(lease);
    },
  };
}

const toLine = (entry: Entry): string => JSON.stringify(entry);

/** The steady clock stands still while a machine is suspended, and the wall clock can be set back. */
function stopwatch(): () => number {
  const [steady, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - steady, Date.now() - wall);
}

// Appends entries to a session, only while this writer still holds its lease.
import type { Entry } from "../../log/entries.js";
import type { LogWriter } from "../../log/log.js";
import { AgentError } from "../../util/errors.js";
import { DURABLY, type Database } from "./database.js";
import type { Lease, Leases } from "./leases.js";
import { retryDuringOutage } from "./outages.js";

const MAX_SLOW_RESPONSES = 3;

export function leasedWriter(db: Database, leases: Leases, lease: Lease): LogWriter {
  let isClosed = false;
  let hasFailed = false;

  async function insert(entries: readonly Entry[]): Promise<boolean> {
    const stored = await db.query(
      `WITH ours AS (
         UPDATE ${db.schema}.sessions SET length = length + $4, updated_at = $5, lease_until = ${leases.expiry}
         WHERE key = $1 AND writer = $2 AND length = $3 RETURNING key
       ), added AS (
         INSERT INTO ${db.schema}.entries
         SELECT key, $3 + n - 1, body FROM ours, unnest(string_to_array($6, E'\\n')) WITH ORDINALITY AS line (body, n)
       ) SELECT ${DURABLY} FROM ours`,
      // JSON text holds no line break, NUL or lone surrogate.
      [lease.key, lease.token, entries[0]!.seq, entries.length, entries.at(-1)!.at, entries.map(toLine).join("\n")],
    );
    return stored.length > 0;
  }

  /** Renews the lease, and returns the session's length. */
  async function confirmLease(): Promise<number> {
    const length = await leases.renew(lease);
    if (length === undefined) throw new AgentError("busy", `Another run has taken over session "${lease.id}".`);
    return length;
  }

  async function store(entries: readonly Entry[], isRetry: boolean): Promise<void> {
    let ageMs = stopwatch();
    if (!(await insert(entries))) {
      const [length, { seq }] = [await confirmLease(), entries[0]!];
      const isStoredAlready = isRetry && length === seq + entries.length;
      if (!isStoredAlready)
        throw new AgentError("store", `Session "${lease.id}" has ${length} entries, and its writer expects ${seq}.`);
    }
    // A side effect may follow. If the response took long, the lease may have expired since, so confirm it again.
    for (let late = 1; ageMs() > leases.ms / 2; late++) {
      if (late === MAX_SLOW_RESPONSES) {
        const problem = `PostgreSQL keeps taking more than half of leaseMs (${leases.ms}) to answer.`;
        throw new AgentError("store", `${problem} Lower the load, or raise leaseMs.`);
      }
      ageMs = stopwatch();
      await confirmLease();
    }
  }

  return {
    async append(entries) {
      if (entries.length === 0) return;
      await retryDuringOutage(leases.ms, (isRetry) => store(entries, isRetry)).catch((error: unknown) => {
        hasFailed = true;
        throw error;
      });
    },
    async close() {
      if (isClosed) return;
      isClosed = true;
      // A lease left behind keeps the next run out, but one outage is not waited out twice.
      await retryDuringOutage(hasFailed ? 0 : leases.ms, () => leases.release(lease));
    },
  };
}

const toLine = (entry: Entry): string => JSON.stringify(entry);

/** The steady clock stands still while a machine is suspended, and the wall clock can be set back. */
function stopwatch(): () => number {
  const [steady, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - steady, Date.now() - wall);
}

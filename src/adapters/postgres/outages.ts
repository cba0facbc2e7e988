// Retries a query while the database is unreachable for a short time.
import { setTimeout as sleep } from "node:timers/promises";
import { Timeout, withTimeout } from "../../guards/stop.js";
import type { Pool } from "./database.js";

const RETRY_MS = 200;
/** The connection broke, or the server is restarting, full or a standby, or the query timed out or met a conflict. */
const RETRYABLE_STATE = /^(08...|57P0[1-35]|53300|25006|57014|55P03|40001|40P01)$/;
const RETRYABLE_SOCKET = /^E(CONN[A-Z]+|PIPE|TIMEDOUT|(HOST|NET)(UNREACH|DOWN)|NOTFOUND|AI_AGAIN|NOENT|ADDRNOTAVAIL)$/;
/** The errors of `pg` itself have no code. */
const RETRYABLE_MESSAGE = /^(Connection terminated|Query read timeout|timeout ex|Client has encountered a connection)/;

function isRetryable(error: unknown): boolean {
  const { code = "", message = "" } = (error ?? {}) as { code?: string; message?: string };
  return RETRYABLE_STATE.test(code) || RETRYABLE_SOCKET.test(code) || RETRYABLE_MESSAGE.test(message);
}

/** By default a `pg` pool waits for ever, both for a connection and for an answer. */
export function boundedPool(pool: Pool, ms: number): Pool {
  const never = new AbortController().signal;
  function inOurWords(error: unknown): never {
    if (!(error instanceof Timeout)) throw error;
    throw Object.assign(new Error(`PostgreSQL did not answer in ${ms} ms.`), { code: "ETIMEDOUT" });
  }
  return { query: (text, values) => withTimeout(never, ms, () => pool.query(text, values)).catch(inOurWords) };
}

/** Tries for `ms` from the first failure on. Each try is told whether an earlier one may have taken effect. */
export async function retryDuringOutage<T>(ms: number, work: (isRetry: boolean) => Promise<T>): Promise<T> {
  for (let failedAt: number | undefined; ; await sleep(RETRY_MS)) {
    try {
      return await work(failedAt !== undefined);
    } catch (error) {
      failedAt ??= performance.now();
      if (!isRetryable(error) || performance.now() - failedAt >= ms) throw error;
    }
  }
}

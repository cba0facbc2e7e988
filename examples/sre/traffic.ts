import type { Config } from "./config.js";

const REQUESTS_PER_SECOND = 400;
const QUERY_MS = 100;
const DATABASE_MAX_CONNECTIONS = 100;
const CONNECTIONS_WANTED = (REQUESTS_PER_SECOND * QUERY_MS) / 1_000;

export interface Metrics {
  errorPercent: number;
  poolSize: number;
  connectionsWanted: number;
}

/** What steady traffic does to a service that runs with this config. */
export function simulate(config: Config): { metrics: Metrics; logs: string[] } {
  const fault = faultOf(config);
  return {
    metrics: { errorPercent: fault?.percent ?? 0, poolSize: config.dbPoolSize, connectionsWanted: CONNECTIONS_WANTED },
    logs: [
      `INFO started with ${JSON.stringify(config)}`,
      fault ? `ERROR ${fault.percent}% of checkouts failed: ${fault.cause}` : "INFO all checkouts succeeded",
    ],
  };
}

function faultOf({ dbPoolSize, queryTimeoutMs }: Config): { percent: number; cause: string } | undefined {
  if (dbPoolSize > DATABASE_MAX_CONNECTIONS) return { percent: 100, cause: "the database has too many clients" };
  if (queryTimeoutMs < QUERY_MS) return { percent: 100, cause: `queries timed out after ${queryTimeoutMs} ms` };
  if (dbPoolSize >= CONNECTIONS_WANTED) return undefined;
  return { percent: 100 - (100 * dbPoolSize) / CONNECTIONS_WANTED, cause: "connection pool exhausted" };
}

import { readFileSync } from "node:fs";

/** Linux counts in hundredths of a second. */
const TICK_MS = 10;

/** A process's CPU time, with that of the children it has reaped. Zero if it has just ended. */
export function cpuMs(pid: number | string): number {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)!.split(" ");
    return fields.slice(11, 15).reduce((total, ticks) => total + Number(ticks) * TICK_MS, 0);
  } catch {
    return 0;
  }
}

/** PostgreSQL is one process for each connection, under one parent. */
export function familyCpuMs(pid: number): number {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
  return children.reduce((total, child) => total + cpuMs(child), cpuMs(pid));
}

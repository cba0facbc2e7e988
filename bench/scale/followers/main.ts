// Measures, on each store, what idle followers cost and how soon another process's entry and stop arrive.
import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Store } from "fuseloop";
import { startPostgres } from "../../../test/services/servers/postgres.js";
import { grouped, median } from "../../shared/figures.js";
import { readFlags } from "../../shared/flags.js";
import { writePage } from "../../shared/page.js";
import { inTempFolder } from "../../shared/process.js";
import { table } from "../../shared/table.js";
import { describeSetup } from "../../shared/versions.js";
import { openStore, type Place } from "../stores.js";

const FOLLOWERS = 1000;
const IDLE_MS = 5000;
const RUNS = 20;
const TARGET = { entryMs: 250, stopMs: 1000 };

const flags = readFlags();
const rows = [["Store", "Idle CPU, of one core", "Entry seen, median / worst", "Run stopped, median / worst"]];
const postgres = await startPostgres();
try {
  await inTempFolder(async (folder) => {
    rows.push(await measure(["files", join(folder, "files")]));
    rows.push(await measure(["SQLite", join(folder, "sessions.db")]));
    rows.push(await measure(["PostgreSQL", postgres.url]));
  });
} finally {
  await postgres.stop();
}
const text = `${table(rows)}\n\n${describeSetup()}`;
console.log(text);
if (flags.write) await writePage("scale/README.md", { followers: text });

async function measure(place: Place): Promise<string[]> {
  const store = openStore(place);
  const done = new AbortController();
  const followers: Promise<void>[] = [];
  for (let n = 0; n < FOLLOWERS; n++) {
    await seed(store, `idle-${n}`);
    followers.push(drain(store.session(`idle-${n}`).follow({ signal: done.signal })));
  }
  await sleep(IDLE_MS);
  const [cpuBefore, start] = [process.cpuUsage(), performance.now()];
  await sleep(IDLE_MS);
  const { user, system } = process.cpuUsage(cpuBefore);
  const percent = (user + system) / 10 / (performance.now() - start);

  const { entryMs, stopMs } = await followAndStop(store, place);
  done.abort();
  await Promise.all(followers);
  const isMet = Math.max(...entryMs) <= TARGET.entryMs && Math.max(...stopMs) <= TARGET.stopMs;
  if (!isMet) process.exitCode = 1;
  return [isMet ? place[0] : `${place[0]}: **missed**`, `${percent.toFixed(1)}%`, spread(entryMs), spread(stopMs)];
}

/** An entry's delay counts from its `at`, so it includes the write. A stop's counts until the run's `run_ended`. */
async function followAndStop(store: Store, place: Place): Promise<{ entryMs: number[]; stopMs: number[] }> {
  const [entryMs, stopMs]: [number[], number[]] = [[], []];
  const session = store.session("live");
  const writer = fork(join(import.meta.dirname, "writer.ts"), [...place, `${RUNS}`], { env: {} });
  const exited = once(writer, "exit");
  let askedAt = 0;
  for await (const event of session.follow()) {
    if (event.type === "tool_started") {
      entryMs.push(Date.now() - event.at);
      // So that the stop falls anywhere between two of the writer's polls.
      await sleep(Math.random() * 250);
      askedAt = Date.now();
      await session.stop();
    }
    if (event.type === "run_ended" && stopMs.push(event.at - askedAt) === RUNS) break;
  }
  await exited;
  return { entryMs, stopMs };
}

async function seed({ backend }: Store, id: string): Promise<void> {
  const writer = await backend.open(id);
  await writer.append([{ v: 1, seq: 0, at: Date.now(), agent: "main", type: "run_started", model: "scripted" }]);
  await writer.close();
}

async function drain(events: AsyncIterator<unknown>): Promise<void> {
  while (!(await events.next()).done);
}

function spread(ms: number[]): string {
  return `${grouped(median(ms))} / ${grouped(Math.max(...ms))} ms`;
}

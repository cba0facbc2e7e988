import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ofType, outcomes, play, spyTool } from "../../support.js";
import { until, usePostgres } from "./support.js";

const database = usePostgres();

/** Resolves once the child has stopped itself. */
async function frozenChild({ server, schema }, freezeAt, leaseMs = 1500) {
  const job = JSON.stringify({ url: server.url, schema, leaseMs, freezeAt });
  const child = spawn(process.execPath, ["--import", "tsx", join(import.meta.dirname, "child.ts"), job], {
    cwd: join(import.meta.dirname, "../../.."),
    env: {},
    stdio: ["ignore", "pipe", "inherit"],
  });
  const closed = once(child, "close");
  let said = "";
  child.stdout.on("data", (chunk) => (said += chunk));
  async function signal(name) {
    child.kill(name);
    await closed;
    return said.trim().split("\n");
  }
  onTestFinished(() => signal("SIGKILL"));
  await until(() => expect(said).toContain("frozen"));
  return { thaw: () => signal("SIGCONT"), kill: () => signal("SIGKILL") };
}

async function takeOver(session) {
  const pay = spyTool("pay");
  const { result, error } = await play(["The successor is done."], { session, prompt: undefined, tools: [pay] });
  expect([error, result.text]).toEqual([undefined, "The successor is done."]);
  return { payments: pay.run.mock.calls.length, outcomes: outcomes(await session.read()) };
}

test.each([
  ["before the commit", { payments: 1, outcomes: ["ok"] }, ["frozen", "busy"]],
  ["before the answer", { payments: 0, outcomes: ["unknown"] }, ["frozen", "busy"]],
  ["in the tool", { payments: 0, outcomes: ["unknown"] }, ["paid", "frozen", "busy"]],
])("a writer frozen %s and replaced neither appends nor acts when it thaws", async (point, successor, said) => {
  const db = database();
  const session = db.store().session("s");
  const child = await frozenChild(db, point);
  await db.leasesLapse();
  expect(await takeOver(session)).toEqual(successor);

  const log = await session.read();
  expect(await child.thaw()).toEqual(said);
  expect(await session.read()).toEqual(log);
});

test("a thawed writer is fenced by a successor that has written nothing yet, and does not free its lease", async () => {
  const db = database();
  const session = db.store().session("s");
  const child = await frozenChild(db, "before the commit");
  await db.leasesLapse();
  const successor = await session.open();

  expect(await child.thaw()).toEqual(["frozen", "busy"]);
  expect(ofType(await session.read(), "tool_started")).toEqual([]);
  await expect(session.open()).rejects.toMatchObject({ code: "busy" });
  await successor.close();
});

test.each(["before the commit", "before the answer"])(
  "a writer frozen %s goes on after its lease if nobody has replaced it",
  async (point) => {
    const db = database();
    const child = await frozenChild(db, point);
    await db.leasesLapse();
    expect(await child.thaw()).toEqual(["frozen", "paid", "done"]);
    expect(outcomes(await db.store().session("s").read())).toEqual(["ok"]);
  },
);

test("a killed writer keeps its session until the lease ends, and its side effect is not repeated", async () => {
  const db = database();
  const session = db.store().session("s");
  await (await frozenChild(db, "in the tool", 600_000)).kill();
  await expect(session.open()).rejects.toMatchObject({ code: "busy" });

  await db.sql(`UPDATE ${db.schema}.sessions SET lease_until = lease_until - interval '600 seconds'`);
  expect(await takeOver(session)).toEqual({ payments: 0, outcomes: ["unknown"] });
});

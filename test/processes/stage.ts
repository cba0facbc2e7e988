import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileStore } from "fuseloop/node";
import { fakeApi } from "fuseloop/testing";
import { expect, onTestFinished } from "vitest";
import { ofType, tempFolder } from "../support.js";

/** What the children of one test share: a strict fake, a session, and the file that their side effects go to. */
export async function setStage(script) {
  const folder = tempFolder();
  const api = fakeApi(script);
  const { url, close } = await api.listen();
  onTestFinished(close);
  const job = { url, directory: join(folder, "store"), id: "acme/ticket-42", effectsPath: join(folder, "effects") };
  await writeFile(job.effectsPath, "");
  return {
    api,
    job,
    session: fileStore(job.directory).session(job.id),
    effects: async () => (await readFile(job.effectsPath, "utf8")).split("\n").slice(0, -1),
  };
}

/** What must hold whatever happened to the children that made `reports`. */
export async function expectSound(stage, reports) {
  const log = await stage.session.read();
  const effects = await stage.effects();
  expect(stage.api.rejections).toEqual([]);
  expect(effects, "side effects, each once").toEqual([...new Set(effects)]);

  const acknowledged = reports.flatMap((report) => report.entries);
  expect(
    acknowledged.map(({ seq }) => log[seq]),
    "acknowledged entries",
  ).toEqual(acknowledged);

  const calls = ofType(log, "reply_received").flatMap(({ content }) => ofType(content, "tool_use"));
  expect(callIds(log, "tool_finished").sort(), "one result a call").toEqual(calls.map(({ id }) => id).sort());
  expect(callIds(log, "tool_started"), "an intent for each effect").toEqual(expect.arrayContaining(effects));
  for (const { callId, name, outcome } of log.filter((entry) => entry.outcome && !entry.background)) {
    if (name !== "read" && name !== "ask" && outcome !== "unknown")
      expect(effects.includes(callId), `effect of ${callId}`).toBe(outcome === "ok");
  }
  for (const { seq, callId } of ofType(log, "tool_started").filter(({ name }) => name === "deploy")) {
    expect(callIds(log.slice(0, seq), "approval_decided"), "approved before it started").toContain(callId);
  }
}

export const callIds = (log, type) => ofType(log, type).map(({ callId }) => callId);

const replyTo = (calls, value) => Object.fromEntries(calls.map(({ callId }) => [callId, value]));

export const approve = ({ pending }) =>
  replyTo(
    pending.filter(({ needs }) => !needs),
    true,
  );

export const answer = ({ pending }) =>
  replyTo(
    pending.filter(({ needs }) => needs),
    "Blue.",
  );

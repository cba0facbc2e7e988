import { fakeApi } from "fuseloop/testing";
import { expect, test, vi } from "vitest";
import { blocks, calls, ofType } from "../../support.js";
import { promptsIn } from "../temporal/support.js";
import { startCluster } from "./cluster.js";

const SESSIONS = Array.from({ length: 100 }, (_, index) => `session-${index}`);
const STEPS = 4;

const until = (check) => vi.waitFor(check, { timeout: 90_000, interval: 200 });
const unique = (values) => [...new Set(values)];
const sessionsOf = (notes) => unique(notes.map(({ effect }) => effect.session));
const at = (step, holder) => holder.notes("effect").filter(({ effect }) => effect.step === step);
/** On a busy machine a heartbeat can be late, and the handover that follows moves a session a step ahead. */
const reached = (step, holder) => sessionsOf(holder.notes("effect").filter(({ effect }) => effect.step >= step));

/** Asks for each step once, whatever came of the one before, so a second effect can only be the loop's doing. */
function script(request) {
  const step = blocks(request, "tool_use").length;
  return step < STEPS ? calls({ name: "charge", input: { step } }) : "Finished.";
}

test("100 sessions outlast a killed worker, a frozen one and a database crash", { timeout: 300_000 }, async () => {
  const api = fakeApi(script, { keepRequests: false });
  const cluster = await startCluster(api, { leaseMs: 3000, heartbeatMs: 5000 });
  const { agents, client, postgres, store } = cluster;
  // No worker has room for every session, so each gets some.
  const [killed, frozen] = ["killed", "frozen"].map((name) => cluster.startWorker(name, 70));
  await until(() => expect(cluster.notes("ready")).toHaveLength(2));
  await Promise.all(SESSIONS.map((id) => agents.send(id, { prompt: `Charge ${id}.` })));

  // Each step's tool acts, and then waits for the test. SIGKILL strikes in step 0.
  await until(() => expect(reached(0, cluster)).toHaveLength(SESSIONS.length));
  await killed.kill();
  const replacement = cluster.startWorker("replacement", 90);
  await Promise.all(SESSIONS.map((id) => agents.send(id, { prompt: `Report on ${id}.` })));
  cluster.open(0);

  // SIGSTOP strikes in step 1, and lasts until another worker is writing to sessions that the frozen one holds.
  await until(() => expect(reached(1, cluster)).toHaveLength(SESSIONS.length));
  frozen.freeze();
  cluster.open(1);
  const held = sessionsOf(at(1, frozen));
  const takenOver = () => reached(2, replacement).filter((id) => held.includes(id));
  await until(() => expect(takenOver().length).toBeGreaterThan(held.length / 2));
  const overtaken = takenOver();
  frozen.thaw();

  // The database crashes in step 2, and stays down until runs have failed on it.
  await until(() => expect(reached(2, cluster)).toHaveLength(SESSIONS.length));
  await postgres.crash();
  const ahead = reached(3, cluster);
  const watched = SESSIONS.find((id) => !ahead.includes(id));
  cluster.open(2);
  const lastFailure = async (id) =>
    (await client.workflow.getHandle(agents.workflowId(id)).describe()).raw.pendingActivities[0].lastFailure?.message;
  await until(async () => expect(await lastFailure(watched)).toMatch(/The store failed/));
  await postgres.recover();
  cluster.open(3);

  const outcomes = await Promise.all(SESSIONS.map((id) => agents.wait(id)));
  const logs = new Map();
  for (const id of SESSIONS) logs.set(id, await store.session(id).read());
  const effects = cluster.notes("effect").map(({ effect }) => effect);
  const outcomeOf = ({ effect: { session, callId } }) =>
    ofType(logs.get(session), "tool_finished").find((entry) => entry.callId === callId).outcome;

  // Every session finished, with both acknowledged prompts. No effect happened twice, or without its intent.
  for (const [index, id] of SESSIONS.entries()) {
    expect(outcomes[index]).toMatchObject([{ status: "done" }, { status: "done" }]);
    expect(logs.get(id).at(-1)).toMatchObject({ type: "run_ended", status: "done" });
    expect(promptsIn(logs.get(id))).toEqual([`Charge ${id}.`, `Report on ${id}.`]);
    const own = effects.filter(({ session }) => session === id);
    const steps = own.map(({ step }) => step);
    expect(steps).toEqual(unique(steps));
    const intents = ofType(logs.get(id), "tool_started").map(({ callId, input }) => ({
      session: id,
      callId,
      ...input,
    }));
    expect(intents).toEqual(expect.arrayContaining(own));
  }
  expect(api.rejections).toEqual([]);

  // No entry that a worker reported was lost or replaced.
  const reported = cluster.notes("entry");
  expect(reported.length).toBeGreaterThan(SESSIONS.length * STEPS * 3);
  for (const {
    session,
    entry: { error, ...entry },
  } of reported)
    expect(logs.get(session)[entry.seq]).toEqual(entry);

  // Each fault hit live runs.
  expect(at(0, killed).length).toBeGreaterThanOrEqual(20);
  expect(unique(at(0, killed).map(outcomeOf))).toEqual(["unknown"]);
  const stale = at(1, frozen).filter(({ effect }) => overtaken.includes(effect.session));
  expect(frozen.notes("returned").map(({ returned }) => returned)).toEqual(
    expect.arrayContaining(stale.map(({ effect }) => effect.callId)),
  );
  expect(unique(stale.map(outcomeOf))).toEqual(["unknown"]);
  expect(
    at(2, cluster)
      .filter(({ effect }) => effect.session === watched)
      .map(outcomeOf),
  ).toEqual(["unknown"]);
  expect([frozen.isAlive(), replacement.isAlive()]).toEqual([true, true]);
});

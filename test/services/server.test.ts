import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { openStore } from "../../examples/server/store.js";
import {
  ACCOUNTS,
  eventually,
  hang,
  instance,
  PUBLISH,
  QUESTION,
  spawnServer,
  until,
} from "../examples/server-support.js";
import { ofType, tempFolder } from "../support.js";
import { startPostgres } from "./servers/postgres.js";

let postgres;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres?.stop());

/** Each has a pool of its own, so they share nothing but the database. */
function onPostgres(options) {
  const { store, close } = openStore({ database: postgres.url }, () => {});
  onTestFinished(close);
  return instance(store, options);
}

const inProcessOfItsOwn = () =>
  spawnServer(["--dir", tempFolder()], {
    FUSELOOP_DATABASE_URL: postgres.url,
    FUSELOOP_ACCOUNTS: JSON.stringify(ACCOUNTS),
  });

test("simultaneous first messages make one session for each id", async () => {
  const servers = [await onPostgres({ script: hang }), await onPostgres({ script: hang })];
  const ids = Array.from({ length: 10 }, (_, index) => `race-${index}`);
  await Promise.all(
    ids.map(async (id, index) => {
      const key = index % 2 ? "key" : undefined;
      const answers = await Promise.all(servers.map((server) => server.as("cat").say(id, QUESTION, key)));
      expect(answers.map(({ status }) => status).sort()).toEqual(key ? [200, 202] : [202, 409]);
      expect(ofType(await servers[0].as("cat").history(id), "message_added")).toHaveLength(1);
    }),
  );
  const listed = async (user) => (await servers[1].as(user).call("/sessions")).body.sessions.map(({ id }) => id);
  expect((await listed("cat")).sort()).toEqual(ids);
  expect([...(await listed("ann")), ...(await listed("dan"))].filter((id) => ids.includes(id))).toEqual([]);
});

test("two instances share a stream and an approval", async () => {
  const [one, two] = [await onPostgres(), await onPostgres()];
  await one.say("report", PUBLISH);
  const seen = await until("run_ended", two.events("report"));
  const rest = until("run_ended", one.events("report", { headers: { "last-event-id": seen.at(-1).seq } }));
  const [{ callId }] = ofType(seen, "approval_requested");
  const answers = await Promise.all([one, two].map((server) => server.decide("report", callId, { allow: true })));
  expect(answers.map(({ status }) => status).sort()).toEqual([200, 202]);
  expect([...seen, ...(await rest)]).toEqual(await two.history("report"));
  expect([...one.published, ...two.published]).toHaveLength(1);
});

test("one instance stops the other's run, and resumes it", async () => {
  const [one, two] = [await onPostgres({ script: hang }), await onPostgres()];
  await one.say("stop", QUESTION);
  expect((await two.stop("stop")).body).toEqual({ stopped: true, status: "aborted" });
  expect((await two.resume("stop")).status).toBe(202);
  await one.reaches("stop", "done");
});

test("after SIGKILL, no stop is claimed, and the run resumes once its lease is over", async () => {
  const child = inProcessOfItsOwn();
  const [doomed, survivor] = [await child.client(), await onPostgres({ script: ["Resumed."] })];
  await doomed.say("kill", `${QUESTION} Read slowly.`);
  await until("tool_finished", survivor.events("kill"));
  await child.kill("SIGKILL");
  expect((await survivor.stop("kill")).status).toBe(504);
  await eventually(async () => expect((await survivor.resume("kill")).status).toBe(202));
  await survivor.reaches("kill", "done");
});

test("an instance outlives a crash of the database, and none starts during it", async () => {
  const server = await inProcessOfItsOwn().client();
  await server.say("outage", QUESTION);
  const before = await until("run_ended", server.events("outage"));
  await postgres.crash();
  try {
    expect(await server.say("outage", "And the fare review?", "key")).toEqual({
      status: 503,
      body: { error: "unavailable", message: "The store is out of reach. Try again." },
    });
    const late = inProcessOfItsOwn();
    expect(await late.exited).toBe(1);
    expect(late.output()).toContain("ECONNREFUSED");
  } finally {
    await postgres.recover();
  }
  expect(await server.history("outage")).toEqual(before);
  await eventually(async () => expect((await server.say("outage", "And the fare review?", "key")).status).toBe(202));
  await server.reaches("outage", "done");
});

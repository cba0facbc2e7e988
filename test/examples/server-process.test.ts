import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileStore } from "fuseloop/node";
import { expect, test } from "vitest";
import { readFlags } from "../../examples/server/flags.js";
import { ofType, tempFolder } from "../support.js";
import { ACCOUNTS, instance, PUBLISH, QUESTION, spawnServer, until } from "./server-support.js";

test("it starts with no setup, on loopback, and publishes a report", async () => {
  const dir = tempFolder();
  const child = spawnServer(["--dir", dir]);
  const server = await child.client();
  expect(child.output()).toMatch(/Model: scripted[^]*Listening on http:\/\/127\.0\.0\.1:/);
  await server.say("s", PUBLISH);
  await server.decide("s", (await server.reaches("s", "paused")).pending[0].callId, { allow: true });
  await server.reaches("s", "done");
  expect(JSON.parse(readFileSync(join(dir, "published.jsonl"), "utf8"))).toMatchObject({ title: "Winter delays" });
  expect(await child.kill("SIGINT")).toBe(0);
});

test.each([
  ["SIGTERM", 0, "aborted"],
  ["SIGKILL", null, "unfinished"],
])("another instance resumes a run that %s cut off", async (signal, exitCode, status) => {
  const dir = tempFolder();
  const child = spawnServer(["--dir", dir, "--grace-ms", "0"], { FUSELOOP_ACCOUNTS: JSON.stringify(ACCOUNTS) });
  const first = await child.client();
  await first.say("s", `${QUESTION} Read slowly.`);
  await until("tool_finished", first.events("s"));
  expect(await child.kill(signal)).toBe(exitCode);
  expect(child.output()).not.toContain(ACCOUNTS[0].token);

  const second = await instance(fileStore(join(dir, "sessions")), { script: ["Resumed."] });
  await second.reaches("s", status);
  expect((await second.resume("s")).status).toBe(202);
  await second.reaches("s", "done");
  expect(ofType(await second.history("s"), "message_added")).toHaveLength(1);
});

const accounts = (...list) => ({ FUSELOOP_ACCOUNTS: JSON.stringify(list) });

test.each([
  [["--port", "65536"], {}, /--port must be/],
  [["--max-runs", "0"], {}, /--max-runs must be/],
  [["--host", ""], {}, /cannot be empty/],
  [[], { FUSELOOP_DATABASE_URL: "" }, /must start with postgres/],
  [[], { FUSELOOP_ACCOUNTS: "secret" }, /^FUSELOOP_ACCOUNTS cannot be used. It is not valid JSON.$/],
  [[], accounts({ ...ACCOUNTS[0], token: "short" }), /16 or more/],
  [[], accounts(ACCOUNTS[0], { ...ACCOUNTS[0], tenant: "b" }), /share a token/],
])("bad settings are refused by name: %j %j", (args, env, problem) => {
  expect(() => readFlags(args, env)).toThrow(problem);
});

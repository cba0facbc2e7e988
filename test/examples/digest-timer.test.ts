// Runs the first program of docs/always-on.md, which the digest example builds on.
import { readFileSync } from "node:fs";
import { compileFunction } from "node:vm";
import { memoryStore, runAgent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, test } from "vitest";
import { MODEL, spyTool } from "../support.js";

const manual = readFileSync(new URL("../../docs/always-on.md", import.meta.url), "utf8");
const [timer] = /\/\/ From a timer.*(?=\/\/ From the user)/s.exec(manual);
const fire = compileFunction(`return (async () => {${timer}})()`, ["runAgent", "agent", "console"]);

test.each([
  ["nothing", "Hello."],
  ["a call", { calls: [{ name: "mail" }] }],
])("a timer that fires again delivers its text once, while %s waits", async (_, reply) => {
  const { client } = fakeApi([reply, "Digest.", "Welcome."]);
  const tools = [spyTool("mail", { needsApproval: true }, () => "sent")];
  const agent = { model: MODEL, client, tools, session: memoryStore().session("s"), whenPaused: "keep" };
  const delivered = [];
  const tick = () => fire(runAgent, agent, { log: (text) => delivered.push(text) });
  await runAgent({ ...agent, prompt: "Hi." });
  await tick();
  await tick();
  await runAgent({ ...agent, prompt: "Thanks!" });
  await tick();
  expect(delivered).toEqual(["Digest."]);
});

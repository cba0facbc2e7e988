// The other process: scripted runs in turn, each with a tool that waits until its run is stopped.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { runAgent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { openStore } from "../stores.js";

const [kind = "", location = "", runs] = process.argv.slice(2);
const session = openStore([kind, location]).session("live");
const wait = tool({
  name: "wait",
  description: "Waits.",
  input: { type: "object" },
  run: (_, { signal }) => once(signal, "abort").then(() => "Stopped."),
});
const { client } = fakeApi((_, { index }) => ({ calls: [{ name: "wait", input: { index } }] }));

for (let run = 0; run < Number(runs); run++) {
  await runAgent({ model: "claude-sonnet-5-6", client, session, tools: [wait], prompt: "Wait." });
  // The follower finishes its `stop` meanwhile.
  await sleep(300 + Math.random() * 100);
}

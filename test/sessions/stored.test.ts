// The files in v1/ stand for what users have stored. Never write them again: a new format gets a new folder.
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileStore } from "fuseloop/node";
import { expect, test } from "vitest";
import { file } from "../compactor/support.js";
import { blocks, calls, start, tempFolder } from "../support.js";
import { storedAgent } from "./stored-agent.js";
import { resume } from "./support.js";

const V1 = join(import.meta.dirname, "v1");
const ID = "acme/Ticket 42 ✓";

function copyOfStore() {
  const folder = tempFolder();
  cpSync(join(V1, "store"), folder, { recursive: true });
  return fileStore(folder);
}

test("a store of version 1 lists its session, and reads every type of entry", async () => {
  const store = copyOfStore();
  const { sessions } = await store.list({ prefix: "acme/" });
  expect(sessions).toMatchObject([{ id: ID, title: "A refund", tags: ["billing"], status: "paused" }]);
  expect(new Set((await store.session(ID).read()).map(({ type }) => type)).size).toBe(14);
});

test("its pause resumes with exactly the messages that version 1 would have sent", async () => {
  const options = { ...storedAgent(), approvals: { refund_2: true } };
  const script = [calls({ name: "recall", input: { id: "look_1", offset: 800 } }), "Done."];
  const { api, result } = await resume(copyOfStore().session(ID), script, options);
  const unmarked = JSON.stringify(api.requests[0].messages, (key, value) =>
    key === "cache_control" ? undefined : value,
  );

  expect(JSON.parse(unmarked)).toEqual(JSON.parse(readFileSync(join(V1, "next-messages.json"), "utf8")));
  expect(options.tools[1].run.mock.calls.map(([input]) => input)).toEqual([{ cents: 500 }]);
  expect(blocks(result, "tool_result").at(-1).content).toContain(file(1, 900).slice(800));
});

test("its first request, retried, gives the stored result", async () => {
  const session = copyOfStore().session(ID);
  const { run } = start([], { ...storedAgent(), session, promptId: "first" });
  expect(await run).toMatchObject({ status: "done", text: "It can be refunded.", turns: 2 });
});

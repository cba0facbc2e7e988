// Never change these keys or values: they stand for the state that users' sessions already hold.
import { memoryStore } from "fuseloop";
import { permissions, workspace } from "fuseloop/node";
import { expect, test } from "vitest";
import { play, spyTool, tempFolder } from "../../support.js";
import { bash } from "./support.js";

async function sessionWith(key, value) {
  const session = memoryStore().session("s");
  await play(["Done."], { session, hooks: { beforeTurn: ({ state }) => state.set(key, value) } });
  return session;
}

test("a remembered approval of a command still holds", async () => {
  const session = await sessionWith("permissions.remembered.2c7b4de50e576b62ba974262f18ffbea", true);
  const tools = [spyTool("bash", { metadata: { directory: "/project" } })];
  const script = [bash("make"), bash("make install")];
  const { result } = await play(script, { session, tools, plugins: [permissions()] });
  expect(result.pending).toMatchObject([{ input: { command: "make install" } }]);
});

test("the model still hears of a background command that an earlier run started", async () => {
  const session = await sessionWith("workspace.background", { toolu_server: "an earlier run" });
  const { api } = await play(["Done."], { session, plugins: [workspace(tempFolder())] });
  expect(JSON.stringify(api.requests[0].messages)).toContain("no longer running: toolu_server");
});

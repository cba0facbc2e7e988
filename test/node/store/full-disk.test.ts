import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { calls, play, spyTool } from "../../support.js";
import { entries, entry, failure, interceptHandles, jsonl, tempStore } from "./support.js";

const noSpace = () => Promise.reject(Object.assign(new Error("ENOSPC: no space left on device"), { code: "ENOSPC" }));

/** The disk takes `room` bytes of the first write that holds `marker`, and nothing after. */
function fillDiskAt(marker, room) {
  let isFull = false;
  return interceptHandles("write", (write, data, offset, length, position) => {
    if (isFull) return noSpace();
    isFull = data.includes(marker);
    if (!isFull) return write(data, offset, length, position);
    return room > 0 ? write(data, offset, room, position) : noSpace();
  });
}

test.each([0, 20])(
  "a disk with %i bytes for a tool's intent ends the run before the tool, and it resumes",
  async (room) => {
    const { session, log } = await tempStore().write("a", entries(1));
    const tools = [spyTool("pay")];
    const disk = await fillDiskAt('"tool_started"', room);
    const { error } = await play([calls("pay")], { session, tools });
    expect(error).toMatchObject({ ...failure("store", "no space left"), cause: { code: "ENOSPC" } });
    expect(tools[0].run).not.toHaveBeenCalled();
    expect(readFileSync(log, "utf8")).toBe(jsonl(await session.read()));
    disk.mockRestore();
    expect((await play(["Done."], { session, tools, prompt: undefined })).result.status).toBe("done");
    expect(tools[0].run.mock.calls.length).toBeLessThanOrEqual(1);
  },
);

test("a result that cannot be stored stops the next call, and its own is not run again", async () => {
  const session = tempStore().store.session("a");
  const tools = [spyTool("pay"), spyTool("mail")];
  const disk = await fillDiskAt('"tool_finished"', 20);
  expect((await play([calls("pay", "mail")], { session, tools })).error.code).toBe("store");
  expect(tools[1].run).not.toHaveBeenCalled();
  disk.mockRestore();
  expect((await play(["Done."], { session, tools, prompt: undefined })).result.status).toBe("done");
  expect(tools[0].run).toHaveBeenCalledOnce();
});

test.each([
  ["in the middle of a batch", () => fillDiskAt("Entry 3", jsonl([entry(3)]).length + 5)],
  ["only on syncing", () => interceptHandles("datasync", noSpace)],
])("an append that fails %s stores nothing", async (_, fill) => {
  const { write, files } = tempStore();
  await write("a");
  const before = files();
  await fill();
  await expect(write("a", [entry(3), entry(4)])).rejects.toMatchObject({ code: "ENOSPC" });
  expect(files()).toEqual(before);
});

test("writes that the system takes in parts are finished", async () => {
  await interceptHandles("write", (write, data, offset, length, at) => write(data, offset, Math.min(length, 7), at));
  const { session } = await tempStore().write("a");
  expect(await session.read()).toEqual(entries(3));
});

test("a fork that does not fit leaves no session", async () => {
  const { store, write } = tempStore();
  const { session } = await write("a");
  await fillDiskAt("Entry 2", 20);
  await expect(session.fork("b")).rejects.toMatchObject(failure("store", "no space left"));
  expect(await store.list()).toEqual({ sessions: [await session.info()] });
});

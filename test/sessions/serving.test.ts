import { createStore, memoryStore } from "fuseloop";
import { expect, test } from "vitest";
import { play, start, wait } from "../support.js";
import { newSession } from "./support.js";

test("a log can be read in pages", async () => {
  const session = newSession();
  await play(["Done."], { session });
  const log = await session.read();
  expect(await session.read({ from: 1, limit: 2 })).toEqual(log.slice(1, 3));
  expect(await session.read({ limit: 1000 })).toEqual(log);
});

test("run_started is sent once the prompt is stored, and run_ended once the session is free", async () => {
  const { backend } = memoryStore();
  async function open(id) {
    const writer = await backend.open(id);
    return {
      append: (entries) => wait(5).then(() => writer.append(entries)),
      close: () => wait(5).then(() => writer.close()),
    };
  }
  const session = createStore({ ...backend, open }).session("s");
  const seen = [];
  for (const script of [["Done."], []]) {
    for await (const { type } of start(script, { session, promptId: "p" }).run) {
      if (type === "run_started") seen.push((await session.read()).some((entry) => entry.promptId === "p"));
      if (type === "run_ended")
        seen.push(
          await backend
            .open("s")
            .then((writer) => writer.close())
            .then(() => "free"),
        );
    }
  }
  expect(seen).toEqual([true, "free", "free"]);
});

import { createStore, memoryStore } from "fuseloop";
import { expect, test } from "vitest";
import { play, text } from "../support.js";
import { newSession } from "./support.js";

async function chat(session, from, to) {
  for (let n = from; n <= to; n++) await play(["Noted."], { session, prompt: `Message ${n}.`, promptId: `m${n}` });
  return session;
}
const ids = async (session, options) => (await session.prompts(options)).map(({ promptId }) => promptId);

test("prompts come latest first, and page by id or by seq", async () => {
  const session = await chat(newSession(), 1, 12);
  const [latest, second] = await session.prompts({ limit: 2 });
  const { seq, at } = (await session.read()).findLast(({ type }) => type === "message_added");
  expect(latest).toEqual({ promptId: "m12", seq, at, content: [text("Message 12.")] });
  expect(await ids(session, { limit: 2, before: second.seq })).toEqual(["m10", "m9"]);
  expect(await ids(session, { limit: 1, before: "m3" })).toEqual(["m2"]);
  expect(await ids(session, { before: "m1" })).toEqual([]);
  expect(await newSession().prompts()).toEqual([]);
});

test("what a rewind took back is left out, however far back the page lies", async () => {
  const session = await chat(newSession(), 1, 12);
  const [{ seq }] = await session.prompts({ limit: 1, before: "m6" });
  await session.rewind({ before: "m3" });
  await chat(session, 12, 13);
  expect(await ids(session)).toEqual(["m13", "m12", "m2", "m1"]);
  expect(await ids(session, { limit: 1, before: "m12" })).toEqual(["m2"]);
  expect(await ids(session, { limit: 1, before: seq })).toEqual(["m2"]);
  await expect(session.prompts({ before: "m5" })).rejects.toThrow("`before` is not the `promptId`");
  await expect(session.prompts({ limit: 0 })).rejects.toThrow("`limit` must be");
});

test("the latest page reads only the log's end", async () => {
  const store = memoryStore();
  const { length } = await (await chat(store.session("s"), 1, 30)).read();
  const starts = [];
  const read = (id, from) => (starts.push(from), store.backend.read(id, from));
  expect(await ids(createStore({ ...store.backend, read }).session("s"), { limit: 2 })).toEqual(["m30", "m29"]);
  expect(Math.min(...starts)).toBeGreaterThan(length - 20);
});

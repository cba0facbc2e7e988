import { createStore } from "fuseloop";
import { fileStore } from "fuseloop/node";
import { expect, test } from "vitest";
import { failure, tempStore } from "./support.js";

test.each([
  ["fileStore needs a directory", () => fileStore()],
  ["fileStore needs a directory", () => fileStore("")],
  [".jsonl is a file", ({ log }) => fileStore(log)],
  ["`backend.update` must be a function", ({ store }) => createStore({ ...store.backend, update: undefined })],
  ["must be a string, not number", ({ store }) => store.session(42)],
  ["must be a string, not undefined", ({ session }) => session.fork()],
  ['no option "offset"', ({ store }) => store.list({ offset: 1 })],
  ["store.list takes an object", ({ store }) => store.list("acme/")],
  ["`limit` must be", ({ store }) => store.list({ limit: 0 })],
  ["`cursor` must come from", ({ store }) => store.list({ cursor: "2" })],
  ["`tag` must be a string", ({ store }) => store.list({ tag: ["a"] })],
  ["`prefix` must be a string", ({ store }) => store.list({ prefix: null })],
  ["session.read takes an object", ({ session }) => session.read(2)],
  ["`from` must be", ({ session }) => session.read({ from: -1 })],
  ["session.read: `limit` must be", ({ session }) => session.read({ limit: 0 })],
  ["session.update takes an object", ({ session }) => session.update()],
  ["`title` must be a string", ({ session }) => session.update({ title: null })],
  ["`tags` must be a list of strings", ({ session }) => session.update({ tags: "a" })],
  ['There is no session "b"', ({ store }) => store.session("b").update({ title: "Title" })],
  ['There is no session "b"', ({ store }) => store.session("b").fork("c")],
  ["session.fork takes an object", ({ session }) => session.fork("b", 1)],
  ["from 0 to 2", ({ session }) => session.fork("b", { at: 3 })],
  ['"a" already exists', ({ session }) => session.fork("a")],
])("misuse says: %s", async (words, misuse) => {
  const { store, write, files } = tempStore();
  const stored = await write("a");
  const before = files();
  await expect(async () => misuse({ store, ...stored })).rejects.toMatchObject(failure("misuse", words));
  expect(files()).toEqual(before);
});

test("a directory that cannot exist fails with its path, and is not taken for an empty store", async () => {
  const { log } = await tempStore().write("a");
  const store = fileStore(`${log}/below`);
  await expect(store.session("a").delete()).rejects.toMatchObject(failure("store", log));
  await expect(store.list()).rejects.toMatchObject(failure("store", log));
});

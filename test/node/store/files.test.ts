import {
  appendFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, join } from "node:path";
import { fileStore } from "fuseloop/node";
import { expect, test } from "vitest";
import { lockFile } from "../../../src/node/store/lock.js";
import { play } from "../../support.js";
import { bytesReadBy, entries, entry, failure, jsonl, tempStore } from "./support.js";

test("a session is a JSON Lines log and a labels file, under a name that later releases must find", async () => {
  const { log, labels } = await tempStore().write("acme/Ticket-42");
  expect(basename(log)).toBe("acme-ticket-42_07d3959d402a66286f6eccff379ead6e.jsonl");
  expect(readFileSync(log, "utf8")).toBe(jsonl(entries(3)));
  expect(readFileSync(labels, "utf8")).toBe('{"id":"acme/Ticket-42","tags":[]}\n');
});

test.runIf(process.platform !== "win32")("only the owner can read the directory and its files", async () => {
  const { root, write } = tempStore();
  const { session } = await write("a");
  await session.update({ title: "Title" });
  await session.fork("b");
  expect(statSync(root).mode & 0o777).toBe(0o700);
  expect(readdirSync(root).map((name) => statSync(join(root, name)).mode & 0o777)).toEqual(Array(6).fill(0o600));
});

test("no id leaves the directory, or makes a name that some file system would refuse or merge", async () => {
  const { parent, root, write } = tempStore();
  const ids = ["", ".", "..", "../x", "..\\x", join(parent, "x"), "a\0b", "CON", "con", "-rf", "é".repeat(5000)];
  for (const id of ids) await write(id);
  expect(readdirSync(parent)).toEqual(["sessions"]);
  expect(readdirSync(root).slice(1)).toEqual(
    Array(ids.length * 2).fill(expect.stringMatching(/^\w[a-z0-9_.-]{0,120}$/)),
  );
});

test("looking creates nothing, and a writer that stores nothing leaves no log", async () => {
  const { root, store } = tempStore();
  await Promise.all([store.list(), store.session("a").read(), store.session("a").info()]);
  expect(existsSync(root)).toBe(false);
  await (await store.backend.open("a")).close();
  expect(readdirSync(root)).toEqual([".gitignore"]);
});

test("two stores on one directory share its sessions and locks", async () => {
  const { root, store, write } = tempStore();
  await write("a");
  const writer = await store.backend.open("a");
  const other = fileStore(root).session("a");
  expect(await other.read()).toEqual(entries(3));
  await expect(other.delete()).rejects.toMatchObject(failure("busy", '"a"'));
  await writer.close();
});

test.each([
  ["deleted", (log) => rmSync(log)],
  ["added to", (log) => appendFileSync(log, jsonl([entry(4, "Not ours.")]))],
])("a log that is %s behind the writer's back takes no more entries", async (_, meddle) => {
  const { store, write } = tempStore();
  const { log } = await write("a");
  const writer = await store.backend.open("a");
  await writer.append([entry(3)]);
  meddle(log);
  await expect(writer.append([entry(4)])).rejects.toMatchObject(failure("store", `${log} was changed or deleted`));
  await writer.close();
});

test("a label that waited for a delete to finish is dropped", async () => {
  const { root, store, write } = tempStore();
  const { log, labels } = await write("a");
  const lock = await lockFile(join(root, ".labels.lock"));
  const labelling = store.backend.update("a", { title: "Private" });
  for (const path of [labels, log]) rmSync(path);
  await Promise.all([lock.close(), labelling]);
  expect(readdirSync(root)).toEqual([".gitignore", ".labels.lock"]);
});

test("labels that race with a delete leave no file, whichever wins", async () => {
  const { root, write } = tempStore();
  for (let round = 0; round < 20; round++) {
    const { session } = await write("a");
    await Promise.all([
      Promise.allSettled([session.update({ title: "A" }), session.update({ tags: ["a"] })]),
      session.delete(),
    ]);
    expect(readdirSync(root)).toEqual([".gitignore", ".labels.lock"]);
  }
});

test("a list reads only the ends of logs, and only of those that match", async () => {
  const { store, write } = tempStore();
  for (const id of ["a/1", "a/2", "b/1"]) await write(id, entries(5000));
  expect(await bytesReadBy(() => store.list())).toBeLessThan(3 * 5000);
  expect(await bytesReadBy(() => store.list({ prefix: "b/" }))).toBeLessThan(5000);
  expect(await bytesReadBy(() => store.list({ tag: "none" }))).toBe(0);
});

test("a list passes over files that are not the store's", async () => {
  const { root, store, write } = tempStore();
  const { session, log } = await write("a");
  for (const path of [join(root, "notes.jsonl"), `${log}.bak`]) writeFileSync(path, "Mine.\n");
  expect(await store.list()).toEqual({ sessions: [await session.info()] });
});

test("reading from an offset seeks, whatever the lengths of the lines", async () => {
  const written = entries(4000).map(({ seq }) => entry(seq, "€".repeat(seq % 1000 === 500 ? 200_000 : 1000)));
  const { session, log } = await tempStore().write("a", written);
  for (const from of [1, 499, 500, 501, 2000, 3500, 3501, 3999]) {
    const { value } = await first(session.entries(from));
    expect(value).toEqual(written[from]);
  }
  expect(await bytesReadBy(() => session.read({ from: 3990 }))).toBeLessThan(statSync(log).size / 5);
});

const first = (iterator) => iterator.next().finally(() => iterator.return());

test.runIf(process.platform === "linux")("no descriptor stays open, whatever goes wrong", async () => {
  const { root, store, write } = tempStore();
  const openFiles = () =>
    readdirSync("/proc/self/fd")
      .map(pathOf)
      .filter((path) => path.startsWith(root));
  const { session, log } = await write("a");
  const writer = await store.backend.open("a");
  await expect(session.delete()).rejects.toMatchObject({ code: "busy" });
  expect(openFiles()).toEqual([log]);
  await writer.close();
  const useEverything = async () => {
    await Promise.allSettled([session.read(), session.info(), store.list(), session.update({ title: "Title" })]);
    await Promise.allSettled([session.fork("b", { at: 0 }), play(["Hello."], { session })]);
  };
  await useEverything();
  appendFileSync(log, "Damage.\n");
  await useEverything();
  await session.delete();
  expect(openFiles()).toEqual([]);
});

/** Other threads of the test runner close descriptors at any moment. */
function pathOf(fd) {
  try {
    return readlinkSync(`/proc/self/fd/${fd}`);
  } catch {
    return "";
  }
}

import fc from "fast-check";
import { expect, test } from "vitest";
import { AWKWARD_TEXT, entries, entry } from "../../../src/testing/stores/probe.js";
import { start } from "../../support.js";
import { usePostgres } from "./support.js";

const database = usePostgres();

async function write(session, log) {
  const writer = await session.open();
  await writer.append(log).finally(() => writer.close());
  return session;
}

test("entries, ids and labels come back exactly", async () => {
  const store = database().store();
  const pieces = [...AWKWARD_TEXT, "\\", "\\n", "\\005c", "0000", "NULL", "{", "}", ",", "$1", "\ud83d", "\ude00"];
  const text = fc.string({ unit: fc.constantFrom(...pieces) });
  const roundTrip = fc.asyncProperty(text, text, fc.nat(), async (id, words, cut) => {
    const log = [entry(0, words), { ...entry(1), extra: { zz: 1e21, [words]: id, a: 0.1 + 0.2 } }];
    const session = await write(store.session(id), log);
    await session.update({ title: words, tags: [words] });

    expect(JSON.stringify(await session.read())).toBe(JSON.stringify(log));
    const { sessions } = await store.list({ prefix: id.slice(0, cut % (id.length + 1)), tag: words });
    expect(sessions).toMatchObject([{ id, title: words, tags: [words] }]);
    await session.delete();
  });
  await fc.assert(roundTrip, { seed: 1, numRuns: 200 });
});

test("a long log with a large entry is read from any point", async () => {
  const log = entries(1500).with(700, entry(700, "\0é\\".repeat(1e6)));
  const session = await write(database().store().session("s"), log);
  for (const from of [0, 1340, 1468, 1499, 1500, 2 ** 31, Number.MAX_SAFE_INTEGER])
    expect(JSON.stringify(await session.read({ from })) === JSON.stringify(log.slice(from)), `from ${from}`).toBe(true);
});

test("a cursor from far in the future starts at the latest session", async () => {
  const store = database().store();
  await write(store.session("s"), entries(1));
  expect((await store.list({ cursor: `${"9".repeat(30)}:x` })).sessions).toMatchObject([{ id: "s" }]);
});

const DAMAGE = [
  ["is not JSON", "UPDATE entries SET body = '{'", /not JSON/],
  ["is no entry", "UPDATE entries SET body = 'null'", /not a log entry/],
  ["is from a newer release", `UPDATE entries SET body = replace(body, '"v":1', '"v":9')`, /version 9.*upgrade/],
  ["is missing", "DELETE FROM entries", /row is missing/],
];

for (const seq of [2, 4]) {
  test.each(DAMAGE)(
    `row ${seq} of 5 that %s is named, and the session can be saved or deleted`,
    async (_, sql, why) => {
      const db = database();
      const session = await write(db.store().session("s"), entries(5));
      await db.sql(`${sql.replace("entries", `${db.schema}.entries`)} WHERE seq = ${seq}`);

      await expect(session.read()).rejects.toThrow(why);
      const { api, run } = start([], { session });
      await expect(run).rejects.toMatchObject({
        code: "corrupt",
        message: expect.stringContaining(`"s" cannot be read at entry ${seq}`),
      });
      expect(api.requests).toEqual([]);
      expect(await (await session.fork("saved", { at: seq - 1 })).read()).toEqual(entries(seq));
      await session.delete();
      expect(await db.sql(`SELECT FROM ${db.schema}.entries`)).toHaveLength(seq);
    },
  );
}

test("a list reports damaged sessions and still fills its page", async () => {
  const db = database();
  const store = db.store();
  for (const n of [1, 2, 3, 4, 5, 6]) await write(store.session(`${n}`), [entry(0, n > 3 ? "Bad." : "Good.", n)]);
  await db.sql(`DELETE FROM ${db.schema}.entries WHERE body LIKE '%Bad.%'`);

  const { sessions, unreadable, cursor } = await store.list({ limit: 2 });
  expect([...unreadable, ...sessions].map(({ id }) => id)).toEqual(["6", "5", "4", "3", "2"]);
  expect((await store.list({ cursor })).sessions).toMatchObject([{ id: "1" }]);
});

test("deleting a session's row in SQL takes its entries along, and frees the id", async () => {
  const db = database();
  const session = await write(db.store().session("s"), entries(3));
  await db.sql(`DELETE FROM ${db.schema}.sessions`);
  expect(await db.sql(`SELECT FROM ${db.schema}.entries`)).toEqual([]);
  expect(await (await write(session, entries(1))).read()).toEqual(entries(1));
});

test("a read does not go on into a session that was deleted and begun again", async () => {
  const store = database().store();
  const log = (word) => Array.from({ length: 50 }, (_, seq) => entry(seq, word));
  const session = await write(store.session("s"), log("old"));
  const read = [];
  for await (const one of store.backend.read("s", 0))
    if (read.push(one) === 1) await session.delete().then(() => write(session, log("new")));
  expect(read).toEqual(log("old").slice(0, read.length));
});

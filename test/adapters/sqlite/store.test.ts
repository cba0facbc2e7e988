import { readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sqliteStore } from "fuseloop/sqlite";
import { storeConformance } from "fuseloop/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Connection } from "../../../src/adapters/sqlite/database.js";
import { entries, entry, failure, tempStore } from "../../node/store/support.js";
import { HAS_SQLITE } from "../../sessions/processes.js";
import { play, spyTool } from "../../support.js";

function tempDatabase() {
  const { parent } = tempStore();
  const file = join(parent, "sessions.db");
  const store = sqliteStore(file);
  function connect() {
    const db = new (process.getBuiltinModule("node:sqlite").DatabaseSync)(file);
    onTestFinished(() => db.close());
    return db;
  }
  async function write(id, written = entries(3)) {
    const writer = await store.backend.open(id);
    await writer.append(written).finally(() => writer.close());
    return store.session(id);
  }
  return { parent, file, store, connect, write };
}

function spy(object, method) {
  const made = vi.spyOn(object, method);
  onTestFinished(() => made.mockRestore());
  return made;
}

test("a Node without node:sqlite is told which it needs", () => {
  spy(process, "getBuiltinModule").mockReturnValue(undefined);
  expect(() => sqliteStore("sessions.db")).toThrow(expect.objectContaining(failure("misuse", "Node 22.13")));
});

test.each([
  [undefined, "the path of a file"],
  [":memory:", "memoryStore()"],
  [import.meta.dirname, "is a directory"],
])("%j is no file", (path, words) => {
  expect(() => sqliteStore(path)).toThrow(expect.objectContaining(failure("misuse", words)));
});

describe.runIf(HAS_SQLITE)("on node:sqlite", () => {
  test.each(storeConformance(() => tempDatabase().store).map(({ name, run }) => [name, run]))("%s", async (_, run) => {
    await expect(run()).resolves.toBeUndefined();
  });

  test.each([1, 8_000_000])("a deleted session's words are in no file, beside %i other bytes", async (bytes) => {
    const { parent, store, write } = tempDatabase();
    await write("kept", [entry(0, "x".repeat(bytes))]);
    const ids = Array.from({ length: 40 }, (_, n) => `user${n}`);
    const writers = await Promise.all(ids.map((id) => store.backend.open(id)));
    for (let seq = 0; seq < 30; seq++)
      await Promise.all(
        writers.map((writer, n) => writer.append([entry(seq, `secret-${n}-`.repeat(1 + ((seq * 37 + n * 11) % 60)))])),
      );
    await Promise.all(writers.map((writer) => writer.close()));
    const holds = (words) => readdirSync(parent).some((name) => readFileSync(join(parent, name)).includes(words));
    const left = [];
    for (const [n, id] of ids.entries()) {
      expect(holds(`secret-${n}-`)).toBe(true);
      await store.session(id).delete();
      if (holds(`secret-${n}-`)) left.push(id);
    }
    expect(left).toEqual([]);
    expect(await store.list()).toEqual({ sessions: [await store.session("kept").info()] });
    await store.session("kept").delete();
    expect(statSync(join(parent, "sessions.db")).size).toBeLessThan(100_000);
  });

  test("a deleted session's id and labels are in no file of a small store", async () => {
    const { parent, write } = tempDatabase();
    await write("kept");
    const session = await write("secret-id");
    await session.update({ title: "secret title", tags: ["secret-tag"] });
    await session.delete();
    expect(readdirSync(parent).filter((name) => readFileSync(join(parent, name)).includes("secret"))).toEqual([]);
  });

  test("neither a read nor a fork goes on into a session that was deleted and begun again", async () => {
    const { store, write } = tempDatabase();
    const log = (letter) => Array.from({ length: 9 }, (_, seq) => entry(seq, letter.repeat(20_000)));
    const session = await write("s", log("a"));
    const replace = (letter) => session.delete().then(() => write("s", log(letter)));
    const read = [];
    for await (const one of store.backend.read("s", 0)) if (read.push(one) === 1) await replace("b");
    expect(read.length).toBe(1);

    spy(store.backend, "update").mockImplementationOnce(() => replace("c"));
    await expect(session.fork("copy")).rejects.toThrow("was deleted during the fork");
    expect(await store.session("copy").info()).toBeUndefined();
  });

  test.each([true, false])(
    "a writer that could not close frees its session later (others live: %s)",
    async (hasOthers) => {
      const { file, store, connect } = tempDatabase();
      const [writer, other] = [await store.session("a").open(), hasOthers && (await store.session("b").open())];
      const db = connect();
      db.exec("CREATE TRIGGER full BEFORE DELETE ON writers BEGIN SELECT raise(ABORT, 'disk is full'); END");
      await expect(writer.close()).rejects.toThrow("disk is full");
      db.exec("DROP TRIGGER full");
      const elsewhere = sqliteStore(file);
      await vi.waitFor(async () => expect(await elsewhere.session("a").isLive()).toBe(false), { timeout: 4000 });
      expect(await elsewhere.session("b").isLive()).toBe(hasOthers);
      if (other) await other.close();
    },
  );

  test("two stores share a file, also through a link, and only its owner can read it", async () => {
    const { parent, file, store } = tempDatabase();
    const writer = await store.session("s").open();
    symlinkSync(file, join(parent, "link.db"));
    const other = sqliteStore(join(parent, "link.db")).session("s");
    await expect(other.open()).rejects.toMatchObject({ code: "busy" });
    await writer.close();
    await other.delete();
    expect([file, `${file}-wal`].map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o600]);
  });

  test("a writer whose lock file was deleted is replaced, and appends nothing", async () => {
    const { file, store } = tempDatabase();
    const old = await store.session("s").open();
    rmSync(`${file}-lock-0`);
    const successor = await sqliteStore(file).session("s").open();
    await expect(old.append(entries(1))).rejects.toMatchObject({ code: "busy" });
    await old.close();
    await successor.append(entries(1)).finally(() => successor.close());
  });

  test("appends that come together share one synced commit, and one that fails takes no other along", async () => {
    const { store, write, connect } = tempDatabase();
    const ids = ["a", "b", "c"];
    for (const id of ids) await write(id);
    const writers = await Promise.all(ids.map((id) => store.session(id).open()));
    const exec = spy(Connection.prototype, "exec");
    await Promise.all(writers.map((writer) => writer.append([entry(3)])));
    expect(exec.mock.calls).toEqual([["PRAGMA synchronous = FULL; BEGIN IMMEDIATE"]]);

    connect().exec("INSERT INTO entries SELECT key, 5, 'stray' FROM sessions WHERE id = 'b'");
    const results = await Promise.allSettled(writers.map((writer) => writer.append([entry(4), entry(5)])));
    expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
    expect(await Promise.all(ids.map((id) => store.session(id).read()))).toEqual([6, 4, 6].map(entries));
  });

  test("a write waits for another connection's transaction, while reads and the event loop go on", async () => {
    const { write, connect } = tempDatabase();
    const session = await write("s");
    const other = connect();
    other.exec("BEGIN IMMEDIATE");
    const updating = session.update({ title: "Late" });
    await new Promise((resolve) => setTimeout(resolve, 50));
    expect((await session.info()).title).toBeUndefined();
    other.exec("COMMIT");
    await updating;
    expect((await session.info()).title).toBe("Late");
  });

  test("each kind of list uses an index", async () => {
    const { store, write, connect } = tempDatabase();
    await write("s");
    const query = spy(Connection.prototype, "query");
    for (const options of [{}, { cursor: "1:s" }, { prefix: "s" }, { tag: "t" }]) await store.list(options);
    const db = connect();
    const plans = query.mock.calls.map(([sql, ...values]) => db.prepare(`EXPLAIN QUERY PLAN ${sql}`).all(...values));
    expect(plans.map((plan) => plan.map(({ detail }) => detail).join("\n"))).toEqual(
      [
        /USING INDEX sessions_by_time/,
        /SEARCH sessions USING INDEX sessions_by_time/,
        /id>\? AND id<\?/,
        /tags_by_name/,
      ].map((words) => expect.stringMatching(words)),
    );
  });

  test("a damaged or missing row is named, and stops neither a list, a fork before it nor a delete", async () => {
    const { store, write, connect } = tempDatabase();
    const [a, b] = [await write("a"), await write("b"), await write("0")];
    connect().exec(
      "UPDATE entries SET body = '{' WHERE key = 1 AND seq = 2; DELETE FROM entries WHERE key = 2 AND seq = 2",
    );
    await expect(a.read()).rejects.toMatchObject(failure("corrupt", "entry 2: it is not JSON"));
    await expect(b.read()).rejects.toMatchObject(failure("corrupt", "entry 2: its row is missing"));
    expect(await store.list({ limit: 1 })).toMatchObject({
      sessions: [{ id: "0" }],
      unreadable: [{ id: "b" }, { id: "a" }],
    });
    expect(await (await a.fork("saved", { at: 1 })).read()).toEqual(entries(2));
    await a.delete();
    expect(await a.read()).toEqual([]);
  });

  test.each([
    ["a text file", ({ file }) => writeFileSync(file, "Not a database. ".repeat(99)), "corrupt", "not a database"],
    [
      "another program's database",
      ({ connect }) => connect().exec("CREATE TABLE mine (a)"),
      "misuse",
      "another program",
    ],
    [
      "a newer version",
      ({ connect }) => connect().exec("PRAGMA application_id = 0x66757365; PRAGMA user_version = 99"),
      "corrupt",
      "version 99, and this release knows 1",
    ],
  ])("%s is refused, and left as it was", async (_, make, code, words) => {
    const database = tempDatabase();
    make(database);
    const before = readFileSync(database.file);
    await expect(database.store.session("s").open()).rejects.toMatchObject(failure(code, words));
    expect(readFileSync(database.file)).toEqual(before);
  });

  test("the tables and rows of version 1 open, end up like new ones, and their paused run resumes", async () => {
    const [old, fresh] = [tempDatabase(), tempDatabase()];
    old.connect().exec(readFileSync(join(import.meta.dirname, "version-1.sql"), "utf8"));
    const id = "acme/\0\\\ud800é😀";
    expect((await old.store.list({ prefix: "acme/\0", tag: "a\\b" })).sessions).toMatchObject([
      { id, title: "Pay\0", tags: ["x", "a\\b"], status: "paused", pending: [{ callId: "toolu_pay" }] },
    ]);
    const pay = spyTool("pay", { needsApproval: true });
    const resume = { session: old.store.session(id), tools: [pay], prompt: undefined, approvals: { toolu_pay: true } };
    expect((await play(["Paid."], resume)).result.status).toBe("done");
    expect(pay.run.mock.calls.map(([input]) => JSON.stringify(input))).toEqual(['{"eur":5}']);

    await fresh.store.list();
    const shape = ({ connect }) => connect().prepare("SELECT sql FROM sqlite_master ORDER BY name").all();
    expect(shape(old)).toEqual(shape(fresh));
  });
});

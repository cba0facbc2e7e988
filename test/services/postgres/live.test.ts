import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { entries } from "../../../src/testing/stores/probe.js";
import { command } from "../../cli/support.js";
import { followAndStop } from "../../sessions/processes.js";
import { play } from "../../support.js";
import { until, usePostgres } from "./support.js";

const database = usePostgres();

test("on the tables of version 1, a run in another process is followed and stopped", async (context) => {
  const db = database();
  await db.sql(await readFile(join(import.meta.dirname, "version-1.sql"), "utf8"));
  const { said, answers, followed, stored } = await followAndStop(context, { url: db.server.url, schema: "version_1" });
  expect([said, answers]).toEqual([
    ["paid", "aborted"],
    [true, true, false, false],
  ]);
  expect(followed).toMatchObject(stored);
  expect(await db.sql("SELECT FROM version_1.sessions WHERE length = 0")).toEqual([]);
});

test("a stop adds no row, and no later writer takes it for its own", async () => {
  const db = database();
  const [store, other] = [db.store(), db.store()];
  const stopped = [];
  const first = await store.session("s").open();
  await first.append(entries(1));
  expect([await other.backend.requestStop("s"), await other.backend.requestStop("s")]).toEqual([true, true]);
  expect(await db.sql(`SELECT id FROM ${db.schema}.sessions`)).toEqual([{ id: "s" }]);
  await first.close();

  const writers = [await store.session("s").open(), await store.session("t").open()];
  const ends = ["s", "t"].map((id) => store.backend.watchStop(id, () => stopped.push(id)));
  await other.backend.requestStop("t");
  await until(() => expect(stopped).toContain("t"));
  expect(stopped).not.toContain("s");
  for (const end of ends) end();
  for (const writer of writers) await writer.close();
});

test("one query serves all followers, and a crash of the database loses them nothing", async () => {
  const db = database();
  const pool = db.pool();
  const query = vi.spyOn(pool, "query");
  const { backend } = db.store({}, pool);
  const heard = [];
  const ends = Array.from({ length: 100 }, (_, n) => backend.watch(`${n}`, () => heard.push(n)));
  await until(() => expect(heard).toHaveLength(100));
  expect(query.mock.calls.filter(([, values]) => values).map(([, values]) => values[1])).not.toContain(1);

  heard.length = 0;
  await db.server.crash();
  await db.server.recover();
  const writer = await db.store().session("42").open();
  await writer.append(entries(1)).finally(() => writer.close());
  await until(() => expect(heard).toEqual([42]));
  for (const end of ends) end();
});

test("the command reads a database by its URL, and sets up no tables", async () => {
  const db = database();
  const url = `${db.server.url.replace("postgres@", "postgres:hunter2@")}?schema=${db.schema}`;
  const missing = await command("list", "--store", url);
  expect([missing.code, missing.stderr]).toEqual([1, expect.stringContaining(`no store in the schema "${db.schema}"`)]);
  expect(missing.stderr).not.toContain("hunter2");
  await play(["Hello there."], { session: db.store().session("chat") });
  expect((await command("show", "chat", "--store", url)).stdout).toContain("Hello there.");
});

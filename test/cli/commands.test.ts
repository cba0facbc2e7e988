import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sqliteStore } from "fuseloop/sqlite";
import { describe, expect, test } from "vitest";
import { HAS_SQLITE } from "../sessions/processes.js";
import { calls, play, spyTool, tempFolder, WITH_THINKING } from "../support.js";
import { command, CONTROLS, newStore, ONE_LINE } from "./support.js";

const ids = ({ sessions }) => sessions.map(({ id }) => id);
const failure = (code, words) => ({ code, stdout: "", stderr: expect.stringContaining(words) });

describe("usage", () => {
  test.each([
    [[], "A command is missing"],
    [["constructor"], 'no command "constructor"'],
    [["list", "--nope"], "--nope"],
    [["list", "a"], '"a" is one argument too many'],
    [["list", "--limit", "0"], "--limit must be a whole number from 1"],
    [["list", "--limit", "1e3"], "--limit must be"],
    [["list", "--limit", "-1"], "--limit"],
    [["list", "--tag", "a", "--tag", "b"], "only once"],
    [["list", "--store="], "--store needs a path"],
    [["show"], "ID is missing"],
    [["show", "-x"], "'--'"],
    [["delete", "a", "--at", "3"], "delete has no --at"],
    [["delete", "a", "b"], "too many"],
    [["view", "a"], "--out is missing"],
    [["fork", "a"], "NEW_ID is missing"],
    [["fork", "a", "b", "--at="], "--at must be"],
    [["tag", "a", "--json"], "TAG is missing"],
  ])("%j exits with 2", async (args, words) => {
    const result = await command(...args);
    expect(result).toEqual(failure(2, words));
    expect(result.stderr).toMatch(ONE_LINE);
  });

  test.each(["list", "show", "view", "fork", "tag", "delete"])("%s has help, and is in the overview", async (name) => {
    const { code, stdout } = await command(name, "--help");
    expect([code, stdout]).toEqual([0, expect.stringMatching(`^Usage: fuseloop ${name}[^]*--store DIR`)]);
    expect((await command("-h")).stdout).toContain(/Usage: (.*)/.exec(stdout)[1]);
  });

  test("--version is the package's", async () => {
    const { version } = JSON.parse(readFileSync(join(import.meta.dirname, "../../package.json"), "utf8"));
    expect((await command("--version")).stdout).toBe(`${version}\n`);
    expect(JSON.parse((await command("--version", "--json")).stdout)).toEqual({ version });
  });
});

test.each([["show"], ["view", "--out=never.html"], ["fork", "c"], ["tag", "t"], ["delete"]])(
  "%s fails without a store or the session, and creates nothing",
  async (name, ...rest) => {
    const { cli, add, dir, files } = newStore();
    expect(await cli("list")).toEqual(failure(1, `no store at ${dir}`));
    expect(await cli(name, "b", ...rest)).toEqual(failure(1, "no store"));
    expect(existsSync(dir)).toBe(false);
    await add("a");
    const before = files();
    expect(await cli(name, "b", ...rest, "--json")).toEqual(failure(1, 'no session "b"'));
    expect(files()).toEqual(before);
  },
);

test.each(["", "-x", "--json", "a b", "../up", "a\n\u001b[2J\u009b\u202e\u2028"])(
  "odd id %# works in every command",
  async (id) => {
    const { cli, json, add } = newStore();
    await add(id, [`${id}!`]);
    for (const args of [["list"], ["show", "--full", "--", id], ["tag", "--", id, id]]) {
      for (const { code, stdout } of [await cli(...args), await cli("--json", ...args)]) {
        expect(code).toBe(0);
        expect(stdout).not.toMatch(CONTROLS);
      }
    }
    expect((await cli("list")).stdout.split("\n")).toHaveLength(2);
    expect(await json("fork", "--", id, `${id}2`)).toMatchObject({ id: `${id}2`, tags: [id] });
    expect(await json("delete", "--", id)).toEqual({ id });
    expect(ids(await json("list"))).toEqual([`${id}2`]);
    expect((await cli("show", "--", id)).stderr).toMatch(ONE_LINE);
  },
);

describe("list", () => {
  test("gives more than a page, and filters", async () => {
    const { cli, json, add, store } = newStore();
    await add("first");
    await Promise.all(Array.from({ length: 55 }, (_, n) => store.session("first").fork(`copy/${n}`)));
    await store.session("copy/7").update({ title: "Seven", tags: ["odd", "two words"] });

    expect(ids(await json("list"))).toHaveLength(56);
    expect(ids(await json("list", "--limit", "2"))).toHaveLength(2);
    expect(ids(await json("list", "--prefix", "fi"))).toEqual(["first"]);
    expect(await json("list", "--tag", "odd")).toEqual({
      sessions: [await store.session("copy/7").info()],
      unreadable: [],
    });
    expect((await cli("list", "--tag", "odd")).stdout).toMatch(
      /^\S+Z {2}done +copy\/7 {2}"Seven" {2}\[odd, "two words"]\n$/,
    );
    expect(await cli("list", "--tag", "none")).toEqual({ code: 0, stdout: "", stderr: "" });
  });

  test("reports a damaged session, which can still be deleted", async () => {
    const { cli, add, damage } = newStore();
    await Promise.all([add("good"), add("bad")]);
    damage("bad", -1);
    const { code, stdout, stderr } = await cli("list", "--json");
    expect([code, stderr]).toEqual([0, expect.stringMatching(/^fuseloop: Left out "bad": .*not valid JSON.*\n$/)]);
    expect(JSON.parse(stdout)).toMatchObject({ sessions: [{ id: "good" }], unreadable: [{ id: "bad" }] });
    expect(await cli("delete", "bad")).toEqual({ code: 0, stdout: "Deleted bad\n", stderr: "" });
    expect((await cli("list")).stderr).toBe("");
  });
});

describe("show", () => {
  const LONG = `${"x".repeat(3000)}\nEnded: done`;
  const look = { thinking: "I should look.", text: "Looking.", ...calls({ name: "look", input: { at: 1 } }) };
  const looked = () => [
    [look, "Seen."],
    { ...WITH_THINKING, tools: [spyTool("look", { resultChars: 1000 }, () => LONG)] },
  ];

  test("prints the decisions, with numbers that fork takes, and changes nothing", async () => {
    const { cli, json, add, files, store } = newStore();
    await add("a", ...looked());
    const before = files();
    const { stdout } = await cli("show", "a");
    expect(stdout).toMatch(/\d {2}Turn 1\n +: I should look\.\n +\| Looking\.\n +> look: {"at":1}\n/);
    expect(stdout).toMatch(
      /< look ok: x{99}…\n +\d {2}Turn 2\n +\| Seen\.\n +\d {2}Ended: done, 2 turns, \$0\.\d+\.\n +Session: .*\n$/,
    );
    expect(await json("show", "a")).toEqual({ id: "a", entries: await store.session("a").read() });
    expect(files()).toEqual(before);

    const seq = /(\d+) +< look ok/.exec(stdout)[1];
    expect(await json("fork", "a", "b", "--at", seq)).toMatchObject({ id: "b", status: "unfinished" });
    expect((await cli("show", "b")).stdout).toMatch(/< look ok.*\n +Unfinished: .*\n +Session: .*\n$/);
  });

  test("--full gives even what the model did not see, behind a bar", async () => {
    const { cli, add } = newStore();
    await add("a", ...looked());
    expect((await cli("show", "a", "--full")).stdout).toMatch(
      /< look ok \(clipped for the model\):\n +\| x{3000}\n +\| Ended: done\n/,
    );
  });

  test("joins a cited answer, shows server tools, and counts turns for each run", async () => {
    const { cli, add } = newStore();
    const content = [
      { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "q" } },
      { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [] },
      { type: "text", text: "It is " },
      { type: "text", text: "so." },
    ];
    await add("a");
    await add("a", [{ content }]);
    expect((await cli("show", "a")).stdout).toMatch(
      /Turn 1\n +> web_search: {"query":"q"}\n +< web_search_tool_result: \[]\n +\| It is so\.\n/,
    );
  });

  test.each([3, -1])("gives what comes before damage at %i, and exits with 1", async (seq) => {
    const { cli, json, add, damage, store } = newStore();
    await add("a", ...looked());
    const sound = (await store.session("a").read()).slice(0, seq);
    damage("a", seq);
    const { code, stdout, stderr } = await cli("show", "a");
    expect([code, stdout]).toEqual([1, expect.stringContaining("Prompt: Go.")]);
    expect(stderr).toMatch(new RegExp(`^fuseloop: .*line ${sound.length + 1}: it is not valid JSON.*\n$`));
    expect((await json("show", "a")).entries).toEqual(sound);
    expect((await cli("fork", "a", "b")).code).toBe(1);
    expect((await cli("fork", "a", "b", "--at", String(sound.length - 1))).code).toBe(0);
  });

  test("gives the whole log if only the labels are damaged", async () => {
    const { cli, add, fileOf } = newStore();
    await add("a");
    writeFileSync(fileOf("a", ".labels.json"), "{");
    const { code, stdout, stderr } = await cli("show", "a");
    expect([code, stdout + stderr]).toEqual([
      1,
      expect.stringMatching(/Ended: done.*\n.*\n.*labels\.json cannot be read/),
    ]);
  });

  test("names an entry that lacks a field", async () => {
    const { cli, add, damage } = newStore();
    await add("a", ...looked());
    damage("a", 5, (line) => JSON.stringify({ ...JSON.parse(line), content: undefined }));
    expect(await cli("show", "a")).toMatchObject({ code: 1, stderr: expect.stringMatching(/[eE]ntry 5|line 6/) });
  });
});

test("fork refuses a taken id and a number beyond the log, and takes 0", async () => {
  const { cli, add, store } = newStore();
  await add("a");
  expect(await cli("fork", "a", "a")).toEqual(failure(1, "already exists"));
  expect(await cli("fork", "a", "b", "--at", "99")).toEqual(failure(1, "fuseloop: --at must be the seq of an entry"));
  await cli("fork", "a", "b", "--at", "0");
  expect(await store.session("b").read()).toHaveLength(1);
});

test("tag adds and removes, keeps the title, and loses nothing when commands overlap", async () => {
  const { cli, json, add, store } = newStore();
  await add("a");
  await store.session("a").update({ title: "Title" });
  expect(await json("tag", "a", "x", "y", "x")).toMatchObject({ title: "Title", tags: ["x", "y"] });
  expect(await json("tag", "a", "--remove", "x", "absent")).toMatchObject({ tags: ["y"] });
  await Promise.all(["p", "q", "r"].map((tag) => cli("tag", "a", tag)));
  expect((await store.session("a").info()).tags.sort()).toEqual(["p", "q", "r", "y"]);
});

test("a session in use can be read, tagged and forked, but not deleted", async () => {
  const { cli, add, store, folder } = newStore();
  await add("a");
  const writer = await store.backend.open("a");
  for (const [name, ...rest] of [["show"], ["view", `--out=${folder}/a.html`], ["tag", "t"], ["fork", "b"]])
    expect(await cli(name, "a", ...rest)).toMatchObject({ code: 0, stderr: "" });
  expect(await cli("delete", "a")).toEqual(failure(1, "in use"));
  await writer.close();
  expect((await cli("delete", "a")).code).toBe(0);
});

test.runIf(HAS_SQLITE)("--store takes a SQLite file, and makes none", async () => {
  const file = join(tempFolder(), "sessions.db");
  expect([(await command("list", "--store", file)).code, existsSync(file)]).toEqual([1, false]);
  await play(["Hello there."], { session: sqliteStore(file).session("chat") });
  expect((await command("show", "chat", "--store", file)).stdout).toContain("Hello there.");
  await command("tag", "chat", "urgent", "--store", file);
  expect((await sqliteStore(file).session("chat").info()).tags).toEqual(["urgent"]);
});

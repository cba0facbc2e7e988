import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { betaAgentToolset20260401 } from "@anthropic-ai/sdk/tools/agent-toolset/node";
import { memoryStore, subagent } from "fuseloop";
import { checkpoints, fileStore } from "fuseloop/node";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { dying } from "../sessions/support.js";
import { calls, finish, gate, never, ofType, outcomes, play, spyTool, start, tempFolder } from "../support.js";

// Each snapshot and rewind starts several processes.
vi.setConfig({ testTimeout: 30_000 });

const CALL = ["tool_started", "tool_finished"];

function project(files = {}, { store = () => memoryStore(), gitDir: inside = "../shadow" } = {}) {
  const root = tempFolder();
  const directory = join(root, "work");
  const path = (name) => join(directory, name);
  const gitDir = path(inside);
  const write = (name, content) => {
    fs.mkdirSync(dirname(path(name)), { recursive: true });
    fs.writeFileSync(path(name), content);
  };
  fs.mkdirSync(directory);
  for (const [name, content] of Object.entries(files)) write(name, content);
  const sessions = store(directory);
  const session = sessions.session("s");
  const of = (other = session) => checkpoints({ directory, gitDir, session: other });
  return {
    root,
    directory,
    gitDir,
    path,
    write,
    store: sessions,
    session,
    of,
    read: (name) => (fs.existsSync(path(name)) ? fs.readFileSync(path(name), "utf8") : undefined),
    remove: (name) => fs.rmSync(path(name), { recursive: true }),
    rewind: (at, other) => of(other).rewind({ at }),
    git: (...args) => execFileSync("git", args, { cwd: directory, env: { PATH: process.env.PATH }, stdio: "pipe" }),
    /** A run with one call for each step. */
    act(steps, { flags, ...options } = {}) {
      const tools = [spyTool("act", flags, ({ step }) => void steps[step]())];
      const script = [...steps.map((_, step) => calls({ name: "act", input: { step } })), "Done."];
      return play(script, { session, tools, hooks: of(options.session).hooks, ...options });
    },
  };
}

/** Everything about a directory that a rewind promises. */
function state(path) {
  const stats = fs.lstatSync(path);
  if (stats.isSymbolicLink()) return fs.readlinkSync(path, "latin1");
  if (!stats.isDirectory()) return [stats.mode, fs.readFileSync(path, "base64")];
  const inner = (name) => state(Buffer.concat([Buffer.from(path), Buffer.from(`/${name}`, "latin1")]));
  return [stats.mode, Object.fromEntries(fs.readdirSync(path, "latin1").map((name) => [name, inner(name)]))];
}

const seqs = async (session, type) => ofType(await session.read(), type).map(({ seq }) => seq);

/** What the file "a" holds after a rewind to each entry of these types. */
async function history(p, types, session = p.session) {
  const found = [];
  for (const { seq, type } of await session.read()) {
    if (!types.includes(type)) continue;
    await p.rewind(seq, session);
    found.push(`${type} ${p.read("a")}`);
  }
  return found;
}

function stubEnv(values) {
  for (const [name, value] of Object.entries(values)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

describe("as a plugin", () => {
  test("a background call's changes belong to its task_finished, and not to the result that it gets at once", async () => {
    const p = project({ a: "0" });
    const released = gate();
    const tools = [
      spyTool("slow", { background: true }, () => released.opened.then(() => p.write("a", "task"))),
      spyTool("edit", {}, () => p.write("a", "edit")),
    ];
    const hooks = { afterReply: ({ text }) => void (text === "Waiting." && released.open()) };
    const script = [calls("slow"), calls("edit"), "Waiting.", "Done."];
    await play(script, { session: p.session, tools, hooks, plugins: [p.of()] });
    expect(await history(p, [...CALL, "task_finished", "run_ended"])).toEqual([
      "tool_started 0",
      "tool_finished 0",
      "tool_started 0",
      "tool_finished edit",
      "task_finished task",
      "run_ended task",
    ]);
  });
});

describe("files", () => {
  test("edits, creations and deletions go back and forward, and a rewind can be undone", async () => {
    const p = project({ edited: "1", "deep/deleted": "1", same: "1" });
    const before = state(p.directory);
    await p.act([() => (p.write("edited", "2"), p.remove("deep"), p.write("new/file", "2"))]);
    const after = state(p.directory);
    p.write("mine", "by hand");
    const latest = state(p.directory);

    const { changed, saved } = await p.rewind(0);
    expect(changed).toEqual(["deep", "deep/deleted", "edited", "mine", "new", "new/file"]);
    expect(state(p.directory)).toEqual(before);
    await p.rewind((await seqs(p.session, "run_ended"))[0]);
    expect(state(p.directory)).toEqual(after);
    await p.of().rewind({ saved });
    expect(state(p.directory)).toEqual(latest);
  });

  test("modes, links, binary and empty files, empty directories, odd names and changes of kind", async () => {
    const odd = ["a b", "line\nbreak", '"q"', "-rf", ":(top)x", "*", "back\\slash", "日本語", "git~1", "__proto__"];
    const p = project({ ...Object.fromEntries(odd.map((name) => [name, name])), empty: "", "d/f": "1", f: "1" });
    p.write("binary", Buffer.from([0, 255, 13, 10, 128]));
    if (process.platform === "linux") fs.writeFileSync(Buffer.from(p.path("bad\xff"), "latin1"), "x");
    fs.mkdirSync(p.path("hollow"), 0o500);
    fs.chmodSync(p.path("binary"), 0o600);
    fs.chmodSync(p.path("f"), 0o775);
    fs.symlinkSync("nowhere", p.path("link"));
    const before = state(p.directory);
    await p.act([
      () => (p.remove("."), p.write("d", "file"), p.write("f/x", "directory"), p.write("link", "file")),
      () => p.remove("."),
    ]);
    await p.rewind((await seqs(p.session, "tool_finished"))[0]);
    expect(p.read("f/x")).toBe("directory");
    await p.rewind(0);
    expect(state(p.directory)).toEqual(before);
  });

  test("nothing is written through a link", async () => {
    const p = project({ "d/f": "inside", g: "inside", "../outside/f": "outside" });
    await p.act([
      () => (p.remove("d"), fs.symlinkSync("../outside", p.path("d"))),
      () => (p.remove("g"), fs.linkSync(p.path("../outside/f"), p.path("g"))),
    ]);
    await p.rewind(0);
    expect(["d/f", "g", "../outside/f"].map(p.read)).toEqual(["inside", "inside", "outside"]);
  });

  test("an edit that keeps the size and time of a long unchanged file is seen", async () => {
    const p = project({ a: "0" });
    const put = (content) => () => (p.write("a", content), fs.utimesSync(p.path("a"), 1, 1));
    put("0")();
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000 });
    onTestFinished(() => void vi.useRealTimers());
    await p.act([put("1"), put("2")]);
    expect(await history(p, ["tool_finished"])).toEqual(["tool_finished 1", "tool_finished 2"]);
  });

  test("the user's repository, attributes and git environment play no part", async () => {
    const p = project({ ".gitattributes": "* text eol=lf ident filter=x", a: "$Id$\r\n", "../home/git/ignore": "*" });
    p.git("init");
    p.git("add", ".");
    p.write("../home/.gitconfig", "not a config");
    const [HOME, GIT_OBJECT_DIRECTORY] = [p.path("../home"), p.path(".git/objects")];
    stubEnv({ HOME, XDG_CONFIG_HOME: HOME, GIT_OBJECT_DIRECTORY, GIT_DIR: p.path(".git") });
    const before = state(p.directory);
    await p.act([() => p.write("a", "new")]);
    await p.rewind(0);
    expect(state(p.directory)).toEqual(before);
  });

  test("a nested repository has its files rewound, and keeps its .git", async () => {
    const p = project({ "lib/a": "1" });
    p.git("init", "lib");
    await p.act([() => (p.write("lib/a", "2"), p.git("init", "new"), p.write("new/b", "2"))]);
    await p.rewind(0);
    expect([p.read("lib/a"), fs.readdirSync(p.path("new"))]).toEqual(["1", [".git"]]);
  });

  test("ignored files stay, even once the rule is gone", async () => {
    const p = project({ ".gitignore": ".env\nout/", ".env": "1", "out/a": "1" });
    await p.act([() => (p.write(".env", "2"), p.write("out/b", "2"), p.remove(".gitignore"))]);
    expect((await p.rewind(0)).changed).toEqual([".gitignore"]);
    expect([".env", "out/a", "out/b"].map(p.read)).toEqual(["2", "1", "2"]);
  });

  test("a file that was ignored only later is rewound, and saved first", async () => {
    const p = project({ "src/a": "1" });
    await p.act([() => (p.write(".gitignore", "src"), p.write("src/a", "2"))]);
    const { saved } = await p.rewind(0);
    expect(p.read("src/a")).toBe("1");
    await p.of().rewind({ saved });
    expect(p.read("src/a")).toBe("2");
  });

  test("an ignored file in the way stops the rewind before it changes anything", async () => {
    const p = project({ ".gitignore": "*.log", a: "1", b: "1" });
    await p.act([() => (p.write("a", "2"), p.remove("b"), p.write("b/x.log", "2"))]);
    const before = state(p.directory);
    await expect(p.rewind(0)).rejects.toThrow('"b/x.log" is in the way');
    expect(state(p.directory)).toEqual(before);
  });

  test.each([".", ".fuseloop"])("a git directory, and a file store at %s, are left alone", async (folder) => {
    const store = (directory) => fileStore(join(directory, folder));
    const p = project({ a: "1" }, { store, gitDir: ".fuseloop/shadow" });
    await p.act([() => p.write("a", "2")]);
    const fork = await p.session.fork("fork");
    const log = await p.session.read();
    expect((await p.rewind(0)).changed).toEqual(["a"]);
    expect([await p.session.read(), await fork.read()]).toEqual([log, log]);
    p.git("init");
    expect(String(p.git("status", "--porcelain", "-uall"))).not.toContain("shadow");
  });

  test("with the SDK's agent toolset", async () => {
    const p = project({ a: "1" });
    const tools = betaAgentToolset20260401({ workdir: p.directory, env: { PATH: process.env.PATH } });
    onTestFinished(() => Promise.all(tools.map((tool) => tool.close?.())));
    const write = { name: "write", input: { file_path: "b", content: "2" } };
    const script = [calls(write, { name: "bash", input: { command: "mv b a" } }), "Done."];
    await play(script, { session: p.session, tools, hooks: p.of().hooks });
    expect(await history(p, ["tool_finished"])).toEqual(["tool_finished 1", "tool_finished 2"]);
  });
});

describe("the only copy of an ignored file", () => {
  const IGNORED = { ".gitignore": ".env\nout/", ".env": "secret", "out/deep/a": "built", a: "1" };
  const shell = (p, command) => () => execFileSync("sh", ["-c", `${command}; echo new > new`], { cwd: p.directory });

  test.each([
    ["mv .env b", { ".env": "secret", b: undefined }],
    ["mv .env a", { ".env": "secret", a: "1" }],
    ["mkdir d; mv .env d/b; printf + >> d/b", { ".env": "secret+", d: undefined }],
    ["mv .env b; printf other > .env", { ".env": "other", b: "secret" }],
    ["cp .env b; rm .env", { b: "secret" }],
    ["cp .env b", { ".env": "secret", b: undefined }],
    ["mv out d", { "out/deep/a": "built", d: undefined }],
    ["mv out/deep/a b", { b: "built" }],
    ["rm .gitignore; mv .env b", { ".env": "secret", b: undefined }],
    ["mv a b; printf + >> b; rm -r out", { a: "1", b: undefined }],
  ])("outlasts `%s`", async (command, expected) => {
    const p = project(IGNORED);
    await p.act([shell(p, command)]);
    await p.rewind(0);
    expect(Object.keys(expected).map(p.read)).toEqual(Object.values(expected));
    expect(p.read("new")).toBeUndefined();
  });

  // As the file tools and `sed -i` do, this puts a new file in the old one's place.
  const edit = (name) => `cp ${name} t; printf + >> t; mv t ${name}`;
  test.each([
    [["mv .env b", edit("b")], { ".env": "secret+", b: undefined }],
    [["mv .env a", edit("a"), "mv a c", edit("c")], { ".env": "secret++", a: "1", c: undefined }],
    [["mv .env b", "mv b c; printf other > b"], { ".env": "secret", b: undefined, c: undefined }],
    [["mv out d", edit("d/deep/a")], { "out/deep/a": "built+", d: undefined }],
    [["mv out/deep/a b", edit("b")], { b: "built+" }],
    [["mv a b", edit("b")], { a: "1", b: undefined }],
  ])("outlasts a move and later edits: %j", async (commands, expected) => {
    const p = project(IGNORED);
    await p.act(commands.map((command) => shell(p, command)));
    await p.rewind(0);
    expect(Object.keys(expected).map(p.read)).toEqual(Object.values(expected));
    expect(p.read("new")).toBeUndefined();
  });

  test("stops the rewind if it has nowhere to go", async () => {
    const p = project(IGNORED);
    await p.act([shell(p, "mv out/deep/a a")]);
    await expect(p.rewind(0)).rejects.toThrow('"a" is in the way');
    expect(p.read("a")).toBe("built");
  });
});

describe("drop", () => {
  const stored = (p) => String(p.git(`--git-dir=${p.gitDir}`, "cat-file", "--batch-all-objects", "--batch"));

  test("removes a session's content, and leaves other sessions and forks whole", async () => {
    const p = project({ a: "shared" });
    await p.act([() => p.write("a", "copied")]);
    const fork = await p.session.fork("fork");
    await p.act([() => p.write("a", "private")]);
    await p.rewind(0);
    const other = p.store.session("other");
    await p.act([() => p.write("a", "theirs")], { session: other });
    expect(stored(p)).toContain("private");
    await p.session.delete();
    await p.of().drop(p.store);
    expect(stored(p)).not.toContain("private");
    expect(await history(p, CALL, fork)).toEqual(["tool_started shared", "tool_finished copied"]);
    expect(await history(p, CALL, other)).toEqual(["tool_started shared", "tool_finished theirs"]);
    for (const session of [fork, other]) await p.of(session).drop(p.store);
    expect(stored(p)).toBe("");
  });

  test("a plugin stores again what a drop took from it", async () => {
    const p = project({ a: "0" });
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000, shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    const { hooks } = p.of();
    await p.act([], { hooks });
    await p.of().drop(p.store);
    await p.act([() => p.write("a", "1")], { hooks, promptId: "p" });
    await p.of().rewind({ before: "p" });
    expect(p.read("a")).toBe("0");
  });
});

describe("beside the rest of a project", () => {
  test("a message reads no more of a long log than of a short one", async () => {
    const p = project();
    const entries = vi.spyOn(p.session, "entries");
    for (let n = 0; n < 10; n++) await p.act([], { hooks: [] });
    const { length } = await p.session.read();
    const own = p.store.session("s");
    entries.mockClear();
    await play(["Done."], { session: own, plugins: [p.of()] });
    expect(Math.min(...entries.mock.calls.flat())).toBeGreaterThan(length - 8);
    expect(entries).toHaveBeenCalled();
  });

  test("a database of ours is neither saved nor restored", async () => {
    const p = project({ db: "0", "db-lock-0": "", "db-wal": "0" });
    await p.act([() => (p.write("db", "1"), p.remove("db-wal"), p.write("db-shm", "1"))]);
    expect((await p.rewind(0)).changed).toEqual([]);
  });

  test.each([
    [".env", "2", "1"],
    ["work/", "1", "1"],
  ])("the repository around the directory ignores %s", async (rule, env, a) => {
    const p = project({ "../.gitignore": rule, ".env": "1", a: "1", mine: "1" });
    p.git("init", "..");
    p.write("../.git/info/exclude", "mine");
    await p.act([() => [".env", "a", "mine"].forEach((name) => p.write(name, "2"))]);
    await p.rewind(0);
    expect([".env", "a", "mine"].map(p.read)).toEqual([env, a, env]);
  });

  test("git gc discards nothing", async () => {
    const p = project({ a: "0" });
    await p.act([() => p.write("a", "1")]);
    p.git(`--git-dir=${p.gitDir}`, "gc", "--prune=now");
    expect(await history(p, CALL)).toEqual(["tool_started 0", "tool_finished 1"]);
  });

  test("what a later afterTool hook changes is in the call's snapshot", async () => {
    const p = project({ a: "0" });
    const afterTool = () => new Promise((done) => setTimeout(done, 300)).then(() => p.write("a", "formatted"));
    await p.act([() => p.write("a", "1")], { hooks: [p.of().hooks, { afterTool }] });
    expect(await history(p, CALL)).toEqual(["tool_started 0", "tool_finished formatted"]);
  });

  test.each([false, true])("the model hears once of a rewind, unless its history went back too: %s", async (both) => {
    const p = project({ a: "0" });
    await p.act([() => p.write("a", "1")], { promptId: "p" });
    await p.of().rewind({ before: "p" });
    if (both) await p.session.rewind({ before: "p" });
    await p.act([]);
    const { result } = await p.act([]);
    expect(JSON.stringify(result.messages).split("were put back").length - 1).toBe(both ? 0 : 1);
  });

  test("no rewind while another session works in the directory", async () => {
    const p = project({ a: "0" });
    await p.act([() => p.write("a", "1")]);
    const [entered, release, session] = [gate(), gate(), p.store.session("other")];
    const tools = [spyTool("act", {}, () => (entered.open(), release.opened))];
    const running = start([calls("act"), "Done."], { session, tools, plugins: [p.of(session)] });
    await entered.opened;
    await expect(p.rewind(0)).rejects.toMatchObject({ code: "busy" });
    release.open();
    await finish(running);
    expect((await p.rewind(0)).changed).toEqual(["a"]);
  });
});

describe("points in the log", () => {
  test("every entry, with an edit by hand between two runs", async () => {
    const p = project({ a: "0" });
    await p.act([() => p.write("a", "1")]);
    p.write("a", "hand");
    await p.act([() => p.write("a", "2")]);
    const run = (from, to) => [
      ...["run_started", "message_added", "reply_received", "tool_started"].map((type) => `${type} ${from}`),
      ...["tool_finished", "reply_received", "run_ended"].map((type) => `${type} ${to}`),
    ];
    expect(
      await history(p, [
        "run_started",
        "message_added",
        "reply_received",
        "tool_started",
        "tool_finished",
        "run_ended",
      ]),
    ).toEqual([...run("0", "1"), ...run("hand", "2")]);
  });

  test("an edit during a pause comes after the request and before the call", async () => {
    const p = project({ a: "0" });
    const tools = [spyTool("act", { needsApproval: true }, () => p.write("a", "1"))];
    const options = { session: p.session, tools, hooks: p.of().hooks };
    const { result } = await play([calls("act")], options);
    p.write("a", "hand");
    await play(["Done."], { ...options, prompt: undefined, approvals: { [result.pending[0].callId]: true } });
    expect(await history(p, ["approval_requested", "run_ended", "tool_started"])).toEqual([
      "approval_requested 0",
      "run_ended 0",
      "tool_started hand",
      "run_ended 1",
    ]);
  });

  test("parallel calls that are logged in another order than they ended in", async () => {
    const p = project();
    const [firstSaved, secondLogged] = [gate(), gate()];
    const tools = [
      spyTool("first", { parallel: true }, () => p.write("a", "1")),
      spyTool("second", { parallel: true }, () => firstSaved.opened.then(() => p.write("b", "2"))),
    ];
    const delay = {
      afterTool: ({ name }) => (name === "first" ? (firstSaved.open(), secondLogged.opened) : undefined),
    };
    const { run } = start([calls("first", "second"), "Done."], {
      session: p.session,
      tools,
      hooks: [p.of().hooks, delay],
    });
    for await (const { type } of run) if (type === "tool_finished") secondLogged.open();
    await run;
    await p.rewind((await seqs(p.session, "reply_received"))[0]);
    expect(fs.readdirSync(p.directory)).toEqual([]);
    await p.rewind((await seqs(p.session, "tool_finished"))[1]);
    expect(fs.readdirSync(p.directory)).toEqual(["a", "b"]);
  });

  test("a crash between the effect and its snapshot", async () => {
    const p = project({ a: "0" });
    const session = dying(p.store, ({ type }) => type === "tool_finished").session("s");
    await p.act([() => p.write("a", "1")], { session, hooks: { beforeTool: p.of().hooks.beforeTool } });
    const { saved } = await p.rewind((await p.session.read()).at(-1).seq);
    expect(p.read("a")).toBe("0");
    await p.of().rewind({ saved });
    await p.act([], { prompt: undefined });
    expect(await history(p, ["run_started", "tool_started", "tool_finished"])).toEqual([
      "run_started 0",
      "tool_started 0",
      "run_started 1",
      "tool_finished 1",
    ]);
  });

  test("an aborted call", async () => {
    const p = project({ a: "0" });
    const stop = new AbortController();
    const { hooks, rewind } = p.of();
    const tools = [spyTool("act", {}, () => (p.write("a", "1"), stop.abort(), never()))];
    await play([calls("act")], { session: p.session, tools, hooks, signal: stop.signal });
    await rewind({ at: 0 });
    expect(await history(p, ["tool_started", "run_ended"])).toEqual(["tool_started 0", "run_ended 1"]);
  });

  test("a fork at any entry has the checkpoint of that entry", async () => {
    const p = project({ a: "0" });
    await p.act([() => p.write("a", "1"), () => p.write("a", "2")]);
    p.write("a", "hand");
    await p.act([() => p.write("a", "3")]);
    for (const { seq } of await p.session.read()) {
      await p.rewind(seq);
      expect((await p.rewind(seq, await p.session.fork(`at ${seq}`, { at: seq }))).changed).toEqual([]);
    }
  });

  test("a fork that runs the same call keeps its own result", async () => {
    const p = project({ a: "0" });
    await p.act([() => p.write("a", "original")]);
    const [at] = await seqs(p.session, "reply_received");
    const fork = await p.session.fork("fork", { at });
    await p.rewind(at, fork);
    const tools = [spyTool("act", {}, () => p.write("a", "fork"))];
    await play(["Done."], { session: fork, prompt: undefined, tools, hooks: p.of(fork).hooks });
    expect(await history(p, CALL)).toEqual(["tool_started 0", "tool_finished original"]);
    expect(await history(p, CALL, fork)).toEqual(["tool_started 0", "tool_finished fork"]);
  });

  test("two sessions with equal call ids, started in the same millisecond", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => void vi.useRealTimers());
    const p = project({ a: "0" });
    const other = p.store.session("other");
    await p.act([() => p.write("a", "1")]);
    await p.act([() => p.write("a", "2")], { session: other });
    expect(await history(p, CALL)).toEqual(["tool_started 0", "tool_finished 1"]);
    expect(await history(p, CALL, other)).toEqual(["tool_started 1", "tool_finished 2"]);
  });

  test("a session that is deleted and begun again", async () => {
    const p = project({ a: "0" });
    const { hooks } = p.of();
    await p.act([() => p.write("a", "1")], { hooks });
    await p.session.delete();
    await p.act([() => p.write("a", "2")], { hooks });
    expect(await history(p, CALL)).toEqual(["tool_started 1", "tool_finished 2"]);
  });
});

describe("prompts", () => {
  test("read-only calls take no snapshot, and do not hide the one of their prompt", async () => {
    const p = project({ a: "0" });
    await p.act([() => {}, () => {}], { flags: { readOnly: true } });
    const [folder] = fs
      .readdirSync(join(p.gitDir, "fuseloop-journals"))
      .map((name) => join(p.gitDir, "fuseloop-journals", name));
    const journal = fs.readFileSync(join(folder, fs.readdirSync(folder)[0]), "utf8");
    expect(journal.match(/"phase":"\w+"/g)).toEqual(['"phase":"prompt"']);
    await p.act([() => p.write("a", "1")]);
    await p.rewind((await seqs(p.session, "tool_finished"))[1]);
    expect(p.read("a")).toBe("0");
  });

  test.each([
    ["has a snapshot", {}],
    ["has none", { hooks: [] }],
  ])("what a person wrote before a question stays, if the question %s", async (_, options) => {
    const p = project({ a: "0" });
    await p.act([() => p.write("a", "1")]);
    p.write("mine", "by hand");
    await p.act([], { promptId: "question", ...options });
    expect((await p.of().rewind({ before: "question" })).changed).toEqual([]);
    await p.act([() => p.write("a", "2")]);
    expect((await p.of().rewind({ before: "question" })).changed).toEqual(["a"]);
    expect([p.read("a"), p.read("mine")]).toEqual(["1", "by hand"]);
  });

  test("what a person wrote before steering stays", async () => {
    const p = project({ a: "0" });
    const tools = [
      spyTool("act", {}, () => p.write("a", "1")),
      spyTool("look", { readOnly: true }, () => (p.write("mine", "by hand"), void run.steer("Wait."))),
    ];
    const { run } = start([calls("act"), calls("look"), "Done."], { session: p.session, tools, plugins: [p.of()] });
    await run;
    const steering = (await p.session.read()).find(({ source }) => source === "steer");
    expect((await p.rewind(steering.seq)).changed).toEqual([]);
  });

  test("files and conversation go back to a prompt, whose id may then be used again", async () => {
    const p = project({ a: "0" });
    for (const before of ["0", "hand"]) {
      p.write("a", before);
      await p.act([() => p.write("a", "1")], { promptId: "p" });
      await p.session.rewind({ before: "p" });
      await p.of().rewind({ before: "p" });
      expect(p.read("a")).toBe(before);
    }
    await expect(p.of().rewind({ before: "other" })).rejects.toThrow("promptId");
  });
});

describe.each(["files", "conversation"])(
  "undoing a prompt, %s first, keeps the work of a call from before it",
  (first) => {
    const PAY = { name: "pay", id: "p" };
    const helper = (pay, flags) =>
      subagent({ name: "helper", description: "Helps.", system: "You help.", tools: [pay], ...flags });
    const isHelper = (request) => JSON.stringify(request.system ?? "").includes("You help");

    test.each([
      ["in its reply", {}],
      ["in the background", { background: true }],
      ["in a background subagent", {}, { background: true }],
    ])("%s", async (_, flags, helperFlags) => {
      const p = project({ a: "0", b: "0", gone: "0" });
      // In the background, it writes only after a call that the rewind takes back.
      const edited = gate();
      const pay = spyTool("pay", { needsApproval: true, ...flags }, async () => {
        if ((helperFlags ?? flags).background) await edited.opened;
        p.write("a", "paid");
        p.write("new/receipt", "paid");
        p.remove("gone");
      });
      const edit = spyTool("edit", {}, () => (p.write("b", "edited"), p.write("new/draft", "edited")));
      const tools = [edit, helperFlags ? helper(pay, helperFlags) : pay];
      const hooks = { afterReply: ({ text }) => void (text === "Edited." && edited.open()) };
      const options = { session: p.session, tools, hooks, plugins: [p.of()] };
      const scripted = (main, sub) => (request) => (isHelper(request) ? sub : main).shift() ?? "Done.";

      const opening = calls(helperFlags ? { name: "helper", input: { prompt: "Pay." } } : PAY);
      expect((await start(scripted([opening], [calls(PAY)]), options).run).status).toBe("paused");
      const second = { ...options, approvals: { p: true }, promptId: "m2" };
      expect((await start(scripted([calls("edit"), "Edited."], []), second).run).status).toBe("done");

      const rewinds = [() => p.of().rewind({ before: "m2" }), () => p.session.rewind({ before: "m2" })];
      const results = [];
      for (const rewind of first === "files" ? rewinds : rewinds.toReversed()) results.push(await rewind());
      expect(results.flatMap(({ sideEffects = [] }) => sideEffects.map(({ name }) => name))).toEqual(["edit"]);
      expect(["a", "new/receipt", "gone", "b", "new/draft"].map(p.read)).toEqual([
        "paid",
        "paid",
        undefined,
        "0",
        undefined,
      ]);
      const { messages } = await start(() => "Fine.", options).run;
      expect(JSON.stringify(messages)).not.toMatch(/is_error":true|"name":"edit"/);
      expect(ofType(await p.session.read(), "tool_started").filter(({ name }) => name === "pay")).toHaveLength(1);
    });
  },
);

test("a snapshot that outlasts a stop does not cost the call its result", async () => {
  const p = project({ a: "0" });
  const git = String(execFileSync("sh", ["-c", "command -v git"])).trim();
  p.write("../bin/git", `#!/bin/sh\nwhile [ -e ../hold ]; do sleep 0.05; done\nexec ${git} "$@"`);
  fs.chmodSync(p.path("../bin/git"), 0o755);
  stubEnv({ PATH: `${p.path("../bin")}:${process.env.PATH}` });
  const stop = new AbortController();
  const tools = [spyTool("act", {}, () => (p.write("a", "1"), p.write("../hold", ""), "applied"))];
  const hooks = [{ afterTool: () => stop.abort() }, p.of().hooks];
  const { events, result } = await play([calls("act")], { session: p.session, tools, hooks, signal: stop.signal });
  p.remove("../hold");
  expect([ofType(events, "tool_finished")[0].content, result.warnings]).toEqual(["applied", []]);
  expect(await history(p, CALL)).toEqual(["tool_started 0", "tool_finished 1"]);
});

// Root can read anything.
test.skipIf(process.getuid?.() === 0)("what cannot be read is left as it is, with one warning", async () => {
  const p = project({ a: "0", "db/rows": "0", log: "0", later: "0" });
  for (const name of ["db", "log"]) fs.chmodSync(p.path(name), 0);
  const { result } = await p.act([() => p.write("a", "1"), () => p.write("a", "2")]);
  fs.chmodSync(p.path("later"), 0);
  const rewound = await p.rewind(0).finally(() => fs.chmodSync(p.path("db"), 0o700));
  expect(result.warnings).toMatchObject([
    { code: "checkpoint_incomplete", message: expect.stringContaining('"db", "log"') },
  ]);
  expect(rewound).toMatchObject({ changed: ["a"], unreadable: ["db", "later", "log"] });
  expect([p.read("a"), p.read("db/rows")]).toEqual(["0", "0"]);
});

describe("refusals", () => {
  test("no rewind while a run is writing", async () => {
    const p = project();
    const [entered, release] = [gate(), gate()];
    const tools = [spyTool("act", {}, () => (entered.open(), release.opened))];
    const running = start([calls("act"), "Done."], { session: p.session, tools, hooks: p.of().hooks });
    await entered.opened;
    await expect(p.rewind(0)).rejects.toMatchObject({ code: "busy" });
    release.open();
    await finish(running);
  });

  test("without git, calls are denied", async () => {
    const p = project({ a: "0" });
    stubEnv({ PATH: p.root });
    const { events } = await p.act([() => p.write("a", "1")]);
    expect([outcomes(events), p.read("a")]).toEqual([["denied"], "0"]);
    expect(ofType(events, "tool_finished")[0].error.message).toContain("git was not found");
  });

  test("a snapshot that fails after a call keeps its result, denies the next call, and is not guessed", async () => {
    const p = project({ a: "0" });
    const { events, result } = await p.act([
      () => (p.write("a", "1"), stubEnv({ PATH: p.root })),
      () => p.write("a", "2"),
    ]);
    vi.unstubAllEnvs();
    expect(outcomes(events)).toEqual(["ok", "denied"]);
    expect(result.warnings).toMatchObject([{ code: "checkpoint_failed" }]);
    const [first] = ofType(events, "tool_finished");
    expect(JSON.stringify(first.content)).not.toContain("withheld");
    await expect(p.rewind(first.seq)).rejects.toThrow("no checkpoint");
    await p.act([() => p.write("a", "3")]);
    await p.rewind(first.seq);
    expect(p.read("a")).toBe("1");
  });

  test("a run without the hooks has no checkpoints", async () => {
    const p = project({ a: "0" });
    await p.act([() => p.write("a", "1")], { hooks: [] });
    await p.act([() => p.write("a", "2")]);
    await expect(p.rewind(0)).rejects.toThrow("no checkpoint for entry 0");
  });

  test("the hooks of another session deny", async () => {
    const p = project();
    await p.act([]);
    const { events } = await p.act([() => {}], { session: await p.session.fork("fork"), hooks: p.of().hooks });
    expect(outcomes(events)).toEqual(["denied"]);
  });

  test("the user's .git cannot be the git directory", async () => {
    const p = project({}, { gitDir: ".git" });
    p.git("init");
    const before = state(p.directory);
    expect(outcomes((await p.act([() => {}])).events)).toEqual(["denied"]);
    expect(state(p.directory)).toEqual(before);
  });

  test("a lost snapshot does not stop a rewind to an earlier one", async () => {
    const p = project({ a: "1" });
    await p.act([() => p.write("later", "2")]);
    const objects = join(p.gitDir, "objects");
    const isLater = (name) => String(p.git("--git-dir", p.gitDir, "show", name.replace("/", ""))).includes('"later"');
    const lost = fs.readdirSync(objects, { recursive: true }).filter((name) => name.length === 41 && isLater(name));
    expect(lost).toHaveLength(1);
    fs.rmSync(join(objects, lost[0]));
    expect((await p.rewind(0)).changed).toEqual(["later"]);
  });

  test("a missing object stops the rewind before it changes anything", async () => {
    const p = project({ a: "0" });
    const id = String(p.git("hash-object", "a")).trim();
    await p.act([() => p.write("a", "1")]);
    fs.rmSync(join(p.gitDir, "objects", id.slice(0, 2), id.slice(2)));
    await expect(p.rewind(0)).rejects.toMatchObject({ code: "store" });
    expect(p.read("a")).toBe("1");
  });

  test("misuse", async () => {
    const p = project();
    const { directory, gitDir, session } = p;
    for (const wrong of [{ session: "s" }, { gitDir: directory }, { gitDir: p.root }, { directory: "" }, { dir: "." }])
      expect(() => checkpoints({ directory, gitDir, session, ...wrong })).toThrow("checkpoints");
    await expect(p.rewind(0)).rejects.toThrow("There is no session");
    await p.act([() => {}]);
    for (const to of [0, {}, { at: -1 }, { at: 0.5 }, { at: "0" }, { at: 99 }, { saved: "HEAD" }, { seq: 0 }])
      await expect(p.of().rewind(to)).rejects.toMatchObject({ code: "misuse" });
  });
});

// Never change these names or fields: they stand for the checkpoints that users already have.
test.each([
  ["a call", "tool_started", ({ callId, seq }) => ({ callId, phase: "before", seen: seq - 1 })],
  ["a prompt", "message_added", ({ seq }) => ({ phase: "prompt", seen: seq })],
  [
    "a prompt, with identities",
    "message_added",
    ({ seq }) => ({ phase: "prompt", seen: seq }),
    (items, { path }) => ({
      takenAt: fs.statSync(path("moved")).birthtimeMs,
      items,
      identities: [["a", [fs.statSync(path("a")).ino, 1, 3, 1]]],
    }),
  ],
])("a gitDir in its released form still rewinds to %s", async (_what, type, placeOf, form = (items) => items) => {
  const p = project({ a: "new" });
  await p.act([() => {}], { hooks: [] });
  const log = await p.session.read();
  const [[run], [entry]] = [ofType(log, "run_started"), ofType(log, type)];
  const journals = join(p.gitDir, "fuseloop-journals/e5ff3f9dc9276483");
  for (const folder of [journals, join(p.gitDir, "objects"), join(p.gitDir, "refs")])
    fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(join(p.gitDir, "HEAD"), "ref: refs/heads/main\n");
  const env = { PATH: process.env.PATH, GIT_DIR: p.gitDir };
  const put = (input) => String(execFileSync("git", ["hash-object", "-w", "--stdin"], { input, env })).trim();
  const items = [
    ["a", { kind: "file", mode: 0o640, id: put("old") }],
    ["d", { kind: "directory", mode: 0o750 }],
    ["d/link", { kind: "link", target: "../a" }],
    ["ignored", { kind: "skipped" }],
    ["db", { kind: "file", mode: 0o600, id: put("old") }],
    ["db-wal", { kind: "file", mode: 0o600, id: put("old") }],
  ];
  p.write("moved", "only copy");
  const mark = { snapshot: put(JSON.stringify(form(items, p))), session: "s", ...placeOf(entry) };
  fs.writeFileSync(join(journals, `${run.at}-${run.seq}.jsonl`), `\n${JSON.stringify(mark)}`);
  for (const name of ["ignored", "db", "db-lock-0"]) p.write(name, "kept");
  await p.of(p.store.session("other")).drop(p.store);

  expect((await p.rewind(entry.seq)).changed).toEqual(["a", "d", "d/link"]);
  expect([p.read("d/link"), p.read("ignored"), fs.statSync(p.path("a")).mode & 0o777]).toEqual(["old", "kept", 0o640]);
  await p.of().drop(p.store);
  expect(String(p.git(`--git-dir=${p.gitDir}`, "count-objects"))).toMatch(/^0 objects/);
});

test("a rewind to before a notification keeps what a person wrote since the last run", async () => {
  const p = project({ a: "first" });
  await p.act([() => p.write("a", "by the prompt")]);
  p.write("a", "by a person");
  await p.act([() => p.write("a", "by the timer")], { prompt: undefined, notification: "Tick.", promptId: "tick" });
  await p.of().rewind({ before: "tick" });
  expect(p.read("a")).toBe("by a person");
});

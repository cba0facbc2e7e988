import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  chmodSync,
  linkSync,
  mkdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { memoryStore } from "fuseloop";
import { fileStore, permissions, workspace } from "fuseloop/node";
import { describe, expect, test, vi } from "vitest";
import { withSurroundings } from "../../../src/node/workspace/surroundings.js";
import { play, tempFolder } from "../../support.js";
import { call, results } from "./support.js";

vi.setConfig({ testTimeout: 60_000 });

async function texts(root, calls, { plugins = [], ...options } = {}) {
  const script = [...calls.map((one) => call(...one)), "Done."];
  const { events } = await play(script, { plugins: [workspace(root), ...plugins], ...options });
  return results(events).map(([, text]) => text);
}
const one = async (root, name, input, options) => (await texts(root, [[name, input]], options))[0];
function holding(bytes) {
  const root = tempFolder();
  writeFileSync(join(root, "a"), bytes);
  return root;
}
const latin1 = (text) => Buffer.from(text, "latin1");
const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");

describe("read", () => {
  test.each([
    ["a\nb\nc\n", {}, "1\ta\n2\tb\n3\tc\n[3 lines.]"],
    ["a\nb\nc", { offset: 2, limit: 1 }, "2\tb\n[Lines 2-2 of 3. For more, use offset 3.]"],
    ["a\nb\nc", { view_range: [2, -1] }, "2\tb\n3\tc\n[Lines 2-3 of 3.]"],
    ["\ufeffa\r\nb\r\n", {}, "1\ta\n2\tb\n[2 lines.]"],
    [utf16("é\r\n"), {}, "1\té\n[1 line.]"],
    ["a\rb\r", {}, "1\ta\n2\tb\n[2 lines.]"],
    ["a\rb\n", {}, "1\ta\rb\n[1 line.]"],
    ["GIF89a is a format", {}, "1\tGIF89a is a format\n[1 line.]"],
    ["%PDF-1.7 is a header", {}, "1\t%PDF-1.7 is a header\n[1 line.]"],
    ["%PDF-1.7\n1 0 obj", {}, "a is a PDF that is cut short, so it cannot be read."],
    [latin1("\xff\xfe\0\0a\0\0\0"), {}, "a is a binary file of 8 bytes, and no image or PDF."],
    ["", {}, "[The file is empty.]"],
    ["a\n", { offset: 5 }, "a ends at line 1, so it has no line 5."],
    ["a\0b", {}, "a is a binary file of 3 bytes, and no image or PDF."],
  ])("%j with %j", async (bytes, input, text) => {
    expect(await one(holding(bytes), "read", { file_path: "a", ...input })).toBe(text);
  });

  test("sends a PDF whole, and says so if pages were asked for", async () => {
    const pdf = latin1("%PDF-1.4\n%\xe2\xe3\n1 0 obj\n<< /Type /Catalog >>\nendobj\n%%EOF\n");
    const script = [call("read", { file_path: "a", pages: "1" }), "Done."];
    const { api } = await play(script, { plugins: [workspace(holding(pdf))] });
    expect(api.requests.at(-1).messages.at(-1).content[0].content).toMatchObject([
      { type: "document", source: { media_type: "application/pdf", data: pdf.toString("base64") } },
      { text: expect.stringContaining("whole file") },
    ]);
  });

  test("gives an image as an image", async () => {
    const data = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";
    const { events } = await play([call("read", { file_path: "a" }), "Done."], {
      plugins: [workspace(holding(Buffer.from(data, "base64")))],
    });
    expect(JSON.stringify(events)).toContain(JSON.stringify({ type: "base64", media_type: "image/gif", data }));
  });
});

test("no tool waits on a pipe, or follows a link out of the workspace", async () => {
  const top = tempFolder({ "out/secret": "needle", "in/a": "" });
  execFileSync("mkfifo", [join(top, "in/pipe")]);
  symlinkSync("a", join(top, "in/alias"));
  symlinkSync("../out", join(top, "in/link"));
  const told = await texts(join(top, "in"), [
    ["read", { file_path: "pipe" }],
    ["write", { file_path: "pipe", content: "" }],
    ["write", { file_path: "link/new", content: "" }],
    ["glob", { pattern: "../out/*" }],
    ["grep", { pattern: "needle", path: "link" }],
    ["grep", { pattern: "needle" }],
    ["glob", { pattern: "**/*" }],
  ]);
  const [pipe, outside] = [expect.stringContaining("a pipe"), expect.stringContaining("outside the workspace")];
  const note = "\n[Not searched (links): link.]";
  expect(told).toEqual([pipe, pipe, outside, outside, outside, `no matches${note}`, "a\nalias"]);
});

describe("edit", () => {
  test.each([
    ["one\r\ntwo\r\n", "two", "two\nthree", "one\r\ntwo\r\nthree\r\n"],
    ["one\rtwo\r", "one\ntwo", "1\n2\n3", "1\r2\r3\r"],
    ["one\r\ntwo", "one\ntwo", "1\n2\n3", "1\r\n2\r\n3"],
    ["a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nnew\nb\nc\n", "a\r\nnew\r\nb\nc\r\nd\n"],
    ["\ufeffé = 1\n", "é = 1", "$& $1", "\ufeff$& $1\n"],
    [latin1("caf\xe9\nx\n"), "x", "y", latin1("caf\xe9\ny\n")],
    [latin1("caf\xe9\nx\n"), "x", "é", latin1("caf\xe9\nx\n")],
    [utf16("a\r\n"), "a", "é\nb", utf16("é\r\nb\r\n")],
  ])("of %j, from %j to %j", async (before, old_string, new_string, after) => {
    const root = holding(before);
    chmodSync(join(root, "a"), 0o751);
    await one(root, "edit", { file_path: "a", old_string, new_string });
    expect(readFileSync(join(root, "a"))).toEqual(Buffer.from(after));
    expect(statSync(join(root, "a")).mode & 0o777).toBe(0o751);
  });

  test("shows its change, the nearest text, and where a text repeats", async () => {
    const edit = (old_string, more) => ["edit", { file_path: "a", old_string, new_string: "y", ...more }];
    const root = holding("x\n\tconst total = 1;\nx\n");
    expect(await texts(root, [edit("  const totals = 1;"), edit("x"), edit("x", { replace_all: true })])).toEqual([
      expect.stringMatching(/nearest text is:\n2\t\tconst total = 1;$/),
      expect.stringContaining("2 times in a, as at line 1, 3."),
      "Edited a in 2 places.\n@@ -1,3 +1,3 @@\n-x\n+y\n \tconst total = 1;\n-x\n+y",
    ]);
  });
});

describe("write", () => {
  const read = (more) => ["read", { file_path: "a", ...more }];
  const write = (content = "new\n") => ["write", { file_path: "a", content }];
  const edit = ["edit", { file_path: "a", old_string: "one", new_string: "1" }];

  test.each([
    [[write()], /Read it first/],
    [[edit, write()], /Read it first/],
    [[read({ limit: 1 }), write()], /not read in full: 2-2/],
    [[read({ offset: 2 }), read({ limit: 1 }), write()], /^Replaced/],
    [[read(), edit, write(), write("newer")], /^Replaced/],
    [[write("one\ntwo\n")], /already has this content/],
  ])("after %j", async (calls, last) => {
    expect((await texts(holding("one\ntwo\n"), calls)).at(-1)).toMatch(last);
  });

  test.each([
    ["a\r\nb\nc\r\n", "a\nb\nC\nd\n", "a\r\nb\nC\r\nd\r\n"],
    ["a\rb\r", "a\nc\n", "a\rc\r"],
    [latin1("caf\xe9\n"), "caf\ufffd!\n", latin1("caf\xe9\n")],
  ])("over %j, of %j", async (before, content, after) => {
    const root = holding(before);
    await texts(root, [read(), write(content)]);
    expect(readFileSync(join(root, "a"))).toEqual(Buffer.from(after));
  });

  test("knows across runs what was read, and keeps what a person saved since", async () => {
    const root = holding("one\r\n");
    const session = memoryStore().session("s");
    await texts(root, [read()], { session });
    await texts(root, [write("one\ntwo\n")], { session });
    appendFileSync(join(root, "a"), "by hand");
    expect((await texts(root, [edit, write()], { session })).at(-1)).toMatch(/changed since you read it/);
    expect(readFileSync(join(root, "a"), "utf8")).toBe("1\r\ntwo\r\nby hand");
  });
});

describe("a search", () => {
  const FILES = {
    ".gitignore": "*\n",
    "in/.gitignore": "dist/\n*.log\n",
    "in/.git/config": "hit",
    "in/.github/ci.yml": "hit\r\n",
    "in/app/[id]/page.ts": "-x\n",
    "in/src/a.ts": "before\nHit hit\nafter\n",
    "in/src/b.log": "hit",
    "in/dist/c.ts": "hit",
    "in/odd/(shop)/a b.txt": "one\r\ntwo\r\n",
    "in/odd/mac": "first\rsecond\rthird\r",
    "in/bin/data": "blob\0",
    "in/bin/long": `${"x".repeat(1000)}far${"x".repeat(1000)}`,
  };
  const ignored = (names) => `\n[Not searched (listed in .gitignore): ${names}. Give one as path to search it.]`;

  test.each([
    ["grep", { pattern: "hit$" }, `.github/ci.yml:1:hit\nsrc/a.ts:2:Hit hit${ignored("dist, src/b.log")}`],
    ["grep", { pattern: "HIT", path: "src" }, `no matches${ignored("src/b.log")}`],
    ["grep", { pattern: "HIT", "-i": true, path: "dist" }, "dist/c.ts:1:hit"],
    ["grep", { pattern: "hit", path: "src/b.log", "-n": false }, "src/b.log:hit"],
    [
      "grep",
      { pattern: "hit", path: "src", glob: "*.{ts,js}", "-C": 1 },
      "src/a.ts-1-before\nsrc/a.ts:2:Hit hit\nsrc/a.ts-3-after",
    ],
    ["grep", { pattern: ".it", path: "src/a.ts", "-o": true, output_mode: "count" }, "src/a.ts:2"],
    ["grep", { pattern: "hit.after", path: "src/a.ts", multiline: true }, "src/a.ts:2:Hit hit\nsrc/a.ts:3:after"],
    ["grep", { pattern: "-x", path: "app", type: "ts", output_mode: "files_with_matches" }, "app/[id]/page.ts"],
    [
      "grep",
      { pattern: ".", path: "src/a.ts", offset: 1, head_limit: 1 },
      "src/a.ts:2:Hit hit\n[There is more. Narrow the search, or use offset 2.]",
    ],
    ["grep", { pattern: "blob", path: "bin" }, "bin/data: binary file matches"],
    [
      "grep",
      { pattern: "far", path: "bin" },
      expect.stringMatching(/xfarx+ \[line cut: characters 901-1400 of 2003]$/),
    ],
    ["grep", { pattern: "f(" }, expect.stringMatching(/^The search failed: .*unclosed group/s)],
    ["grep", { pattern: "a", type: "nope" }, "The search failed: unrecognized file type: nope"],
    ["glob", { pattern: "**/*.{yml,ts}" }, `.github/ci.yml\napp/[id]/page.ts\nsrc/a.ts${ignored("dist")}`],
    ["glob", { pattern: "app/[id]/*.ts" }, "app/[id]/page.ts"],
    ["glob", { pattern: "*.ts", path: "src" }, "src/a.ts"],
    ["glob", { pattern: "odd/**/(shop)/*" }, "odd/(shop)/a b.txt"],
    ["glob", { pattern: "*" }, ".gitignore"],
    ["grep", { pattern: "one", path: "odd", glob: "**/(shop)/a b.txt" }, "odd/(shop)/a b.txt:1:one"],
    ["grep", { pattern: "e\\nt[^\\n]", path: "odd", multiline: true, output_mode: "count" }, "odd/(shop)/a b.txt:1"],
    ["grep", { pattern: "^second$", path: "odd", "-A": 1 }, "odd/mac:2:second\nodd/mac-3-third"],
    ["grep", { pattern: "hit", path: "src", type: "py" }, "no matches"],
    ["glob", { pattern: "**/*.yml|*.ts" }, expect.stringContaining("write alternatives as {a,b}")],
    ["grep", { pattern: "hit", glob: "*.yml|*.ts" }, expect.stringContaining("write alternatives as {a,b}")],
    ["glob", { pattern: "src/*.(js|ts)" }, "src/a.ts"],
    ["glob", { pattern: "dist/*" }, "dist/c.ts"],
    ["glob", { pattern: "src/*.{ts}" }, "src/a.ts"],
    ["glob", { pattern: "*.md", path: "src/a.ts" }, "no matches"],
    ["glob", { pattern: "*.ts", path: "src/a.ts" }, "src/a.ts"],
    ["grep", { pattern: "Hit", path: "src", glob: "*.{js, ts}" }, "src/a.ts:2:Hit hit"],
    ["grep", { pattern: "o\\r$", path: "odd" }, "odd/(shop)/a b.txt:2:two"],
    ["grep", { pattern: "t[^\\r]+$", path: "odd/(shop)" }, "odd/(shop)/a b.txt:2:two"],
    ["grep", { pattern: "one\\ntwo", path: "odd" }, expect.stringContaining("Set multiline")],
  ])("%s %j", async (name, input, text) => {
    expect(await one(join(tempFolder(FILES), "in"), name, input)).toEqual(text);
  });

  test("takes an absolute pattern of files", async () => {
    const root = join(tempFolder({ "my app/src/a.ts": "hit", "my app/b.ts": "hit" }), "my app");
    expect(await one(root, "grep", { pattern: "hit", glob: `${root}/src/*.ts` })).toBe("src/a.ts:1:hit");
  });

  test("names a link to a file that it did not search", async () => {
    const root = tempFolder({ "b/file": "hit", "a/own": "hit" });
    symlinkSync("../b/file", join(root, "a/link"));
    expect(await one(root, "grep", { pattern: "hit", path: "a" })).toBe("a/own:1:hit\n[Not searched (links): a/link.]");
    expect(await one(root, "grep", { pattern: "hit" })).toBe("a/own:1:hit\nb/file:1:hit");
  });

  test.each([
    [{ pattern: "café" }, "a:1:café noir\nb:1:café\nc:1:café"],
    [{ pattern: "CAFÉ", "-i": true, output_mode: "count" }, "a:1\nb:1\nc:1"],
    [{ pattern: "caf.*noir" }, "a:1:café noir"],
    [{ pattern: "é", path: "c", "-o": true }, "c:1:é"],
    [{ pattern: "Ã" }, "no matches"],
    [{ pattern: "кофе" }, "no matches\n[Not searched (not UTF-8): a, c.]"],
  ])("of Latin-1 beside UTF-8, with %j", async (input, text) => {
    const root = tempFolder({
      a: latin1("caf\xe9 noir\n"),
      b: "café\n",
      c: latin1("caf\xe9\n"),
      d: latin1("caf\xe9\0"),
    });
    expect(await one(root, "grep", input)).toBe(text);
  });

  test.each([
    [{ ".gitignore": latin1("*.log\n# caf\xe9\n!b.log\nsub/\n") }, "b.log", "a.log, sub"],
    [{ ".gitignore": "\ufeffa.log\r\nsub/\r\n" }, "b.log", "a.log, sub"],
    [{ ".gitignore": "{a,b}.log\nsub\n" }, "a.log\nb.log", "sub"],
    [{ ".gitignore": "[[:lower:]].log\n!b*\n!c*" }, "b.log\nsub/out/c.log", "a.log"],
    [{ ".gitignore": "out/\n/*.log\nSUB", "sub/.gitignore": "!out/" }, "sub/out/c.log", "a.log, b.log"],
  ])("reads %j as git does", async (rules, found, names) => {
    const root = tempFolder({ "a.log": "hit", "b.log": "hit", "sub/out/c.log": "hit", ...rules });
    const told = await texts(root, [
      ["glob", { pattern: "**/*.log" }],
      ["grep", { pattern: "hit", output_mode: "files_with_matches" }],
    ]);
    expect(told).toEqual([found + ignored(names), found + ignored(names)]);
  });

  test("names no folder that is deeper than a pattern reaches", async () => {
    const root = tempFolder({ ".gitignore": "dist", "a/b.ts": "", "a/dist/c.ts": "", "dist/d.ts": "" });
    expect(await one(root, "glob", { pattern: "*/*.ts" })).toBe(`a/b.ts${ignored("dist")}`);
  });

  test("finds a name whose accents are stored apart from their letters", async () => {
    const root = tempFolder({ "e\u0301.md": "hit" });
    expect(await one(root, "glob", { pattern: "**/\xe9.md" })).toBe("e\u0301.md");
    expect(await one(root, "grep", { pattern: "hit", glob: "\xe9*" })).toBe("e\u0301.md:1:hit");
  });

  test("takes a line of millions of matches", async () => {
    expect(await one(holding("y".repeat(15e6)), "grep", { pattern: "." })).toMatch(/^a:1:y{500} \[line cut/);
  });

  test("has no note for a store in the workspace", async () => {
    const root = tempFolder({ a: "" });
    const session = fileStore(join(root, "sessions")).session("s");
    expect(await one(root, "glob", { pattern: "**/*" }, { session })).toBe("a");
  });

  test("gives no room to a denied file", async () => {
    const plugins = [permissions({ deny: ["Read(secret)"] })];
    const root = tempFolder({ secret: "hit", z: "hit" });
    expect(await one(root, "grep", { pattern: "hit", head_limit: 1 }, { plugins })).toMatch(/^z:1:hit\n\[Files that/);
  });

  test("gives no room to the files of a store", async () => {
    const root = tempFolder({ db: "hit", "db-lock-0": "hit", z: "hit" });
    expect(await one(root, "grep", { pattern: "hit", head_limit: 1 })).toBe("z:1:hit");
  });

  test.each([
    { "-C": 1 },
    { "-n": false },
    { "-o": true },
    { output_mode: "count" },
    { output_mode: "files_with_matches" },
  ])("with %j shows nothing of a denied file", async (input) => {
    const root = tempFolder({ ".gitignore": "secret.log", a: "x\nhit\n", "a-1-secret": "x\nhit\n", "secret.log": "" });
    const plugins = [permissions({ deny: ["Read(*secret*)"] })];
    const plain = await one(root, "grep", { pattern: "hit", path: "a", ...input });
    expect(await one(root, "grep", { pattern: "hit", ...input }, { plugins })).toBe(
      `${plain}\n[Files that the rules guard are never searched.]`,
    );
  });
});

test("the model is told its surroundings once, and again when they change or have left the context", async () => {
  const root = tempFolder();
  const session = memoryStore().session("s");
  await texts(root, [["write", { file_path: ".git/HEAD", content: "" }]], { session });
  const { api } = await play([call("glob", { pattern: "*" }), "Done."], { plugins: [workspace(root)], session });
  const { messages } = api.requests.at(-1);
  expect(JSON.stringify(messages).match(/(?<=date: \d{4}-\d\d-\d\d\. The workspace is )\w+/g)).toEqual(["not", "in"]);

  const hooks = withSurroundings(root, {});
  const run = { runSignal: new AbortController().signal, agent: "main" };
  expect(await hooks.beforeTurn({ ...run, messages })).toEqual({});
  hooks.beforeCompact(run);
  expect((await hooks.beforeTurn({ ...run, messages: [] })).notice).toContain(`Platform: ${process.platform}.`);
});

describe("unusual files", () => {
  test.each([
    ["~/b", "The file tools do not expand ~. Give a path in the workspace."],
    ["a/b", "a/b cannot exist: one of the folders in that path is a file."],
  ])("write refuses %s", async (file_path, text) => {
    expect(await one(holding(""), "write", { file_path, content: "" })).toBe(text);
  });

  test("edit and write do not reach through a hard link", async () => {
    const root = holding("one");
    linkSync(join(root, "a"), join(root, "b"));
    await one(root, "edit", { file_path: "a", old_string: "one", new_string: "three" });
    expect(readFileSync(join(root, "b"), "utf8")).toBe("one");
    await texts(root, [
      ["read", { file_path: "a" }],
      ["write", { file_path: "a", content: "4" }],
    ]);
    expect(readFileSync(join(root, "b"), "utf8")).toBe("one");
  });

  test.each([244, 250, 255])("write takes a name of %i bytes", async (size) => {
    const [root, name] = [tempFolder(), "é".repeat(100).padEnd(size - 100, "a")];
    await one(root, "write", { file_path: name, content: "x" });
    expect(readFileSync(join(root, name), "utf8")).toBe("x");
  });

  test("grep names only the ignored folders that its glob could reach", async () => {
    const root = tempFolder();
    for (const folder of ["dist", "real/dist"]) mkdirSync(join(root, folder), { recursive: true });
    writeFileSync(join(root, ".gitignore"), "dist/\n");
    const named = async (input) =>
      /gitignore\): (.*)\. Give/.exec(await one(root, "grep", { pattern: "hit", ...input }))[1];
    expect(await named({ glob: "real/**" })).toBe("real/dist");
    expect(await named({ glob: "dist/x/*.js" })).toBe("dist");
    expect(await named({ glob: "dist/*.js", path: "real" })).toBe("real/dist");
    expect(await named({ glob: "*.js" })).toBe("dist, real/dist");
  });

  test.runIf(process.platform === "linux")("grep reports a match in a file whose name is not UTF-8", async () => {
    const root = tempFolder();
    writeFileSync(Buffer.concat([Buffer.from(root), latin1("/caf\xe9")]), "hit");
    for (const output_mode of ["content", "count"])
      expect(await one(root, "grep", { pattern: "hit", output_mode })).toBe(
        "caf\ufffd: matches, but its name is not UTF-8",
      );
  });
});

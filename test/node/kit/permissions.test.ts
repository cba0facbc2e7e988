import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { memoryStore, subagent } from "fuseloop";
import { permissions, workspace } from "fuseloop/node";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { allowPrefixes, prefixesOf } from "../../../src/node/permissions/prefixes.js";
import { play, spyTool, tempFolder } from "../../support.js";
import { bash, call, results } from "./support.js";

/** A project, with a directory beside it and links of each kind. */
function project() {
  const top = tempFolder({
    "outside/notes.txt": "",
    "project/.env": "KEY=needle-env",
    "project/src/a.ts": "// needle-a, see x/.env:1:",
    "project/vault/key.pem": "needle-pem",
    "project/docs/guide.md": "needle-guide",
  });
  const root = join(top, "project");
  const links = { "src/env": "../.env", "src/docs": "../docs", "src/new": "../made", secrets: "vault" };
  for (const [path, target] of Object.entries({ ...links, "src/out": "../../outside", "src/loop": "loop" }))
    symlinkSync(target, join(root, path));
  return root;
}

/** What the rules make of a call. A last guard denies whatever they let through, so nothing runs. */
async function verdict(rules, reply, tools = []) {
  const guard = permissions(rules);
  let said;
  const beforeTool = async (about) => {
    said = await guard.hooks.beforeTool(about);
    return { deny: "Only a test." };
  };
  const plugins = [workspace(project()), { ...guard, hooks: { beforeTool } }];
  const { error, events } = await play([reply, "Done."], { plugins, tools });
  expect([error, results(events)]).toEqual([undefined, [["denied", "Denied: Only a test."]]]);
  return said ? Object.keys(said)[0] : "allow";
}

const table = (cases) =>
  Object.entries(cases).flatMap(([expected, inputs]) => inputs.flat().map((one) => [one, expected]));

describe("commands", () => {
  const programs = "echo cat cd timeout xargs find env bash sh printf test eval".split(" ");
  const rules = {
    allow: [
      ...programs.map((name) => `Bash(${name}:*)`),
      ["Bash(git *)", "bash(npm test)", "Bash(npm run * --dry)", "Bash(CI=1 make check:*)", "Bash(DEBUG=*)"],
      ['Bash(say "a b")', "Bash(nice -n 5 tsc:*)", "Edit(src/**)"],
    ].flat(),
    ask: ["Bash(git commit:*)"],
    deny: ["Bash(rm:*)", "Bash(git push:*)", "Bash(make deploy:*)", "Read(.env)"],
  };
  test.each(
    table({
      allow: [
        ["git", "git  status -s", "npm test", "'npm' te\\st # ; rm x", "npm run lint --dry", "say 'a b'"],
        ["git log | cat && echo ok; (npm test) &", "echo $(git status) `npm test` <(cat src/a.ts)"],
        ["echo 'a; rm x' \"$HOME\" ${A:-b} *.ts", "npm test 2>&1 >/dev/null", "echo a > src/b.ts", "cat < src/a.ts"],
        ["cat <<'E' >> src/b.ts\n$(rm x)\nE", "timeout -s KILL 5 npm test", "CI=1 make check all", "time npm test"],
        [
          "DEBUG=1 npm test",
          "env DEBUG=1 npm test",
          "nice -n 5 tsc -b",
          "find docs -exec cat {} +",
          "echo a | xargs echo",
        ],
        ["bash -ec 'npm test'", "for f in a b; do echo $f; done", "if test -f a; then echo a; fi", "git stash push"],
      ],
      ask: [
        ["gitk", "npm test x", "npm 'test '", "say a b", "./git status", "git commit -m a", "npm run lint"],
        ["echo a | id", "echo a && id", "echo a\nid", "echo a & id", "echo $(id)", 'echo "`id`"', "cat <(id)"],
        ["cat <<E\n$(id)\nE", "cat <<< $(id)", "echo ${A:-$(id)}", "case $(id) in a) echo;; esac", "DEBUG=$(id) echo"],
        ["echo a > b", "echo a &>> b", "echo a >& b", "> b", "{ echo a; } > b", "cat <> docs/guide.md", "echo > $F"],
        ["echo > src/../b", "echo > src/docs/b", "echo > src/new", "echo > src/out/../b", "cd docs; echo > src/b"],
        ["echo > ~/b", "cat < ../outside/notes.txt", "echo > /proc/self/cwd/src/b", "cat .env", "cat src/env"],
        ["PATH=. git status", "PATH=.; git status", "DEBUG=1 PATH=. git log", "env PATH=. git log", "CI=1 id"],
        ["make check", "CI=2 make check", "for PATH in .; do git log; done", "printf -v PATH .", "echo ${PATH:=.}"],
        ["timeout 5 id", "./nohup npm test", "nice -n 5 id", "timeout --odd 5 npm test", "env -S 'id -l'", "eval id"],
        ["echo a | xargs npm test", "echo push | xargs git", "xargs -I echo echo", "find . -exec id {} \\;"],
        ["bash -c id", 'bash -c "$X"', "echo id | bash", "bash -c 'echo > b'", "find . $X", "eval $X"],
        [
          "$X",
          "git $X",
          "git pu?h",
          "git {push,}",
          "sh -c 'echo &>/dev/null id'",
          "git -C a push",
          "git -c a=b --bare push",
        ],
        ["echo 'a", "echo a &&", "echo $(echo", "cat <<E\na", "echo a\rid", "echo $\\\n(id)", "git() { echo; }"],
        ["echo $((a))", "[[ a -eq 1 ]]", "echo ${a[b]}", "echo ${a@P}", "echo ${!a}", "test -v 'a[$(id)]'"],
        `${"timeout 1 ".repeat(30)}echo`,
      ],
      deny: [
        [
          "rm",
          "rm x",
          "/bin/rm x",
          "\\rm x",
          "r''m x",
          "$'\\x72m' x",
          "ls; rm x",
          "echo $(echo `rm x`)",
          "git commit && git push",
        ],
        ["A=1 rm x", "sudo -u a rm x", "env A=1 nice rm x", "xargs -0 rm", "find . -exec rm {} +", "command rm x"],
        ["sh -c 'echo; rm x'", "eval 'rm x'", "cat <<E\n$(rm x)\nE", "f() { rm x; }", "make deploy:live"],
        ["cat < .env", "cat < src/env", "echo > .env"],
      ],
    }),
  )("%j: %s", async (command, expected) => expect(await verdict(rules, bash(command))).toBe(expected));

  test.each([
    [{ allow: ["Bash"] }, "$X > b", "allow"],
    [{ allow: ["Bash(*)"], deny: ["Bash(rm *)"] }, "ls > b", "allow"],
    [{ allow: ["Bash"], deny: ["Bash(rm *)"] }, "$X", "ask"],
    [{ allow: ["Bash"], deny: ["Edit(docs/**)"] }, "ls > src/docs/b", "deny"],
    [{ allow: ["Bash"], deny: ["Edit"] }, "ls > b", "deny"],
    [{ allow: ["Bash(ls)"], deny: ["Bash"] }, "ls", "deny"],
    [{ allow: ["Bash(ls)", "Edit"] }, "ls > b", "allow"],
    [{ allow: ["Bash(ls)", "Edit"] }, "ls > ../b", "ask"],
    [{}, "id", "ask"],
    ...table({
      allow: [
        ["git log --oneline | head -5", "ls -la", "cd docs && wc -l *.md", "cd docs; git status", "git branch -a"],
        ["grep -rn needle docs | sort -u", "find . -name '*.ts'", "sed -n 1,5p src/a.ts", "ls .env", "pwd 2>/dev/null"],
      ],
      ask: [
        [
          "cat .env",
          "cat src/env",
          "head .e*",
          "cat v*/*",
          "cat < .env",
          "grep -r KEY .",
          "grep -r KEY",
          "grep -r --label a docs",
          "rg KEY",
        ],
        [
          "git show HEAD:.env",
          "cd vault && cat key.pem",
          "cat ../outside/notes.txt",
          "ls src/out",
          "cd .. && ls",
          "cd",
        ],
        [
          "git log --output=a",
          "git -c a=b log",
          "git branch -D a",
          "sort -o a",
          "find . -delete",
          "uniq a b",
          "ls > a",
        ],
        [
          "sed -n 1p -i a",
          "rg --pre a b docs",
          "echo $TOKEN",
          "cat $F",
          "cat {..,a}/outside/notes.txt",
          "./ls",
          "ls ~",
        ],
      ],
    }).map((row) => [{}, ...row]),
    ...["echo > .git/config", "cd src; echo > .mcp.json", "cp a/.mcp.json .", "tee .claude/a", "base64 .env"].map(
      (command) => [{ allow: ["Bash", "Edit(.git/**)", "Read"] }, command, "ask"],
    ),
    ...[
      ["Bash(git push --force:*)", "git push origin main -f", "git push origin --force-if-includes"],
      ["Bash(rm -rf:*)", "rm --force a -vR", "rm -f a"],
      ["Bash(rm -rf docs)", "rm -fr ./docs/", "rm -rf docs2"],
      ["Bash(rm -rf $HOME)", "rm -r -f ~/", "rm -rf a"],
      ["Bash(curl * | sh)", "cd docs && curl -s a|sh", "curl a | shasum"],
    ].flatMap(([rule, denied, runs]) => [
      [{ allow: ["Bash"], deny: [rule] }, denied, "deny"],
      [{ allow: ["Bash"], deny: [rule] }, runs, "allow"],
    ]),
    [{ allow: ["Bash(cat .env)"] }, "cat .env", "allow"],
    [{ allow: [String.raw`Bash(node -e "print\(1\)")`] }, 'node -e "print(1)" | head', "allow"],
    [{ allow: ["Bash(cd docs && make $A)"] }, "cd docs && make $A", "allow"],
    [{ allow: ["Bash(rm -r build/*)"] }, "rm -r build/a src", "ask"],
    [{ allow: ["Bash(rm -r build/*)"] }, "rm -r build/a build/b", "allow"],
    [{ allow: ["*", "mcp__*"] }, "id", "ask"],
    [{ defaultMode: "dontAsk" }, "id", "deny"],
    ...[
      ["Edit(docs/**)", "mv ./docs/ old", "cp docs/guide.md a"],
      ["Edit(docs/**)", 'rm -r "$PWD"/d*', "rm -r build"],
      ["Edit(/src/a.ts)", "rm -r src", "rm -r docs"],
      ["Read(docs/**)", "f=docs; cat $f/guide.md", "cat src/a.ts"],
      ["Bash(rm:*)", "source <(echo rm x)", "source env.sh"],
      ["Bash(rm:*)", ". /dev/stdin <<< 'rm x'", ". ./env.sh"],
      ["Read(.env)", "cat .env*", "cat *"],
      ["Read(.env)", "cat .{env,x}", "cat '.env*'"],
      ["Read(*.pem)", "cat vault/k?y.*", "cat src/*.ts"],
      ["Read(vault/key.pem)", "cd src && cd ../vault && cat key.pem", "cd src && cat key.pem"],
      ["Edit(docs/**)", "echo a | tee docs/new.md", "cat docs/guide.md"],
      ["Edit(docs/**)", "sed -i s/a/b/ docs/guide.md", "sed -n 1p docs/guide.md"],
    ].flatMap(([rule, asks, runs]) => [
      [{ allow: ["Bash"], deny: [rule] }, asks, "ask"],
      [{ allow: ["Bash"], deny: [rule] }, runs, "allow"],
    ]),
    [{ allow: ["Bash"], deny: ["Read(*.pem)"] }, "ls src/*; rm src/loop", "allow"],
    [{ allow: ["Bash(./scripts/*)"] }, "./scripts/a.sh ../b", "allow"],
    [{ allow: ["Bash(./scripts/*)"] }, "./scripts/../a.sh", "ask"],
    [{ allow: ["Bash(rm -r build/*)"] }, "rm -r build/../src", "ask"],
  ])("%j, %j: %s", async (given, command, expected) => expect(await verdict(given, bash(command))).toBe(expected));
});

describe("paths", () => {
  test.each([
    ["allow", "Edit(src/**)", "src/deep/.b.ts", "allow"],
    ["allow", "Edit(./src/*.ts)", "./docs/../src/b.ts", "allow"],
    ["allow", "Write(/docs)", "src/docs/b.md", "allow"],
    ["allow", "Edit(*.md)", "a/b/c.md", "allow"],
    ["allow", "Edit(/*.md)", "a/c.md", "ask"],
    ["allow", "Edit(*.md)", "../outside/c.md", "ask"],
    ["allow", "Edit(src/*.ts)", "src/deep/b.ts", "ask"],
    ...["src/../b", "src2/b", "docs/src/b", "SRC/b", "src/docs/b", "src/new", "src/out/b"].map((path) => [
      "allow",
      "Edit(src/**)",
      path,
      "ask",
    ]),
    ["deny", "Edit(docs/**)", "src/docs/new/b.md", "deny"],
    ["deny", "Edit(secrets/**)", "vault/b", "deny"],
    ["deny", "Edit(vault/)", "a/vault/b", "deny"],
    ["deny", "Edit(made)", "src/new", "deny"],
    ["deny", "Edit(//**/outside/*)", "src/out/b", "deny"],
    ["deny", "Edit(../outside/**)", "src/out/b", "deny"],
    ["deny", "Edit(~/**)", join(process.env.HOME, "b"), "deny"],
    ["deny", "Read(.env)", "a/.ENV", "deny"],
    ["deny", "Edit(app/[id]/**)", "app/[id]/page.tsx", "deny"],
  ])("%s %s, writing %s: %s", async (list, rule, file_path, expected) => {
    expect(await verdict({ [list]: [rule] }, call("write", { file_path, content: "" }))).toBe(expected);
  });

  test.each([
    [{ allow: ["Read", "Read(**)"] }, "read", { file_path: "src/env" }, "ask"],
    [{ allow: ["Read(.env*)"] }, "read", { file_path: ".env" }, "allow"],
    [{}, "read", { file_path: ".env.example" }, "allow"],
    [{ allow: ["Edit"] }, "write", { file_path: "a/.git/hooks/b", content: "" }, "ask"],
    [{ allow: ["Edit"] }, "write", { file_path: ".github/a", content: "" }, "allow"],
    [{ deny: ["Read(keys/**)"] }, "read", { file_path: "a/keys/b" }, "deny"],
    [{ deny: ["Read(/keys/**)", "Read(a/keys/**)"] }, "read", { file_path: "b/a/keys/b" }, "allow"],
    [{ deny: ["Read(*.{md,ts})", "Read(!guide.md)"] }, "read", { file_path: "docs/guide.md" }, "allow"],
    [{ deny: ["Read(*.{md,ts})", "Read(!guide.md)"] }, "read", { file_path: "src/a.ts" }, "deny"],
    [{ deny: ["Read(docs/**)", "Read(!guide.md)"] }, "read", { file_path: "docs/guide.md" }, "deny"],
    [{ deny: ["Bash(run_in_background:true)"] }, "bash", { command: "ls", run_in_background: true }, "deny"],
    [{ deny: ["Bash(run_in_background:true)"] }, "bash", { command: "ls" }, "allow"],
    [{ deny: ["Read(./.env)"] }, "read", { file_path: "src/env" }, "deny"],
    [{ deny: ["Read(.env)"] }, "grep", { pattern: "a", path: ".env", file_path: "src" }, "deny"],
    [{ deny: ["Read"] }, "glob", { pattern: "*" }, "deny"],
    [{ allow: ["Read"], ask: ["Read(docs/**)"] }, "read", { file_path: "docs/guide.md" }, "ask"],
    [{ allow: ["Write"] }, "edit", { file_path: "a", old_string: "a", new_string: "b" }, "ask"],
    [{}, "bash_stop", { id: "a" }, "allow"],
  ])("%j, %s %j: %s", async (rules, name, input, expected) => {
    expect(await verdict(rules, call(name, input))).toBe(expected);
  });

  test("a loop of links is denied", async () => {
    const plugins = [workspace(project()), permissions()];
    const { events } = await play([call("read", { file_path: "src/loop" }), "Done."], { plugins });
    expect(results(events)).toEqual([["denied", expect.stringMatching(/loop of links/)]]);
  });

  test("searches leave out guarded files, and do not show whether one matched", async () => {
    const root = project();
    const plugins = [workspace(root), permissions({ deny: ["Read(secrets/**)", "Read(.env)"], ask: ["Read(docs)"] })];
    const script = [
      call("grep", { pattern: "needle" }),
      call("glob", { pattern: "**/*" }),
      call("grep", { pattern: "needle-pem" }),
      call("grep", { pattern: "needle-none" }),
      call("grep", { pattern: "needle", path: "docs" }),
      call("grep", { pattern: "needle", path: "src/a.ts" }),
      "Done.",
    ];
    const { events } = await play(script, { plugins, onApproval: () => true });
    const [grep, glob, guarded, missing, approved, oneFile] = results(events).map(([, text]) => text);
    expect(grep).toMatch(/^src\/a.ts:1:.*\n\[Not searched \(links\).*\n\[Files that/);
    expect(glob).toMatch(/^src\/a.ts\n\[Not searched \(links\).*\n\[Files that/);
    expect(guarded).toBe(missing);
    expect([approved, oneFile]).toEqual([expect.stringMatching(/needle-guide/), expect.stringMatching(/needle-a/)]);
  });
});

describe("any tool", () => {
  const tools = () => [
    spyTool("deploy", { input: z.object({ target: z.string(), regions: z.array(z.string()).optional() }) }),
    spyTool("web_fetch", { input: z.object({ url: z.string() }) }),
    spyTool("skill", { readOnly: true, input: z.object({ name: z.string(), arguments: z.string().optional() }) }),
    subagent({ name: "releaser", description: "Releases." }),
    spyTool("mcp__git__log"),
    spyTool("look", { readOnly: true }),
  ];
  test.each([
    [{}, "look", {}, "allow"],
    [{}, "deploy", { target: "a" }, "ask"],
    [{ allow: ["DEPLOY"] }, "deploy", { target: "a" }, "allow"],
    [{ allow: ["deploy(stag*)"] }, "deploy", { target: "staging" }, "allow"],
    [{ allow: ["deploy"], deny: ["deploy(target:live)"] }, "deploy", { target: "live" }, "deny"],
    [{ allow: ["deploy(regions:eu-*)"] }, "deploy", { target: "a", regions: ["eu-1", "us-1"] }, "ask"],
    [{ deny: ["deploy(regions:us-*)"] }, "deploy", { target: "a", regions: ["eu-1", "us-1"] }, "deny"],
    [{ allow: ["WebFetch(domain:a.test)"] }, "web_fetch", { url: "https://A.test/b" }, "allow"],
    [{ allow: ["WebFetch(domain:a.test)"] }, "web_fetch", { url: "https://a.test@b.test" }, "ask"],
    [{ allow: ["WebFetch(domain:*.a.test.)"] }, "web_fetch", { url: "https://c.b.a.test./" }, "allow"],
    [{ allow: ["WebFetch(domain:a.*)"] }, "web_fetch", { url: "https://a.b.test" }, "ask"],
    [{ deny: ["Skill(ship *)"] }, "skill", { name: "/ship" }, "deny"],
    [{ deny: ["Skill(ship *)"] }, "skill", { name: "shipping", arguments: "a" }, "allow"],
    [{ deny: ["Agent(releaser)"] }, "releaser", { prompt: "Go." }, "deny"],
    [{ deny: ["Task"] }, "releaser", { prompt: "Go." }, "deny"],
    [{ allow: ["Agent(deploy)"] }, "deploy", { target: "a" }, "ask"],
    [{ allow: ["mcp__git"] }, "mcp__git__log", {}, "allow"],
    [{ ask: ["*"] }, "look", {}, "ask"],
    [{ deny: ["*"] }, "recall", { id: "a" }, "allow"],
  ])("%j, %s %j: %s", async (rules, name, input, expected) => {
    expect(await verdict(rules, call(name, input), tools())).toBe(expected);
  });

  test("may be a subagent's, with a workspace of its own", async () => {
    const helper = subagent({ name: "helper", description: "Helps.", plugins: [workspace(project())] });
    const script = [call("helper", { prompt: "Go." }), call("read", { file_path: "src/env" }), "No.", "Done."];
    const plugins = [permissions({ allow: ["helper"], deny: ["Read(/.env)"] })];
    const { events } = await play(script, { tools: [helper], plugins });
    expect(results(events)[0]).toEqual(["denied", "Denied: the rule Read(/.env) forbids `src/env`."]);
  });

  test.each([
    ["Bsah(rm:*)", /names no tool.*bash/],
    ["deploy(targt:live)", /names no field.*target, regions/],
    ["web_search", /the API runs/],
    ["recall", /is built in/],
  ])("the rule %s is misuse before any request", async (rule, message) => {
    const all = [...tools(), { type: "web_search_20250305", name: "web_search" }];
    const plugins = [workspace(tempFolder()), permissions({ deny: [rule] })];
    const { api, error } = await play(["Done."], { tools: all, plugins });
    expect([error.code, error.message, api.requests]).toEqual(["misuse", expect.stringMatching(message), []]);
  });
});

test.each(
  [
    ["", "Bash(", "Bash()", "Bash(ls) x", "Bash(git:* push)", "B*(a)"],
    ["Read([a)", 7],
    ["Bash(git add:*, git commit:*)", "Read(.env), Read(*.pem)"],
  ].flat(),
)("the rule %j cannot be read", (rule) => {
  expect(() => permissions({ deny: [rule] })).toThrow(expect.objectContaining({ code: "misuse" }));
});

test("a misspelt list, or a rule in place of one, is misuse", () => {
  expect(() => permissions({ denied: [] })).toThrow(/no option "denied"/);
  expect(() => permissions({ deny: "Bash" })).toThrow(/list of strings/);
});

test("a tool with side effects runs unasked if its metadata says that it needs no permission", async () => {
  const tools = [spyTool("note", { metadata: { needsPermission: false } })];
  const { result } = await play([call("note", {}), "Done."], { tools, plugins: [permissions()] });
  expect([result.status, tools[0].run.mock.calls.length]).toEqual(["done", 1]);
});

test("`remember` covers that command or that file, in that session alone", async () => {
  const root = project();
  const plugins = [workspace(root), permissions()];
  const store = memoryStore();
  const write = (file_path, content) => call("write", { file_path, content });
  async function asked(id, script) {
    const reasons = [];
    const onApproval = ({ reason }) => (reasons.push(reason), { allow: true, remember: true });
    await play([...script, "Done."], { plugins, session: store.session(id), onApproval });
    return reasons;
  }
  expect(await asked("a", [bash("id | id -u"), write("b", "1")])).toEqual([
    "No rule allows `id`. No rule allows `id -u`.",
    "No rule allows write of `b`.",
  ]);
  const edit = call("edit", { file_path: "./b", old_string: "1", new_string: "2" });
  expect(await asked("a", [bash("id | id -u", { timeout_ms: 9000 }), edit])).toEqual([]);
  expect(readFileSync(join(root, "b"), "utf8")).toBe("2");
  expect(await asked("a", [bash("id"), write("c", "")])).toHaveLength(2);
  expect(await asked("other", [bash("id | id -u")])).toHaveLength(1);
});

test("an input that an approval or a later hook changed is judged again", async () => {
  const plugins = [workspace(project()), permissions({ deny: ["Bash(touch:*)"] })];
  const input = { command: "touch a" };
  for (const change of [{ onApproval: () => ({ allow: true, input }) }, { hooks: { beforeTool: () => ({ input }) } }]) {
    const { events } = await play([bash("id"), "Done."], { plugins, ...change });
    expect(results(events)).toEqual([["denied", expect.stringMatching(/forbids `touch a`/)]]);
  }
});

test("two runs at once on the same plugins keep their approvals apart, and a subagent shares its session's", async () => {
  const plugins = [workspace(project()), permissions()];
  const helper = subagent({ name: "helper", description: "Helps.", tools: plugins[0].tools });
  const script = [bash("id"), call("helper", { prompt: "Go." }), bash("id"), "Ran.", "Done."];
  async function questions(remember) {
    const names = [];
    const onApproval = ({ name }) => (names.push(name), { allow: true, remember });
    await play(script, { plugins, tools: [helper], onApproval });
    return names.filter((name) => name === "bash").length;
  }
  expect(await Promise.all([questions(true), questions(false)])).toEqual([1, 2]);
});

test("a saved list loads, with one warning for each rule that has no effect", async () => {
  const saved = { allow: ["WebSearch", "Bash(", "Bash(npm:*)"], deny: ["NotebookEdit"], defaultMode: "acceptEdits" };
  const { result } = await play([bash("pwd"), "Done."], { plugins: [workspace(project()), permissions(saved)] });
  expect([result.status, result.warnings.map(({ code }) => code)]).toEqual(["done", Array(4).fill("unused_rule")]);
});

test.each([{}, { onApproval: () => false }])("a denial names the refused part, with %o", async (options) => {
  const plugins = [workspace(project()), permissions()];
  const { result, events } = await play([bash("ls && id -u | head"), "Done."], { plugins, ...options });
  expect(result.status).toBe("done");
  expect(results(events)).toEqual([["denied", expect.stringMatching(/approval: No rule allows `id -u`\.$/)]]);
});

test("a search shows no secrets", async () => {
  const plugins = [workspace(project()), permissions()];
  const { api } = await play([call("grep", { pattern: "needle" }), "Done."], { plugins });
  expect(
    JSON.stringify(api.requests)
      .match(/needle-\w+/g)
      .toSorted(),
  ).toEqual(["needle-a", "needle-guide"]);
});

test("an allowed prefix covers later commands, and lifts no rule", async () => {
  const commands = ["npm test -- a | head", "npm run lint", "sh a", "rm a", "timeout 1 id", "git -C a push"];
  expect(await Promise.all(commands.map(prefixesOf))).toEqual([["npm test"], ["npm run lint"], ...Array(4)]);
  const asked = [];
  const onApproval = ({ input, state }) => (asked.push(input.command), allowPrefixes(state, ["id"]), true);
  const plugins = [workspace(project()), permissions({ ask: ["Bash(id -g)"] })];
  await play([bash("id"), bash("id -u"), bash("id -g"), bash("id; uptime"), "Done."], { plugins, onApproval });
  expect(asked).toEqual(["id", "id -g", "id; uptime"]);
});

describe("everyday forms", () => {
  test.each(
    table({
      allow: ["git -C src status", "timeout 5 ls", "date +%F", "nice nohup npm test", "git -C src log | head"],
      ask: [
        "git -C .. status",
        "date -s 1",
        "git -C src/out log",
        "git -C src gc",
        "git -C $A status",
        "git -C vault diff key.pem",
      ],
    }),
  )("%j: %s", async (command, expected) => {
    expect(await verdict({ allow: ["Bash(npm test)"] }, bash(command))).toBe(expected);
  });

  test.each(
    table({
      allow: ["git config user.name", "git config --get-all a b", "git grep a src/a.ts", "curl -so a.txt b"],
      ask: ["git config core.hooksPath a", "git grep a", "curl -so .git/hooks/a b", "sort --output=.mcp.json a"],
    }),
  )("with every command allowed, %j: %s", async (command, expected) => {
    expect(await verdict({ allow: ["Bash"] }, bash(command))).toBe(expected);
  });

  test("a saved list may have comments", async () => {
    const rules = { _comment: "Ours.", "//": "", deny: ["# Files", "// Removal", "Bash(rm:*)"] };
    expect(await verdict(rules, bash("rm a"))).toBe("deny");
  });

  test.each([{}, { defaultMode: "dontAsk" }])("a denial says what is allowed, but no saved value: %j", async (mode) => {
    const allow = ["Bash(npm test:*)", "Bash(KEY=hunter2 make)", "Bash(mysql -phunter2)", "Bash(db --pass hunter2)"];
    const plugins = [workspace(project()), permissions({ allow: [...allow, "Edit(src/**)"], ...mode })];
    const { events } = await play([bash("make"), "Done."], { plugins });
    expect(results(events)[0][1]).toMatch(/No rule allows `make`\. Among the rules that allow: Bash\(npm test:\*\)\.$/);
  });
});

describe("a folder with too many files to check each", () => {
  const many = Object.fromEntries(Array.from({ length: 2001 }, (_, index) => [`big/${index}`, ""]));
  test("asks only if a guarded file may be among them", async () => {
    const root = tempFolder({ ...many, "big/z/z/a.txt": "", "big/z/z/a.pem": "" });
    const asks = async (command, deny = []) => {
      const plugins = [workspace(root), permissions({ allow: ["Bash"], deny })];
      const { events } = await play([bash(command), "Done."], { plugins });
      return results(events)[0][0] === "denied";
    };
    expect(await asks("grep -r x big")).toBe(true);
    expect(await asks("chmod -R u+r big", ["Edit(*.txt)"])).toBe(true);
    expect(await asks("chmod -R u+r big", ["Edit(big/z/z/a.txt)"])).toBe(true);
    expect(await asks("chmod -R u+r big", ["Edit(/other/**)"])).toBe(false);
  });
});

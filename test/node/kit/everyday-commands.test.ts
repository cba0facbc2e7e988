import { homedir } from "node:os";
import { permissions, workspace } from "fuseloop/node";
import { expect, test } from "vitest";
import { play, tempFolder } from "../../support.js";
import { bash } from "./support.js";

const FILES = [".env", "a.json", "src/a.ts", "vault/k.txt", "db/1.sql", "src/node_modules/x/i.js"];
const project = () => tempFolder(Object.fromEntries(FILES.map((path) => [path, "one\n"])));

/** The commands that do not get the expected verdict. Nothing runs. */
async function exceptions(expected, rules, commands) {
  const guard = permissions(rules);
  const wrong = new Set(commands);
  const beforeTool = async (about) => {
    const [said] = Object.keys((await guard.hooks.beforeTool(about)) ?? { allow: true });
    if (said === expected) wrong.delete(about.input.command);
    return { deny: "Only a test." };
  };
  const plugins = [workspace(project()), { ...guard, hooks: { beforeTool } }];
  for (const command of commands) await play([bash(command), "Done."], { plugins });
  return [...wrong];
}

const deny = ["Read(vault/**)", "Edit(db/**)"];

test("commands that only look need no rule", async () => {
  const looks = [
    ["git ls-tree -r HEAD", "git rev-list --count HEAD", "git check-ignore a", "git grep -n a -- src", "git reflog -5"],
    ["git branch --contains HEAD", "git tag --list 'v*'", "git remote get-url origin", "git config user.name"],
    ["sed -n '1,2p;4,5p' src/a.ts", "sed -n '/a/,/b/p' src/a.ts", "cat a.json | jq -r .name", "tree -L 2 src"],
    ['ls; echo "exit: $?"', "set -euo pipefail; ls", "command -v node", "sha256sum a.json", "rg --files src"],
    ["grep -rn a . --include='*.ts'", "grep -rn --include=*.{ts,js} a", "grep -r --exclude-dir=node_modules a src"],
  ];
  const others = [
    ["git reflog expire --all", "git branch --list -D a", "git config user.name a", "git grep -nOvi a src", "set"],
    ["sed -n '/a/w b' src/a.ts", "jq -n env", "jq -n '$ENV'", "tree -o a", 'echo "$? $KEY"', "command id"],
    ["grep -r a . --include='.e*'", "grep -r a . --exclude=b --include=c", "grep -r --include=a b .env"],
    ["grep -r -e --include=a .", "git grep --untracked -f ../a src", "git grep a HEAD", "git grep a -- '*v'"],
  ];
  expect(await exceptions("allow", {}, looks.flat())).toEqual([]);
  expect(await exceptions("ask", {}, others.flat())).toEqual([]);
}, 30_000);

test("a rule holds for the files that find, xargs, git checkout and formatters reach", async () => {
  const reach = [
    ["find . -name '*.sql' -delete", "find -name '*.txt' -exec cat {} +", "find . ! -name '*.ts' -delete"],
    ["git ls-files | xargs cat", "git ls-files | xargs sed -i s/a/b/", "git checkout -- db/1.sql"],
    ["npx prettier --write db/1.sql", "gzip db/1.sql", "find . -name a -o -type f -exec cat {} +"],
    ["find src -exec cp {} db \\;", "find . -name db -exec rm -r {} +"],
  ];
  const miss = [
    ["find . -name '*.pyc' -not -path './.git/*' -delete", "find src -exec grep a {} +", "ls | xargs wc -l"],
    ["git checkout -b fix/db", "npx prettier --write src/a.ts", "export PATH=$PWD/bin:$PATH", "make & wait $!"],
  ];
  expect(await exceptions("ask", { allow: ["Bash"], deny }, reach.flat())).toEqual([]);
  expect(await exceptions("allow", { allow: ["Bash"], deny }, miss.flat())).toEqual([]);
}, 30_000);

test("a redirection after cd is judged in each folder that the script may be in", async () => {
  const rules = { allow: ["Bash(mkdir:*)", "Edit"], deny };
  expect(await exceptions("allow", rules, ["cd src && ls > out.log"])).toEqual([]);
  const unsure = ["cd db && ls > a", "mkdir db/b; cd db/b; echo > a", "cd $A; echo > a", "cd src; echo > ../../a"];
  expect(await exceptions("ask", rules, unsure)).toEqual([]);
});

test("$HOME in a restriction is the home directory", async () => {
  const rules = { allow: ["Bash"], deny: ["Edit($HOME/vault/**)"] };
  expect(await exceptions("deny", rules, [`echo > '${homedir()}/vault/a'`])).toEqual([]);
});

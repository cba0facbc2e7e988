import { symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { permissions, workspace } from "fuseloop/node";
import { expect, test } from "vitest";
import { play, tempFolder } from "../../support.js";
import { bash } from "./support.js";

const FILES = [".env", "a.json", "src/a.ts", "vault/k.txt", "db/1.sql", "src/node_modules/x/i.js"];
const project = () => tempFolder(Object.fromEntries(FILES.map((path) => [path, "one\n"])));

/** The commands that do not get the expected verdict. Nothing runs. */
async function exceptions(expected, rules, commands, root = project()) {
  const guard = permissions(rules);
  const wrong = new Set(commands);
  const beforeTool = async (about) => {
    const [said] = Object.keys((await guard.hooks.beforeTool(about)) ?? { allow: true });
    if (said === expected) wrong.delete(about.input.command);
    return { deny: "Only a test." };
  };
  const plugins = [workspace(root), { ...guard, hooks: { beforeTool } }];
  for (const command of commands) await play([bash(command), "Done."], { plugins });
  return [...wrong];
}

const deny = ["Read(vault/**)", "Edit(db/**)"];

test("commands that only look need no rule", async () => {
  const looks = [
    ["git ls-tree -r HEAD", "git rev-list --count HEAD", "git check-ignore a", "git worktree list", "git reflog -5"],
    ["git branch --contains HEAD", "git tag --list 'v*'", "git remote get-url origin", "git config user.name"],
    ["sed -n '1,2p;4,5p' src/a.ts", "sed -n '/a/,/b/p' src/a.ts", "od -c a.json", "file a.json", "tree -L 2 src"],
    ['ls; echo "exit: $?"', "set -euo pipefail; ls", "command -v node", "sha256sum a.json", "rg --files src"],
  ];
  const others = [
    [
      "git reflog expire --all",
      "git branch --list -D a",
      "git config user.name a",
      "git rev-list --output=a HEAD",
      "set",
    ],
    [
      "sed -n '/a/w b' src/a.ts",
      "sed -n '/a/p;w b' src/a.ts",
      "tree -L 1 -R",
      "tree -o a",
      'echo "$? $KEY"',
      "command id",
    ],
    ["od -c .env", "file -C", "sha256sum -c a.json", "sed -n /a/p ~other/a", "set -a"],
  ];
  expect(await exceptions("allow", {}, looks.flat())).toEqual([]);
  expect(await exceptions("ask", {}, others.flat())).toEqual([]);
}, 30_000);

test("a rule holds for the files that find, xargs, git checkout and formatters reach", async () => {
  const reach = [
    ["find . -name '*.sql' -delete", "find -name '*.txt' -exec cat {} +", "find . ! -name '*.ts' -delete"],
    ["git ls-files | xargs cat", "git ls-files | xargs sed -i s/a/b/", "git checkout -- db/1.sql"],
    ["npx prettier --write db/1.sql", "gzip db/1.sql", "find . -name a -o -type f -exec cat {} +"],
    ["find src -exec cp {} db \\;", "find . -name db -exec rm -r {} +", "find src -fprint vault/k.txt -name a -delete"],
    ["awk -i inplace 1 db/1.sql", "gawk -iinplace 1 db/1.sql", "gawk --include=inplace 1 db/1.sql"],
  ];
  const miss = [
    ["find . -name '*.pyc' -not -path './.git/*' -delete", "find src -exec grep a {} +", "ls | xargs wc -l"],
    ["git checkout -b fix/db", "npx prettier --write src/a.ts", "awk 1 db/1.sql", "make & wait $!"],
  ];
  expect(await exceptions("ask", { allow: ["Bash"], deny }, reach.flat())).toEqual([]);
  expect(await exceptions("allow", { allow: ["Bash"], deny }, miss.flat())).toEqual([]);
}, 30_000);

test.each([
  ["jq's filter may expand to env", "jq e* a.json"],
  ["an exit status may complete a secret's name", "cat k$?.pem"],
  ["a link may be named as find's placeholder is", "cat '{}'"],
  ["git grep may take a folder's name for a branch", "git grep one src --"],
  ["git grep searches a node_modules that was committed", "git grep one -- src"],
  ["--include may be another option's value", "grep -r one . --exclude-dir --include=a"],
  ["--include may match a secret in node_modules", "grep -r one src --include='*.pem'"],
  ["--exclude-dir may name another folder", "grep -r one src --exclude-dir=node_modules.old"],
  ["a loop may repeat a cd before a redirection", "for i in 1 2; do cd src; done; echo > a"],
  ["export may run what a variable holds", "for x in 'a[$(touch b)]'; do export OPTIND=$x; done"],
])("a command asks, since %s", async (_, command) => {
  const root = project();
  symlinkSync(".env", join(root, "{}"));
  expect(await exceptions("ask", { allow: ["Edit", "Bash(export:*)"] }, [command], root)).toEqual([]);
});

test("$HOME in a restriction is the home directory", async () => {
  const rules = { allow: ["Bash"], deny: ["Edit($HOME/vault/**)"] };
  expect(await exceptions("deny", rules, [`echo > '${homedir()}/vault/a'`])).toEqual([]);
});

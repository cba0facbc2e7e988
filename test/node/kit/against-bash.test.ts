// The parser is not bash. So random scripts that the rules allow are run in bash itself, where no program exists.
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Judge } from "../../../src/node/permissions/judge.js";
import { parseRules } from "../../../src/node/permissions/rules.js";
import { tempFolder } from "../../support.js";

const PIECES = [
  ["ok", "ok ", " ", " ", "bad", " bad", "\n", ";", "&", "|", "&&", "#", "\\", "\\\n", "=", "!", "a", "-", ":", "\t"],
  ["'", '"', "`", "$", "$(", "(", ")", "{", "}", "${a:-", "${a#", "$'", '$"', "<(", "[", "]", ">", "<", "2>&1"],
  [
    "$(bad)",
    "`bad`",
    "'$(bad)'",
    "<(bad)",
    "<<E\n",
    "<<'E'\n",
    "<<-E\n",
    "\nE\n",
    "<<<",
    "eval ",
    "case a in a)",
    ";;esac",
  ],
].flat();

/** Quoting that bash reads in surprising ways, and that chance would not find. */
const KNOWN = [
  `"\${a:-'$(bad)'}"`,
  `"\${a:-'\`bad\`'}"`,
  `"\${a:-$'\\x24(bad)'}"`,
  `"\${a:-"'"$(bad)"'"}"`,
  `"\${a:-\${b:-'$(bad)'}}"`,
  `"\${PWD#'$(bad)'}"`,
  `"\${a:-'}"'$(bad)"}"`,
  "${a:-<(bad)}",
  "${PWD#<(bad)}",
  "<<E\n${a:-'$(bad)'}\nE",
  "<<E\n$'$(bad)'\nE",
  "<<$'E'\nE\nbad\n$E",
  "$(ok <<E\nE)\nbad\nE\n)",
  "$(ok <<'E'\nE bad)\nE\n)",
  "$(ok #)\nbad\n)",
  "`ok #`;bad",
  '"`ok \\"\'\\"; bad \\"\'\\"`"',
  "`ok \\\\'; bad \\\\'`",
  "{a,$(bad)}",
  "[$(bad)]",
  "#\\\nbad",
  ">&'log$(bad)'",
  "; a=('[$(bad)]=1')",
];

// The handler also hears of a program that is called in a substitution or in the background.
const RUN_EACH = `
command_not_found_handle() { [ "$1" = ok ] || printf '%q ran %q\\n' "$script" "$1" >&9; }
while IFS= read -r -d '' script; do (PATH=none; eval -- "$script"; wait) 9>&1 </dev/null >/dev/null 2>&1; done; true`;

test.skipIf(process.platform !== "linux")("an allowed script runs no other program, and writes no file", async () => {
  const directory = tempFolder();
  const judge = new Judge(parseRules({ allow: ["Bash(ok:*)", "Bash(eval:*)", "Edit(log*)"] }).rules);
  const tool = { name: "bash", inputFields: ["command"], metadata: { directory } };
  const pieces = fc.array(fc.constantFrom(...PIECES), { minLength: 1, maxLength: 8 });
  const allowed = new Set();
  const random = fc.sample(pieces, { seed: 1, numRuns: 3000 }).map((sample) => sample.join(""));
  for (const rest of [...KNOWN, ...random]) {
    const command = `ok ${rest}`;
    if ((await judge.objectionsTo(tool, { command })).length === 0) allowed.add(command);
  }
  const run = (scripts) =>
    execFileSync("/bin/bash", ["--norc", "-c", RUN_EACH], {
      cwd: directory,
      env: {},
      input: scripts.map((script) => `${script}\0`).join(""),
      encoding: "utf8",
    });
  expect(allowed.size).toBeGreaterThan(200);
  expect(run(["ok $(bad)"])).toMatch(/ran bad/);
  expect(run([...allowed])).toBe("");
  expect(readdirSync(directory)).toEqual([]);
});

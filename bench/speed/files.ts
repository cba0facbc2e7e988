// Times the file tools beside plain ripgrep, in a generated repository of 100,000 files.
import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { rgPath } from "@vscode/ripgrep";
import { fileTools } from "../../src/node/workspace/file-tools.js";
import type { ToolContext } from "../../src/tools/tool.js";
import { median } from "../shared/figures.js";
import { readFlags } from "../shared/flags.js";
import { writePage } from "../shared/page.js";
import { inTempFolder } from "../shared/process.js";
import { table } from "../shared/table.js";
import { describeSetup } from "../shared/versions.js";

const ROUNDS = 21;
const JOBS: [tool: string, input: object, ripgrep: string[]][] = [
  ["grep", { pattern: "value_77777\\b" }, ["-n", "value_77777\\b", "."]],
  ["grep", { pattern: "export" }, ["-n", "export", "."]],
  ["grep", { pattern: "value_77770\\b", glob: "*.md" }, ["-n", "-g", "*.md", "value_77770\\b", "."]],
  ["grep", { pattern: "value_77777\\b", glob: "*.ts" }, ["-n", "-g", "*.ts", "value_77777\\b", "."]],
  ["grep", { pattern: "value_77770\\b", type: "md" }, ["-n", "-t", "md", "value_77770\\b", "."]],
  ["glob", { pattern: "**/*.ts" }, ["--files", "-g", "*.ts"]],
  ["glob", { pattern: "**/file77777.ts" }, ["--files", "-g", "file77777.ts"]],
  ["grep", { pattern: "absent" }, ["-n", "absent", "."]],
  ["glob", { pattern: "**/absent.ts" }, ["--files", "-g", "absent.ts"]],
  ["read", { file_path: "p77/m7/file77777.ts" }, ["-n", "", "p77/m7/file77777.ts"]],
];

const flags = readFlags();
const rows = [["Call", "Ours, ms", "Ripgrep, ms", "Ratio"]];
await inTempFolder(async (root) => {
  mkdirSync(join(root, ".git"));
  writeFileSync(join(root, ".gitignore"), "dist/\n");
  for (let n = 0; n < 100_000; n++) {
    const folder = join(root, `p${Math.floor(n / 1000)}`, `m${Math.floor(n / 100) % 10}`);
    if (n % 100 === 0) mkdirSync(folder, { recursive: true });
    const text = `export const value_${n} = ${n};\n${"// An ordinary line of a source file.\n".repeat(40)}`;
    writeFileSync(join(folder, `file${n}.${n % 10 === 0 ? "md" : "ts"}`), text);
  }
  const tools = fileTools(root);
  const { signal } = new AbortController();
  const call = { signal, runSignal: signal, agent: "main", callId: "1", state: new Map() } as unknown as ToolContext;
  for (const [name, input, args] of JOBS) {
    const isAbsent = args.join().includes("absent");
    const runs = [
      async () => {
        const text = String(await tools.find((tool) => tool.name === name)!.run(input as never, call));
        if (text.startsWith("no matches") !== isAbsent) throw new Error(`${name} gave a wrong answer.`);
      },
      () =>
        promisify(execFile)(rgPath, args, { cwd: root, env: {}, maxBuffer: 2 ** 28 }).catch((error) => {
          if (!isAbsent || error.code !== 1) throw error;
        }),
    ];
    const times: number[][] = [[], []];
    for (let round = 0; round <= ROUNDS; round++)
      for (const [side, run] of runs.entries()) {
        const start = performance.now();
        await run();
        if (round > 0) times[side]!.push(performance.now() - start);
      }
    const [ours, plain] = times.map(median) as [number, number];
    const cells = [
      `\`${name}\` \`${JSON.stringify(input)}\``,
      ours.toFixed(0),
      plain.toFixed(0),
      (ours / plain).toFixed(2),
    ];
    rows.push(cells);
  }
});
const files = `${table(rows)}\n\n${describeSetup()}`;
console.log(files);
if (flags.write) await writePage("speed/README.md", { files });

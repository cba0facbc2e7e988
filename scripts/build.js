import { execSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync } from "node:fs";
import { isAbsolute } from "node:path";
import { build } from "rolldown";

const { exports, bin } = JSON.parse(readFileSync("package.json", "utf8"));
const commands = Object.values(bin);
const files = [...Object.values(exports).flatMap((entry) => entry.default ?? []), ...commands];
const entries = files.map((file) => file.match(/^\.\/dist\/(.+)\.js$/)[1]);

rmSync("dist", { recursive: true, force: true });
execSync("tsc -p tsconfig.build.json", { stdio: "inherit" });
// Node spends about a millisecond on each file it imports, so all that the root entry needs goes into one.
await build({
  input: Object.fromEntries(entries.map((name) => [name, `src/${name}.ts`])),
  external: (id, importer) => importer !== undefined && !id.startsWith(".") && !isAbsolute(id),
  platform: "neutral",
  transform: { target: "node20" },
  // Copies the trace page's style and script, which the source names with `new URL(..., import.meta.url)`.
  experimental: { resolveNewUrlToAsset: true },
  output: {
    dir: "dist",
    assetFileNames: "cli/[name][extname]",
    chunkFileNames: "[name].js",
    codeSplitting: {
      groups: [
        {
          name: "core",
          // What is loaded with import() keeps a file of its own.
          test: /src[\\/](util|messages|log|sessions|guards|model|tools|compactor|options|loop|run-agent)\b(?!.smaller-histories)/,
        },
      ],
    },
  },
});
for (const command of commands) chmodSync(command, 0o755);

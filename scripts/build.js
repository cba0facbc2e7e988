import { execSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { isAbsolute } from "node:path";
import { build } from "rolldown";

const { exports } = JSON.parse(readFileSync("package.json", "utf8"));
const entries = Object.values(exports).flatMap((entry) => entry.default?.match(/^\.\/dist\/(.+)\.js$/)[1] ?? []);

rmSync("dist", { recursive: true, force: true });
execSync("tsc -p tsconfig.build.json", { stdio: "inherit" });
// Node spends about a millisecond on each file it imports, so all that the root entry needs goes into one.
await build({
  input: Object.fromEntries(entries.map((name) => [name, `src/${name}.ts`])),
  external: (id, importer) => importer !== undefined && !id.startsWith(".") && !isAbsolute(id),
  platform: "neutral",
  transform: { target: "node20" },
  output: {
    dir: "dist",
    chunkFileNames: "[name].js",
    codeSplitting: { groups: [{ name: "core", test: /src[\\/](log|guards|model|tools|compactor|loop)[\\/]/ }] },
  },
});

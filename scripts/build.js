import { execSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { build } from "rolldown";

const { exports, bin } = JSON.parse(readFileSync("package.json", "utf8"));
const commands = Object.values(bin);
const files = [...Object.values(exports).flatMap((entry) => entry.default ?? []), ...commands];
const entries = files.map((file) => file.match(/^\.\/dist\/(.+)\.js$/)[1]);

/** The root entry needs these at import, and they are a dozen files. So they go into its own, with their licenses. */
const INLINED = { "image-dimensions": "license", "fast-json-stable-stringify": "LICENSE" };
const licenses = Object.entries(INLINED).map(([name, file]) => {
  const folder = import.meta.resolve(name).replace(new RegExp(`(?<=node_modules/${name}/).*`), "");
  return `/*! ${name}\n${readFileSync(new URL(file, folder), "utf8")}*/`;
});

let core;
/** The modules that the root entry reaches without an import(). */
function loadedAtImport(graph) {
  if (core) return core;
  core = new Set(graph.getModuleInfo(resolve("src/index.ts")).importedIds);
  for (const id of core) for (const imported of graph.getModuleInfo(id)?.importedIds ?? []) core.add(imported);
  return core;
}

rmSync("dist", { recursive: true, force: true });
execSync("tsc -p tsconfig.build.json", { stdio: "inherit" });
// Node spends about a millisecond on each file it imports, so all that the root entry needs goes into one.
await build({
  input: Object.fromEntries(entries.map((name) => [name, `src/${name}.ts`])),
  external: (id, importer) => importer !== undefined && !id.startsWith(".") && !isAbsolute(id) && !(id in INLINED),
  platform: "neutral",
  transform: { target: "node20" },
  // Copies the trace page's style and script, which the source names with `new URL(..., import.meta.url)`.
  experimental: { resolveNewUrlToAsset: true },
  output: {
    dir: "dist",
    // The declarations have the comments.
    comments: { legal: true, annotation: true, jsdoc: false },
    postBanner: ({ name }) => (name === "core" ? licenses.join("\n") : ""),
    assetFileNames: "cli/[name][extname]",
    chunkFileNames: "[name].js",
    codeSplitting: {
      groups: [{ debugName: "core", name: (id, graph) => (loadedAtImport(graph).has(id) ? "core" : null) }],
    },
  },
});
for (const command of commands) chmodSync(command, 0o755);

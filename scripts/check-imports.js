// Checks the imports of the root entry, dynamic ones included, with oxlint's no-restricted-imports. Values go one way, and
// types either way. Everything not listed is refused, so the root entry can never pull in a Node module or an optional peer.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** From the bottom up. A folder may import values only from those before it. */
const LAYERS = [
  "util",
  "messages",
  "guards",
  "log",
  "sessions",
  "model",
  "tools",
  "compactor",
  "options",
  "loop",
  "features",
];
/** Neighbours that stay apart, although their order would allow an import. */
const NEVER = { tools: ["model"] };

const OXLINT = join(import.meta.dirname, "../node_modules/oxlint/bin/oxlint");

/** The packages that every user of the library is sure to have. */
function requiredPackages() {
  const { dependencies, peerDependencies, peerDependenciesMeta } = JSON.parse(readFileSync("package.json", "utf8"));
  return Object.keys({ ...dependencies, ...peerDependencies }).filter(
    (name) => !peerDependenciesMeta?.[name]?.optional,
  );
}

const filesIn = (layers) => layers.map((name) => `../${name}/*.js`);

function allowOnly(files, paths, typesOnly = []) {
  const allowed = [...paths, ...filesIn(typesOnly), ...requiredPackages().flatMap((name) => [name, `${name}/**`])];
  const group = ["**", ...allowed.map((pattern) => `!${pattern}`)];
  const message = `${files} may import only ${paths.join(", ")} and the packages that are always installed.`;
  const regex = `^\\.\\./(${typesOnly.join("|")})/`;
  const above = { regex, allowTypeImports: true, message: `${files} may import only types from there.` };
  return {
    files: [`**/${files}`],
    rules: {
      "no-restricted-imports": ["error", { patterns: [above, { group, message }] }],
      // The rule above does not see types written as import("...").Name.
      "typescript/consistent-type-imports": ["error", { disallowTypeAnnotations: true }],
    },
  };
}

const overrides = [
  ...LAYERS.map((layer, index) => {
    const below = LAYERS.slice(0, index).filter((name) => !NEVER[layer]?.includes(name));
    // The kernel names no feature, not even by a type.
    const others = LAYERS.filter((name) => ![...below, layer, "features"].includes(name));
    return allowOnly(`src/${layer}/**`, ["./*.js", ...filesIn(below)], others);
  }),
  allowOnly("src/ui/**", ["./*.js", "../run-agent.js", ...filesIn(LAYERS)]),
  allowOnly("src/{index,run-agent}.ts", ["./run-agent.js", ...LAYERS.map((name) => `./${name}/*.js`)]),
];

const folder = mkdtempSync(join(tmpdir(), "fuseloop-imports-"));
try {
  const config = join(folder, "oxlintrc.json");
  writeFileSync(config, JSON.stringify({ plugins: ["typescript"], categories: { correctness: "off" }, overrides }));
  const args = [OXLINT, "--config", config, ...process.argv.slice(2), "src"];
  process.exitCode = spawnSync(process.execPath, args, { stdio: "inherit" }).status ?? 1;
} finally {
  rmSync(folder, { recursive: true });
}

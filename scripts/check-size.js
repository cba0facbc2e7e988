// Measures what the root entry adds to a bundle, and fails if what it loads at import outgrows its ceiling or needs another package.
import { execSync } from "node:child_process";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const MAX_GZIPPED_BYTES_AT_IMPORT = 75_000;
/** A user's bundler starts from the build, in which all that loads at import is one module. */
const ENTRY = "dist/index.js";

/** The chunks of a split bundle: all of them, and the entry's own with those that it imports statically. */
async function bundle(options) {
  const { outputFiles, metafile } = await build({
    entryPoints: [ENTRY],
    bundle: true,
    splitting: true,
    minify: true,
    format: "esm",
    outdir: "bundle",
    write: false,
    metafile: true,
    ...options,
  });
  const all = Object.entries(metafile.outputs).map(([path, { entryPoint, imports }]) => ({
    path,
    entryPoint,
    imports: imports.filter(({ kind }) => kind === "import-statement").map((imported) => imported.path),
    contents: outputFiles.find((file) => file.path.replaceAll("\\", "/").endsWith(path)).contents,
  }));
  const atImport = new Set(all.filter(({ entryPoint }) => entryPoint === ENTRY));
  for (const { imports } of atImport) for (const chunk of all) if (imports.includes(chunk.path)) atImport.add(chunk);
  return { all, atImport: [...atImport] };
}

const gzipped = (chunks) => chunks.reduce((sum, { contents }) => sum + gzipSync(contents).length, 0);
const kilobytes = (bytes) => `${(bytes / 1000).toFixed(1)} kB`;

execSync("npm run --silent build", { stdio: "inherit" });
const whole = await bundle({ external: ["@anthropic-ai/sdk", "zod"] });
const own = await bundle({ packages: "external" });
console.log(
  `Gzipped, the root entry loads ${kilobytes(gzipped(whole.atImport))} at import, of ${kilobytes(gzipped(whole.all))} in all.`,
);

const known = own.all.map(({ path }) => path);
const added = new Set(own.atImport.flatMap(({ imports }) => imports).filter((path) => !known.includes(path)));
const problems = [...added].map((path) => `It loads ${path} at import. Load it with import() where it is used.`);
if (gzipped(whole.atImport) > MAX_GZIPPED_BYTES_AT_IMPORT)
  problems.push(`That is over the ceiling of ${kilobytes(MAX_GZIPPED_BYTES_AT_IMPORT)} at import.`);
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;

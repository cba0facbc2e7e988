// Lays out plain JavaScript for the measured processes, so that no loader runs in them.
import { execSync } from "node:child_process";
import { cp, mkdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { HOMES, ROOT } from "../shared/paths.js";
import { BUNDLE } from "../shared/process.js";
import { FIELD } from "./field.js";

/** Fills `folder` with one directory for each home, which holds the child, its runners and its node_modules. */
export async function compile(folder: string): Promise<void> {
  for (const [home, path] of Object.entries(HOMES)) {
    const outdir = join(folder, home);
    const runners = Object.values(FIELD).flatMap((entrant) => (entrant.home === home ? `runners/${entrant.file}` : []));
    await mkdir(outdir);
    await symlink(join(path, "node_modules"), join(outdir, "node_modules"), "junction");
    await build({
      ...BUNDLE,
      entryPoints: ["child", ...new Set(runners)].map((name) => join(import.meta.dirname, `${name}.ts`)),
      entryNames: "[name]",
      outdir,
      outExtension: { ".js": ".mjs" },
      // Ours maps "fuseloop" to the sources, which would then be bundled.
      tsconfigRaw: {},
    });
  }
  // "fuseloop" resolves through the real `exports`, to a copy that a later build cannot change under the run.
  execSync("npm run --silent build", { cwd: ROOT, stdio: "inherit" });
  for (const name of ["package.json", "dist"]) {
    await cp(join(ROOT, name), join(folder, "root", name), { recursive: true });
  }
}

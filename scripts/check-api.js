// Compares the public types of every entry point with fuseloop.api.md. `--write` updates that report.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";

const ROOT = join(import.meta.dirname, "..");
const { values } = parseArgs({ options: { write: { type: "boolean" } } });

/** One module in which each entry point is a namespace, so that a type they share is reported once. */
function allEntryPoints() {
  const { exports } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  return Object.entries(exports).flatMap(([entry, { default: file }]) => {
    const name = entry.replace(".", "fuseloop").replace(/\W/g, "_");
    return file ? `import * as ${name} from "${file.replace("./dist", ".")}"; export { ${name} };` : [];
  });
}

function configFor(folder) {
  const compilerOptions = { module: "nodenext", target: "es2023", lib: ["es2024"], types: ["node"], strict: true };
  const quiet = { default: { logLevel: "none" } };
  return ExtractorConfig.prepare({
    packageJsonFullPath: join(ROOT, "package.json"),
    configObject: {
      projectFolder: ROOT,
      mainEntryPointFilePath: join(folder, "all.d.ts"),
      compiler: { overrideTsconfig: { compilerOptions, include: [folder] }, skipLibCheck: true },
      newlineKind: "lf",
      // A type with no export of its own is still part of the signatures that name it.
      apiReport: { enabled: true, reportFolder: ROOT, reportTempFolder: folder, includeForgottenExports: true },
      messages: { extractorMessageReporting: quiet, tsdocMessageReporting: quiet },
    },
  });
}

// Inside the checkout, so that the declarations find their packages.
mkdirSync(join(ROOT, ".tools"), { recursive: true });
const scratch = mkdtempSync(join(ROOT, ".tools/api-"));
try {
  const tsc = join(ROOT, "node_modules/.bin/tsc");
  execFileSync(tsc, ["-p", "tsconfig.build.json", "--outDir", scratch], { cwd: ROOT, stdio: "inherit" });
  writeFileSync(join(scratch, "all.d.ts"), allEntryPoints().join("\n"));
  const { succeeded } = Extractor.invoke(configFor(scratch), {
    localBuild: values.write,
    printApiReportDiff: true,
    messageCallback: (message) => (message.handled = message.logLevel === "info"),
  });
  if (!succeeded) {
    console.error("The public types changed. If no program can break, run: npm run check:api -- --write");
    process.exitCode = 1;
  }
} finally {
  rmSync(scratch, { recursive: true });
}

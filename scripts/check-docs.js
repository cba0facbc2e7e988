// Compiles every TypeScript sample in the manual against the source, and checks the manual's links and its length.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import GithubSlugger from "github-slugger";
import { fromMarkdown } from "mdast-util-from-markdown";

const ROOT = join(import.meta.dirname, "..");
const PAGES = [
  "README.md",
  "CHANGELOG.md",
  "CONTRIBUTING.md",
  "docs/*.md",
  "examples/README.md",
  "examples/*/README.md",
  "bench/README.md",
  "bench/*/README.md",
];
const MAX_WORDS = 20_000;

/** The log format is a specification beside the manual, so it does not count toward the length. */
const isManual = (page) => page === "README.md" || (page.startsWith("docs/") && page !== "docs/log-format.md");
const wordsIn = (page) => readFileSync(join(ROOT, page), "utf8").match(/\S+/g).length;

const nodesOf = (node) => [node, ...(node.children ?? []).flatMap(nodesOf)];
const read = (page) => nodesOf(fromMarkdown(readFileSync(join(ROOT, page), "utf8")));

function anchorsOf(page) {
  const slugger = new GithubSlugger();
  const textOf = (heading) => nodesOf(heading).reduce((text, node) => text + (node.value ?? ""), "");
  return read(page).flatMap((node) => (node.type === "heading" ? slugger.slug(textOf(node)) : []));
}

function leadsSomewhere(page, url) {
  if (URL.canParse(url)) return true;
  const [path, anchor] = url.split("#");
  const target = path ? join(dirname(page), path) : page;
  if (!existsSync(join(ROOT, target))) return false;
  return !anchor || anchorsOf(target.endsWith(".md") ? target : join(target, "README.md")).includes(anchor);
}

/** A sample keeps its line numbers. One that starts with `// name.ts` can be imported by the page's others. */
function writeSample(folder, { value, position }) {
  const { line } = position.start;
  const name = /^\/\/ ([\w.-]+\.ts)\n/.exec(value)?.[1] ?? `line-${line}.ts`;
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), `${"\n".repeat(line)}${value}\nexport {};\n`);
}

// Inside the checkout, so that the samples find their packages.
mkdirSync(join(ROOT, ".tools"), { recursive: true });
const scratch = mkdtempSync(join(ROOT, ".tools/docs-"));
try {
  const listed = execFileSync("git", ["ls-files", "-co", "--exclude-standard", ...PAGES], { cwd: ROOT });
  const pages = String(listed).trim().split("\n");
  const words = pages.filter(isManual).reduce((sum, page) => sum + wordsIn(page), 0);
  console.log(`The manual has ${words} words, and may have ${MAX_WORDS}.`);
  if (words > MAX_WORDS) process.exitCode = 1;

  let samples = 0;
  for (const page of pages) {
    for (const node of read(page)) {
      if (node.type === "code" && node.lang === "ts" && ++samples) writeSample(join(scratch, page), node);
      if (node.url === undefined || leadsSomewhere(page, node.url)) continue;
      console.error(`${page}:${node.position.start.line}: the link ${node.url} leads nowhere`);
      process.exitCode = 1;
    }
  }
  const include = [".", "../../src/**/*.d.ts"];
  writeFileSync(join(scratch, "tsconfig.json"), JSON.stringify({ extends: "../../tsconfig.json", include }));
  writeFileSync(join(scratch, "package.json"), JSON.stringify({ type: "module" }));
  const { status } = spawnSync(join(ROOT, "node_modules/.bin/tsc"), { cwd: scratch, stdio: "inherit" });
  if (status === 0) console.log(`${samples} samples compile.`);
  else process.exitCode = 1;
} finally {
  rmSync(scratch, { recursive: true });
}

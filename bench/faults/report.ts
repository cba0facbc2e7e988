import { readFile, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { format, resolveConfig } from "prettier";
import type { Verdict } from "./judges.js";

export interface Row {
  fault: string;
  verdicts: Verdict[];
}

const PAGE = fileURLToPath(new URL("../../docs/faults.md", import.meta.url));
const MARKED = /(<!-- faults:start -->\n)[^]*(<!-- faults:end -->)/;
const PACKAGES = [
  "../../package.json",
  "../../node_modules/@anthropic-ai/sdk/package.json",
  "../node_modules/ai/package.json",
  "../node_modules/@ai-sdk/anthropic/package.json",
  "../node_modules/@earendil-works/pi-agent-core/package.json",
  "../node_modules/@earendil-works/pi-ai/package.json",
];

export async function render(runners: string[], rows: Row[]): Promise<string> {
  const lines = [
    ["Fault (scripted)", ...runners],
    ["---", ...runners.map(() => "---")],
    ...rows.map(({ fault, verdicts }) => [fault, ...verdicts.map(cell)]),
  ];
  const table = lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n");
  const versions = await Promise.all(PACKAGES.map(versionOf));
  const text = `${table}\n\nVersions: ${versions.join(", ")}; Node ${process.versions.node}.\n`;
  return format(text, { ...(await resolveConfig(PAGE)), parser: "markdown", proseWrap: "always" });
}

export async function writePage(report: string): Promise<void> {
  const page = await readFile(PAGE, "utf8");
  if (!MARKED.test(page)) throw new Error(`${PAGE} has lost its marker comments.`);
  await writeFile(
    PAGE,
    page.replace(MARKED, (_, start: string, end: string) => `${start}\n${report}\n${end}`),
  );
}

function cell(verdict: Verdict): string {
  return verdict.grade === "fail" ? `**${verdict.why}**` : verdict.grade;
}

async function versionOf(path: string): Promise<string> {
  const { name, version }: Record<string, string> = JSON.parse(await readFile(new URL(path, import.meta.url), "utf8"));
  return `\`${name}\` ${version}`;
}

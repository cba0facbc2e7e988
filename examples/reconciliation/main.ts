import { parseArgs } from "node:util";
import { runAgent, type RunResult } from "fuseloop";
import { printProgress } from "fuseloop/node";
import { chooseClient, CLIENT_FLAGS, CLIENT_HELP } from "../shared/client.js";
import { fail, parseSeed } from "../shared/flags.js";
import { printable } from "../shared/printable.js";
import { reconciliationAgent, reconciliationPrompt, type Report } from "./agent.js";
import type { Break } from "./books.js";
import { generateCase } from "./cases.js";
import { describeBreak, scoreBreaks } from "./score.js";
import { scriptedModel } from "./scripted-model.js";

const USAGE = `Usage: npm start -- [options]

Finds the breaks between a generated ledger and bank statement. By default it runs offline, with a scripted model.

  --seed N       which case to generate (default 1); replay with the seed that you recorded with
${CLIENT_HELP}
  --help         show this text`;

async function main(): Promise<void> {
  const { values: flags } = parseArgs({
    options: { ...CLIENT_FLAGS, seed: { type: "string", default: "1" }, help: { type: "boolean", short: "h" } },
  });
  if (flags.help) return console.log(USAGE);

  const task = generateCase(parseSeed(flags.seed));
  const { client, label, finish } = await chooseClient(flags, scriptedModel);
  console.log(`Case ${task.seed}: period ${task.period}, ${task.golden.length} planted breaks\nModel: ${label}`);

  const result = await printProgress(
    runAgent({ ...reconciliationAgent(task), prompt: reconciliationPrompt(task), client }),
  );

  const lines = [...reportLines(result, task.golden), ...spendLines(result, Boolean(flags.live))];
  console.log(printable(`\n${lines.join("\n")}`));
  await finish?.();
  if (result.status !== "done") process.exitCode = 1;
}

function reportLines(result: RunResult<Report>, golden: Break[]): string[] {
  if (result.status !== "done") return ["No report."];
  const { summary, breaks } = result.output;
  const { precision, recall, missed, spurious } = scoreBreaks(breaks, golden);
  return [
    `Report: ${summary}`,
    ...breaks.map((item) => `  ${describeBreak(item)}`),
    "",
    `Score: precision ${precision.toFixed(2)}, recall ${recall.toFixed(2)}`,
    ...missed.map((item) => `  missed    ${describeBreak(item)}`),
    ...spurious.map((item) => `  spurious  ${describeBreak(item)}`),
  ];
}

function spendLines({ usage, cost }: RunResult<Report>, live: boolean): string[] {
  const cached = `${usage.cacheReadTokens} read from the cache, ${usage.cacheWriteTokens} written to it`;
  const dollars = cost ? `$${cost.billed.toFixed(4)}, or $${cost.raw.toFixed(4)} without caching` : "unknown";
  return [
    `Tokens: ${usage.outputTokens} out; in: ${usage.inputTokens} uncached, ${cached}`,
    `Cost: ${dollars}${live ? "" : " (offline: nothing was charged)"}`,
  ];
}

await main().catch((error: unknown) => fail(error, USAGE));

import { parseArgs } from "node:util";
import Anthropic from "@anthropic-ai/sdk";
import { modelFacts } from "../../src/model/facts.js";
import { FEATURE_CHECKS } from "./feature-checks.js";
import { PAUSE_CHECKS } from "./pause-checks.js";
import { smoke } from "./smoke.js";

const DEFAULTS = { model: "claude-haiku-5-5", usd: "0.03" };
const USAGE = `Usage: npm run test:live -- [--model ID] [--usd AMOUNT] [--features] [--pauses]

Checks fuseloop against the live API. It needs ANTHROPIC_API_KEY, and costs money.
  --model ID    default ${DEFAULTS.model}
  --usd AMOUNT  the most that all checks together may cost; default ${DEFAULTS.usd}
  --features    check strict mode, code execution, toolsets and task budgets instead
  --pauses      check keep-alives and the one-hour cache instead, which takes 18 minutes`;

async function main(): Promise<void> {
  const options = {
    model: { type: "string" },
    usd: { type: "string" },
    features: { type: "boolean" },
    pauses: { type: "boolean" },
    help: { type: "boolean" },
  } as const;
  const { model, usd, features, pauses, help } = { ...DEFAULTS, ...parseArgs({ options }).values };
  if (help) return console.log(USAGE);
  if (!(Number.isFinite(Number(usd)) && Number(usd) > 0)) throw new Error(`--usd must be above 0, not "${usd}".`);
  if (!modelFacts(model).prices) throw new Error(`No prices are known for "${model}", so no budget could hold.`);
  const apiKey = process.env.ANTHROPIC_API_KEY?.trim();
  if (!apiKey) throw new Error("ANTHROPIC_API_KEY is not set, so nothing was sent.");

  const client = new Anthropic({ apiKey });
  console.log(`Checking ${model} at ${new URL(client.baseURL).origin}`);
  process.exitCode = (await smoke({
    client,
    model,
    usd: Number(usd),
    checks: features || pauses ? { ...(features && FEATURE_CHECKS), ...(pauses && PAUSE_CHECKS) } : undefined,
    print: console.log,
  }))
    ? 0
    : 1;
}

await main().catch((error: Error) => {
  console.error(`${error.message}\n\n${USAGE}`);
  process.exitCode = 2;
});

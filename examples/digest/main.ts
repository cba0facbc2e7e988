import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { runAgent } from "fuseloop";
import { fileStore, printProgress } from "fuseloop/node";
import { chooseClient } from "../shared/client.js";
import { fail, UsageError } from "../shared/flags.js";
import { printable } from "../shared/printable.js";
import { DIGEST_IS_DUE, digestAgent, MODEL } from "./agent.js";
import { readConfig, type Config } from "./config.js";
import { daily } from "./daily.js";
import { KnowledgeBase } from "./notes.js";
import { scriptedModel } from "./scripted-model.js";
import { serve, startSite } from "./site.js";

const USAGE = `Usage: npm run digest -- [options]

Writes a Markdown note for each top post of some feeds. By default a scripted model reads a site on loopback.

  --daily        stay on: a digest each day, and a reply to each line that you type
  --live         use Claude and real feeds; needs ANTHROPIC_API_KEY and costs money
  --config FILE  the feeds for --live (default: the example's feeds.yaml)
  --out DIR      the knowledge base (default .fuseloop/digest/scripted or .fuseloop/digest/live)
  --help         show this text`;

const say = (text: string): void => console.log(printable(text));

async function main(): Promise<void> {
  const [text, toggle] = [{ type: "string" }, { type: "boolean" }] as const;
  const { values } = parseArgs({ options: { daily: toggle, live: toggle, config: text, out: text, help: toggle } });
  const { live = false, config, out = join(".fuseloop/digest", live ? "live" : "scripted"), help } = values;
  if (help) return say(USAGE);
  if (!out || config === "") throw new UsageError("--out and --config need a path.");
  if (config && !live) throw new UsageError("--config needs --live: an offline run reads only its own site.");
  if (live) return digest(readConfig(config ?? join(import.meta.dirname, "feeds.yaml")), out, values);

  const elsewhere = await serve((_, response) => response.end("This host is not configured."));
  const site = await startSite(elsewhere.url);
  await digest(site.config, out, values).finally(() => [site, elsewhere].forEach((server) => server.close()));
}

async function digest(config: Config, out: string, flags: { live?: boolean; daily?: boolean }): Promise<void> {
  const { client, label } = await chooseClient(flags, scriptedModel);
  const notes = new KnowledgeBase(resolve(out), flags.live ? MODEL : label);
  say(`Model: ${label}`);
  const agent = { ...digestAgent(config, notes), client };
  if (flags.daily) {
    const session = fileStore(join(notes.dir, ".sessions")).session("digest");
    return daily({ ...agent, session }, createInterface({ input: process.stdin }));
  }
  const result = await printProgress(runAgent({ ...agent, notification: DIGEST_IS_DUE }));

  say(`\nNew notes in ${notes.dir}: ${notes.added.length}`);
  for (const { category, title } of notes.added) say(`  ${category}: ${title.replace(/\s+/g, " ")}`);
  if (result.status !== "done") process.exitCode = 1;
}

await main().catch((error: unknown) => fail(error, USAGE));

import { randomBytes } from "node:crypto";
import { appendFile, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { chooseClient } from "../shared/client.js";
import { viewCommand } from "../shared/commands.js";
import { fail } from "../shared/flags.js";
import { researchAgent, type Report } from "./agent.js";
import type { Account } from "./auth.js";
import { readFlags, USAGE } from "./flags.js";
import { scriptedModel } from "./scripted-model.js";
import { startServer } from "./server.js";
import { openStore } from "./store.js";

async function main(): Promise<void> {
  const flags = readFlags();
  if (flags.help) return console.log(USAGE);

  // Stands in for mail or a chat channel.
  async function deliver(report: Report): Promise<void> {
    await mkdir(flags.dir, { recursive: true, mode: 0o700 });
    await appendFile(join(flags.dir, "published.jsonl"), `${JSON.stringify(report)}\n`);
  }
  const { client, label } = await chooseClient(flags, scriptedModel, { keepRequests: false });
  console.log(`Model: ${label}`);

  const { store, close } = openStore(flags, console.error);
  try {
    // A wrong URL should fail the start, and not the first request.
    await store.session("").info();
    const accounts = flags.accounts ?? [newAccount()];
    const server = await startServer({ ...flags, store, accounts, agent: researchAgent(client, deliver) });
    const signalled = new Promise((resolve) => process.on("SIGTERM", resolve).on("SIGINT", resolve));
    if (!flags.database) console.log(`For a trace page: ${viewCommand(join(flags.dir, "sessions"), "TENANT/ID")}`);
    console.log(`Sessions: ${flags.database ? "PostgreSQL" : flags.dir}\nListening on ${server.url}`);
    await signalled;
    await server.close();
  } finally {
    await close();
  }
}

function newAccount(): Account {
  const token = randomBytes(24).toString("hex");
  console.log(`Token, until this process ends: ${token}`);
  return { tenant: "local", user: "you", token };
}

await main().catch((error: unknown) => fail(error, USAGE));

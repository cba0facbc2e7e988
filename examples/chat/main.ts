import { join } from "node:path";
import { parseArgs } from "node:util";
import { fileStore } from "fuseloop/node";
import { chooseClient } from "../shared/client.js";
import { viewCommand } from "../shared/commands.js";
import { fail, UsageError } from "../shared/flags.js";
import { chatAgent } from "./agent.js";
import { Chat } from "./chat.js";
import { scriptedModel } from "./scripted-model.js";
import { Terminal } from "../shared/terminal.js";

const USAGE = `Usage: npm run chat -- [options]

A chat that you can quit and come back to. By default it runs offline, with a scripted model.

  --session ID   the conversation to start or go on with (default chat)
  --store DIR    where conversations and notes are kept (default .fuseloop)
  --live         use Claude; needs ANTHROPIC_API_KEY and costs money
  --help         show this text`;

async function main(): Promise<void> {
  const { values: flags } = parseArgs({
    options: {
      session: { type: "string", default: "chat" },
      store: { type: "string", default: ".fuseloop" },
      live: { type: "boolean" },
      help: { type: "boolean", short: "h" },
    },
  });
  if (flags.help) return console.log(USAGE);
  if (!flags.session || !flags.store) throw new UsageError("--session and --store cannot be empty.");

  const { client, label } = await chooseClient(flags, scriptedModel);
  const agent = chatAgent(client, join(flags.store, "notes.txt"));
  const session = fileStore(flags.store).session(flags.session);
  const terminal = new Terminal();
  try {
    terminal.say(`Model: ${label}\nSession: ${session.id}. /help lists the commands.`);
    const last = await new Chat(agent, session, terminal).start();
    const isStored = await last.info().catch(() => undefined);
    if (isStored) terminal.say(`For a trace page: ${viewCommand(flags.store, last.id)}`);
  } finally {
    terminal.close();
  }
}

await main().catch((error: unknown) => fail(error, USAGE));

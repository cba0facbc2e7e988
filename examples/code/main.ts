// Turns each line into a run. The session holds everything, so the program can be ended at any moment.
import { randomUUID } from "node:crypto";
import { AgentError, runAgent } from "fuseloop";
import { fileStore, terminalApprovals } from "fuseloop/node";
import { Terminal } from "../shared/terminal.js";
import { fail } from "../shared/flags.js";
import { codingAgent } from "./agent.js";
import { setUp, USAGE, type Setup } from "./setup.js";
import { HELP, show } from "./show.js";

async function main({ client, directory, store, sessionId, greeting }: Setup, terminal: Terminal): Promise<void> {
  const session = fileStore(store).session(sessionId);
  const { agent, history } = await codingAgent(directory, store, session);

  const run = (input: { prompt?: string; promptId?: string }): Promise<unknown> =>
    terminal.interruptible(async (signal) => {
      const running = runAgent({ ...agent, ...input, client, signal, onApproval: terminalApprovals() });
      for await (const event of running) show(terminal, event);
      return running;
    });

  async function undo(): Promise<void> {
    let prompts: string[] = [];
    for (const entry of await session.read()) {
      if (entry.type === "message_added" && entry.promptId) prompts.push(entry.promptId);
      if (entry.type === "session_rewound") prompts = prompts.slice(0, prompts.indexOf(entry.before));
    }
    const before = prompts.at(-1);
    if (!before) return terminal.say("There is nothing to undo.");
    const { changed } = await history.rewind({ before });
    await session.rewind({ before });
    terminal.say(`Took back the last message. Restored: ${changed.join(", ") || "no files"}.`);
  }

  terminal.say(`${greeting}\n${HELP}`);
  const { status = "done" } = (await session.info()) ?? {};
  if (status !== "done" && status !== "rewound") terminal.say("The last task did not finish. /resume goes on with it.");
  for (let line; (line = (await terminal.ask("code> "))?.trim()) !== undefined && line !== "/quit";) {
    try {
      if (line === "/undo") await undo();
      else if (line === "/resume") await run({});
      else if (line === "/help" || line === "/plan") terminal.say(HELP);
      else if (line) await run({ prompt: line, promptId: randomUUID() });
    } catch (error) {
      if (!(error instanceof AgentError)) throw error;
      terminal.say(`Error: ${error.message}`);
    }
  }
}

const terminal = new Terminal();
await setUp()
  .then((setup) => setup && main(setup, terminal))
  .catch((error: unknown) => fail(error, USAGE))
  .finally(() => terminal.close());

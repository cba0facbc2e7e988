import { AgentError, runAgent, type PendingCall, type Session } from "fuseloop";
import type { ChatAgent } from "./agent.js";
import { PROMPT, showEvent, showHistory } from "./show.js";
import type { Terminal } from "../shared/terminal.js";

const HELP = `/compact [instructions]  replace the older messages with a summary
/fork NAME [seq]         go on in a copy of this session, from now or from the [#seq] after a reply
/help                    show this text
/quit                    leave; the session is kept
Ctrl-C stops a reply, and at the prompt quits.`;

/** Each line becomes one `runAgent` call. The session holds the conversation, so there is nothing to save. */
export class Chat {
  readonly #agent: ChatAgent;
  readonly #terminal: Terminal;
  #session: Session;
  #pending?: PendingCall;

  constructor(agent: ChatAgent, session: Session, terminal: Terminal) {
    this.#agent = agent;
    this.#session = session;
    this.#terminal = terminal;
  }

  /** Resolves to the session that the user left, which may be a fork. */
  async start(): Promise<Session> {
    await this.#open(this.#session).catch((error: unknown) => this.#report(error));
    for (;;) {
      const line = (await this.#ask())?.trim();
      if (line === undefined || line === "/quit") return this.#session;
      if (line) await this.#handle(line).catch((error: unknown) => this.#report(error));
    }
  }

  async #open(session: Session): Promise<void> {
    this.#session = session;
    this.#pending = undefined;
    showHistory(this.#terminal, await session.read());
    const { status, pending } = (await session.info()) ?? {};
    this.#pending = pending?.[0];
    if (status === "unfinished") this.#terminal.say("  (going on with the unfinished turn)");
    // Without a prompt, a run picks up where the log ends. A reply that the user stopped stays stopped.
    if (status === "unfinished") await this.#run({});
  }

  #ask(): Promise<string | undefined> {
    if (!this.#pending) return this.#terminal.ask(PROMPT);
    if (this.#pending.needs === "answer") {
      this.#terminal.say(`The model asks: ${(this.#pending.input as { question: string }).question}`);
      return this.#terminal.ask("answer> ");
    }
    // A "y" typed before the question was on the screen is no approval.
    this.#terminal.dropTypeAhead();
    this.#terminal.say(`The model wants to call ${this.#pending.name} ${JSON.stringify(this.#pending.input)}`);
    return this.#terminal.ask("Allow? [y/n] ");
  }

  async #handle(line: string): Promise<void> {
    if (this.#pending?.needs === "answer" && !line.startsWith("/")) {
      return this.#run({ answers: { [this.#pending.callId]: line } });
    }
    if (this.#pending && /^(y|yes|n|no)$/i.test(line)) {
      return this.#run({ approvals: { [this.#pending.callId]: /^y/i.test(line) } });
    }
    // A new prompt also declines whatever is pending.
    if (!line.startsWith("/")) return this.#run({ prompt: line });

    const [command, ...words] = line.split(/\s+/);
    if (command === "/compact") return this.#compact(words.join(" "));
    if (command === "/fork") return this.#fork(words);
    this.#terminal.say(command === "/help" ? HELP : `There is no command ${command}. Try /help.`);
  }

  async #compact(instructions: string): Promise<void> {
    if (this.#pending)
      return this.#terminal.say(this.#pending.needs ? "Answer the question first." : "Answer y or n first.");
    if (!(await this.#session.info())) return this.#terminal.say("There is nothing to compact yet.");
    await this.#run({ compact: instructions ? { instructions } : true });
  }

  async #fork([name, seq, ...extra]: string[]): Promise<void> {
    if (!name || extra.length > 0 || !/^\d*$/.test(seq ?? "")) return this.#terminal.say("Usage: /fork NAME [seq]");
    const fork = await this.#session.fork(name, seq ? { at: Number(seq) } : {});
    this.#terminal.say(`Session: ${fork.id}, a fork of ${this.#session.id}.`);
    await this.#open(fork);
  }

  async #run(options: Pick<ChatAgent, "prompt" | "approvals" | "answers" | "compact">): Promise<void> {
    const result = await this.#terminal.interruptible(async (signal) => {
      const run = runAgent({ ...this.#agent, ...options, session: this.#session, signal });
      for await (const event of run) {
        // Only now is the question settled: a run that finds the session busy never starts.
        if (event.type === "run_started") this.#pending = undefined;
        showEvent(this.#terminal, event);
      }
      return run;
    });
    // One at a time: the run pauses again while any call is undecided.
    this.#pending = result.status === "paused" ? result.pending[0] : undefined;
  }

  #report(error: unknown): void {
    if (!(error instanceof AgentError)) throw error;
    this.#terminal.say(`Error: ${error.message}`);
  }
}

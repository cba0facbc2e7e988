// A command that was left running: what the model has read of it, and what it has still to be told.
import type { Command } from "./command.js";

export class BackgroundCommand {
  readonly #id: string;
  readonly #command: Command;
  readonly #watchers = new Set<(text: string) => void>();
  #readUpTo: number;
  #wasJustRead = true;
  #knowsOfOutput = false;
  #knowsOfEnd = false;
  #stoppedBecause: string | undefined;

  constructor(
    id: string,
    readonly starter: string,
    command: Command,
    timeoutMs?: number,
  ) {
    this.#id = id;
    this.#command = command;
    this.#readUpTo = command.output.length;
    command.onOutput = (text) => this.#watchers.forEach((watch) => watch(text));
    const timer = timeoutMs ? setTimeout(() => void this.stop("its timeout had passed"), timeoutMs) : undefined;
    void command.ended.then(() => clearTimeout(timer));
  }

  get isRunning(): boolean {
    return this.#command.isRunning;
  }

  /** Resolves when the command has ended, or when its unread output has the text `until`, in any letter case. */
  wait(until: string | undefined, signal: AbortSignal): Promise<void> {
    const { ended, output } = this.#command;
    if (!until) return ended;
    const wanted = until.toLowerCase();
    return new Promise((resolve) => {
      // The text may come in two pieces, and the first may have been read already.
      let recent = "";
      const watch = (text: string): void => {
        recent = recent.slice(-wanted.length) + text.toLowerCase();
        if (recent.includes(wanted)) resolve();
      };
      watch(output.raw(Math.max(0, this.#readUpTo - wanted.length + 1)));
      this.#watchers.add(watch);
      signal.addEventListener("abort", () => this.#watchers.delete(watch));
      void ended.then(resolve);
    });
  }

  /** The output stays unread until `markRead`, because a read-only call can be discarded. */
  peek(): { text: string; markRead(): void } {
    const { output, isRunning } = this.#command;
    const { length } = output;
    return {
      text: `${output.from(this.#readUpTo) || "(no new output)"}\n[${this.#describe()}]`,
      markRead: () => {
        this.#readUpTo = Math.max(this.#readUpTo, length);
        this.#wasJustRead = true;
        this.#knowsOfOutput = false;
        this.#knowsOfEnd ||= !isRunning;
      },
    };
  }

  async stop(because: string): Promise<void> {
    if (this.isRunning) this.#stoppedBecause ??= because;
    await this.#command.stop();
  }

  /**
   * What to tell the model before its next turn. It is worked out only then, so it never repeats a result. The output
   * itself goes only into results, where `afterTool` sees it. A chatty server so costs one line until it is read.
   */
  takeNews(): string | undefined {
    const wasJustRead = this.#wasJustRead;
    this.#wasJustRead = false;
    if (!this.isRunning) return this.takeNewsOfEnd();
    if (wasJustRead || this.#knowsOfOutput || !this.#hasUnread) return undefined;
    this.#knowsOfOutput = true;
    return `Background command ${this.#id} has printed something new. If you need it, call bash_output.`;
  }

  takeNewsOfEnd(): string | undefined {
    if (this.isRunning || this.#knowsOfEnd) return undefined;
    this.#knowsOfEnd = true;
    return `${this.#describe()}${this.#hasUnread ? " Read what it last printed with bash_output." : ""}`;
  }

  get #hasUnread(): boolean {
    return this.#command.output.length > this.#readUpTo;
  }

  #describe(): string {
    const name = `Background command ${this.#id}`;
    if (this.isRunning) return `${name} is running.`;
    if (this.#stoppedBecause) return `${name} was stopped, because ${this.#stoppedBecause}.`;
    return `${name} has ended with exit code ${this.#command.status}.`;
  }
}

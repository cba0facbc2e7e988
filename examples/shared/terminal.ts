import { stdin, stdout } from "node:process";
import { createInterface } from "node:readline";
import { printable } from "./printable.js";

/** Lines in, text out, and Ctrl-C. The same for a keyboard and a pipe. */
export class Terminal {
  readonly #isKeyboard = Boolean(stdin.isTTY && stdout.isTTY);
  readonly #readline = createInterface({ input: stdin, output: stdout, terminal: this.#isKeyboard });
  // readline's own question() loses the lines that a pipe delivers while nobody is asking.
  #lines: string[] = [];
  #wake?: () => void;
  #closed = false;
  #midLine = false;
  #work?: AbortController;

  constructor() {
    this.#readline.on("line", (line) => {
      this.#lines.push(line);
      this.#wake?.();
    });
    this.#readline.on("close", () => {
      this.#closed = true;
      this.#wake?.();
    });
    // At a keyboard Ctrl-C reaches readline as a key. With a pipe it is a signal.
    const interrupt = (): void => (this.#work ? this.#work.abort("You stopped the reply.") : this.close());
    this.#readline.on("SIGINT", interrupt);
    process.on("SIGINT", interrupt);
  }

  /** The next line, or undefined at the end of the input or after Ctrl-C. */
  async ask(prompt: string): Promise<string | undefined> {
    if (this.#lines.length > 0 || this.#closed) {
      const line = this.#lines.shift();
      if (line !== undefined) this.say(prompt + line);
      return line;
    }
    this.#readline.setPrompt(printable(prompt));
    this.#readline.prompt(true);
    await new Promise<void>((resolve) => (this.#wake = resolve));
    const line = this.#lines.shift();
    if (!this.#isKeyboard || line === undefined) this.write(`${line ?? ""}\n`);
    return line;
  }

  dropTypeAhead(): void {
    if (this.#isKeyboard) this.#lines = [];
  }

  /** While `work` runs, Ctrl-C aborts its signal instead of quitting. */
  async interruptible<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    this.#work = new AbortController();
    try {
      return await work(this.#work.signal);
    } finally {
      this.#work = undefined;
    }
  }

  /** All output goes through here, so none of it can send the terminal a command. */
  write(text: string): void {
    const safe = printable(text);
    if (safe) this.#midLine = !safe.endsWith("\n");
    stdout.write(safe);
  }

  say(line: string): void {
    this.write(`${this.#midLine ? "\n" : ""}${line}\n`);
  }

  close(): void {
    this.#lines = [];
    this.#readline.close();
  }
}

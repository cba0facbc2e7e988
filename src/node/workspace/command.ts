// One running shell command: its output, its exit status, and stopping it.
import { spawn, type ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { constants } from "node:os";
import { Output } from "./output.js";
import { BASH, BASH_FLAGS, type Reaper } from "./reaper.js";

// One real pipe keeps stdout and stderr in order, and lets a program open /dev/stderr, which Node's sockets do not.
// The status follows the output in that pipe, since a process that is left behind may hold it open for good.
// The traps keep the pipe working while the command handles SIGTERM.
const LAUNCH = `
trap : TERM
{ trap : TERM; (shift; exec "$@" 2>&1); printf '\\0%s%03d' "$1" $?; } | { trap '' TERM; command -p cat; }`;
const STATUS_DIGITS = 3;

export interface Launch {
  argv: string[];
  directory: string;
  env: Record<string, string | undefined>;
  reaper: Reaper;
}

export class Command {
  readonly output = new Output();
  /** Called with each piece of output. */
  onOutput: (text: string) => void = () => {};
  /** Resolves once `status` or `failure` is set. */
  readonly ended: Promise<void>;
  status: number | undefined;
  /** Why it could not start. */
  failure: Error | undefined;
  readonly #child: ChildProcess;
  readonly #stop: () => Promise<void>;

  constructor({ argv, directory, env, reaper }: Launch) {
    const mark = reaper.newMark();
    const token = randomUUID();
    const child = spawn(BASH, [...BASH_FLAGS, LAUNCH, "bash", token, ...argv], {
      cwd: directory,
      env: { ...env, FUSELOOP_COMMAND: mark },
      stdio: ["ignore", "pipe", "ignore"],
      detached: true,
    });
    reaper.watch(child);
    this.#child = child;
    this.#stop = () => reaper.stop(child, mark);
    this.ended = new Promise((resolve) => this.#read(`\0${token}`, resolve));
  }

  get isRunning(): boolean {
    return this.status === undefined && !this.failure;
  }

  async stop(): Promise<void> {
    await this.#stop();
    await this.ended;
  }

  #read(marker: string, onEnd: () => void): void {
    let held = "";
    const print = (piece: string, isLast?: boolean): void => {
      const text = this.output.add(piece, isLast);
      if (text) this.onOutput(text);
    };
    const end = (lastText: string, status: number): void => {
      if (!this.isRunning) return;
      print(lastText, true);
      this.status = status;
      onEnd();
    };
    this.#child.stdout?.setEncoding("utf8").on("data", (piece: string) => {
      if (!this.isRunning) return;
      const text = held + piece;
      const [before, after = ""] = text.split(marker);
      if (after.length >= STATUS_DIGITS) return end(before!, Number(after.slice(0, STATUS_DIGITS)));
      // The marker may be split over two pieces.
      const start = text.indexOf("\0", text.length - marker.length - STATUS_DIGITS);
      held = start < 0 ? "" : text.slice(start);
      print(start < 0 ? text : text.slice(0, start));
    });
    this.#child.on("close", (code, signal) => end(held, code ?? 128 + constants.signals[signal!]));
    this.#child.on("error", (error) => {
      this.failure = error;
      onEnd();
    });
  }
}

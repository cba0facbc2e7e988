// Starts a program so that it can later be ended together with every process that it started.
import type { ChildProcess, SpawnOptions } from "node:child_process";
import { setTimeout } from "node:timers/promises";
import spawn from "cross-spawn";
import pidtree from "pidtree";
import { onExit } from "signal-exit";
import { attempt } from "../../util/text.js";

const GRACE_MS = 2000;
const POLL_MS = 10;
const HAS_GROUPS = process.platform !== "win32";

export class ProcessTree {
  readonly child: ChildProcess;
  readonly #stopWatchingExit: () => void;

  constructor(command: string, args: readonly string[], options: SpawnOptions) {
    // A process group also holds the processes whose parent has died.
    this.child = spawn(command, args, { ...options, detached: HAS_GROUPS, windowsHide: true });
    // The terminal's Ctrl-C does not reach another group, so our own end is passed on.
    this.#stopWatchingExit = onExit(() => void this.#roots().forEach((pid) => send(pid, "SIGTERM")));
  }

  get hasExited(): boolean {
    return this.child.pid === undefined || this.child.exitCode !== null || this.child.signalCode !== null;
  }

  /** Closes the program's input, and then signals whatever is left, first to ask and then to force. */
  async end(): Promise<void> {
    // A descendant that has a group of its own, as browsers do, can be found only while its parent lives.
    // The search needs `ps`. Without it, the group is still ended.
    const descendants = this.hasExited ? [] : await pidtree(this.child.pid!).catch(() => []);
    this.child.stdin?.end();
    await waitUntil(() => this.hasExited);
    let left = [...this.#roots(), ...descendants];
    for (const signal of ["SIGTERM", "SIGKILL"] as const) {
      left = left.filter((pid) => send(pid, signal));
      await waitUntil(() => (left = left.filter((pid) => send(pid, 0))).length === 0 && this.hasExited);
    }
    this.#stopWatchingExit();
  }

  /** A negative id stands for the whole group. */
  #roots(): number[] {
    const { pid } = this.child;
    if (pid === undefined) return [];
    if (HAS_GROUPS) return [-pid];
    return this.hasExited ? [] : [pid];
  }
}

/** Gives false if there is no such process. */
const send = (pid: number, signal: NodeJS.Signals | 0): boolean => attempt(() => process.kill(pid, signal)) ?? false;

async function waitUntil(isDone: () => boolean): Promise<void> {
  for (let waited = 0; waited < GRACE_MS && !isDone(); waited += POLL_MS) await setTimeout(POLL_MS);
}

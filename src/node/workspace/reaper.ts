// Ends the processes that one run started, even if this process is killed first.
import { spawn, type ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import { attempt } from "../../util/text.js";

export const BASH = "/bin/bash";
export const BASH_FLAGS = ["--noprofile", "--norc", "-c"];

const PRUNE_EVERY_MS = 1000;

// Takes a mark and process groups. A daemon leaves its group but keeps its environment, so on Linux the mark finds it.
// SIGTERM comes half a second before SIGKILL, so that a program such as git can remove its lock.
const STOP = `
stop() {
  local mark=$1 signal target targets found; shift
  for signal in TERM 0 0 0 0 0 KILL KILL; do
    targets=$(grep -lsF "$mark" /proc/[0-9]*/environ | cut -d/ -f3) found=
    for target in $targets "\${@/#/-}"; do kill -s $signal -- $target && found=1; done
    [ "$found" ] || return
    [ $signal = KILL ] || sleep 0.1
  done
}`;

// Each line lists the groups that are alive. The input ends when the run does, or when the kernel closes it for us.
const WATCH = `${STOP}
while read -r line; do groups=$line; done
[ "$2" ] && for group in $groups; do kill -s KILL -- -$group; done
stop "$1" $groups`;

/** A session of its own keeps the script alive through a Ctrl-C or a hang-up that ends this process. */
function runScript(script: string, args: string[]): { child: ChildProcess; exited: Promise<void> } {
  const child = spawn(BASH, [...BASH_FLAGS, script, "fuseloop-reaper", ...args], {
    cwd: "/",
    env: { PATH: "/usr/bin:/bin" },
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  child.stdin?.on("error", () => {});
  return { child, exited: new Promise((resolve) => child.on("exit", () => resolve()).on("error", () => resolve())) };
}

export class Reaper {
  readonly #runMark = `FUSELOOP_COMMAND=${randomUUID()}/`;
  readonly #groups = new Set<number>();
  readonly #watcher: ReturnType<typeof runScript>;
  // The number of a group that has ended can be given to a stranger's process, so it is forgotten soon.
  readonly #timer = setInterval(() => this.#report(), PRUNE_EVERY_MS).unref();
  #commands = 0;

  /** With `force`, `stopAll` and our own death give the watched processes no time to clean up. */
  constructor({ force = false } = {}) {
    this.#watcher = runScript(WATCH, [this.#runMark, force ? "force" : ""]);
    this.#watcher.child.unref();
    (this.#watcher.child.stdin as Socket | null)?.unref();
  }

  /** A new value for `FUSELOOP_COMMAND`, which marks one command and all that it starts. */
  newMark(): string {
    return `${this.#runMark.split("=")[1]}${++this.#commands}/`;
  }

  watch(child: ChildProcess): void {
    if (child.pid === undefined) return;
    this.#groups.add(child.pid);
    this.#report();
    child.on("exit", () => this.#report());
  }

  /** Ends one command and all that it started. */
  async stop({ pid }: ChildProcess, mark: string): Promise<void> {
    const group = pid !== undefined && this.#groups.has(pid) ? [String(pid)] : [];
    await runScript(`${STOP}; stop "$@"`, [`FUSELOOP_COMMAND=${mark}`, ...group]).exited;
  }

  stopAll(): Promise<void> {
    clearInterval(this.#timer);
    this.#report();
    this.#watcher.child.ref();
    this.#watcher.child.stdin?.end();
    return this.#watcher.exited;
  }

  #report(): void {
    for (const group of this.#groups) if (!attempt(() => process.kill(-group, 0))) this.#groups.delete(group);
    const { stdin } = this.#watcher.child;
    if (stdin?.writable) stdin.write(`${[...this.#groups].join(" ")}\n`);
  }
}

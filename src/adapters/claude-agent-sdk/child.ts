import { spawn, type ChildProcess } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { SpawnedProcess, SpawnOptions } from "@anthropic-ai/claude-agent-sdk";

export const HOME_PREFIX = "fuseloop-sdk-";
const STDERR_CHARS = 2000;

const living = new Set<Child>();

function removeAll(): void {
  for (const child of living) {
    child.kill();
    rmSync(child.home, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** The SDK's process and its directory. We start it, because the SDK's own way to close lets it run on for 2 s. */
export class Child {
  readonly home = mkdtempSync(join(tmpdir(), HOME_PREFIX));
  /** The end of what it wrote there, to explain a crash. */
  stderr = "";
  #process: ChildProcess | undefined;
  #gone: Promise<unknown> | undefined;
  #killed = false;

  constructor() {
    if (living.size === 0) process.on("exit", removeAll);
    living.add(this);
  }

  spawn({ command, args, cwd, env }: SpawnOptions): SpawnedProcess {
    if (this.#killed) throw new Error("The run has ended.");
    const child = spawn(command, args, { cwd, env, windowsHide: true });
    child.stderr.on("data", (chunk) => (this.stderr = `${this.stderr}${chunk}`.slice(-STDERR_CHARS)));
    // A write that races the kill fails with EPIPE.
    child.stdin.on("error", () => {});
    this.#process = child;
    this.#gone = new Promise((resolve) => child.once("exit", resolve).once("error", resolve));
    return child;
  }

  kill(): void {
    this.#killed = true;
    this.#process?.kill("SIGKILL");
  }

  async remove(): Promise<void> {
    this.kill();
    await this.#gone;
    if (living.delete(this) && living.size === 0) process.off("exit", removeAll);
    await rm(this.home, { recursive: true, force: true, maxRetries: 3 });
  }
}

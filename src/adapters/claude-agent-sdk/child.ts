// Starts and kills the Agent SDK's process, and removes its temporary directory.
import { spawn, type ChildProcess } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { SpawnedProcess, SpawnOptions } from "@anthropic-ai/claude-agent-sdk";
import { Reaper } from "../../node/workspace/reaper.js";

export const HOME_PREFIX = "fuseloop-sdk-";
const STDERR_CHARS = 2000;

const liveChildren = new Set<Child>();

function removeAll(): void {
  for (const child of liveChildren) {
    child.kill();
    rmSync(child.home, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** The SDK's process and its directory. We start it, because the SDK's own way to close lets it run on for 2 s. */
export class Child {
  readonly home = mkdtempSync(join(tmpdir(), HOME_PREFIX));
  /** The last characters of the process's stderr, to explain a crash. */
  stderr = "";
  #process: ChildProcess | undefined;
  #exited: Promise<unknown> | undefined;
  #reaper: Reaper | undefined;
  #killed = false;

  constructor() {
    if (liveChildren.size === 0) process.on("exit", removeAll);
    liveChildren.add(this);
  }

  spawn({ command, args, cwd, env }: SpawnOptions): SpawnedProcess {
    if (this.#killed) throw new Error("The run has ended.");
    // The reaper ends a process group. On Windows, a child that is not detached dies with its parent.
    const detached = process.platform !== "win32";
    const child = spawn(command, args, { cwd, env, detached, windowsHide: true });
    // Left alone, it would go on asking the model, and could do so during any time that it got to clean up.
    if (detached) (this.#reaper ??= new Reaper({ force: true })).watch(child);
    child.stderr.on("data", (chunk) => (this.stderr = `${this.stderr}${chunk}`.slice(-STDERR_CHARS)));
    // A write that races the kill fails with EPIPE.
    child.stdin.on("error", () => {});
    this.#process = child;
    this.#exited = new Promise((resolve) => child.once("exit", resolve).once("error", resolve));
    return child;
  }

  kill(): void {
    this.#killed = true;
    this.#process?.kill("SIGKILL");
  }

  async remove(): Promise<void> {
    this.kill();
    await this.#exited;
    await this.#reaper?.stopAll();
    if (liveChildren.delete(this) && liveChildren.size === 0) process.off("exit", removeAll);
    await rm(this.home, { recursive: true, force: true, maxRetries: 3 });
  }
}

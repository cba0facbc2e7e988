// The workspace's shell: the tools `bash`, `bash_output` and `bash_stop`, and the hooks that go with them.
import type { Hooks } from "../../tools/hooks.js";
import { ToolError, type RunContext, type Tool, type ToolContext } from "../../tools/tool.js";
import { abortable, onAbort, sleep } from "../../util/signals.js";
import { BackgroundCommand } from "./background.js";
import { Command } from "./command.js";
import { BASH, BASH_FLAGS, Reaper } from "./reaper.js";

const DEFAULT_TIMEOUT_MS = 120_000;
const MAX_TIMEOUT_MS = 600_000;
/** The loop's own limit on a call is this much longer, so that the shell's comes first. */
const TIME_TO_STOP_MS = 30_000;
/** A background command that fails this soon does so in its own result. */
const STARTUP_MS = 500;
/** A stopped run gives `afterRun` a second. */
const WAIT_AFTER_STOP_MS = 800;
/** Linux takes no longer argument. */
const MAX_COMMAND_BYTES = 128 * 1024 - 1;
/** In `state`: the run that started each background command, by its id. */
const STARTED_KEY = "workspace.background";

export interface ShellSettings {
  directory: string;
  env(): Record<string, string | undefined>;
  wrap(argv: string[]): Promise<string[]>;
}

/** What one run has started. */
interface RunProcesses {
  reaper: Reaper;
  background: Map<string, BackgroundCommand>;
  /** The agents that have ended their turn, and so may have no next one to be given news in. */
  finished: Set<string>;
  /** By call id: marks the output that the call returned as read. */
  reads: Map<string, () => void>;
  allStopped?: Promise<void>;
}

interface BashInput {
  command: string;
  timeout?: number;
  timeout_ms?: number;
  run_in_background?: boolean;
}

interface OutputInput {
  id: string;
  wait_ms?: number;
  timeout?: number;
  block?: boolean;
  until?: string;
}

export class Shell {
  readonly #settings: ShellSettings;
  readonly #runs = new WeakMap<AbortSignal, RunProcesses>();

  constructor(settings: ShellSettings) {
    this.#settings = settings;
  }

  get tools(): Tool[] {
    const id = { type: "string", description: "The id that bash gave." };
    const milliseconds = { type: "integer", minimum: 0, maximum: MAX_TIMEOUT_MS };
    const description = { type: "string", description: "What this is for, in a few words, for the user." };
    const timeoutMs = MAX_TIMEOUT_MS + TIME_TO_STOP_MS;
    const bash: Tool<BashInput> = {
      name: "bash",
      description:
        "Call to run a bash command. Each call gets a new shell in the workspace's directory, with no terminal and no input, so `cd` and variables do not carry over. To read, search or change files, prefer the tools for that.",
      input: {
        type: "object",
        properties: {
          command: { type: "string", minLength: 1 },
          description,
          timeout: {
            ...milliseconds,
            minimum: 1,
            description: `When to stop it, in ms. Default ${DEFAULT_TIMEOUT_MS}, or never in the background.`,
          },
          timeout_ms: { ...milliseconds, minimum: 1, description: "The same as timeout." },
          run_in_background: {
            type: "boolean",
            description:
              "Leaves it running, as for a server. Wait for it with bash_output: it is stopped when you end your turn.",
          },
        },
        required: ["command"],
      },
      timeoutMs,
      metadata: { directory: this.#settings.directory },
      run: (input, call) => this.#run(input, call),
    };
    const output: Tool<OutputInput> = {
      name: "bash_output",
      description:
        "Call to wait for a background command, and to read what it has printed since you last looked. A wait lasts until the command ends, so for a server give `until`.",
      input: {
        type: "object",
        properties: {
          id,
          wait_ms: {
            ...milliseconds,
            description: `The longest wait. Default 0, or ${DEFAULT_TIMEOUT_MS} with until or block.`,
          },
          until: {
            type: "string",
            minLength: 1,
            description: "Ends the wait once the new output has this text, in any letter case. It is not a pattern.",
          },
          block: { type: "boolean", description: "Whether to wait." },
          timeout: { ...milliseconds, description: "The same as wait_ms." },
          description,
        },
        required: ["id"],
      },
      readOnly: true,
      repeatable: (input) => waitOf(input) > 0,
      timeoutMs,
      run: async (input, call) => {
        const command = this.#find(input.id, call);
        await within(waitOf(input), call.signal, (signal) => command.wait(input.until, signal));
        return this.#read(command, call);
      },
    };
    const stop: Tool<{ id: string }> = {
      name: "bash_stop",
      description: "Call to stop a background command, and all that it started.",
      input: { type: "object", properties: { id, description }, required: ["id"] },
      idempotent: true,
      metadata: { needsPermission: false },
      run: async ({ id: commandId }, call) => {
        const command = this.#find(commandId, call);
        await command.stop("you asked for that");
        return this.#read(command, call);
      },
    };
    return [bash, output, stop];
  }

  get hooks(): Hooks {
    return {
      beforeTurn: (turn) => {
        this.#runs.get(turn.runSignal)?.finished.delete(turn.agent);
        const news = [this.#noticeOfLostCommands(turn), ...this.#startedBy(turn).map((one) => one.takeNews())];
        return { notice: news.filter(Boolean).join("\n") };
      },
      // A command that ended while the model wrote its answer earns it another turn.
      beforeStop: (stop) => {
        this.#runs.get(stop.runSignal)?.finished.add(stop.agent);
        for (const command of this.#startedBy(stop)) stop.notify(command.takeNewsOfEnd() ?? "");
      },
      afterTool: ({ runSignal, callId, outcome }) => {
        const reads = this.#runs.get(runSignal)?.reads;
        if (outcome === "ok") reads?.get(callId)?.();
        reads?.delete(callId);
      },
      afterRun: async ({ runSignal, result, signal }) => {
        const allStopped = this.#runs.get(runSignal)?.allStopped;
        if (!allStopped) return;
        const isUnhurried = result.status === "done" || result.status === "paused";
        await within(isUnhurried ? TIME_TO_STOP_MS : WAIT_AFTER_STOP_MS, signal, () => allStopped);
      },
    };
  }

  async #run(input: BashInput, call: ToolContext): Promise<string> {
    const { command: text, run_in_background } = input;
    const givenMs = timeoutOr("timeout_ms", input);
    const command = await this.#start(text, call);
    const printedSoFar = (): string => `It had printed:\n${command.output.from(0) || "(nothing)"}`;
    command.onOutput = call.progress;

    call.ifCutOff?.(printedSoFar);
    const stopWatching = onAbort(call.signal, () => void command.stop());
    const timeoutMs = givenMs ?? DEFAULT_TIMEOUT_MS;
    const waitMs = run_in_background ? Math.min(STARTUP_MS, timeoutMs) : timeoutMs;
    await within(waitMs, call.signal, () => command.ended).finally(stopWatching);
    const hasTimedOut = command.isRunning && waitMs === timeoutMs;
    if (hasTimedOut) await command.stop();
    call.signal.throwIfAborted();

    if (hasTimedOut) {
      const message = `The command was stopped after ${timeoutMs} ms, and may have done part of its work. Give it a longer timeout, or run it in the background.`;
      throw new ToolError(`${message} ${printedSoFar()}`, { outcome: "unknown" });
    }
    if (command.isRunning) {
      this.#leaveRunning(command, call, givenMs && givenMs - waitMs);
      return `Running in the background with the id ${call.callId}. ${printedSoFar()}`;
    }
    if (command.failure)
      throw new ToolError("The shell could not start. It needs /bin/bash, and the workspace's directory.", {
        cause: command.failure,
      });
    const printed = command.output.from(0) || "(no output)";
    if (command.status !== 0) throw new ToolError(`${printed}\n[exit code ${command.status}]`);
    return printed;
  }

  async #start(text: string, call: ToolContext): Promise<Command> {
    if (text.includes("\0")) throw new ToolError("A command cannot contain a NUL character.");
    if (Buffer.byteLength(text) > MAX_COMMAND_BYTES)
      throw new ToolError(`A command can have ${MAX_COMMAND_BYTES} bytes. Write long text to a file first.`);
    const { directory, env, wrap } = this.#settings;
    const argv = await wrap([BASH, ...BASH_FLAGS, "--", text]);
    call.signal.throwIfAborted();
    call.runSignal.throwIfAborted();
    return new Command({ argv, directory, env: env(), reaper: this.#processesOf(call).reaper });
  }

  #processesOf({ runSignal }: RunContext): RunProcesses {
    const known = this.#runs.get(runSignal);
    if (known) return known;
    const processes: RunProcesses = {
      reaper: new Reaper(),
      background: new Map(),
      finished: new Set(),
      reads: new Map(),
    };
    this.#runs.set(runSignal, processes);
    onAbort(runSignal, () => (processes.allStopped = processes.reaper.stopAll()));
    return processes;
  }

  #leaveRunning(command: Command, call: ToolContext, timeoutMs: number | undefined): void {
    const { agent, callId, runId, runSignal, state } = call;
    const { background, finished } = this.#processesOf(call);
    const left = new BackgroundCommand(callId, agent, command, timeoutMs);
    background.set(callId, left);
    // What a finished subagent is told goes to the agent above it.
    void command.ended.then(() => finished.has(agent) && !runSignal.aborted && call.notify(left.takeNewsOfEnd() ?? ""));
    state.set(STARTED_KEY, { ...state.get<object>(STARTED_KEY), [callId]: runId });
  }

  #startedBy({ runSignal, agent }: RunContext): BackgroundCommand[] {
    return [...(this.#runs.get(runSignal)?.background.values() ?? [])].filter(({ starter }) => starter === agent);
  }

  #find(id: string, { runSignal }: RunContext): BackgroundCommand {
    const background = this.#runs.get(runSignal)?.background;
    const command = background?.get(id);
    if (command) return command;
    const ids = [...(background?.keys() ?? [])].join(", ") || "none";
    throw new ToolError(`No background command has that id. Those of earlier runs were stopped. This run's: ${ids}.`);
  }

  #read(command: BackgroundCommand, call: ToolContext): string {
    const { text, markRead } = command.peek();
    this.#processesOf(call).reads.set(call.callId, markRead);
    return text;
  }

  /** A pause for an approval ends the run too, and the model would go on to count on its server. */
  #noticeOfLostCommands({ state, runId, runSignal }: RunContext): string | undefined {
    const started = Object.entries(state.get<Record<string, string>>(STARTED_KEY) ?? {});
    const background = this.#runs.get(runSignal)?.background;
    const open = started.filter(([id, run]) => run === runId && background?.get(id)?.isRunning !== false);
    if (open.length < started.length) state.set(STARTED_KEY, Object.fromEntries(open));
    const lost = started.flatMap(([id, run]) => (run === runId ? [] : id));
    if (lost.length === 0) return undefined;
    return `These background commands are no longer running: ${lost.join(", ")}. Start again any that you need.`;
  }
}

/** Claude knows the argument as `timeout`. */
function timeoutOr<Name extends string>(
  name: Name,
  input: Partial<Record<Name | "timeout", number>>,
): number | undefined {
  const { timeout, [name]: other = timeout } = input;
  if (timeout !== undefined && other !== timeout) throw new ToolError(`Give timeout or ${name}, not both.`);
  return other;
}

const waitOf = (input: OutputInput): number =>
  input.block === false ? 0 : (timeoutOr("wait_ms", input) ?? (input.block || input.until ? DEFAULT_TIMEOUT_MS : 0));

/** Waits for the work, but no longer than `ms`. It rejects if `signal` fires. */
async function within(ms: number, signal: AbortSignal, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const over = new AbortController();
  try {
    await abortable(signal, () => Promise.race([work(over.signal), sleep(ms, over.signal)]));
  } finally {
    over.abort();
  }
}

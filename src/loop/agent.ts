// One agent at work: the parts that its turns use, and its way to write to the log.
import { Compaction } from "../compactor/compaction.js";
import type { CompactionHost } from "../compactor/host.js";
import { Budget } from "../guards/budget.js";
import { Nudges } from "../guards/fuses.js";
import { RepeatDetector } from "../guards/repeats.js";
import { GracePeriod, Stop, type Clock } from "../guards/stop.js";
import type { Conversation } from "../log/conversation.js";
import { endsRun, MAIN_AGENT, type Entry, type EntryBody, type Sender, type Stamp } from "../log/entries.js";
import { eventOf, type Delta, type EventStream } from "../log/events.js";
import type { Log } from "../log/log.js";
import type { StateWrites } from "../log/state.js";
import type { CallIds } from "../messages/normalize.js";
import { Thread } from "../model/thread.js";
import type { Config } from "../options/config.js";
import { Spans } from "../telemetry/spans.js";
import type { Approver } from "../tools/approvals.js";
import { Dispatcher } from "../tools/dispatch.js";
import type { ToolHost } from "../tools/host.js";
import { Tasks } from "../tools/tasks.js";
import type { RunContext } from "../tools/tool.js";
import { ownController } from "../util/signals.js";
import type { Ending, Totals, Warn } from "../util/work.js";
import { Fallbacks } from "./fallbacks.js";
import { AgentHooks } from "./hooks.js";
import type { Inbox } from "./inbox.js";
import { Warnings } from "./warnings.js";

/** What all agents of one `runAgent` call share. */
export interface RunState {
  id: string;
  log: Log;
  state: StateWrites;
  events: EventStream;
  clock: Clock;
  approver: Approver;
  callIds: CallIds;
  /** Aborted when the whole run is stopped, even if that is only as it ends. */
  stopped: AbortController;
  /** The agents at work, by path. */
  agents: Map<string, Agent>;
  /** What each agent used in earlier attempts at the same request, by path. */
  earlierTotals: ReadonlyMap<string, Totals>;
  /** The config of the agent that a tool starts, if it starts one. */
  childConfig(parent: Config, toolName: string, log: Log): Promise<Config | undefined>;
}

/** How long a hook may hold up an agent that has been stopped. */
const GRACE_MS = 100;

const RUN_ENDED = new Stop({ status: "aborted", reason: "The run has ended." });

export class Agent implements ToolHost, CompactionHost {
  readonly #controller = ownController();
  readonly signal: AbortSignal = this.#controller.signal;
  readonly grace = new GracePeriod(this.signal, GRACE_MS);
  readonly warnings = new Warnings(this);
  readonly tasks = new Tasks(this);
  readonly fallbacks = new Fallbacks(this);
  readonly startedAt = performance.now();
  readonly conversation: Conversation;
  readonly hooks: AgentHooks;
  readonly dispatcher: Dispatcher;
  readonly compaction: Compaction;
  readonly budget: Budget;
  readonly repeats: RepeatDetector;
  readonly nudges: Nudges;
  readonly spans: Spans;
  readonly thread: Thread | undefined;

  constructor(
    readonly path: string,
    readonly config: Config,
    readonly run: RunState,
    readonly inbox: Inbox,
    readonly parent?: Agent,
  ) {
    this.conversation = run.log.conversation(path);
    this.hooks = new AgentHooks(config.hooks, this);
    this.dispatcher = new Dispatcher(this);
    this.compaction = new Compaction(this, config.options.compact);
    this.budget = new Budget(
      config.limits,
      run.log.tally,
      run.clock,
      config.ownModel.facts.prices !== undefined,
      parent?.budget,
    );
    this.repeats = new RepeatDetector(config.limits.repeats);
    this.nudges = new Nudges(config.limits.stopChecks);
    this.spans = new Spans(config);
    this.thread = config.options.threads ? new Thread(this.warn) : undefined;
  }

  /** Interrupts whatever the agent is waiting for. The first reason wins. */
  stop(ending: Ending): void {
    const stop = new Stop(ending);
    this.#controller.abort(stop);
    if (!this.parent) this.run.stopped.abort(stop);
  }

  /** Tells tools and hooks that are still at work that the run is over. Unlike a stop, it leaves the store all its time. */
  releaseSignal(): void {
    this.#controller.abort(RUN_ENDED);
  }

  runContext(signal: AbortSignal, sender: Sender = "hook"): RunContext {
    const { id, state, agents } = this.run;
    return {
      context: this.config.options.context,
      signal,
      agent: this.path,
      runId: id,
      runSignal: (agents.get(MAIN_AGENT) ?? this).signal,
      tools: this.config.toolInfo,
      state: { get: (key) => state.get(key), set: (key, value) => state.set(key, value) },
      warn: this.warn,
      notify: (text) => this.#notify(sender, text),
    };
  }

  /** Work that a subagent started may outlive it. What that has to say then goes to the agent above. */
  #notify(sender: Sender, text: string): boolean {
    return this.inbox.notify(sender, text) || (this.parent !== undefined && this.parent.#notify(sender, text));
  }

  readonly warn: Warn = (code, message) => {
    if (this.parent && this.run.agents.get(this.path) !== this) this.parent.warn(code, message);
    else this.warnings.raise(code, message);
  };

  /** Appends an entry to the log, and sends its event once it is stored. `error` goes to the event alone. */
  async record(body: EntryBody & Pick<Stamp, "promptDenied">, error?: unknown): Promise<void> {
    this.spans.noteEntry(body);
    this.budget.count(body);
    const warnings = this.warnings.take();
    // What `beforePrompt` wrote goes with the prompt, so that a rewind takes back both.
    const isBeforePrompt = body.type === "run_started" || body.type === "history_imported";
    const state =
      !isBeforePrompt &&
      this.run.state.take(body.type === "tool_finished" || body.type === "task_finished" ? body.callId : undefined);
    if (body.type === "run_ended" && !this.parent) this.run.state.close();
    const stamped = warnings || state ? { ...body, ...(warnings && { warnings }), ...(state && { state }) } : body;
    const entry = await this.run.log.append(this.path, stamped);
    await emitEntry(this.run, entry, error);
  }

  /** Sends an event that is not logged. There is one for each piece of text, so `delta` is stamped and not copied. */
  emit(delta: Delta): void {
    const event = delta as Delta & Pick<Stamp, "at" | "agent">;
    event.at = Date.now();
    event.agent = this.path;
    this.run.events.push(event);
  }
}

/** Sends the event of an entry that is stored. */
export async function emitEntry({ log, events }: RunState, entry: Entry, error?: unknown): Promise<void> {
  // The session is freed first, because whoever hears of the ending may start the next run at once.
  if (endsRun(entry)) await log.close();
  // Without a session the log keeps every entry, so one that waits for a reader takes no more memory.
  events.push(eventOf(entry, error), log.isStored ? undefined : 0);
}

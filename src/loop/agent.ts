// One agent at work: the parts that its turns use, its way to write to the log, and the seam on which features attach.
import type { Kept, Room } from "../compactor/carry.js";
import { Compaction } from "../compactor/compaction.js";
import { Budget } from "../guards/budget.js";
import { limitReached, Nudges, type Limits } from "../guards/fuses.js";
import { controllerBelow, GracePeriod, Stop, type Clock } from "../guards/stop.js";
import type { Call } from "../log/calls.js";
import type { Conversation } from "../log/conversation.js";
import {
  endsCall,
  endsRun,
  MAIN_AGENT,
  opensRound,
  type ContextRewritten,
  type Entry,
  type EntryBody,
  type Sender,
  type Stamp,
} from "../log/entries.js";
import { eventOf, type Delta, type EventStream } from "../log/events.js";
import { conversationOf } from "../log/fold.js";
import type { Log } from "../log/log.js";
import type { StateWrites } from "../log/state.js";
import type { Message } from "../messages/messages.js";
import type { CallIds } from "../messages/normalize.js";
import type { Attempt, Remedy } from "../model/call.js";
import type { ApiUsage } from "../model/cost.js";
import type { Reply } from "../model/reply.js";
import type { ModelChoice, Request, RequestFields } from "../model/request.js";
import type { Config } from "../options/config.js";
import type { Approver } from "../tools/approvals.js";
import type { CheckedCall } from "../tools/check.js";
import { Dispatcher } from "../tools/dispatch.js";
import { HookRunner } from "../tools/hooks.js";
import type { PreparedTools } from "../tools/prepare.js";
import type { RunContext } from "../tools/tool.js";
import { misuse } from "../util/errors.js";
import { shorten } from "../util/text.js";
import type { Ending, Totals, Warn, Warning } from "../util/work.js";
import type { Inbox } from "./inbox.js";
import type { Outages } from "./remedies.js";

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
  earlierTotals?: ReadonlyMap<string, Totals>;
}

/** Work that a feature may wrap: a call, or all of an agent. `name` is that of a subagent's tool. */
export type Wrapped = { call: Call; checked: CheckedCall } | { name?: string };

/** What only some runs need. The kernel names no feature: one is loaded when it is used, and made anew for each agent. */
export interface Feature {
  /** Changes the tools, once, before the run. */
  tools?(tools: PreparedTools, limits: Limits): PreparedTools | Promise<PreparedTools>;
  /** Throws on misuse that can be found before the first request. Returns the configs of the agents below. */
  configsBelow?(config: Config): Promise<Config[]>;
  /** Runs before a turn's request, and may add to the conversation. */
  prepare?(agent: Agent, fields: RequestFields): Promise<void>;
  /** Changes the fields that a turn's request is built with. */
  choose?(choice: ModelChoice, agent: Agent): ModelChoice;
  /** Changes a turn's request. `trial` is the smaller history that it holds, if it is one. */
  request?(request: Request, agent: Agent, trial?: readonly Message[]): Request;
  /** The reply has begun. It may throw to give the reply up. */
  onUsage?(usage: ApiUsage): void;
  /** The reply is in the log. */
  onReply?(reply: Reply, agent: Agent): Promise<void> | void;
  /** Is asked before the loop's own remedies. */
  remedy?: Remedy<Attempt>;
  /** Adds to what a compaction has `kept` of the history `before`. */
  carry?(before: readonly Message[], kept: readonly Message[], room: Room, agent: Agent): Kept;
  around?<T>(what: Wrapped, work: () => Promise<T>, agent: Agent): Promise<T>;
  /** Sees each entry before it is logged, and may add fields. `error` is what was thrown, if it tells of a failure. */
  onEntry?(entry: EntryBody, agent: Agent, error?: unknown): void;
  /** The last chance to log something before the agent's ending. */
  onEnd?(): Promise<void> | void;
}

/** How long a hook may hold up an agent that has been stopped. */
const GRACE_MS = 100;
const MAX_WARNINGS = 200;
const MAX_WARNING_CHARS = 2000;

export class Agent {
  readonly #stopped: AbortController;
  readonly #interrupted: AbortController;
  /** Fires when the agent's work is to end, for whatever reason. */
  readonly signal: AbortSignal;
  /** Fires only on a stop: an abort, a request or a deadline. That alone cuts hooks short, after a moment of `grace`. */
  readonly stopped: AbortSignal;
  readonly grace: GracePeriod;
  /** What a call threw that fails the run, such as an error of the store. */
  failure: { error: unknown } | undefined;
  conversation: Conversation;
  /** Set from the start of a run until its prompt is logged. State waits for that, so that a rewind takes back both. */
  isBeforePrompt = false;

  readonly startedAt = performance.now();
  readonly hooks = new HookRunner(this);
  readonly dispatcher: Dispatcher;
  readonly compaction: Compaction;
  readonly budget: Budget;
  readonly nudges: Nudges;
  readonly outages: Outages = new Map();
  /** They ride on the agent's next entry, so that a loss and its warning are stored together. */
  readonly unloggedWarnings: Omit<Warning, "agent">[] = [];
  readonly #warnedOf = new Set<string>();
  #warnings = 0;

  constructor(
    readonly path: string,
    readonly config: Config,
    readonly run: RunState,
    readonly inbox: Inbox,
    readonly parent?: Agent,
  ) {
    const { limits, ownModel, options } = config;
    this.#stopped = parent ? new AbortController() : run.stopped;
    this.stopped = this.#stopped.signal;
    this.#interrupted = controllerBelow(this.stopped);
    this.signal = this.#interrupted.signal;
    this.grace = new GracePeriod(this.stopped, GRACE_MS);
    this.conversation = conversationOf(run.log.fold, path);
    this.dispatcher = new Dispatcher(this);
    this.compaction = new Compaction(this, options.compact);
    this.budget = new Budget(limits, run.log.fold, run.clock, ownModel.facts.prices !== undefined, parent?.budget);
    this.nudges = new Nudges(limits.stopChecks);
  }

  /** Unwinds the agent from wherever it is waiting. The first reason wins. */
  stop(ending: Ending): void {
    this.#stopped.abort(new Stop(ending));
  }

  /** The same, but it leaves the hooks and the store all their time. */
  interrupt(reason: Stop): void {
    this.#interrupted.abort(reason);
  }

  /** For work that runs beside other work: that is interrupted and awaited, so that no call gets two results. */
  readonly fail = (error: unknown): void => {
    if (!(error instanceof Stop)) this.failure ??= { error };
    this.interrupt(error instanceof Stop ? error : new Stop({ status: "aborted", reason: "The run failed." }));
  };

  /** Returns a function that ends the deadline. */
  startDeadline(limit: "runMs" | "turnMs"): () => void {
    const ms = this.config.limits[limit];
    const what = limit === "runMs" ? "The run" : "One turn";
    return this.run.clock.start(this.budget, ms, () =>
      this.stop(limitReached(limit, `${what} took longer than ${ms} ms.`)),
    );
  }

  around<T>(what: Wrapped, work: () => Promise<T>): Promise<T> {
    const wrappers = this.config.features.filter(({ around }) => around);
    return wrappers.reduce((inner, feature) => () => feature.around!(what, inner, this), work)();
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

  /** The event goes out at once. */
  readonly warn: Warn = (code, message) => {
    if (this.parent && this.run.agents.get(this.path) !== this) return this.parent.warn(code, message);
    if (typeof code !== "string" || !code || typeof message !== "string")
      throw misuse("warn takes a code and a message, both strings.");
    if (++this.#warnings > MAX_WARNINGS + 1) return;
    const warning =
      this.#warnings > MAX_WARNINGS
        ? { code: "too_many_warnings", message: `After ${MAX_WARNINGS} warnings, the rest of this run's are left out.` }
        : { code: shorten(code, 100).toWellFormed(), message: shorten(message, MAX_WARNING_CHARS).toWellFormed() };
    this.unloggedWarnings.push(warning);
    this.emit({ type: "warning_raised", ...warning });
  };

  warnOnce(code: string, message: string, about = ""): void {
    if (!this.#warnedOf.has(code + about)) this.warn(code, message);
    this.#warnedOf.add(code + about);
  }

  /** Appends an entry to the log, and sends its event once it is stored. `error` is not logged. */
  async record(body: EntryBody, error?: unknown): Promise<void> {
    for (const feature of this.config.features) feature.onEntry?.(body, this, error);
    this.budget.count(body);
    const warnings = this.unloggedWarnings.length > 0 && this.unloggedWarnings.splice(0);
    if (opensRound(body) || body.type === "run_ended") this.isBeforePrompt = false;
    // A tool's state is stored with its result.
    const state = !this.isBeforePrompt && this.run.state.take(endsCall(body) ? body.callId : undefined);
    const stamped = warnings || state ? { ...body, ...(warnings && { warnings }), ...(state && { state }) } : body;
    const entry = await this.run.log.append(this.path, stamped);
    // The session is freed first, because whoever hears of the ending may start the next run at once.
    if (endsRun(entry)) await this.run.log.close();
    this.announce(entry, error);
  }

  /** The one way to change the history other than at its end, apart from a compaction. Every loss has its warning. */
  rewrite(change: Omit<ContextRewritten, "type">, warning?: [code: string, message: string]): Promise<void> {
    if (warning) this.warn(...warning);
    return this.record({ type: "context_rewritten", ...change });
  }

  /** Sends the event of an entry that is stored. */
  announce(entry: Entry, error?: unknown): void {
    const { log, events } = this.run;
    // Without a session the log keeps every entry, so one that waits for a reader takes no more memory.
    events.push(eventOf(entry, error), log.isStored ? undefined : 0);
  }

  /** Sends an event that is not logged. There is one for each piece of text, so `delta` is stamped and not copied. */
  emit(delta: Delta): void {
    const event = delta as Delta & Pick<Stamp, "at" | "agent">;
    event.at = Date.now();
    event.agent = this.path;
    this.run.events.push(event);
  }
}

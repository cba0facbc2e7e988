import type { LimitFunction } from "p-limit";
import { abortable, Stop } from "../guards/abort.js";
import type { Clock } from "../guards/deadlines.js";
import { budgetFuse, type Limits } from "../guards/limits.js";
import { RepeatDetector } from "../guards/repeats.js";
import type { Call, Conversation } from "../log/conversation.js";
import {
  childPath,
  endsRun,
  type ApprovalDecided,
  type Entry,
  type EntryBody,
  type MessageAdded,
} from "../log/entries.js";
import { AgentError, messageOf } from "../log/errors.js";
import type { Log } from "../log/log.js";
import { notice, type Block } from "../log/messages.js";
import { addSpend, noTotals, type Ending, type PendingCall, type Totals } from "../log/result.js";
import { openServerCalls, withoutServerCalls } from "../log/server-calls.js";
import { addToSpend, addToTotals } from "../log/totals.js";
import { Thread } from "../model/thread.js";
import { Dispatcher } from "../tools/dispatch.js";
import { execute } from "../tools/execute.js";
import type { Answer, ToolHost } from "../tools/host.js";
import type { RunContext } from "../tools/tool.js";
import type { Vetted } from "../tools/vet.js";
import { decideNow } from "./approvals.js";
import { chooseModel, type Config } from "./config.js";
import type { AgentEvent, Delta, EventStream } from "./events.js";
import type { Inbox } from "./inbox.js";
import { Patience } from "./patience.js";
import { Room } from "./room.js";
import { Spans } from "./spans.js";
import { unfinished } from "./unfinished.js";

/** What one `runAgent` call has just one of. */
export interface Shared {
  log: Log;
  events: EventStream;
  clock: Clock;
  /** The approval that a person is looking at. The next waits for it. */
  asking: Promise<unknown>;
  /** The agents at work, by path. */
  running: Map<string, Agent>;
  /** What each agent used in earlier attempts at the same request. */
  spent: ReadonlyMap<string, Totals>;
  delegate(parent: Agent, call: Call, vetted: Vetted): Promise<Answer | undefined>;
}

/** One agent at work: its view of the log, its fuses, and the way to stop it. */
export class Agent implements ToolHost {
  readonly conversation: Conversation;
  readonly dispatcher = new Dispatcher(this);
  readonly patience = new Patience();
  readonly room: Room;
  readonly spans: Spans;
  readonly thread: Thread | undefined;
  readonly repeats: RepeatDetector;
  readonly totals: Totals = noTotals();
  readonly startedAt = performance.now();
  readonly limits: Limits;
  readonly hooks: Config["hooks"];
  readonly tools: Config["tools"];
  readonly context: unknown;
  readonly canRecall: boolean;
  /** The call of the final tool: as the model sent it, and as the schema parsed it. */
  answer: { input: unknown; output: unknown } | undefined;
  /** Why the API failed a subagent. */
  failure: AgentError | undefined;
  /** For each subagent tool, the calls that wait for a free place. */
  readonly queues = new Map<string, LimitFunction>();
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;

  constructor(
    readonly path: string,
    readonly config: Config,
    readonly shared: Shared,
    readonly inbox: Inbox,
    readonly parent?: Agent,
  ) {
    this.conversation = shared.log.conversation(path);
    this.repeats = new RepeatDetector(config.limits.repeats);
    this.room = new Room(this);
    this.spans = new Spans(config);
    this.thread = config.options.threads ? new Thread() : undefined;
    this.limits = config.limits;
    this.hooks = config.hooks;
    this.tools = config.tools;
    this.canRecall = config.compactor !== undefined;
    this.context = config.options.context;
    if (!chooseModel(config.options).facts.prices) this.totals.cost = undefined;
  }

  countEarlierAttempts(): void {
    const spent = this.shared.spent.get(this.path);
    if (spent) Object.assign(this.totals, spent, addSpend(this.totals, spent));
  }

  /** Interrupts whatever the agent is waiting for. The first reason wins. */
  stop(ending: Ending): void {
    this.#controller.abort(new Stop(ending));
  }

  /** Failed attempts and summaries are billed too, so this is checked before every request. */
  checkBudget(): void {
    const blown = budgetFuse(this.totals, this.limits);
    if (blown) throw new Stop(blown);
    this.parent?.checkBudget();
  }

  /** Whether a budget covers this agent, its own or one that it shares. */
  get hasBudget(): boolean {
    return this.limits.usd < Infinity || (this.parent?.hasBudget ?? false);
  }

  record(body: EntryBody, error?: unknown): Promise<void> {
    this.spans.note(body);
    addToTotals(this.totals, body);
    for (let above = this.parent; above; above = above.parent) addToSpend(above.totals, body);
    return this.recordFor(this.path, body, error);
  }

  async recordFor(path: string, body: EntryBody, error?: unknown): Promise<void> {
    await this.announce(await this.shared.log.append(path, body), error);
  }

  /** Sends the event of an entry that is stored. */
  async announce(entry: Entry, error?: unknown): Promise<void> {
    // Whoever hears of the ending may start the next run at once.
    if (endsRun(entry)) await this.shared.log.close();
    if (entry.type !== "tool_finished") return this.shared.events.push(entry);
    const { full, ...event } = entry;
    this.shared.events.push({ ...event, ...(error !== undefined && { error }) } satisfies AgentEvent);
  }

  emit(delta: Delta): void {
    this.shared.events.push({ at: Date.now(), agent: this.path, ...delta });
  }

  async abandonServerCalls(): Promise<void> {
    const { messages } = this.conversation;
    const unanswered = openServerCalls(messages);
    if (unanswered.size > 0) {
      await this.record({
        type: "context_rewritten",
        cause: "server_call",
        messages: withoutServerCalls(messages, unanswered),
      });
    }
  }

  /** Adds words in the user's role. */
  async say(source: MessageAdded["source"], content: Block[], promptId?: string): Promise<void> {
    if (source !== "loop") {
      this.repeats.reset();
      this.patience.reset();
    }
    const entry = { type: "message_added", source, content, ...(promptId !== undefined && { promptId }) } as const;
    await Promise.all([this.abandonServerCalls(), this.record(entry)]);
  }

  tell(text: string): Promise<void> {
    return this.say("loop", [notice(text)]);
  }

  /** Takes steering, unless that would cost the server's unfinished work. */
  async listen(): Promise<void> {
    if (this.inbox.waiting.length > 0 && openServerCalls(this.conversation.messages).size === 0)
      await this.takeSteering();
  }

  async takeSteering(): Promise<void> {
    for (let words; (words = this.inbox.waiting.shift());) await this.say("steer", words);
  }

  /** Calls the user's code. A stop does not wait for it, and what it throws fails the run under its name. */
  async callOut<T>(name: string, call: (context: RunContext) => T | Promise<T>): Promise<T> {
    try {
      return await abortable(this.signal, () => call({ context: this.context, signal: this.signal, agent: this.path }));
    } catch (error) {
      this.signal.throwIfAborted();
      // A compactor lets through what its `summarize` threw.
      if (error instanceof Stop || (error instanceof AgentError && name === "The compactor")) throw error;
      throw new AgentError("hook", `${name} threw: ${messageOf(error)}`, { cause: error });
    }
  }

  decide(call: PendingCall): Promise<ApprovalDecided | undefined> {
    return decideNow(this, call);
  }

  perform(call: Call, vetted: Vetted, signal: AbortSignal): Promise<Answer | undefined> {
    return this.spans.tool(call, vetted, () =>
      vetted.tool.subagent ? this.shared.delegate(this, call, vetted) : execute(this, call, vetted, signal),
    );
  }

  describeUnfinished({ name, id }: Call, why: string): Answer {
    return unfinished(this.shared.log, childPath(this.path, name, id), why);
  }
}

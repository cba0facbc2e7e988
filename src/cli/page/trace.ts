// Lays a log out as steps for each agent. What became of a call, and what a rewind took back, it reads from the fold.
import { findRepeat, type Repeat } from "../../guards/repeats.js";
import { newCall, type Call as CallRecord } from "../../log/calls.js";
import { childPath, endsCall, MAIN_AGENT, warningsOf, type Entry } from "../../log/entries.js";
import { conversationOf, type Fold } from "../../log/fold.js";
import { blocksOf, callIn, isCall, type Block } from "../../messages/messages.js";
import { startsAsRemembered } from "../../node/progress/wording.js";
import { isWithdrawn, readEntries, type Reading } from "../../sessions/rewind.js";
import { Ledger, type Account, type Bill } from "../ledger.js";
import { markDropped } from "./dropped.js";
import { markStuck } from "./stuck.js";

export type EntryOf<Type extends Entry["type"]> = Extract<Entry, { type: Type }>;

export interface PlacedWarning {
  code: string;
  message: string;
  anchor: string;
}

/** A call's place on the page. Its entries give the times and the details that its record does not keep. */
export interface Call {
  record: CallRecord;
  /** The fold that holds the record. */
  fold: Fold;
  anchor: string;
  step: Step;
  /** It has several starts if it was resumed. */
  events: Extract<Entry, { callId: string }>[];
  /** The entry with its real result. */
  finished?: EntryOf<"tool_finished" | "task_finished">;
  subagent?: AgentTrace;
  warnings: PlacedWarning[];
  /** Set if it is part of the cycle that made its run stuck. */
  round?: number;
  /** Whether it started on the approval of an earlier call. */
  isRemembered?: boolean;
  /** Whether a compaction that still stands dropped or shortened its result. */
  isResultCut?: boolean;
  /** Of a background or kept call: the latest message that told the model its result. */
  toldIn?: Step;
}

/** An entry that has a place of its own in the transcript. */
export interface Step {
  entry: Entry;
  /** Made of numbers only, so no text from the log ends up in an id or a link. */
  anchor: string;
  /** The agent's turns and runs so far, over the whole session. */
  turn: number;
  run: number;
  /** When the agent last did something else. The log has no entry for the start of a request. */
  since: number;
  /** The calls that a reply made, or the earlier one that a resumed run answered. */
  calls: Call[];
  /** Calls that started early, for a reply that was then discarded. */
  discardedStarts: EntryOf<"tool_started">[];
  /** Those that were sent between this step and the next. */
  keepAlives: EntryOf<"cache_warmed">[];
  /** Those that were raised on the way to this step, and belong to no call. */
  warnings: PlacedWarning[];
  /** Whether it is a notice that the model ignored before its run ended `stuck`. */
  isIgnoredNotice?: boolean;
  /** Whether a rewind took it back. */
  isRewound: boolean;
  /** Of a `stuck` ending: the first call of that cycle, and the first notice that was ignored, in whichever run. */
  stuckOn?: { call?: Call; notice?: Step };
  /** What its run spent in the end, subagents included. */
  runBill: Bill;
  /** Of an ending: what the agent had spent by then, over all its runs. */
  billSoFar?: Bill;
  /** Why the request did not find its conversation in the cache. Set only if it did not. */
  cacheMiss?: string;
  /** What compactions and rewrites took of it out of the context. */
  losses: Loss[];
  /** Of a compaction or a rewrite: what it took of earlier steps. */
  dropped?: Loss[];
}

export interface Loss {
  of: Step;
  by: Step;
  blocks: Block[];
  /** Some of the step is left, as a `keep` call is when the text around it goes. */
  isPartial: boolean;
}

export class AgentTrace {
  readonly steps: Step[] = [];
  readonly calls = new Map<string, Call>();
  /** Calls that have started while their reply is still streaming. */
  early: EntryOf<"tool_started">[] = [];
  /** All of its warnings, in order. Each is also with a call, with a step, or in `unplacedWarnings`. */
  readonly warnings: PlacedWarning[] = [];
  /** Warnings that wait for the next step. */
  readonly unplacedWarnings: PlacedWarning[] = [];
  turns = 0;
  #lastAt: number | undefined;
  /** The steps that no rewind has taken back so far. */
  #standing: Step[] = [];
  #repeat: Repeat | undefined;
  readonly #remembered = new Set<CallRecord>();

  /** `names` are the subagent tools that lead from the main agent to this one. */
  constructor(
    readonly names: string[],
    readonly account: Account,
  ) {}

  add(reading: Reading): void {
    const { entry, calls, fold } = reading;
    const call = "callId" in entry ? this.calls.get(entry.callId) : undefined;
    if (startsAsRemembered(entry, calls, fold)) this.#remembered.add(calls[0]!);
    if (call) call.isRemembered = this.#remembered.has(call.record);
    const warnings = warningsOf(entry).map((warning, index) => ({ ...warning, anchor: `w${entry.seq}-${index}` }));
    this.warnings.push(...warnings);
    // Of an imported history, the page shows the calls only as blocks.
    (call?.step.entry.type === "reply_received" ? call.warnings : this.unplacedWarnings).push(...warnings);
    if (entry.type === "cache_warmed") return void this.steps.at(-1)?.keepAlives.push(entry);
    if (entry.type === "tool_started" && !call) return void this.early.push(entry);
    if (!call || !("callId" in entry)) this.#addStep(reading);
    else {
      call.events.push(entry);
      if (endsCall(entry)) call.finished = entry;
      if (entry.type === "tool_finished" && call.finished && call.step.run < this.account.runs)
        this.#addStep(reading).calls.push(call);
    }
    if (entry.type === "reply_received" || entry.type === "run_started") this.#repeat = undefined;
    this.#repeat = findRepeat(conversationOf(fold, entry.agent).repeats, 2) ?? this.#repeat;
    // A task ends whenever it does, perhaps in the middle of a request.
    if (entry.type !== "task_finished") this.#lastAt = entry.at;
  }

  #addStep({ entry, calls, isTakenBack, fold }: Reading): Step {
    if ("stopReason" in entry) this.turns++;
    const step: Step = {
      entry,
      anchor: `e${entry.seq}`,
      turn: this.turns,
      run: this.account.runs,
      since: this.#lastAt ?? entry.at,
      isRewound: isTakenBack,
      calls: [],
      discardedStarts: [],
      keepAlives: [],
      losses: [],
      warnings: this.unplacedWarnings.splice(0),
      runBill: this.account.latestRun,
    };
    if (entry.type === "run_ended") step.billSoFar = { ...this.account.total };
    if ((entry.type === "context_compacted" || entry.type === "context_rewritten") && entry.messages)
      markDropped(this.#standing, step, entry.messages);
    if (entry.type === "session_rewound") this.#standing = this.#standing.filter((one) => one.entry.seq < entry.to);
    this.#standing.push(step);
    if (entry.type === "run_ended" && entry.status === "stuck") markStuck(this.#standing, this.#repeat);
    const told = entry.type === "message_added" && this.calls.get(entry.taskId ?? "");
    if (told) told.toldIn = step;
    for (const id of entry.type === "context_compacted" && !isTakenBack ? entry.dropped.results : [])
      if (this.calls.has(id)) this.calls.get(id)!.isResultCut = this.calls.get(id)!.record.standIn === undefined;
    const blocks = entry.type === "history_imported" ? entry.messages.flatMap(blocksOf) : [];
    for (const block of (entry.type === "reply_received" ? entry.content : blocks).filter(isCall)) {
      const record = calls.find(({ id }) => id === block.id) ?? newCall(entry.agent, callIn(block));
      const events = this.early.filter(({ callId }) => callId === block.id);
      const call = { record, fold, anchor: `${step.anchor}-${step.calls.length}`, step, events, warnings: [] };
      step.calls.push(call);
      this.calls.set(block.id, call);
    }
    step.discardedStarts = this.early.filter(({ callId }) => !this.calls.has(callId));
    this.early = [];
    this.steps.push(step);
    return step;
  }
}

export interface Trace {
  entries: readonly Entry[];
  main: AgentTrace;
  agents: Map<string, AgentTrace>;
}

export function foldTrace(entries: readonly Entry[]): Trace {
  const ledger = new Ledger();
  const main = new AgentTrace([], ledger.of(MAIN_AGENT));
  const agents = new Map([[MAIN_AGENT, main]]);
  const callers = new Map<string, [AgentTrace, Call]>();
  for (const reading of readEntries(entries)) {
    const { entry } = reading;
    ledger.add(entry);
    const agent = agents.get(entry.agent) ?? startAgent(callers.get(entry.agent), ledger.of(entry.agent));
    agents.set(entry.agent, agent);
    agent.add(reading);
    if (entry.type !== "reply_received") continue;
    for (const call of agent.steps.at(-1)!.calls)
      callers.set(childPath(entry.agent, call.record.name, call.record.id), [agent, call]);
  }
  return { entries, main, agents };
}

function startAgent(caller: [AgentTrace, Call] | undefined, account: Account): AgentTrace {
  if (!caller) return new AgentTrace(["subagent"], account);
  const [parent, call] = caller;
  return (call.subagent = new AgentTrace([...parent.names, call.record.name], account));
}

/** Leaves out the steps of denied prompts, which change nothing of how the session stands. */
export const workSteps = (steps: Step[]): Step[] => steps.filter(({ entry }) => entry.type !== "prompt_denied");

/** The calls that the model made here, which leaves out those of an imported history. */
export const callsOf = ({ calls }: AgentTrace): Call[] =>
  [...calls.values()].filter(({ step }) => step.entry.type === "reply_received");

export const hasFailed = ({ record, fold }: Call): boolean =>
  !!record.result && record.result.outcome !== "ok" && !isWithdrawn(record, fold);

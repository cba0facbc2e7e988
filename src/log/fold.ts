// The fold over a whole log: each agent's conversation, what they share, and the one rule for what a rewind takes back.
import { isBilled } from "../guards/budget.js";
import { callKey } from "../guards/repeats.js";
import { blocksOf, isCall } from "../messages/messages.js";
import type { PendingCall, Warning } from "../util/work.js";
import { noteCache } from "./cache.js";
import { closeWithoutEntry, waitsForOutside, type Call } from "./calls.js";
import { applyToConversation, newConversation, openCalls, type Conversation } from "./conversation.js";
import {
  childPath,
  endsCall,
  endsRun,
  inPresentForm,
  MAIN_AGENT,
  opensRound,
  rootCallId,
  warningsOf,
  type Entry,
  type MessageAdded,
  type Stamp,
} from "./entries.js";

/** The entries from the first seq up to the second, which is that of the rewind. */
export type RewoundRange = [from: number, until: number];

/** Only an entry changes it. */
export interface Fold {
  /** Of the main agent and its live subagents, by path. */
  conversations: Map<string, Conversation>;
  /** A rewind comes after what it takes back, so these are known before the folding begins. */
  rewound: RewoundRange[];
  /** The entries in those ranges that still count. */
  spared: Set<number>;
  /** Of every request in the log that had known prices. */
  billedUsd: number;
  /** The runs in a row that never logged an ending, with no progress since the first of them. */
  crashes: number;
  /** The runs that died during a call, since one last ran to its end. A model may answer each crash with another deadly call. */
  crashesInCalls: number;
  /** Whether a call has started since the run did. */
  hasStartedCall: boolean;
  /** The warnings of the latest run. */
  warnings: Warning[];
  /** What tools and hooks have stored, by key. */
  state: Map<string, unknown>;
  /** The tool and input of each approval that is to be remembered. */
  remembered: Set<string>;
  /** The results that the API refused, which must never reach the model again. */
  withheld: Set<string>;
  /** These four know only the entries since the saved fold, if the folding began at one. They are by id. */
  callIds: Set<string>;
  questions: Map<string, Question>;
  promptSeqs: Map<string, number>;
  resultSeqs: Map<string, number>;
  /** Of the prompts and calls before that saved fold: a hash of each id, and the number of calls. */
  earlier: { ids: string; callCount: number };
}

/** A call that asked for an approval or an answer: where it last did, and what it got. */
export interface Question {
  seq: number;
  allowed?: boolean;
  isAnswered?: boolean;
}

export function newFold(rewound: RewoundRange[] = []): Fold {
  return {
    conversations: new Map([[MAIN_AGENT, newConversation()]]),
    rewound,
    spared: new Set(),
    billedUsd: 0,
    crashes: 0,
    crashesInCalls: 0,
    hasStartedCall: false,
    warnings: [],
    state: new Map(),
    remembered: new Set(),
    withheld: new Set(),
    callIds: new Set(),
    questions: new Map(),
    promptSeqs: new Map(),
    resultSeqs: new Map(),
    earlier: { ids: "", callCount: 0 },
  };
}

export function conversationOf({ conversations }: Fold, agent: string): Conversation {
  if (!conversations.has(agent)) conversations.set(agent, newConversation());
  return conversations.get(agent)!;
}

/** An agent's conversation and those of its live subagents, by path. */
export const agentTree = ({ conversations }: Fold, agent: string): [string, Conversation][] =>
  [...conversations].filter(([path]) => path === agent || path.startsWith(`${agent}/`));

/** The calls that have no result yet, of an agent and its subagents. */
export const openCallsBelow = (fold: Fold, agent = MAIN_AGENT): Call[] =>
  agentTree(fold, agent).flatMap(([, conversation]) => openCalls(conversation));

/** For the call of a subagent: the calls below it that wait for someone outside, or have just come back from there. */
export const askedBelow = (fold: Fold, { agent, name, id }: Call): Call[] =>
  openCallsBelow(fold, childPath(agent, name, id)).filter(waitsForOutside);

/** The main agent's call under which this one was made, or itself. */
export const rootCallOf = (fold: Fold, call: Call): Call =>
  conversationOf(fold, MAIN_AGENT).calls.get(rootCallId(call.agent) ?? "") ?? call;

export const pendingCalls = (fold: Fold, agent?: string): PendingCall[] =>
  openCallsBelow(fold, agent)
    .filter(({ waitsFor }) => waitsFor)
    .map(asPending);

export function asPending({ id, name, input, agent, waitsFor, reason }: Call): PendingCall {
  const about = { callId: id, name, input: structuredClone(input), agent };
  return waitsFor === "answer" ? { ...about, needs: "answer" } : { ...about, ...(reason && { reason }) };
}

export const isRewound = ({ rewound }: Fold, seq: number): boolean =>
  rewound.some(([from, until]) => seq >= from && seq < until);

/** For an entry that has been folded. */
export const isTakenBack = (fold: Fold, seq: number): boolean => isRewound(fold, seq) && !fold.spared.has(seq);

/**
 * A rewind takes back every entry in its range, except those that finish a call which was open before the range began,
 * its subagent's entries included. Such a call stays in the history, and without its ending it could run a second time.
 */
function finishesEarlierWork({ conversations }: Fold, entry: Entry): boolean {
  const id = rootCallId(entry.agent) ?? ("callId" in entry ? entry.callId : "");
  const call = conversations.get(MAIN_AGENT)!.calls.get(id);
  return call !== undefined && call.phase !== "done";
}

/** Returns the records of the calls that the entry names, or undefined if a rewind has taken the entry back. */
export function applyEntry(fold: Fold, stored: Entry): Call[] | undefined {
  const entry = inPresentForm(stored);
  // What was taken back has still been paid for and cached, and its ids stay taken.
  if (isBilled(entry)) fold.billedUsd += entry.cost?.billed ?? 0;
  const owner = fold.conversations.get(entry.agent);
  if (owner) owner.cached = noteCache(owner.cached, entry, owner.setup);
  const imported = entry.type === "history_imported" ? entry.messages.flatMap(blocksOf) : [];
  for (const block of entry.type === "reply_received" ? entry.content : imported)
    if (isCall(block)) fold.callIds.add(block.id);
  if (isRewound(fold, entry.seq)) {
    if (!finishesEarlierWork(fold, entry)) return undefined;
    fold.spared.add(entry.seq);
  }

  if (entry.state) for (const [key, value] of Object.entries(entry.state)) fold.state.set(key, value);
  if (entry.type === "prompt_denied") return [];
  const conversation = conversationOf(fold, entry.agent);
  countCrashes(fold, conversation, entry);
  if (entry.warnings) fold.warnings.push(...warningsOf(entry));
  if (opensRound(entry)) notePrompt(fold, conversation, entry);
  if (entry.type === "context_rewritten") for (const id of entry.withheld ?? []) fold.withheld.add(id);
  const calls = applyToConversation(conversation, entry);
  if ("callId" in entry && calls[0]) noteCall(fold, calls[0], entry);
  return calls;
}

/** A new prompt overtakes every open call. Only one that is kept goes on, or a detached subagent that has asked something. */
function notePrompt(
  fold: Fold,
  conversation: Conversation,
  { promptId, seq, notification }: Stamp & MessageAdded,
): void {
  if (promptId !== undefined) fold.promptSeqs.set(promptId, seq);
  for (const call of notification ? [] : openCalls(conversation)) {
    if (call.isKept && waitsForOutside(call)) continue;
    const hasAsked = askedBelow(fold, call).length > 0;
    if (call.standIn === undefined || !hasAsked) call.supersededAt = conversation.runSeq ?? seq;
  }
}

function noteCall(fold: Fold, call: Call, entry: Entry): void {
  const { id, decision, result } = call;
  const question = fold.questions.get(id);
  if (call.waitsFor) {
    const isAnswered = call.waitsFor === "answer" ? false : undefined;
    if (entry.type.endsWith("_requested")) fold.questions.set(id, { ...question, seq: entry.seq, isAnswered });
  } else if (question) {
    question.allowed = decision?.allowed;
    // A kept call is decided after later prompts, which have then not overtaken that decision.
    if (rootCallOf(fold, call).isKept) question.seq = decision?.seq ?? entry.seq;
    if (question.isAnswered === false && result) question.isAnswered = result.outcome !== "not_run";
  }
  // An input that the approval brought is known in its validated form only once the call has started.
  if (decision?.remember && (call.hasStarted || decision.input === undefined))
    fold.remembered.add(callKey(call.name, call.input));
  if (!endsCall(entry)) return;
  fold.resultSeqs.set(id, entry.seq);
  // A subagent ends with its call, and so do the calls that it left open.
  const child = fold.conversations.size > 1 && childPath(call.agent, call.name, id);
  if (!child || !fold.conversations.has(child)) return;
  for (const open of openCallsBelow(fold, child))
    closeWithoutEntry(open, open.phase === "running" ? "unknown" : "not_run");
  for (const [path] of agentTree(fold, child)) fold.conversations.delete(path);
}

/** Entries that show that the work has moved on. */
const PROGRESS = /^(setup_changed|reply_received|context_compacted|approval_\w+|answer_requested|\w+_finished)$/;

function countCrashes(fold: Fold, { runSeq }: Conversation, entry: Entry): void {
  if (entry.type === "run_started" && entry.agent === MAIN_AGENT) {
    if (runSeq !== undefined) fold.crashes++;
    if (runSeq !== undefined && fold.hasStartedCall) fold.crashesInCalls++;
    fold.hasStartedCall = false;
    fold.warnings = [];
  }
  if (fold.crashes > 0 && (endsRun(entry) || PROGRESS.test(entry.type))) fold.crashes = 0;
  if (endsRun(entry) || (endsCall(entry) && ["ok", "error"].includes(entry.outcome))) fold.crashesInCalls = 0;
  fold.hasStartedCall ||= entry.type === "tool_started";
}

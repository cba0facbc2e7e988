// Folds one agent's entries into what its next request needs: its messages and its calls. It adds no wording of its own.
import { noRepeats, noteReply, noteRoundsJudged, noteTaskResult, type Repeats } from "../guards/repeats.js";
import { latestPrompt, looksLikeNotice, userWords } from "../messages/authors.js";
import {
  blocksOf,
  callIn,
  isCall,
  isThinking,
  message,
  replyText,
  textOf,
  withoutThinking,
  type Block,
  type Message,
  type ResultBlock,
} from "../messages/messages.js";
import { resultBlock } from "../messages/normalize.js";
import {
  isCallByCode,
  isFailure,
  isServerSideEffect,
  isServerSummary,
  openServerCalls,
} from "../messages/server-work.js";
import type { Cached } from "./cache.js";
import { applyToCall, closeWithoutEntry, comesBefore, holdsBack, holdsUpReply, newCall, type Call } from "./calls.js";
import {
  opensRound,
  type Entry,
  type MessageAdded,
  type ReplyDiscarded,
  type ReplyReceived,
  type RunEnded,
  type Setup,
  type Stamp,
  type ToolOutcome,
} from "./entries.js";
import { boundedTraces, inputAsShown, traceOf, tracesIn, type Trace } from "./traces.js";

/** The latest reply, and the calls that it made. */
export interface Exchange {
  stopReason: string;
  text: string;
  calls: Call[];
  /** How many of them it still waits for. */
  open: number;
  /** Why the reply was discarded, if it was. */
  discarded?: string;
  /** Its unfinished server calls were taken out, so the server cannot resume it. */
  abandoned?: boolean;
}

/** The first `length` messages are known to hold `tokens`, of which `promptTokens` were sent and the rest replied. */
export interface Measurement {
  length: number;
  tokens: number;
  promptTokens?: number;
}

/** Only an entry changes it. */
export interface Conversation {
  setup?: Setup;
  messages: Message[];
  /** Messages that arrived while calls were open. They follow the results. */
  waiting: Block[];
  /** Whether the last message is the user's and has not been sent, so that it may still grow. */
  isUnsent?: boolean;
  /** The texts in the context that the user wrote. Any other text in the user's role is a notice. */
  userTexts: Set<string>;
  /** The texts of the notifications that the model has not yet replied to. */
  unseen: string[];
  /** The latest prompt. */
  prompt: Block[];
  /** Of that prompt, or of a later notification. */
  promptSeq?: number;
  /** Whether the host has spoken since the user did. Silence is then an answer. */
  isNotified?: boolean;
  /** When the user last prompted, or the model was told the time. */
  timedAt?: number;
  /** Set from a reply until a message or an ending follows it. */
  exchange?: Exchange;
  /** Each call, from the first entry that names it until the model has been given its result. */
  calls: Map<string, Call>;
  /** The calls with side effects that the API runs itself, until their results come. */
  serverCalls: Call[];
  /** Of the calls in the context, and of the latest with side effects that have left it. */
  traces: Trace[];
  /** How many calls with side effects are too old to have a trace, by tool. */
  earlierCalls: [tool: string, count: number][];
  /** The calls that an approval gave another input, until the model has been told. The messages show its own. */
  edited: Pick<Call, "id" | "input">[];
  /** The calls whose outcome is unknown, and that the model has not yet replied to. */
  unknown: string[];
  repeats: Repeats;
  /** The tools that the model has called since the latest prompt, the server's included. An invalid or skipped call does not count. */
  calledTools: string[];
  /** The tools that the model was last told it may use. Undefined for all, and "forgotten" once that was compacted. */
  toldTools?: readonly string[] | "forgotten";
  /** The model's latest text. */
  text: string;
  /** Text that was cut off or paused, which the next reply continues. */
  unfinishedText: string;
  container?: string;
  measured?: Measurement;
  cached?: Cached;
  /** The tokens that compactions have taken out. Undefined before the first. */
  compactedTokens?: number;
  /** The output tokens of the replies whose thinking is still in the history. */
  thinkingTokens: number;
  /** How often the history has changed other than at its end. */
  rewrites: number;
  /** Whether the API has refused what follows the last reply. */
  isRefused?: boolean;
  /** The seq of the start of a run that has not ended. */
  runSeq?: number;
  /** The last ending, if nothing was said since. */
  ended?: Stamp & RunEnded;
}

export function newConversation(): Conversation {
  return {
    messages: [],
    waiting: [],
    userTexts: new Set(),
    unseen: [],
    prompt: [],
    calls: new Map(),
    serverCalls: [],
    traces: [],
    earlierCalls: [],
    edited: [],
    unknown: [],
    repeats: noRepeats(),
    calledTools: [],
    text: "",
    unfinishedText: "",
    thinkingTokens: 0,
    rewrites: 0,
  };
}

export const isDone = ({ ended }: Conversation): boolean => ended?.status === "done";

/** The calls that have no result yet, whether their reply waits for them or not. */
export const openCalls = ({ calls }: Conversation): Call[] => [...calls.values()].filter(({ result }) => !result);

/** The detached calls whose results the model has yet to be told. */
export const finishedTasks = ({ calls }: Conversation): Call[] =>
  [...calls.values()].filter(({ standIn, result }) => standIn !== undefined && result);

/** For blocks in the user's role. A text is a notice unless the log shows that the user wrote it: no tag is trusted. */
export const noticeTest =
  ({ userTexts }: Conversation) =>
  (block: Block): boolean =>
    block.type === "text" && !userTexts.has(block.text);

/** Returns the records of the calls that the entry names. */
export function applyToConversation(conversation: Conversation, entry: Entry): Call[] {
  if ("callId" in entry) return addToCall(conversation, entry);
  switch (entry.type) {
    case "reply_received":
      return addReply(conversation, entry);
    case "reply_discarded":
      if (!entry.trial) discardReply(conversation, entry);
      break;
    case "message_added":
      addMessage(conversation, entry);
      break;
    case "setup_changed":
      conversation.setup = { system: entry.system, tools: entry.tools };
      break;
    case "history_imported":
      noteUserWords(conversation, userWords(entry.messages, looksLikeNotice));
      Object.assign(conversation, tracesIn(entry.messages));
      replaceMessages(conversation, entry.messages);
      conversation.prompt = latestPrompt(entry.messages);
      conversation.isRefused = entry.refused;
      break;
    case "context_rewritten":
      replaceMessages(conversation, withoutThinking(entry.messages ?? conversation.messages));
      if (entry.cause === "refusal") conversation.isRefused = false;
      if (conversation.exchange && entry.cause === "server_call") conversation.exchange.abandoned = true;
      break;
    case "context_compacted":
      replaceMessages(conversation, entry.messages);
      conversation.measured = { length: entry.messages.length, tokens: entry.tokensAfter };
      conversation.compactedTokens =
        (conversation.compactedTokens ?? 0) + Math.max(0, entry.tokensBefore - entry.tokensAfter);
      break;
    case "run_started":
      dropEarlyStarts(conversation);
      // The run before this one never ended, so it died.
      if (conversation.runSeq !== undefined)
        for (const call of conversation.calls.values()) if (call.phase === "running") call.crashes++;
      conversation.runSeq = entry.seq;
      // A later run on a finished conversation can only compact it, which leaves its result standing.
      if (!isDone(conversation)) conversation.ended = undefined;
      break;
    case "run_ended":
      conversation.runSeq = undefined;
      conversation.isUnsent = false;
      if (entry.status === "stuck") noteRoundsJudged(conversation.repeats);
      if (!isDone(conversation)) conversation.ended = entry;
      // A reply that waits for a paused task is taken up again by the next run.
      if (!conversation.exchange?.open && entry.status !== "paused") conversation.exchange = undefined;
      break;
    case "session_rewound":
      conversation.runSeq = undefined;
  }
  return [];
}

/** The stop reasons of a reply whose text the next reply continues. */
const UNFINISHED = ["max_tokens", "model_context_window_exceeded", "server_timeout", "pause_turn"];

function addReply(conversation: Conversation, entry: Stamp & ReplyReceived): Call[] {
  const { content, stopReason, contextTokens, usage } = entry;
  const calls = content.filter(isCall).map((block, index) => {
    const made = newCall(entry.agent, callIn(block));
    return Object.assign(conversation.calls.get(block.id) ?? made, {
      place: [entry.seq, index],
      sent: made.sent,
      toolset: made.toolset,
      byCode: isCallByCode(block),
      malformed: entry.malformed?.includes(block.id),
      inactive: entry.inactive?.includes(block.id),
    });
  });
  for (const call of calls) conversation.calls.set(call.id, call);
  for (const block of content) if ("name" in block && !isCall(block)) noteCalled(conversation, block.name);

  const text = replyText(content, conversation.unfinishedText);
  const ownText = textOf(content).trim();
  conversation.unfinishedText = calls.length === 0 && (UNFINISHED.includes(stopReason) || !ownText) ? text : "";
  if (text.trim()) conversation.text = text;
  conversation.exchange = { stopReason, text: ownText && text, calls, open: calls.length };
  if (conversation.repeats.isWarningUnread) noteRoundsJudged(conversation.repeats);
  conversation.unknown = [];
  conversation.unseen = [];
  conversation.isRefused = conversation.isUnsent = false;
  conversation.container = entry.container ?? conversation.container;

  if (content.length > 0) conversation.messages.push(message("assistant", content));
  if (content.some(isServerSummary)) forgetContext(conversation);
  if (content.some(isThinking)) conversation.thinkingTokens += usage.outputTokens;
  if (contextTokens) {
    const { length } = conversation.messages;
    conversation.measured = { length, tokens: contextTokens, promptTokens: contextTokens - usage.outputTokens };
  }
  return [...calls, ...addServerCalls(conversation, entry)];
}

/** The calls that the API runs itself have no entries of their own. */
function addServerCalls(conversation: Conversation, { content, agent }: Stamp & ReplyReceived): Call[] {
  const made: Call[] = [];
  for (const block of content) {
    if ("input" in block && isServerSideEffect(block)) {
      made.push({ ...newCall(agent, block), phase: "running", hasStarted: true });
      conversation.serverCalls.push(made.at(-1)!);
    }
    const call = "tool_use_id" in block && conversation.serverCalls.find(({ id }) => id === block.tool_use_id);
    if (call) endServerCall(conversation, call, isFailure(block) ? "error" : "ok");
  }
  return made;
}

function endServerCall(conversation: Conversation, call: Call, outcome: ToolOutcome): void {
  closeWithoutEntry(call, outcome);
  conversation.serverCalls = conversation.serverCalls.filter((other) => other !== call);
  conversation.traces.push(traceOf(call));
}

function discardReply(conversation: Conversation, entry: ReplyDiscarded): void {
  const { stopReason, reason } = entry;
  dropEarlyStarts(conversation);
  if (entry.containerLost) conversation.container = undefined;
  conversation.isRefused ||= entry.refused || stopReason === "refusal";
  // The notice that tells of a stopped reply joins the message that the reply was for.
  if (entry.text === undefined) conversation.isUnsent = false;
  if (stopReason) conversation.exchange = { stopReason, text: "", calls: [], open: 0, discarded: reason };
}

/** The calls that started while a reply was streaming are void if that reply never came. */
function dropEarlyStarts({ calls, exchange }: Conversation): void {
  const replied = new Set(exchange?.calls);
  for (const call of calls.values()) if (call.standIn === undefined && !replied.has(call)) calls.delete(call.id);
}

function addToCall(conversation: Conversation, entry: Extract<Entry, { callId: string }>): Call[] {
  const { callId: id, name } = entry;
  const { calls, exchange } = conversation;
  // A read-only call can start before its reply is logged.
  if (entry.type === "tool_started" && !calls.has(id))
    calls.set(id, newCall(entry.agent, { id, name, input: entry.input }));
  const call = calls.get(id);
  if (!call) return [];
  const { hasStarted } = call;
  const heldUpReply = holdsUpReply(call);
  applyToCall(call, entry);

  if (!hasStarted && call.hasStarted && call.decision?.input !== undefined)
    conversation.edited.push({ id, input: inputAsShown(call) });
  if (call.result?.outcome === "unknown") conversation.unknown.push(name);
  const follows = holdsBack(call);
  if (follows && follows !== call.follows && call.follows !== "unknown")
    for (const other of calls.values())
      if (comesBefore(call, other) && other.follows !== "unknown") other.follows = follows;
  if (!exchange || !heldUpReply || holdsUpReply(call)) return [call];
  if (call.result?.outcome !== "invalid" && call.result?.outcome !== "not_run") noteCalled(conversation, name);
  if (--exchange.open === 0) deliverResults(conversation, exchange);
  return [call];
}

/** What a reply gets for one of its calls. */
export function blockFor(call: Call, result = call.result!): ResultBlock {
  return resultBlock(call, call.standIn ?? result.content, call.standIn === undefined && result.outcome !== "ok");
}

function deliverResults(conversation: Conversation, { calls }: Exchange): void {
  const results = calls.map((call) => blockFor(call));
  addUserBlocks(conversation, results);
  for (const call of calls) if (call.standIn === undefined) closeCall(conversation, call);
  noteReply(conversation.repeats, calls, conversation.calls);
  deliverWaiting(conversation);
}

/** The model has been given the call's real result: in the results of its reply, or in a notice with this text. */
function closeCall(conversation: Conversation, call: Call, reportText?: string): void {
  const trace = traceOf(call, reportText);
  conversation.calls.delete(call.id);
  if (trace.effect !== undefined || "input" in trace) conversation.traces.push(trace);
  if (reportText !== undefined) noteTaskResult(conversation.repeats, call);
}

function addMessage(conversation: Conversation, entry: Stamp & MessageAdded): void {
  const { source, content, taskId, activeTools } = entry;
  const task = taskId === undefined ? undefined : conversation.calls.get(taskId);
  if (task?.result) closeCall(conversation, task, textOf(content));
  if (source !== "loop") noteUserWords(conversation, content);
  if (source === "prompt") conversation.prompt = content;
  if (source === "prompt" || entry.tellsTime || !conversation.timedAt) conversation.timedAt = entry.at;
  if (source !== "loop" || entry.notification) conversation.isNotified = entry.notification;
  if (opensRound(entry))
    Object.assign(conversation, { promptSeq: entry.seq, calledTools: [], text: "", unfinishedText: "" });
  // The host resets no fuse. But the model has broken off a cycle if it ended its turn, and may look again for each timer.
  if (entry.notification && (isDone(conversation) || conversation.exchange?.open === 0))
    conversation.repeats = noRepeats();
  if (entry.from && entry.from !== "task") conversation.unseen.push(textOf(content));
  if (entry.from === "host" && !entry.notification) conversation.edited = [];
  if (entry.repeats) noteRoundsJudged(conversation.repeats, entry.repeats);
  if (activeTools !== undefined) conversation.toldTools = activeTools ?? undefined;
  conversation.ended = undefined;
  conversation.waiting = conversation.waiting.concat(content);
  deliverWaiting(conversation);
}

function deliverWaiting(conversation: Conversation): void {
  if (conversation.waiting.length === 0 || conversation.exchange?.open) return;
  addUserBlocks(conversation, conversation.waiting.splice(0));
  conversation.exchange = undefined;
}

function addUserBlocks(conversation: Conversation, blocks: Block[]): void {
  const { messages, isUnsent } = conversation;
  const earlier = isUnsent && messages.at(-1)?.role === "user" ? blocksOf(messages.pop()!) : [];
  messages.push(message("user", [...earlier, ...blocks]));
  conversation.isUnsent = true;
}

function noteUserWords(conversation: Conversation, words: readonly Block[]): void {
  conversation.unfinishedText = "";
  conversation.repeats = noRepeats();
  for (const block of words) if (block.type === "text") conversation.userTexts.add(block.text);
}

function noteCalled({ calledTools }: Conversation, name: string): void {
  if (!calledTools.includes(name)) calledTools.push(name);
}

function replaceMessages(conversation: Conversation, messages: readonly Message[]): void {
  const stillThere = userWords([...messages, message("user", conversation.waiting)], noticeTest(conversation));
  conversation.userTexts = new Set(stillThere.flatMap((block) => (block.type === "text" ? block.text : [])));
  conversation.messages = [...messages];
  conversation.rewrites++;
  forgetContext(conversation);
  const stillOpen = openServerCalls(messages);
  for (const call of conversation.serverCalls)
    if (!stillOpen.has(call.id)) endServerCall(conversation, call, "unknown");
  Object.assign(conversation, boundedTraces(conversation));
}

/** The model no longer reads what it read before. */
function forgetContext(conversation: Conversation): void {
  conversation.measured = undefined;
  conversation.thinkingTokens = 0;
  conversation.toldTools &&= "forgotten";
}

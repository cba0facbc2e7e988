// The entries of the log. They are a stored format, so a field never changes its meaning.
import type { BetaTextBlockParam, BetaToolUnion } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Block, Message, ResultContent } from "../messages/messages.js";
import type { Sent } from "./cache.js";
import type { Ending, Failure, Spend, Totals, Warning } from "../util/work.js";

export const LOG_VERSION = 1;
export const MAIN_AGENT = "main";

/** The path of the subagent that a call starts. */
export const childPath = (parent: string, tool: string, callId: string): string => `${parent}/${tool}:${callId}`;

/** The id of the main agent's call under which a subagent works. */
export const rootCallId = (path: string): string | undefined => /^[^/]+\/[^:]+:([^/]+)/.exec(path)?.[1];

/** What comes before the messages in every request. */
export interface Setup {
  system: BetaTextBlockParam[];
  tools: BetaToolUnion[];
}

export type ToolOutcome =
  | "ok"
  /** The tool threw. */
  | "error"
  /** No such tool, or input that failed its schema. */
  | "invalid"
  | "denied"
  /** A read-only call that ran out of time, or that was running when the run stopped. */
  | "timeout"
  | "aborted"
  /** A call with side effects was cut off: they may or may not have happened. */
  | "unknown"
  | "not_run";

export interface RunStarted {
  type: "run_started";
  model: string;
}

export interface SetupChanged extends Setup {
  type: "setup_changed";
}

export interface HistoryImported {
  type: "history_imported";
  messages: Message[];
  /** The API had refused what follows the last reply. */
  refused?: true;
}

/** Who called `notify`. */
export type Sender = "host" | "tool" | "hook";

export interface MessageAdded {
  type: "message_added";
  /** `prompt` and `steer` are the user's words; `loop` is anything else. */
  source: "prompt" | "steer" | "loop";
  /** Whose words a `loop` message passes on. Left out for the loop's own. */
  from?: Sender | "task";
  /** For a task's result: the id of the call that started it. */
  taskId?: string;
  /** The tools that the model is told it may use. Null says that all are allowed again. */
  activeTools?: string[] | null;
  /** It warns the model that its calls have gone round this many times. */
  repeats?: number;
  /** It is the host's `notification`, which starts a run in place of a prompt. */
  notification?: true;
  tellsTime?: true;
  promptId?: string;
  content: Block[];
}

export interface ReplyReceived extends Spend {
  type: "reply_received";
  model: string;
  /** The model that the response named, if that is another one. It sets the price. */
  servedBy?: string;
  content: Block[];
  stopReason: string;
  /** The size of the conversation, this reply included, where the API's usage tells it. */
  contextTokens?: number;
  /** Calls whose arguments were not a JSON object. Their input is stored as `{}`. */
  malformed?: string[];
  /** Calls of tools that were not among this turn's `activeTools`. */
  inactive?: string[];
  container?: string;
  /** Set where the server shows a cache. */
  sent?: Sent;
}

/** Its streamed text, and the calls that started early, are void. */
export interface ReplyDiscarded extends Spend {
  type: "reply_discarded";
  model: string;
  reason: string;
  /** Set if the reply was complete, as a refusal is. It then counts as a turn. */
  stopReason?: string;
  /** What had streamed when the run was stopped. The user may have seen it. */
  text?: string;
  /** It answered a smaller history that was only tried. Nothing of it was streamed or started. */
  trial?: true;
  /** The request failed with a content policy error. */
  refused?: true;
  /** The request failed because its container has expired, so no later one names it. */
  containerLost?: true;
  sent?: Sent;
}

/** A keep-alive, which renews the prompt cache while the agent waits. With a `problem` it has not. */
export interface CacheWarmed extends Spend {
  type: "cache_warmed";
  model: string;
  sentAt: number;
  problem?: string;
}

interface AboutCall {
  callId: string;
  name: string;
}

export interface CallInput {
  /** The validated input that the tool gets, as JSON. */
  input: unknown;
  /** What a `beforeTool` hook put in place of the model's input, before validation. */
  replacement?: unknown;
}

export interface ApprovalRequested extends AboutCall, CallInput {
  type: "approval_requested";
  /** Why a guard asked, if it said. */
  reason?: string;
}

/** The call waits for someone outside the run. Their answer is logged as its `tool_finished`. */
export interface AnswerRequested extends Omit<ToolStarted, "type"> {
  type: "answer_requested";
}

export interface ApprovalDecided extends AboutCall {
  type: "approval_decided";
  allowed: boolean;
  by?: string;
  reason?: string;
  /** What the person put in place of the input, before validation. */
  input?: unknown;
  remember?: true;
  /** Nobody said no: a new prompt declined the call. */
  withdrawn?: true;
}

export interface ToolStarted extends AboutCall, CallInput {
  type: "tool_started";
  /** The call has no side effects. */
  readOnly?: true;
  /** The tool's `repeatable` says that this call is polling. */
  repeatable?: true;
}

export interface ToolFinished extends AboutCall {
  type: "tool_finished";
  outcome: ToolOutcome;
  /** What the model saw. */
  content: ResultContent;
  /** The whole text, if `content` was clipped. */
  full?: string;
  /** Stands for the result when repeats are compared, if it was clipped or its tool has a `fingerprint`. */
  fingerprint?: number;
  durationMs: number;
  /** It only stands in for the result, because the call outlives its reply. The real one is its `task_finished`. */
  background?: true;
  /** With `background`: the call, or one of its subagent's, goes on waiting past a new message. */
  kept?: true;
}

/** The result of a call that outlived its reply. A `message_added` then tells the model. */
export interface TaskFinished extends Omit<ToolFinished, "type" | "background" | "kept"> {
  type: "task_finished";
}

/** A rewrite is the one way that a history changes other than at its end. It always drops the thinking. */
export interface ContextRewritten {
  type: "context_rewritten";
  cause: "setup" | "signature" | "media" | "server_call" | "tool_reference" | "rejection" | "refusal";
  /** The new history. Left out if only the thinking goes. */
  messages?: Message[];
  /** After a refusal: the call ids of the results that `recall` no longer reaches. */
  withheld?: string[];
}

export type CompactionTrigger = "auto" | "manual" | "overflow";

/** The rewrite that makes room. */
export interface ContextCompacted {
  type: "context_compacted";
  trigger: CompactionTrigger;
  tokensBefore: number;
  /** An estimate, until the next reply. */
  tokensAfter: number;
  /** How many messages left the context wholly, and the call ids of the results that left it or were shortened. */
  dropped: { messages: number; results: string[] };
  /** Left out if stubs were enough. */
  summary?: string;
  messages: Message[];
}

/** One attempt at a summary, and what it cost. */
export interface SummaryReceived extends Spend {
  type: "summary_received";
  model: string;
  /** Why it could not be used. */
  problem?: string;
}

/** `answer` is the input of the final tool, as the model sent it. */
export type RunEnded = {
  type: "run_ended";
  text: string;
  answer?: unknown;
  /** Of a traced run that paused: its span, which the run that resumes it links to. */
  span?: { traceId: string; spanId: string; traceFlags: number };
} & Totals &
  (Ending | Failure);

/** `beforePrompt` denied a prompt, and wrote state that has to be stored. The conversation stays as it is. */
export interface PromptDenied {
  type: "prompt_denied";
  reason?: string;
}

/** Takes back the entries from `to` up to this one. They stay in the log, and what they cost still counts. */
export interface SessionRewound {
  type: "session_rewound";
  /** The id of the prompt at `to`. */
  before: string;
  to: number;
}

export type EntryBody =
  | RunStarted
  | SetupChanged
  | HistoryImported
  | MessageAdded
  | ReplyReceived
  | ReplyDiscarded
  | CacheWarmed
  | ApprovalRequested
  | ApprovalDecided
  | AnswerRequested
  | ToolStarted
  | ToolFinished
  | TaskFinished
  | ContextRewritten
  | ContextCompacted
  | SummaryReceived
  | RunEnded
  | PromptDenied
  | SessionRewound;

export interface Stamp {
  v: typeof LOG_VERSION;
  /** The entry's place in the log, from 0. */
  seq: number;
  /** Milliseconds since 1970. */
  at: number;
  /** The path of the agent that it belongs to: "main" for the one that you ran. */
  agent: string;
  /** The warnings that this agent raised since its last entry. That way a loss and its warning are stored together. */
  warnings?: Omit<Warning, "agent">[];
  /** The keys of the session's state that change with this entry. */
  state?: Record<string, unknown>;
  /** Older logs hold a denied prompt as the start and end of a run with this mark. Each is read as a `prompt_denied`. */
  promptDenied?: true;
  /** @internal The fold of all earlier entries, so that a run need not read them. It is only a cache. */
  savedFold?: string;
  /** @internal The seq of the latest entry that has a saved fold. */
  savedFoldAt?: number;
}

export type Entry = Stamp & EntryBody;

/** A stored entry, as this release would have written it. */
export const inPresentForm = (entry: Entry): Entry =>
  entry.promptDenied ? { ...entry, type: "prompt_denied" } : entry;

/** Whether it is a prompt, or a notification in the place of one. */
export const opensRound = <T extends { type: string }>(entry: T): entry is T & MessageAdded =>
  "source" in entry && (entry.source === "prompt" || "notification" in entry);

/** Whether it is the ending of a whole run, and not of a subagent. */
export const endsRun = (entry: { type: string; agent: string }): boolean =>
  entry.type === "run_ended" && entry.agent === MAIN_AGENT;

/** Whether it holds the real result of a call. A background call's `tool_finished` says only that it has started. */
export const endsCall = <T extends EntryBody>(
  entry: T,
): entry is T & (TaskFinished | (ToolFinished & { background?: undefined })) =>
  entry.type === "task_finished" || (entry.type === "tool_finished" && !entry.background);

export const warningsOf = ({ warnings = [], agent }: Entry): Warning[] =>
  warnings.map((warning) => ({ ...warning, agent }));

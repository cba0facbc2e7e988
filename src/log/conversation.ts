// The fold: turns one agent's entries into its messages and its open calls.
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
} from "../messages/messages.js";
import { resultBlock } from "../messages/normalize.js";
import { isCallByCode, isServerSummary } from "../messages/server-work.js";
import type { Call, Exchange, PastCall, Task } from "./calls.js";
import type { Entry, ReplyReceived, RunEnded, Setup, Stamp, ToolFinished } from "./entries.js";
import { restoreFields, saveFields, type SavedFields } from "./saved-fields.js";

/** The stop reasons of a reply whose text the next reply continues. */
const UNFINISHED = ["max_tokens", "model_context_window_exceeded", "server_timeout", "pause_turn"];

/** Enough for a resumed run to see a cycle of five replies through its fourth round, or one reply through its 32nd. */
const MAX_PAST_REPLIES = 32;

/** The first `length` messages are known to hold `tokens`, of which `promptTokens` were sent and the rest replied. */
export interface Measurement {
  length: number;
  tokens: number;
  promptTokens?: number;
}

/** The state of a conversation as the rest of the code sees it. Only an entry changes it. */
export type Conversation = Readonly<
  Omit<ConversationFold, "apply" | "save" | "restore" | "messages" | "waiting" | "tasks">
> & {
  readonly tasks: ReadonlyMap<string, Readonly<Task>>;
  readonly messages: readonly Message[];
  readonly waiting: readonly Block[];
};

/** One agent's entries, folded into what the next request needs. It adds no wording of its own. */
export class ConversationFold {
  setup: Setup | undefined;
  messages: Message[] = [];
  /** Set from a reply until a message or an ending follows it. A resumed run acts on it first. */
  exchange: Exchange | undefined;
  /** By the id of the call that started each. */
  readonly tasks = new Map<string, Task>();
  /** The tools that the model was last told it may use. Undefined for all, and "forgotten" once that was compacted. */
  toldTools: readonly string[] | "forgotten" | undefined;
  /** The model's latest text. */
  text = "";
  container: string | undefined;
  measured: Measurement | undefined;
  /** The tokens that compactions have taken out. Undefined before the first. */
  compactedTokens: number | undefined;
  /** How often the history has changed other than at its end. */
  rewrites = 0;
  /** The output tokens of the replies whose thinking is still in the history. */
  thinkingTokens = 0;
  /** The tools whose outcome is unknown, and that the model has not yet replied to. */
  unknownOutcomes: string[] = [];
  /** The calls of the latest replies since the user last spoke, once they all have results. */
  pastCalls: (readonly PastCall[])[] = [];
  /** The tools that the model has called since the latest prompt, the server's included. An invalid or skipped call does not count. */
  calledTools: ReadonlySet<string> = new Set();
  /** The latest prompt. */
  prompt: Block[] = [];
  promptSeq: number | undefined;
  /** Whether the API has refused what follows the last reply. */
  isRefused = false;
  /** The last ending, if nothing was said since. */
  ended: (Stamp & RunEnded) | undefined;
  /** Messages that arrived while calls were open. They follow the results. */
  waiting: Block[] = [];
  /** Whether the last message is the user's and has not been sent, so that it may still grow. */
  #unsent = false;
  /** Text that was cut off or paused, which the next reply continues. */
  #unfinishedText = "";
  /** The texts in the context that the user wrote. Any other text in the user's role is a notice. */
  #userTexts = new Set<string>();
  /** The calls of the latest reply, by id. */
  #calls = new Map<string, Call>();
  #openCount = 0;
  #runSeq = 0;

  get openCalls(): Call[] {
    return this.exchange?.calls.filter((call) => !call.result) ?? [];
  }

  /** The calls of the background tasks that have no result yet. */
  get openTasks(): Call[] {
    return [...this.tasks.values()].flatMap(({ call, result }) => (result ? [] : call));
  }

  /** A call of the latest reply. */
  call(id: string): Call | undefined {
    return this.exchange && this.#calls.get(id);
  }

  get isDone(): boolean {
    return this.ended?.status === "done";
  }

  /** For a block in the user's role. A text is a notice unless the log shows that the user wrote it: no tag is trusted. */
  readonly isNotice = (block: Block): boolean => block.type === "text" && !this.#userTexts.has(block.text);

  apply(entry: Entry): void {
    if (entry.promptDenied) return;
    switch (entry.type) {
      case "setup_changed":
        this.setup = { system: entry.system, tools: entry.tools };
        return;
      case "history_imported":
        this.#noteUserWords(userWords(entry.messages, looksLikeNotice));
        this.#replaceMessages(entry.messages);
        this.prompt = latestPrompt(entry.messages);
        this.isRefused = entry.refused === true;
        return;
      case "message_added":
        if (entry.source !== "loop") this.#noteUserWords(entry.content);
        if (entry.source === "prompt") this.#notePrompt(entry.content, entry.seq);
        if (entry.taskId !== undefined) this.tasks.delete(entry.taskId);
        if (entry.activeTools !== undefined) this.toldTools = entry.activeTools ?? undefined;
        this.ended = undefined;
        this.waiting.push(...entry.content);
        return this.#deliverWaiting();
      case "reply_received":
        return this.#addReply(entry);
      case "reply_discarded":
        if (entry.trial) return;
        if (entry.containerLost) this.container = undefined;
        this.isRefused ||= entry.refused === true || entry.stopReason === "refusal";
        // The notice that tells of a stopped reply joins the message that the reply was for.
        if (entry.text === undefined) this.#unsent = false;
        if (entry.stopReason)
          this.exchange = { stopReason: entry.stopReason, text: "", calls: [], discarded: entry.reason };
        return;
      case "approval_requested":
        return this.#update(entry.callId, { asked: entry });
      case "approval_decided":
        return this.#update(entry.callId, { decision: entry });
      case "answer_requested":
        return this.#update(entry.callId, { question: entry });
      case "tool_started":
        return this.#update(entry.callId, { started: entry });
      case "tool_finished":
        return this.#addResult(entry);
      case "task_finished":
        if (entry.outcome === "unknown") this.unknownOutcomes.push(entry.name);
        return void Object.assign(this.tasks.get(entry.callId) ?? {}, { result: entry });
      case "context_rewritten":
        this.#replaceMessages(withoutThinking(entry.messages ?? this.messages));
        if (entry.cause === "refusal") this.isRefused = false;
        if (this.exchange && entry.cause === "server_call") this.exchange.abandoned = true;
        return;
      case "context_compacted":
        this.#replaceMessages(entry.messages);
        this.measured = { length: entry.messages.length, tokens: entry.tokensAfter };
        this.compactedTokens = (this.compactedTokens ?? 0) + Math.max(0, entry.tokensBefore - entry.tokensAfter);
        return;
      case "run_ended":
        this.#unsent = false;
        if (!this.isDone) this.ended = entry;
        // A reply that waits for a paused task is taken up again by the next run.
        if (this.openCalls.length === 0 && entry.status !== "paused") this.exchange = undefined;
        return;
      case "run_started":
        this.#runSeq = entry.seq;
        // A later run on a finished conversation can only compact it, which leaves its result standing.
        if (!this.isDone) this.ended = undefined;
        return;
      case "summary_received":
      case "session_rewound":
        return;
    }
  }

  /** For a saved fold, which is made only when the latest reply has been dealt with. */
  save(): SavedFields {
    const hidden = { unsent: this.#unsent, unfinishedText: this.#unfinishedText, userTexts: [...this.#userTexts] };
    return { ...saveFields(this), exchange: null, hidden };
  }

  restore({ hidden, ...fields }: SavedFields): void {
    const { unsent, unfinishedText, userTexts } = hidden as {
      unsent: boolean;
      unfinishedText: string;
      userTexts: string[];
    };
    restoreFields(this, fields);
    this.#unsent = unsent;
    this.#unfinishedText = unfinishedText;
    this.#userTexts = new Set(userTexts);
  }

  #noteUserWords(words: readonly Block[]): void {
    this.#unfinishedText = "";
    this.pastCalls = [];
    for (const block of words) if (block.type === "text") this.#userTexts.add(block.text);
  }

  #replaceMessages(messages: readonly Message[]): void {
    const stillThere = userWords([...messages, message("user", this.waiting)], this.isNotice);
    this.#userTexts = new Set(stillThere.flatMap((block) => (block.type === "text" ? block.text : [])));
    this.messages = [...messages];
    this.measured = undefined;
    this.thinkingTokens = 0;
    this.rewrites++;
    this.toldTools &&= "forgotten";
  }

  #notePrompt(content: Block[], seq: number): void {
    this.prompt = content;
    this.promptSeq = seq;
    this.calledTools = new Set();
    this.text = "";
    if (this.exchange) this.exchange.supersededAt = this.#runSeq;
  }

  #addReply({ content, stopReason, contextTokens, malformed, inactive, container, usage }: ReplyReceived): void {
    if (content.length > 0) this.messages.push(message("assistant", content));
    if (content.some(isServerSummary)) this.#noteServerSummary();
    if (content.some(isThinking)) this.thinkingTokens += usage.outputTokens;
    const calls = content.filter(isCall).map((block) => ({
      ...callIn(block),
      byCode: isCallByCode(block),
      malformed: malformed?.includes(block.id),
      inactive: inactive?.includes(block.id),
    }));
    this.#calls = new Map(calls.map((call) => [call.id, call]));
    this.#openCount = calls.length;
    for (const block of content) if ("name" in block && block.type !== "tool_use") this.#noteCalled(block.name);
    const text = replyText(content, this.#unfinishedText);
    this.#unfinishedText =
      calls.length === 0 && (UNFINISHED.includes(stopReason) || !textOf(content).trim()) ? text : "";
    if (text.trim()) this.text = text;
    this.exchange = { stopReason, text: textOf(content).trim() && text, calls };
    this.unknownOutcomes = [];
    this.isRefused = false;
    this.container = container ?? this.container;
    if (contextTokens)
      this.measured = {
        length: this.messages.length,
        tokens: contextTokens,
        promptTokens: contextTokens - usage.outputTokens,
      };
    this.#unsent = false;
  }

  /** The model no longer reads what came before. */
  #noteServerSummary(): void {
    this.measured = undefined;
    this.thinkingTokens = 0;
    this.toldTools &&= "forgotten";
  }

  #update(callId: string, change: Partial<Call>): void {
    // A read-only call can start before its reply is logged; it is then not here, and needs no record.
    Object.assign(this.call(callId) ?? {}, change);
  }

  #noteCalled(name: string): void {
    if (!this.calledTools.has(name)) this.calledTools = new Set(this.calledTools).add(name);
  }

  #addResult(result: ToolFinished): void {
    if (result.outcome === "unknown") this.unknownOutcomes.push(result.name);
    const call = this.call(result.callId);
    if (!call || call.result) return;
    if (result.background) this.tasks.set(call.id, { call: { ...call } });
    call.result = result;
    if (result.outcome !== "invalid" && result.outcome !== "not_run") this.#noteCalled(call.name);
    if (--this.#openCount === 0) this.#deliverResults(this.exchange!.calls);
  }

  #deliverResults(calls: readonly Call[]): void {
    const past = calls.map(({ name, input, started, result }) => ({
      name,
      input,
      started,
      result: { ...result!, full: undefined },
    }));
    this.pastCalls = [...this.pastCalls.slice(1 - MAX_PAST_REPLIES), past];
    this.#addUserBlocks(calls.map((call) => resultBlock(call, call.result!.content, call.result!.outcome !== "ok")));
    this.#deliverWaiting();
  }

  #deliverWaiting(): void {
    if (this.waiting.length === 0 || this.openCalls.length > 0) return;
    this.#addUserBlocks(this.waiting.splice(0));
    this.exchange = undefined;
  }

  #addUserBlocks(blocks: Block[]): void {
    const earlier = this.#unsent && this.messages.at(-1)?.role === "user" ? blocksOf(this.messages.pop()!) : [];
    this.messages.push(message("user", [...earlier, ...blocks]));
    this.#unsent = true;
  }
}
